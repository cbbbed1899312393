//! Keeps a Socket Mode connection open, and handles what comes through it. While there is none, the daemon is not ready.

use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{SOURCE, SlackIntake};
use crate::integrations::slack::client::Client;
use crate::integrations::slack::events::Payload;
use crate::integrations::slack::socket::{Frame, Socket};
use crate::runtime::intake::{Pace, Refusal};

const HEALTH_KEY: &str = "slack-socket";
/// A replaced socket is read for at most this long. Slack closes it about ten seconds after its warning.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_DELAY_WHILE_DISABLED: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
enum SocketRole {
    Current,
    /// Slack has asked for a new socket, but this one may still bring events.
    Draining,
}

impl SlackIntake {
    /// This is not an `async fn`, because the daemon must count as not ready before the future is first polled.
    pub(super) fn keep_socket_open(
        self: Arc<Self>,
        client: Client,
        ping_interval: Duration,
    ) -> impl Future<Output = ()> {
        self.context
            .connections
            .starting(HEALTH_KEY, "the Slack socket is not open yet".to_owned());
        async move {
            let mut pace = Pace::new();
            let mut draining = JoinSet::new();
            loop {
                match self.open_and_serve(&client, ping_interval).await {
                    Ok(replaced) => {
                        while draining.try_join_next().is_some() {}
                        draining.spawn(timeout(DRAIN_TIMEOUT, self.clone().drain(replaced)));
                    }
                    Err(fault) => {
                        self.context.connections.down(HEALTH_KEY, fault.to_string());
                        pace.wait_after(&fault).await;
                    }
                }
            }
        }
    }

    /// Returns the socket once Slack asks for a new one.
    async fn open_and_serve(
        &self,
        client: &Client,
        ping_interval: Duration,
    ) -> Result<Socket, Fault> {
        let mut socket = client.open_socket(ping_interval).await?;
        self.serve(&mut socket, SocketRole::Current).await?;
        Ok(socket)
    }

    async fn drain(self: Arc<Self>, mut socket: Socket) {
        while self.serve(&mut socket, SocketRole::Draining).await.is_ok() {}
    }

    /// Handles frames until Slack asks for a new socket.
    async fn serve(&self, socket: &mut Socket, role: SocketRole) -> Result<(), Fault> {
        loop {
            match socket.next().await? {
                Frame::Hello if role == SocketRole::Current => {
                    self.context.connections.up(HEALTH_KEY)
                }
                Frame::Hello => {}
                Frame::Disconnect { reason } => return check_disconnect(&reason),
                Frame::Envelope { id, payload } => {
                    self.handle_envelope(socket, &id, payload).await?
                }
            }
        }
    }

    async fn handle_envelope(
        &self,
        socket: &mut Socket,
        id: &str,
        payload: Result<Box<Payload>, String>,
    ) -> Result<(), Fault> {
        let handled = match payload {
            Ok(payload) => self.handle(*payload).await,
            Err(problem) => Err(Refusal::Malformed(problem)),
        };
        let refusal = match handled {
            Ok(payload) => return socket.acknowledge(id, payload).await,
            Err(refusal) => refusal,
        };
        let activity = &self.context.activity;
        activity.count("refused", SOURCE);
        activity.record_ignored(SOURCE, "the socket", None, &refusal.kind());
        // Slack sends again whatever is not acknowledged, which cannot help a malformed envelope.
        if let Refusal::Malformed(_) = refusal {
            socket.acknowledge(id, None).await?;
        }
        Ok(())
    }
}

/// Fails unless Slack is only replacing the socket.
fn check_disconnect(reason: &str) -> Result<(), Fault> {
    match reason {
        "warning" | "refresh_requested" => Ok(()),
        "link_disabled" => Err(Fault::Throttled {
            cause: "Socket Mode is turned off for the Slack app; turn it on, or remove app_token"
                .to_owned(),
            wait: RETRY_DELAY_WHILE_DISABLED,
        }),
        other => Err(Fault::transient(format!(
            "Slack closed the socket: {other}"
        ))),
    }
}
