//! Makes the daemon's own requests to package indexes.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use hyper::Request;
use hyper::body::Incoming;
use moka::future::Cache;
use reqwest::header::{self, HeaderMap};
use reqwest::{Certificate, Client, StatusCode};
use tokio_rustls::rustls::pki_types::CertificateDer;
use url::{Origin, Url};

use super::index::Index;
use super::request::Failure;
use crate::net::{self, guard};
use crate::sandbox::traffic::host_of;

const MAX_REDIRECTS: usize = 5;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGE_BYTES: usize = 256 << 20;
const FORWARDED_RESPONSE_HEADERS: [header::HeaderName; 5] = [
    header::CONTENT_TYPE,
    header::CONTENT_LENGTH,
    header::CACHE_CONTROL,
    header::ETAG,
    header::LAST_MODIFIED,
];

type Certificates = &'static [CertificateDer<'static>];

pub struct IndexClient {
    /// The HTTP clients, by their origin and by whether it may be at a private address.
    clients: Cache<(Origin, bool), Client>,
    /// Returns the authorities to trust besides the system's. It reads files, so it is called only when needed.
    extra_certificates: fn() -> Certificates,
}

/// A successful response whose body has not been read.
pub struct Download(reqwest::Response);

/// A successful response whose body has been read.
pub struct Page {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub body: Bytes,
    headers: HeaderMap,
}

impl IndexClient {
    pub fn new(extra_certificates: fn() -> Certificates) -> Self {
        Self {
            extra_certificates,
            clients: Cache::builder()
                .max_capacity(100)
                .time_to_live(super::CACHE_TTL)
                .build(),
        }
    }

    /// Fetches `url`, which is on `index` or is one that it linked to. The token goes only to the index's own origin.
    pub async fn get(
        &self,
        index: &Index,
        mut url: Url,
        accept: &'static str,
    ) -> Result<Download, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let is_at_index = url.origin() == index.url.origin();
            let is_trusted = index.may_be_private && (is_at_index || is_private(&index.url).await);
            let mut request = self.client(&url, is_trusted).await?.get(url.clone());
            request = request.header(header::ACCEPT, accept);
            if is_at_index && let Some(token) = &index.authorization {
                let value =
                    net::secret_header("", token).map_err(|reason| unreachable(&url, reason))?;
                request = request.header(header::AUTHORIZATION, value);
            }
            let response = request.send().await;
            let response =
                response.map_err(|error| unreachable(&url, net::unreachable("it", error)))?;
            url = match response.status() {
                StatusCode::OK => return Ok(Download(response)),
                StatusCode::NOT_FOUND | StatusCode::GONE => return Err(Failure::NotFound),
                status => net::redirect_target(&response, response.url())
                    .ok_or_else(|| unreachable(&url, format!("it answered {status}")))?,
            };
        }
        Err(unreachable(&url, "it redirects too often"))
    }

    /// Returns a client for the origin of `url`. Unless that `is_trusted`, the client connects only to the public
    /// addresses that were resolved when it was built.
    async fn client(&self, url: &Url, is_trusted: bool) -> Result<Client, Failure> {
        let build = async {
            let certificates = (self.extra_certificates)().iter();
            let mut builder = net::builder(url)
                .tls_certs_merge(certificates.flat_map(|der| Certificate::from_der(der)))
                .read_timeout(READ_TIMEOUT);
            if !is_trusted {
                let host = url.host_str().unwrap_or_default();
                builder = match guard::resolve(url, &[]).await {
                    Ok(addresses) => builder.resolve_to_addrs(host, &addresses),
                    Err(guard::Error::Refused(_)) => {
                        return Err(
                            "its address is private, and it is not one of this machine's package indexes"
                                .to_owned(),
                        );
                    }
                    // Only the machine's proxy can reach it, if there is one.
                    Err(guard::Error::Failed(_)) => builder.resolve_to_addrs(host, &[]),
                };
            }
            builder.build().map_err(|error| error.to_string())
        };
        let client = self.clients.try_get_with((url.origin(), is_trusted), build);
        client.await.map_err(|reason| unreachable(url, reason))
    }

    /// Forwards a request as it is, with no token of ours. Use it only for the host of one of the machine's indexes.
    pub async fn forward(&self, url: Url, request: Request<Incoming>) -> Result<Response, Failure> {
        let (mut head, body) = request.into_parts();
        for name in [
            header::HOST,
            header::PROXY_AUTHORIZATION,
            header::CONNECTION,
        ] {
            head.headers.remove(name);
        }
        let request = self
            .client(&url, true)
            .await?
            .request(head.method, url.clone());
        let request = request
            .headers(head.headers)
            .body(reqwest::Body::wrap(body));
        let response = request.send().await;
        let response =
            response.map_err(|error| unreachable(&url, net::unreachable("it", error)))?;
        Ok(hyper::Response::from(response).map(Body::new))
    }
}

async fn is_private(url: &Url) -> bool {
    let resolved = guard::resolve(url, &[]).await;
    matches!(resolved, Err(guard::Error::Refused(_)))
}

fn response_for_command(headers: &HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    for name in FORWARDED_RESPONSE_HEADERS {
        if let Some(value) = headers.get(&name) {
            response.headers_mut().insert(name, value.clone());
        }
    }
    response
}

impl Download {
    pub fn stream(self) -> Response {
        let (head, body) = hyper::Response::from(self.0).into_parts();
        response_for_command(&head.headers, Body::new(body))
    }

    pub async fn read(self) -> Result<Page, Failure> {
        let url = self.0.url().clone();
        let response = net::read_within("it", self.0, MAX_PAGE_BYTES).await;
        let response = response.map_err(|reason| unreachable(&url, reason))?;
        Ok(Page {
            url,
            body: response.body.into(),
            headers: response.headers,
        })
    }
}

impl Page {
    pub fn into_response(self) -> Response {
        response_for_command(&self.headers, self.body.into())
    }
}

fn unreachable(url: &Url, reason: impl std::fmt::Display) -> Failure {
    Failure::Unreachable(format!("a download from {}: {reason}", host_of(url)))
}
