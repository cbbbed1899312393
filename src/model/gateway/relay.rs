//! Hands a vendor's response to the engine: a stream event by event, and anything else whole.
//!
//! The end is always held back until the call has been reported, so that the engine cannot act on a reply that has
//! not been counted.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ratchetd_core::harness::Api;
use ratchetd_core::redact::Redactor;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::rejection::Rejection;
use crate::model::events::{Framing, Stream};
use crate::model::wire::text;
use crate::net;

/// Others name the account, set cookies or redirect.
const PASSED_HEADERS: [&str; 6] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
    "x-request-id",
];

type Head = Result<(StatusCode, HeaderMap), Rejection>;

/// The vendor's side of a relay.
pub struct Relay {
    /// It is `None` once the engine has been given a status.
    head: Option<oneshot::Sender<Head>>,
    /// This never makes the call wait for a slow engine. The limit on a response's size bounds it.
    body: mpsc::UnboundedSender<Vec<u8>>,
    /// It is `None` unless the response is a stream.
    framing: Option<Framing>,
    /// How much of the response has been searched for the end of an event.
    searched: usize,
    /// How much of the response has been read as events.
    read: usize,
    held: Vec<u8>,
    is_ending: bool,
}

/// The engine's side of a relay.
pub struct Outlet {
    head: oneshot::Receiver<Head>,
    body: mpsc::UnboundedReceiver<Vec<u8>>,
}

pub fn channel() -> (Relay, Outlet) {
    let (head_sender, head) = oneshot::channel();
    let (body_sender, body) = mpsc::unbounded_channel();
    let relay = Relay {
        head: Some(head_sender),
        body: body_sender,
        framing: None,
        searched: 0,
        read: 0,
        held: Vec::new(),
        is_ending: false,
    };
    (relay, Outlet { head, body })
}

impl Outlet {
    /// Waits for the response to begin. `guard` is dropped when the engine has read it all, or has gone.
    pub async fn response(self, guard: impl Send + 'static) -> Result<Response, Rejection> {
        let (status, headers) = self.head.await.map_err(|_| Rejection::closed())??;
        let chunks = futures_util::stream::unfold((self.body, guard), |mut state| async move {
            let chunk = state.0.recv().await?;
            Some((Ok::<_, Infallible>(chunk), state))
        });
        Ok((status, headers, Body::from_stream(chunks)).into_response())
    }
}

impl Relay {
    /// Takes the response's status and headers.
    pub fn begin(&mut self, response: &net::Response, keys: &Redactor) {
        self.framing = Framing::of(response).filter(|_| response.status.is_success());
        if self.framing.is_some() {
            self.send_head(response, keys);
        }
    }

    /// Passes on the events that have become whole, and returns whether the last one has come.
    pub fn advance(&mut self, response: &net::Response) -> bool {
        let Some(framing) = self.framing else {
            return false;
        };
        let unread = &response.body[self.read..];
        let length = framing.whole_events_len(unread, self.searched - self.read);
        let piece = &unread[..length];
        self.searched = response.body.len();
        self.read += length;

        let stream = Stream::read(framing, piece);
        match framing {
            Framing::Text => self.held.extend_from_slice(piece),
            Framing::Binary => self.held.extend(as_text_events(&stream).into_bytes()),
        }
        let is_over = stream.failure.is_some() || stream.events.iter().any(is_last);
        // A chat completion's usage follows its reason for finishing, and an engine need not wait for it.
        let has_finished = |event: &Value| !text(&event["choices"][0]["finish_reason"]).is_empty();
        self.is_ending |= is_over || stream.events.iter().any(has_finished);
        if !self.is_ending && !self.held.is_empty() {
            let _ = self.body.send(std::mem::take(&mut self.held));
        }
        is_over
    }

    /// Passes on the rest. Only an error is masked: a model never sees the key, and its words must stay exact.
    pub fn finish(mut self, response: &net::Response, keys: &Redactor, is_error: bool) {
        self.send_head(response, keys);
        if self.framing != Some(Framing::Binary) {
            self.held.extend_from_slice(&response.body[self.read..]);
        }
        let rest = if is_error {
            masked(&self.held, keys)
        } else {
            self.held
        };
        let _ = self.body.send(rest);
    }

    /// Ends the response with the gateway's own error.
    pub fn reject(self, api: Api, rejection: Rejection) {
        match self.head {
            Some(head) => drop(head.send(Err(rejection))),
            None => drop(self.body.send(rejection.event(api).into_bytes())),
        }
    }

    fn send_head(&mut self, response: &net::Response, keys: &Redactor) {
        let Some(head) = self.head.take() else {
            return;
        };
        let mut headers = HeaderMap::new();
        for name in PASSED_HEADERS {
            let value = response.header(name).map(|value| keys.mask(value).parse());
            if let Some(Ok(value)) = value {
                headers.insert(name, value);
            }
        }
        if self.framing == Some(Framing::Binary) {
            let events = HeaderValue::from_static("text/event-stream");
            headers.insert(header::CONTENT_TYPE, events);
        }
        let _ = head.send(Ok((response.status, headers)));
    }
}

pub fn masked(bytes: &[u8], keys: &Redactor) -> Vec<u8> {
    let text = String::from_utf8_lossy(bytes);
    keys.mask(&text).as_bytes().to_vec()
}

/// Null stands for `[DONE]`.
fn is_last(event: &Value) -> bool {
    event.is_null()
        || matches!(
            text(&event["type"]),
            "message_stop" | "response.completed" | "response.incomplete" | "response.failed"
        )
}

/// Writes Bedrock's frames as the events that Anthropic's SDKs read.
fn as_text_events(stream: &Stream) -> String {
    let write = |event: &Value| format!("event: {}\ndata: {event}\n\n", text(&event["type"]));
    let mut written: String = stream.events.iter().map(write).collect();
    if stream.failure.is_some() {
        let broken = Rejection::new(StatusCode::BAD_GATEWAY, "Bedrock broke off its answer.");
        written += &broken.event(Api::Anthropic);
    }
    written
}
