//! Cuts a stream into its events: server-sent events, or the binary frames in which Bedrock wraps the same ones.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::error::{Failure, check_for_error};
use crate::net::Response;

const BROKEN_EVENT: Failure = Failure::Malformed("a broken event");

/// A stream's events, as far as its first failure. `[DONE]` becomes null.
#[derive(Default)]
pub struct Stream {
    pub events: Vec<Value>,
    pub failure: Option<Failure>,
}

/// How a stream marks where its events end.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Text,
    Binary,
}

impl Framing {
    /// Returns the framing that a response's headers declare, if they declare a stream.
    pub fn of(response: &Response) -> Option<Self> {
        let content_type = response.header("content-type")?;
        if content_type.starts_with("application/vnd.amazon.eventstream") {
            return Some(Self::Binary);
        }
        let is_text = content_type.starts_with("text/event-stream");
        is_text.then_some(Self::Text)
    }

    /// Returns how many of `bytes` make up whole events. No event ends within the first `searched` of them.
    pub fn whole_events_len(self, bytes: &[u8], searched: usize) -> usize {
        match self {
            Self::Text => {
                let ends_event = |end: &usize| {
                    bytes[..*end].ends_with(b"\n\n") || bytes[..*end].ends_with(b"\n\r\n")
                };
                (searched..=bytes.len()).rfind(ends_event).unwrap_or(0)
            }
            Self::Binary => {
                let mut rest = bytes;
                while let Some((_, after)) = Frame::split_first(rest) {
                    rest = after;
                }
                bytes.len() - rest.len()
            }
        }
    }
}

impl Stream {
    /// Returns `None` if the response is not a stream.
    pub fn parse(response: &Response) -> Option<Self> {
        let declared = Framing::of(response);
        let body = response.body.trim_ascii_start();
        if declared == Some(Framing::Binary) {
            return Some(Self::read(Framing::Binary, &response.body));
        }
        // Servers and proxies mislabel both kinds of body, so its start decides.
        let starts_as_events = body.starts_with(b"data:") || body.starts_with(b"event:");
        let is_stream = starts_as_events || (declared.is_some() && !body.starts_with(b"{"));
        is_stream.then(|| Self::read(Framing::Text, body))
    }

    /// Reads a stream, or a part of one that starts with an event.
    pub fn read(framing: Framing, bytes: &[u8]) -> Self {
        let mut stream = Self::default();
        let outcome = match framing {
            Framing::Text => stream.read_events(&String::from_utf8_lossy(bytes)),
            Framing::Binary => stream.read_frames(bytes),
        };
        stream.failure = outcome.err();
        stream
    }

    fn read_events(&mut self, text: &str) -> Result<(), Failure> {
        let mut data = String::new();
        let mut is_error = false;
        // The last event counts even if no blank line follows it.
        for line in text.lines().chain([""]) {
            if let Some(more) = line.strip_prefix("data:") {
                data.push_str(more);
                data.push('\n');
            } else if let Some(name) = line.strip_prefix("event:") {
                is_error = name.trim() == "error";
            } else if let Some(error) = line.strip_prefix("error:") {
                // Older builds of llama.cpp report a failure in a field of this name.
                return Err(reported(error));
            } else if line.is_empty() {
                match std::mem::take(&mut data).trim() {
                    error if is_error => return Err(reported(error)),
                    "" => {}
                    "[DONE]" => self.events.push(Value::Null),
                    json => self.add(json.as_bytes())?,
                }
            }
        }
        Ok(())
    }

    fn read_frames(&mut self, mut bytes: &[u8]) -> Result<(), Failure> {
        while !bytes.is_empty() {
            let (frame, rest) = Frame::split_first(bytes).ok_or(BROKEN_EVENT)?;
            let payload: Value = serde_json::from_slice(frame.payload).unwrap_or_default();
            let Some(encoded) = payload["bytes"].as_str() else {
                return Err(Failure::Reported(frame.as_error(&payload)));
            };
            self.add(&STANDARD.decode(encoded).map_err(|_| BROKEN_EVENT)?)?;
            bytes = rest;
        }
        Ok(())
    }

    fn add(&mut self, json: &[u8]) -> Result<(), Failure> {
        let event = serde_json::from_slice(json).map_err(|_| BROKEN_EVENT)?;
        // An event that reports an error is kept too, because it can hold the usage.
        let outcome = check_for_error(&event);
        self.events.push(event);
        outcome
    }
}

fn reported(error: &str) -> Failure {
    Failure::Reported(serde_json::from_str(error).unwrap_or_else(|_| json!(error.trim())))
}

/// One message of an AWS event stream.
struct Frame<'a> {
    headers: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// A frame is its own length, the length of its headers, a checksum, the headers, the payload and a checksum.
    /// TLS already guards what the checksums do.
    fn split_first(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let length = u32::from_be_bytes(*bytes.first_chunk()?);
        let (frame, rest) = bytes.split_at_checked(length as usize)?;
        let (frame, _checksum) = frame.split_last_chunk::<4>()?;
        let headers_length = u32::from_be_bytes(*frame.get(4..)?.first_chunk()?);
        let (headers, payload) = frame.get(12..)?.split_at_checked(headers_length as usize)?;
        Some((Self { headers, payload }, rest))
    }

    /// A header names the exception. All but one kind pass with time.
    fn as_error(&self, payload: &Value) -> Value {
        let is_invalid = memchr::memmem::find(self.headers, b"validationException").is_some();
        let status = if is_invalid { 400 } else { 503 };
        json!({ "error": { "code": status, "message": payload["message"] } })
    }
}

/// Whether `chunk` holds only comments and blank lines. A gateway sends those even while its model is stuck.
pub fn is_keep_alive(chunk: &[u8]) -> bool {
    let mut lines = chunk.split(|byte| *byte == b'\n');
    lines.all(|line| matches!(line.trim_ascii(), [] | [b':', ..]))
}
