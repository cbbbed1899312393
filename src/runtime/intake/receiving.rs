//! What all webhooks share: reading a bounded body, storing in time, and the ways to refuse.

use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use ratchetd_core::fault::Fault;

use crate::store;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Some senders give up after three seconds.
const STORE_TIMEOUT: Duration = Duration::from_millis(2500);
/// This much past the limit is read and thrown away, so that the sender sees the refusal and not a reset.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unverified(#[from] Unverified),
    #[error("{0}")]
    Malformed(String),
    /// The body is sound, but lacks a value that a trigger needs. The text quotes only the configuration.
    #[error("{0}")]
    MissingKey(String),
    #[error("the body is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("{0}; send this again later")]
    Unavailable(String),
}

impl Refusal {
    /// Says why, but leaves out a parser's message, which may quote the body.
    pub fn kind(&self) -> String {
        if let Self::Malformed(_) = self {
            "the body was malformed".to_owned()
        } else {
            self.to_string()
        }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::transient(refusal.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Unverified(_) => StatusCode::UNAUTHORIZED,
            Self::Malformed(_) | Self::MissingKey(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        tracing::warn!(status = status.as_u16(), reason = %self, "webhook refused");
        (status, self.to_string()).into_response()
    }
}

pub async fn read_body(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let announced = axum::body::HttpBody::size_hint(&body).lower();
    let mut chunks = body.into_data_stream();
    let read = async {
        let mut whole = Vec::new();
        while announced <= limit as u64 && whole.len() <= limit {
            match chunks.next().await {
                Some(Ok(chunk)) => whole.extend_from_slice(&chunk),
                Some(Err(error)) => {
                    return Err(Refusal::Malformed(format!(
                        "the body could not be read: {error}"
                    )));
                }
                None => return Ok(whole.into()),
            }
        }
        Err(Refusal::TooLarge(limit))
    };
    let read = tokio::time::timeout(BODY_TIMEOUT, read).await;
    let read = read.unwrap_or_else(|_| {
        Err(Refusal::Malformed(
            "the body took too long to arrive".to_owned(),
        ))
    });
    if let Err(Refusal::TooLarge(_)) = read {
        tokio::spawn(tokio::time::timeout(BODY_TIMEOUT, discard(chunks)));
    }
    read
}

async fn discard(mut chunks: BodyDataStream) {
    let mut discarded = 0;
    while discarded <= MAX_DISCARDED_BYTES
        && let Some(Ok(chunk)) = chunks.next().await
    {
        discarded += chunk.len();
    }
}

/// Runs `work` on the store, and refuses the webhook if that fails or is slow.
pub async fn in_time<T>(work: impl Future<Output = Result<T, store::Error>>) -> Result<T, Refusal> {
    let result = tokio::time::timeout(STORE_TIMEOUT, work).await;
    let result =
        result.map_err(|_| Refusal::Unavailable("the store is not answering".to_owned()))?;
    result.map_err(|error| Refusal::Unavailable(error.to_string()))
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unverified {
    #[error("the header {0} is missing")]
    Missing(String),
    #[error("the signature does not match; check that both sides have the same secret")]
    Mismatch,
    #[error(
        "the signature is right, but its timestamp is more than 5 minutes off; check this machine's clock"
    )]
    Stale,
}
