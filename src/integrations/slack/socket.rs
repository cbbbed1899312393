//! One Socket Mode connection. Its payloads are unsigned, and are trusted for having come through it.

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

use super::{Client, Delivery};
use crate::net;

const LARGEST_FRAME: usize = 4 << 20;
const HANDSHAKE: Duration = Duration::from_secs(20);

pub struct Socket {
    stream: WebSocketStream<Upgraded>,
    ping_interval: Duration,
}

pub enum Frame {
    Hello,
    /// Slack will close this socket, for this reason.
    Disconnect(String),
    Envelope {
        id: String,
        delivery: Result<Box<Delivery>, String>,
    },
}

fn lost(why: impl ToString) -> Fault {
    Fault::transient(format!("the Slack socket was lost: {}", why.to_string()))
}

impl Client {
    /// Only for a client that has the app-level token. Asking opens nothing, so it takes no event from a daemon.
    pub async fn socket_url(&self) -> Result<Url, Fault> {
        let granted = self.write("apps.connections.open", &json!({})).await?;
        let url = granted["url"]
            .as_str()
            .and_then(|url| format!("http{}", url.strip_prefix("ws")?).parse().ok());
        url.ok_or_else(|| lost("Slack gave no URL"))
    }

    /// Through the HTTP client, which knows the proxy and the certificates.
    pub async fn open_socket(&self, ping_interval: Duration) -> Result<Socket, Fault> {
        let url = self.socket_url().await?;
        let request = net::builder(&url)
            .http1_only()
            .build()
            .map_err(lost)?
            .get(url);
        let headers = [
            ("Connection", "Upgrade"),
            ("Upgrade", "websocket"),
            ("Sec-WebSocket-Version", "13"),
            ("Sec-WebSocket-Key", &generate_key()),
        ];
        let response = headers
            .into_iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value)
            })
            .send();
        let response = timeout(HANDSHAKE, response)
            .await
            .map_err(lost)?
            .map_err(|error| net::unreachable("Slack's socket", error))?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(lost(response.status()));
        }
        let wire = response
            .upgrade()
            .await
            .map_err(|error| lost(error.without_url()))?;
        let limits = WebSocketConfig::default().max_message_size(Some(LARGEST_FRAME));
        Ok(Socket {
            stream: WebSocketStream::from_raw_socket(wire, Role::Client, Some(limits)).await,
            ping_interval,
        })
    }
}

impl Socket {
    /// Fails when the socket closes, or leaves a ping unanswered.
    pub async fn next(&mut self) -> Result<Frame, Fault> {
        let mut has_pinged = false;
        loop {
            let Ok(heard) = timeout(self.ping_interval, self.stream.next()).await else {
                if std::mem::replace(&mut has_pinged, true) {
                    return Err(lost("it did not answer a ping"));
                }
                self.send(Message::Ping(Default::default())).await?;
                continue;
            };
            has_pinged = false;
            if let Message::Text(text) = heard
                .ok_or_else(|| lost("Slack closed it"))?
                .map_err(lost)?
                && let Some(frame) = Frame::parse(&text)
            {
                return Ok(frame);
            }
        }
    }

    /// `answer` is what a slash command shows.
    pub async fn acknowledge(&mut self, id: &str, answer: Option<Value>) -> Result<(), Fault> {
        let mut frame = json!({ "envelope_id": id });
        if let Some(answer) = answer {
            frame["payload"] = answer;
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
    fn parse(text: &str) -> Option<Self> {
        let frame: Value = text.parse().ok()?;
        let delivery = match frame["type"].as_str()? {
            "hello" => return Some(Self::Hello),
            "disconnect" => {
                return Some(Self::Disconnect(
                    frame["reason"].as_str().unwrap_or_default().to_owned(),
                ));
            }
            "events_api" => Delivery::of_envelope(&frame["payload"]),
            "slash_commands" => Delivery::of_command(&frame["payload"]),
            "interactive" => Ok(Delivery::of_interaction(&frame["payload"])),
            _ => Ok(Delivery::Other),
        };
        let id = frame["envelope_id"].as_str()?.to_owned();
        Some(Self::Envelope {
            id,
            delivery: delivery.map(Box::new),
        })
    }
}
