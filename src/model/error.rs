//! Classifies a model's failures as transient or permanent.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::text::excerpt;
use serde_json::Value;

use crate::net::Response;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the request is larger than the model's context")]
    ContextFull,
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Why a response holds no reply.
#[derive(Debug)]
pub enum Failure {
    /// The server reported an error, by its status or in this body.
    Reported(Value),
    /// The text completes the sentence "the model sent …".
    Malformed(&'static str),
}

/// Fails if `body` reports an error. That can follow HTTP 200, in the body or in the middle of a stream.
pub fn check_for_error(body: Value) -> Result<Value, Failure> {
    if body["error"].is_null() && body["type"] != "error" {
        Ok(body)
    } else {
        Err(Failure::Reported(body))
    }
}

const BILLING_MARKERS: [&str; 7] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_",
    "_spend_limit_",
    "_usage_limit_",
    "credit balance is too low",
    "api usage limits",
];
const CONTEXT_MARKERS: [&str; 7] = [
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "request_too_large",
];

impl Failure {
    pub fn classify(self, model: &ModelSettings, response: &Response) -> Error {
        match self {
            Self::Reported(body) => classify_reported(&body, model, response),
            Self::Malformed(what) => {
                let cause = format!(
                    "the model {} sent {what}: {}",
                    model.name,
                    response.excerpt()
                );
                Fault::transient(cause).into()
            }
        }
    }
}

fn classify_reported(body: &Value, model: &ModelSettings, response: &Response) -> Error {
    let error = VendorError::read(body, response);
    let status = response.status.as_u16();
    let cause = format!(
        "the model {} answered {status}: {}",
        model.name,
        error.message.trim_end_matches('.')
    );
    if status == 402 || error.has_any(&BILLING_MARKERS) {
        return Fault::permanent(
            cause,
            "Add credit to the model's account, or raise its limit.",
        )
        .into();
    }
    if status == 413 || error.has_any(&CONTEXT_MARKERS) {
        return Error::ContextFull;
    }
    let should_retry = match response.header("x-should-retry") {
        Some(advice) => advice == "true",
        None => {
            response.is_worth_retrying()
                || (response.status.is_success() && !error.has_any(&["invalid_"]))
        }
    };
    if should_retry {
        return response.try_again(cause).into();
    }
    let keys = match status {
        401 | 403 => "api_key",
        _ => "api, name and base_url",
    };
    Fault::permanent(
        cause,
        format!("Check {keys} under [models.{}].", model.alias),
    )
    .into()
}

/// An error as a vendor describes it.
struct VendorError {
    message: String,
    /// Its type, code and details, as one text.
    codes: String,
}

impl VendorError {
    fn read(body: &Value, response: &Response) -> Self {
        // Gemini wraps its error in a list, and some servers do not wrap it at all.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let message = match error["message"].as_str().or(error.as_str()) {
            Some(message) => excerpt(message, 400),
            None => response.excerpt(),
        };
        Self {
            message,
            codes: format!("{} {} {}", error["type"], error["code"], error["details"]),
        }
    }

    /// A marker with a space in it is looked for in the message, and any other only in the codes. The message of a
    /// mere rate limit may well mention billing.
    fn has_any(&self, markers: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        markers.iter().any(|marker| {
            let text = if marker.contains(' ') {
                &message
            } else {
                &self.codes
            };
            text.contains(marker)
        })
    }
}
