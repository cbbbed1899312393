//! Carries JSON-RPC messages to and from an agent, one to a line, in bounded memory.
//!
//! The messages are the official crate's. Its connection is not used, because that reads ahead into queues without a
//! bound. Here nothing is read until the owner asks, so an agent that writes too fast waits on its pipe.

use std::collections::VecDeque;
use std::time::Duration;

use agent_client_protocol::{
    JsonRpcMessage, RawJsonRpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcParams,
    RawJsonRpcResponse,
};
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::error::{Error, quote};

/// A line may hold a whole file twice, as a diff, or an image.
const MAX_LINE_MIB: usize = 8;
/// Some agents send a command's whole output again with each new line of it, so this is generous.
const MAX_TURN_MIB: usize = 1024;
/// An agent may send a message for each token.
const MAX_TURN_LINES: usize = 1_000_000;
/// Real agents print a banner or a log line now and then. One that prints this many in a row speaks no ACP.
const MAX_STRAY_LINES: usize = 1000;
const MAX_UNREAD_MESSAGES: usize = 1000;
/// We keep the agent's ids and send them back, so their size needs a limit.
pub const MAX_ID_BYTES: usize = 1024;

pub struct Wire {
    lines: FramedRead<Box<dyn AsyncRead + Send + Unpin>, AnyDelimiterCodec>,
    outbox: Outbox,
    /// The id and the method of our latest request. We make one at a time.
    request_id: i64,
    method: String,
    turn_bytes: usize,
    turn_lines: usize,
    /// The count and the latest of the lines since the last message that were not messages.
    stray_lines: usize,
    stray_line: Option<String>,
}

/// A message from the agent.
pub enum Incoming {
    /// The result of our latest request. An error in its place is returned as an [`Error`].
    Answer(Value),
    Request {
        id: RawJsonRpcId,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

impl Wire {
    pub fn new(
        reader: Box<dyn AsyncRead + Send + Unpin>,
        writer: Box<dyn AsyncWrite + Send + Unpin>,
    ) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![], MAX_LINE_MIB << 20);
        Self {
            lines: FramedRead::new(reader, codec),
            outbox: Outbox {
                writer,
                lines: VecDeque::new(),
            },
            request_id: 0,
            method: String::new(),
            turn_bytes: 0,
            turn_lines: 0,
            stray_lines: 0,
            stray_line: None,
        }
    }

    /// Queues a request. Like all that is queued, it is written during [`Self::receive`].
    pub fn request(&mut self, request: &(impl JsonRpcMessage + Serialize)) {
        self.request_untyped(request.method(), json!(request));
    }

    /// Queues a request that the stable part of the crate has no type for.
    pub fn request_untyped(&mut self, method: &str, params: Value) {
        self.request_id += 1;
        self.method = method.to_owned();
        self.turn_bytes = 0;
        self.turn_lines = 0;
        self.queue(json!({ "id": self.request_id, "method": method, "params": params }));
    }

    pub fn notify(&mut self, notification: &(impl JsonRpcMessage + Serialize)) {
        self.queue(json!({ "method": notification.method(), "params": notification }));
    }

    pub fn respond(&mut self, id: RawJsonRpcId, result: &impl Serialize) {
        self.queue(json!({ "id": id, "result": result }));
    }

    pub fn refuse(&mut self, id: RawJsonRpcId, error: agent_client_protocol::Error) {
        self.queue(json!({ "id": id, "error": RawJsonRpcError::from(error) }));
    }

    fn queue(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.outbox.lines.push_back(format!("{message}\n").into());
    }

    /// Writes what is queued while it waits for the agent's next message. It is cancel-safe.
    pub async fn receive(&mut self) -> Result<Incoming, Error> {
        loop {
            if self.outbox.lines.len() > MAX_UNREAD_MESSAGES {
                return Err(Error::Flood(
                    "requests whose answers it does not read".into(),
                ));
            }
            // Lines that are already buffered need no I/O, and would keep the thread from other tasks.
            tokio::task::coop::consume_budget().await;
            let line = tokio::select! {
                biased;
                () = self.outbox.write_some(), if !self.outbox.lines.is_empty() => continue,
                line = self.lines.next() => line,
            };
            let line = match line {
                Some(Ok(line)) => line,
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    return Err(Error::Flood(format!("a line of over {MAX_LINE_MIB} MiB")));
                }
                Some(Err(AnyDelimiterCodecError::Io(_))) | None => {
                    return Err(Error::Closed {
                        method: self.method.clone(),
                        stray_line: self.stray_line.take(),
                    });
                }
            };
            self.count(&line)?;
            if let Some(message) = self.parse(&String::from_utf8_lossy(&line))? {
                return self.classify(message);
            }
        }
    }

    /// Reads the result of our latest request as its type.
    pub fn read_answer<T: DeserializeOwned>(&self, result: Value) -> Result<T, Error> {
        serde_json::from_value(result).map_err(|error| {
            let cause = quote(&error.to_string());
            Error::Invalid(format!(
                "its answer to `{}` is invalid ({cause})",
                self.method
            ))
        })
    }

    /// Describes an agent that has left our latest request unanswered.
    pub fn no_answer(&mut self, waited: Duration) -> Error {
        Error::NoAnswer {
            method: self.method.clone(),
            waited,
            stray_line: self.stray_line.take(),
        }
    }

    fn count(&mut self, line: &[u8]) -> Result<(), Error> {
        self.turn_bytes += line.len();
        self.turn_lines += 1;
        if self.turn_bytes > MAX_TURN_MIB << 20 {
            return Err(Error::Flood(format!("over {MAX_TURN_MIB} MiB in one turn")));
        }
        if self.turn_lines > MAX_TURN_LINES {
            return Err(Error::Flood(format!(
                "over {MAX_TURN_LINES} lines in one turn"
            )));
        }
        Ok(())
    }

    /// Returns the message on a line, or nothing for a stray line.
    fn parse(&mut self, line: &str) -> Result<Option<RawJsonRpcMessage>, Error> {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(None);
        }
        if let Ok(message) = serde_json::from_str(line) {
            self.stray_lines = 0;
            self.stray_line = None;
            return Ok(Some(message));
        }
        let quoted = quote(line);
        // To skip a damaged message could leave both sides waiting for each other.
        if line.starts_with("{\"jsonrpc\"") {
            return Err(Error::Invalid(format!(
                "{quoted:?} is not a JSON-RPC message"
            )));
        }
        self.stray_lines += 1;
        if self.stray_lines > MAX_STRAY_LINES {
            return Err(Error::NotProtocol(quoted));
        }
        self.stray_line = Some(quoted);
        Ok(None)
    }

    fn classify(&self, message: RawJsonRpcMessage) -> Result<Incoming, Error> {
        let as_value = |params: Option<RawJsonRpcParams>| {
            params.map_or(Value::Null, RawJsonRpcParams::into_value)
        };
        let awaited_id = RawJsonRpcId::Number(self.request_id);
        match message {
            RawJsonRpcMessage::Request(request) if request.id.to_string().len() > MAX_ID_BYTES => {
                Err(Error::Flood(format!("an id of over {MAX_ID_BYTES} bytes")))
            }
            RawJsonRpcMessage::Request(request) => Ok(Incoming::Request {
                id: request.id,
                method: request.method.to_string(),
                params: as_value(request.params),
            }),
            RawJsonRpcMessage::Notification(notification) => Ok(Incoming::Notification {
                method: notification.method.to_string(),
                params: as_value(notification.params),
            }),
            RawJsonRpcMessage::Response(RawJsonRpcResponse::Error { error, .. }) => {
                // The id is not compared, because an agent that cannot parse a request answers with a null one.
                Err(Error::from_answer(&self.method, *error))
            }
            RawJsonRpcMessage::Response(RawJsonRpcResponse::Result { id, result }) => {
                if id != awaited_id {
                    let id = quote(&id.to_string());
                    return Err(Error::Invalid(format!(
                        "it answered the request {id}, which was not open"
                    )));
                }
                Ok(Incoming::Answer(result))
            }
        }
    }
}

/// The lines that the agent has yet to be sent.
struct Outbox {
    writer: Box<dyn AsyncWrite + Send + Unpin>,
    lines: VecDeque<Bytes>,
}

impl Outbox {
    /// Writes a part of the first line, or flushes it once it is all written. It is cancel-safe.
    async fn write_some(&mut self) {
        let Some(line) = self.lines.front_mut() else {
            return;
        };
        if line.is_empty() {
            let _ = self.writer.flush().await;
            self.lines.pop_front();
            return;
        }
        match self.writer.write(line).await {
            // The agent has closed its input. What it printed before that tells more than a broken pipe does.
            Ok(0) | Err(_) => self.lines.clear(),
            Ok(written) => line.advance(written),
        }
    }
}
