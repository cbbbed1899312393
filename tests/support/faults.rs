//! The ways in which a test can make Slack or a forge mishandle a write.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::Value;
use tokio::sync::Notify;

/// What a fake does with one request, instead of applying it and answering.
#[derive(Clone)]
pub enum Fault {
    /// It refuses the request with this status, body and `Retry-After`.
    Refuse(u16, Value, Option<u32>),
    /// It applies the request, and answers 502.
    ApplyAndFail,
    /// It applies the request, and never answers.
    ApplyAndHang,
    /// It neither applies the request nor answers.
    Hang,
    /// It handles the request only once this is notified, as if the network had held it up.
    Delay(Arc<Notify>),
}

impl Fault {
    /// Whether the request takes effect in spite of the fault.
    pub fn applies_request(&self) -> bool {
        matches!(self, Self::ApplyAndFail | Self::ApplyAndHang)
    }

    /// Waits out a `Delay`, after which there is no fault. Any other fault is returned at once.
    pub async fn after_delay(fault: Option<Self>) -> Option<Self> {
        let Some(Self::Delay(arrival)) = fault else {
            return fault;
        };
        arrival.notified().await;
        None
    }

    pub async fn respond(self) -> Response {
        match self {
            Self::Refuse(status, body, retry_after) => {
                let status = StatusCode::from_u16(status).unwrap();
                let header = retry_after.map(|seconds| ("retry-after", seconds.to_string()));
                (status, AppendHeaders(header), Json(body)).into_response()
            }
            Self::ApplyAndFail => StatusCode::BAD_GATEWAY.into_response(),
            Self::ApplyAndHang | Self::Hang | Self::Delay(_) => std::future::pending().await,
        }
    }
}
