//! Keeps a Socket Mode connection open. While there is none, the daemon is not ready.

use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::SlackIntake;
use crate::integrations::slack::{Client, Frame, Socket};
use crate::runtime::intake::{Pace, Refusal};

const KEY: &str = "slack-socket";
/// Slack closes a socket about ten seconds after its warning.
const OVERLAP: Duration = Duration::from_secs(60);
const WHILE_DISABLED: Duration = Duration::from_secs(600);

impl SlackIntake {
    pub(super) fn keep_socket(
        self: Arc<Self>,
        opener: Client,
        ping_interval: Duration,
    ) -> impl Future<Output = ()> {
        self.context
            .connections
            .starting(KEY, "the Slack socket is not open yet".to_owned());
        async move {
            let (mut pace, mut old_sockets) = (Pace::new(), JoinSet::new());
            loop {
                let served = async {
                    let mut socket = opener.open_socket(ping_interval).await?;
                    self.serve(&mut socket, true).await.map(|()| socket)
                };
                match served.await {
                    Ok(mut socket) => {
                        while old_sockets.try_join_next().is_some() {}
                        let hook = self.clone();
                        old_sockets.spawn(timeout(OVERLAP, async move {
                            while hook.serve(&mut socket, false).await.is_ok() {}
                        }));
                    }
                    Err(fault) => {
                        self.context.connections.down(KEY, fault.to_string());
                        pace.wait_after(&fault).await;
                    }
                }
            }
        }
    }

    /// Returns when Slack asks for a new socket. This one may still bring events.
    async fn serve(&self, socket: &mut Socket, is_current: bool) -> Result<(), Fault> {
        loop {
            match socket.next().await? {
                Frame::Hello if is_current => self.context.connections.up(KEY),
                Frame::Hello => {}
                Frame::Disconnect(reason) => return after_disconnect(&reason),
                Frame::Envelope { id, delivery } => {
                    match async { self.take(*delivery.map_err(Refusal::Malformed)?).await }.await {
                        Ok(answer) => socket.acknowledge(&id, answer).await?,
                        Err(refusal) => {
                            self.context.activity.count("refused", "slack");
                            self.context.activity.pass_over(
                                "slack",
                                "the socket",
                                None,
                                &refusal.kind(),
                            );
                            // What is not acknowledged comes again.
                            if let Refusal::Malformed(_) = refusal {
                                socket.acknowledge(&id, None).await?;
                            }
                        }
                    }
                }
            }
        }
    }
}

fn after_disconnect(reason: &str) -> Result<(), Fault> {
    match reason {
        "warning" | "refresh_requested" => Ok(()),
        "link_disabled" => Err(Fault::Throttled {
            cause: "Socket Mode is turned off for the Slack app; turn it on, or remove app_token"
                .to_owned(),
            wait: WHILE_DISABLED,
        }),
        other => Err(Fault::transient(format!(
            "Slack closed the socket: {other}"
        ))),
    }
}
