//! The gateway's own errors, in the shape that the vendor's SDK reads.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Api;
use serde_json::{Value, json};

#[derive(Debug)]
pub struct Rejection {
    pub status: StatusCode,
    pub message: String,
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    /// Agents take a 403 for a reason to sign in again, and retry a 429. They only report a 400.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn closed() -> Self {
        let message = "this key worked only for an attempt that has ended.";
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn of(fault: &Fault) -> Self {
        let status = match fault {
            Fault::Throttled { .. } | Fault::Transient { .. } => StatusCode::BAD_GATEWAY,
            Fault::Permanent { .. } => StatusCode::BAD_REQUEST,
        };
        Self::new(status, fault.to_string())
    }

    /// Returns the fault that the run reports. A message's first sentence is the cause, and any others are the cure.
    pub fn as_fault(&self) -> Fault {
        let only_cause = (
            self.message.trim_end_matches('.'),
            "Change what the engine sends.",
        );
        let (cause, cure) = self.message.split_once(". ").unwrap_or(only_cause);
        Fault::permanent(
            format!("ratchetd refused the engine's model call: {cause}"),
            cure,
        )
    }

    pub fn response(&self, api: Api) -> Response {
        (self.status, Json(self.body(api))).into_response()
    }

    /// Returns the event that ends a stream with this error.
    pub fn event(&self, api: Api) -> String {
        format!("event: error\ndata: {}\n\n", self.body(api))
    }

    fn body(&self, api: Api) -> Value {
        let message = format!("ratchetd: {}", self.message);
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            404 => "not_found_error",
            413 => "request_too_large",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        match api {
            Api::OpenaiChat | Api::OpenaiResponses => {
                json!({ "error": { "message": message, "type": kind, "param": null, "code": null } })
            }
            Api::Anthropic => {
                json!({ "type": "error", "error": { "type": kind, "message": message } })
            }
        }
    }
}
