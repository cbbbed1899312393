//! One Socket Mode connection: its handshake, its pings and its frames.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use ratchetd_core::fault::Fault;
use reqwest::{StatusCode, Upgraded};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::Url;

use super::client::Client;
use super::events::Payload;
use crate::net;
use crate::net::json::text;

const MAX_FRAME_BYTES: usize = 4 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Socket {
    stream: WebSocketStream<Upgraded>,
    ping_interval: Duration,
}

pub enum Frame {
    Hello,
    /// Slack is about to close this socket.
    Disconnect {
        reason: String,
    },
    Envelope {
        id: String,
        payload: Result<Box<Payload>, String>,
    },
}

impl Client {
    /// Needs the app-level token. Asking for a URL opens no socket, so it takes no event away from a running daemon.
    pub async fn socket_url(&self) -> Result<Url, Fault> {
        let body = self.write("apps.connections.open", &json!({})).await?;
        to_http_url(text(&body["url"])).ok_or_else(|| lost("Slack gave no URL"))
    }

    /// The handshake goes through the HTTP client, which knows the proxy and the certificates.
    pub async fn open_socket(&self, ping_interval: Duration) -> Result<Socket, Fault> {
        let url = self.socket_url().await?;
        let http = net::builder(&url).http1_only().build().map_err(lost)?;
        let request = http
            .get(url)
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", generate_key());
        let response = timeout(HANDSHAKE_TIMEOUT, request.send())
            .await
            .map_err(lost)?
            .map_err(|error| net::unreachable("Slack's socket", error))?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(lost(response.status()));
        }
        let connection = response
            .upgrade()
            .await
            .map_err(|error| lost(error.without_url()))?;
        let limits = WebSocketConfig::default().max_message_size(Some(MAX_FRAME_BYTES));
        Ok(Socket {
            stream: WebSocketStream::from_raw_socket(connection, Role::Client, Some(limits)).await,
            ping_interval,
        })
    }
}

impl Socket {
    /// Fails when the socket closes, or leaves a ping unanswered.
    pub async fn next(&mut self) -> Result<Frame, Fault> {
        let mut has_pinged = false;
        loop {
            let Ok(received) = timeout(self.ping_interval, self.stream.next()).await else {
                if has_pinged {
                    return Err(lost("it did not answer a ping"));
                }
                self.send(Message::Ping(Default::default())).await?;
                has_pinged = true;
                continue;
            };
            has_pinged = false;
            let Some(message) = received else {
                return Err(lost("Slack closed it"));
            };
            if let Message::Text(json) = message.map_err(lost)?
                && let Some(frame) = Frame::parse(&json)
            {
                return Ok(frame);
            }
        }
    }

    /// Slack shows the `payload` of a slash command's acknowledgement to the person who typed it.
    pub async fn acknowledge(
        &mut self,
        envelope_id: &str,
        payload: Option<Value>,
    ) -> Result<(), Fault> {
        let mut frame = json!({ "envelope_id": envelope_id });
        if let Some(payload) = payload {
            frame["payload"] = payload;
        }
        self.send(Message::text(frame.to_string())).await
    }

    async fn send(&mut self, message: Message) -> Result<(), Fault> {
        timeout(self.ping_interval, self.stream.send(message))
            .await
            .map_err(lost)?
            .map_err(lost)
    }
}

impl Frame {
    fn parse(json: &str) -> Option<Self> {
        let frame: Value = json.parse().ok()?;
        Some(match frame["type"].as_str()? {
            "hello" => Self::Hello,
            "disconnect" => Self::Disconnect {
                reason: text(&frame["reason"]).to_owned(),
            },
            frame_type => Self::Envelope {
                id: frame["envelope_id"].as_str()?.to_owned(),
                payload: Payload::from_socket(frame_type, &frame["payload"]).map(Box::new),
            },
        })
    }
}

/// Turns `ws://` into `http://`, and `wss://` into `https://`.
fn to_http_url(socket_url: &str) -> Option<Url> {
    let rest = socket_url.strip_prefix("ws")?;
    format!("http{rest}").parse().ok()
}

fn lost(reason: impl std::fmt::Display) -> Fault {
    Fault::transient(format!("the Slack socket was lost: {reason}"))
}
