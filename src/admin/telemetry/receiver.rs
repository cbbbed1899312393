//! Posts traces to an OTLP receiver over HTTP, and sorts its answers by whether the protocol allows a retry.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use prost::Message;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use reqwest::header::{CONTENT_TYPE, HeaderName};
use secrecy::SecretString;
use url::Url;

use super::otlp::{ExportTraceServiceRequest, ExportTraceServiceResponse, RpcStatus};
use crate::config::Settings;
use crate::net::{self, Credential, Response};

const SERVICE: &str = "the OTLP receiver";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_MESSAGE_LEN: usize = 300;
/// OTLP forbids a retry after any other status, even 500.
const RETRYABLE_STATUSES: [u16; 4] = [429, 502, 503, 504];

pub struct Receiver {
    http: reqwest::Client,
    url: Url,
    headers: Vec<(HeaderName, Credential)>,
    /// The end of the wait that the receiver last asked for.
    paused_until: Mutex<Instant>,
}

impl Receiver {
    /// Returns `None` if no receiver is configured.
    pub fn new(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let Some(base) = &settings.telemetry.otlp_url else {
            return Ok(None);
        };
        let url = if base.url().path().ends_with("/v1/traces") {
            base.url().clone()
        } else {
            base.join(["v1", "traces"])
        };
        let mut headers = Vec::new();
        for (name, secret) in &settings.telemetry.otlp_headers {
            let credential = Credential::new(format!("telemetry.otlp_headers.{name}"), secret)?;
            let name = HeaderName::try_from(name).with_context(|| {
                format!("telemetry.otlp_headers: {name:?} cannot name a header")
            })?;
            headers.push((name, credential));
        }
        Ok(Some(Self {
            http: net::client(&url)?,
            url,
            headers,
            paused_until: Mutex::new(Instant::now()),
        }))
    }

    /// Returns what is left of a `Retry-After`. It holds for every trace, and not only for the one that was refused.
    pub fn remaining_pause(&self) -> Option<Duration> {
        self.paused_until().checked_duration_since(Instant::now())
    }

    /// Sends one trace. A permanent fault means that it must not be sent again.
    pub async fn export(&self, trace: &ExportTraceServiceRequest) -> Result<(), Fault> {
        let body = Bytes::from(trace.encode_to_vec());
        let values = Credential::current_of_all(&self.headers).await?;
        let mut response = self.post(&values, body.clone()).await?;
        if matches!(response.status.as_u16(), 401 | 403)
            && Credential::renew_all(&self.headers, &values).await?
        {
            let renewed = Credential::current_of_all(&self.headers).await?;
            response = self.post(&renewed, body).await?;
        }
        check(&response).inspect_err(|fault| {
            let mut paused_until = self.paused_until();
            *paused_until = (*paused_until).max(Instant::now() + fault.requested_wait());
        })
    }

    async fn post(&self, header_values: &[SecretString], body: Bytes) -> Result<Response, Fault> {
        let mut request = self.http.post(self.url.clone()).timeout(TIMEOUT);
        for ((name, _), value) in self.headers.iter().zip(header_values) {
            request = request.header(name, net::secret_header("", value)?);
        }
        let request = request.header(CONTENT_TYPE, "application/x-protobuf");
        net::send_within(SERVICE, request.body(body), MAX_RESPONSE_BYTES).await
    }

    fn paused_until(&self) -> MutexGuard<'_, Instant> {
        let until = self.paused_until.lock();
        until.unwrap_or_else(PoisonError::into_inner)
    }
}

fn check(response: &Response) -> Result<(), Fault> {
    if response.status.is_success() {
        return check_partial_success(&response.body);
    }
    let mut cause = format!("{SERVICE} answered {}", response.status);
    if let Ok(status) = RpcStatus::decode(response.body.as_slice())
        && !status.message.is_empty()
    {
        cause += &format!(": {}", excerpt(&status.message, MAX_MESSAGE_LEN));
    }
    if RETRYABLE_STATUSES.contains(&response.status.as_u16()) {
        Err(response.try_again(cause))
    } else {
        Err(Fault::permanent(cause, "Check [telemetry]."))
    }
}

/// A receiver can take a request and still reject some of its spans, or add a warning.
fn check_partial_success(body: &[u8]) -> Result<(), Fault> {
    let answer = ExportTraceServiceResponse::decode(body).unwrap_or_default();
    let partial = answer.partial_success.unwrap_or_default();
    let message = excerpt(&partial.error_message, MAX_MESSAGE_LEN);
    if partial.rejected_spans > 0 {
        let count = partial.rejected_spans;
        return Err(Fault::permanent(
            format!("{SERVICE} rejected {count} of the spans: {message}"),
            "Check the receiver's limits.",
        ));
    }
    if !message.is_empty() {
        tracing::warn!(warning = message, "{SERVICE} took a trace with a warning");
    }
    Ok(())
}
