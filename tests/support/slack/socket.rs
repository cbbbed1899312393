//! Slack's end of Socket Mode. A socket answers pings only while a test reads it.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::support::{World, slack};

pub struct SocketListener(TcpListener);

pub struct Socket(WebSocketStream<TcpStream>);

impl SocketListener {
    /// Turns Socket Mode on, and `/hooks/slack` off.
    pub async fn start_for(world: &mut World, ping_interval: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        world.slack.state().socket_url =
            format!("ws://{}/link?ticket=1", listener.local_addr().unwrap());
        world.unset("slack", "signing_secret");
        world.configure(&format!(
            "slack = {{ app_token = '{}', ping_interval = '{ping_interval}' }}",
            slack::APP_TOKEN
        ));
        Self(listener)
    }

    pub async fn accept(&self) -> Socket {
        let (stream, _) = self.0.accept().await.unwrap();
        let mut socket = Socket(tokio_tungstenite::accept_async(stream).await.unwrap());
        socket.send(json!({ "type": "hello" })).await;
        socket
    }
}

impl Socket {
    pub async fn send(&mut self, frame: Value) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    /// Returns what the acknowledgement carries.
    pub async fn deliver(&mut self, kind: &str, payload: Value) -> Value {
        let id = fastrand::u64(..).to_string();
        self.send(json!({ "type": kind, "envelope_id": id, "payload": payload }))
            .await;
        loop {
            if let Message::Text(answer) = self.0.next().await.unwrap().unwrap() {
                let mut answer: Value = answer.parse().unwrap();
                assert_eq!(answer["envelope_id"], id);
                return answer["payload"].take();
            }
        }
    }

    pub async fn event(&mut self, event: Value) {
        assert_eq!(
            self.deliver("events_api", slack::envelope(event).parse().unwrap())
                .await,
            Value::Null
        );
    }
}
