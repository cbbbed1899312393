//! The HTTP client that every outside service is called through.
//!
//! It never retries and never follows a redirect: a repeated POST can post twice, and a redirect would carry
//! a key to a host that nobody configured. Only [`guard`] follows redirects, and it checks each.
//! Callers get a [`Fault`], and the journal times the retry.

mod credential;
pub mod guard;
pub mod html;
pub mod json;

use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::{excerpt, join};
use reqwest::header::{HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::{Host, Url};

pub use self::credential::Credential;

const USER_AGENT: &str = concat!("ratchetd/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// Builds a client for the service at `url`.
pub fn client(url: &Url) -> anyhow::Result<Client> {
    builder(url)
        .build()
        .context("cannot set up HTTPS; install the system's CA certificates")
}

/// Starts building a client for `url`, for a caller that needs more settings than [`client`] has.
pub fn builder(url: &Url) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    if is_loopback(url) {
        // Through a proxy, the request would go to the loopback of the proxy's machine.
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates is most of the cost of starting.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

/// Returns the URL that `response` redirects to, if it is a redirect. A relative one is resolved against `base`.
pub fn redirect_target(response: &reqwest::Response, base: &Url) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    base.join(location).ok()
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

/// Builds a header value that is hidden from debug output.
pub fn secret_header(prefix: &str, secret: &SecretString) -> Result<HeaderValue, Fault> {
    let mut value =
        HeaderValue::try_from(format!("{prefix}{}", secret.expose_secret())).map_err(|_| {
            Fault::permanent(
                "a key or token holds a line break or a control character",
                "Correct the secret.",
            )
        })?;
    value.set_sensitive(true);
    Ok(value)
}

/// A response whose body has been read.
#[derive(Clone)]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Sends a request and reads the whole response. `service` names the other side in faults.
pub async fn send(service: &str, request: RequestBuilder) -> Result<Response, Fault> {
    send_within(service, request, MAX_RESPONSE_BYTES).await
}

/// Does what [`send`] does, but fails if the body is larger than `limit` bytes.
pub async fn send_within(
    service: &str,
    request: RequestBuilder,
    limit: usize,
) -> Result<Response, Fault> {
    let response = request
        .send()
        .await
        .map_err(|error| unreachable(service, error))?;
    read_within(service, response, limit).await
}

/// Reads a whole response, and fails if the body is larger than `limit` bytes.
pub async fn read_within(
    service: &str,
    mut response: reqwest::Response,
    limit: usize,
) -> Result<Response, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| unreachable(service, error))?
    {
        if body.len() + chunk.len() > limit {
            return Err(Fault::permanent(
                format!("{service} sent more than {} kB", limit / 1000),
                "Check its URL.",
            ));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Response {
        status: response.status(),
        headers: std::mem::take(response.headers_mut()),
        body,
    })
}

/// Turns a transport error into a fault. The URL is left out, because it may be a secret.
pub fn unreachable(service: &str, error: reqwest::Error) -> Fault {
    if error.is_timeout() {
        return Fault::transient(format!("{service} did not answer in time"));
    }
    let error = anyhow::Error::from(error.without_url());
    Fault::transient(format!(
        "cannot reach {service}: {}",
        join(error.chain().skip(1).last(), "")
    ))
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns the body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Returns the start of the body, for an error message.
    pub fn excerpt(&self) -> String {
        excerpt(
            &String::from_utf8_lossy(&self.body[..self.body.len().min(4096)]),
            300,
        )
    }

    /// Returns the server's time, from the `Date` header.
    pub fn date(&self) -> Option<DateTime<Utc>> {
        self.date_header("date")
    }

    pub fn is_worth_retrying(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 409 | 429 | 500..)
    }

    /// Returns the fault for a response that is worth retrying.
    ///
    /// Use it only for a request that is safe to repeat, because a 5xx can name a wait and still have taken effect.
    pub fn try_again(&self, cause: String) -> Fault {
        match self.retry_after() {
            Some(wait) => Fault::Throttled { cause, wait },
            None => Fault::Transient { cause },
        }
    }

    /// Returns the wait that the server asked for, whether in milliseconds, in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Some(wait) = self.duration_header("retry-after-ms", 0.001) {
            return Some(wait);
        }
        if let Some(wait) = self.duration_header("retry-after", 1.0) {
            return Some(wait);
        }
        let until = self.date_header("retry-after")?;
        (until - Utc::now()).to_std().ok()
    }

    fn duration_header(&self, name: &str, seconds_per_unit: f64) -> Option<Duration> {
        let units: f64 = self.header(name)?.parse().ok()?;
        Duration::try_from_secs_f64(units * seconds_per_unit).ok()
    }

    fn date_header(&self, name: &str) -> Option<DateTime<Utc>> {
        let date = DateTime::parse_from_rfc2822(self.header(name)?).ok()?;
        Some(date.to_utc())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retry_after(headers: &[(&'static str, &str)]) -> Option<Duration> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        Response {
            status: StatusCode::TOO_MANY_REQUESTS,
            headers,
            body: Vec::new(),
        }
        .retry_after()
    }

    #[test]
    fn every_form_of_retry_after_is_read() {
        assert_eq!(
            retry_after(&[("retry-after", "1.5")]),
            Some(Duration::from_millis(1500))
        );
        assert_eq!(
            retry_after(&[("retry-after", "9"), ("retry-after-ms", "250")]),
            Some(Duration::from_millis(250))
        );
        let date = (Utc::now() + chrono::TimeDelta::hours(2))
            .format("%a, %d %b %Y %H:%M:%S GMT")
            .to_string();
        assert!(retry_after(&[("retry-after", &date)]).unwrap() > Duration::from_secs(3600));
        for nonsense in ["-1", "NaN", "inf", "soon"] {
            assert_eq!(retry_after(&[("retry-after", nonsense)]), None);
        }
    }
}
