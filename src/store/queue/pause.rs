//! Serves the queue of an agent that is paused.
//!
//! The queue itself is not pulled, so its requests wait in the server, in order and at no cost. But runs that are
//! under way must go on, and their messages are among those. So the daemons share a second consumer for the length of
//! the pause, which shows them each message once. Acknowledging a message there leaves it in the queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use async_nats::jetstream::consumer::{DeliverPolicy, pull};

use super::{Delivery, Queue, Slots};
use crate::store::Error;

const RESUME_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The server removes the second consumer if no daemon is left to do that.
const UNUSED_CONSUMER_TIMEOUT: Duration = Duration::from_secs(600);

/// What a queue has to do with pauses.
pub(super) enum Pausing {
    Never,
    /// This is an agent's queue.
    Agent {
        name: String,
        /// Whether a handler has just found the agent paused.
        is_noticed: AtomicBool,
        /// The messages up to this sequence may have been delivered during a pause too.
        shown_through: AtomicU64,
    },
    /// This is the second consumer of a queue that is acknowledged up to `ack_floor`.
    Preview {
        ack_floor: u64,
    },
}

impl Pausing {
    pub fn of_agent(name: &str) -> Self {
        Self::Agent {
            name: name.to_owned(),
            // The agent may have been paused before this process began.
            is_noticed: AtomicBool::new(true),
            shown_through: AtomicU64::new(0),
        }
    }
}

impl Queue {
    /// If the agent is paused, dispatches from the second consumer until it is resumed.
    pub(super) async fn serve_pause(
        &self,
        slots: &Slots,
        dispatch: &impl Fn(Delivery, &Slots),
    ) -> Result<(), Error> {
        let Pausing::Agent {
            name,
            is_noticed,
            shown_through,
        } = &*self.pausing
        else {
            return Ok(());
        };
        if !is_noticed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut was_paused = false;
        while self.is_paused(name).await? {
            was_paused = true;
            let preview = Arc::new(self.preview(name, self.backlog().await?.ack_floor));
            tokio::select! {
                resumed = self.until_resumed(name) => resumed?,
                pulled = preview.pull_preview(slots, dispatch) => {
                    // Another daemon deletes the consumer if it is the first to see the pause end.
                    if self.is_paused(name).await? {
                        pulled?;
                    }
                }
            }
        }
        // The next pause must see again what this one passed over, which may be under way by then.
        self.preview(name, 0).delete_consumer().await;
        if was_paused {
            let last = self.stream().info().await?.state.last_sequence;
            shown_through.store(last, Ordering::Relaxed);
        }
        is_noticed.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Pulls from the second consumer, and returns only on an error or a reconnection.
    async fn pull_preview(
        self: &Arc<Self>,
        slots: &Slots,
        dispatch: &impl Fn(Delivery, &Slots),
    ) -> Result<(), Error> {
        let mut reconnects = self.store.reconnects();
        reconnects.mark_unchanged();
        // The first daemon to come decides where the consumer starts.
        let consumer = self.get_or_create_consumer().await?;
        let ack_floor = match *self.pausing {
            Pausing::Preview { ack_floor } => ack_floor,
            Pausing::Never | Pausing::Agent { .. } => 0,
        };
        loop {
            slots.wait_until_free().await;
            tokio::select! {
                biased;
                _ = reconnects.changed() => return Ok(()),
                pulled = self.pull_batch(&consumer, ack_floor, slots, dispatch) => pulled?,
            };
        }
    }

    fn preview(&self, agent: &str, ack_floor: u64) -> Self {
        Self {
            store: self.store.clone(),
            source: self.source,
            config: pull::Config {
                durable_name: Some(format!("paused-{agent}")),
                deliver_policy: DeliverPolicy::ByStartSequence {
                    start_sequence: ack_floor + 1,
                },
                inactive_threshold: UNUSED_CONSUMER_TIMEOUT + self.store.lease(),
                ..self.config.clone()
            },
            in_progress: Arc::default(),
            pausing: Arc::new(Pausing::Preview { ack_floor }),
        }
    }

    async fn until_resumed(&self, agent: &str) -> Result<(), Error> {
        while self.is_paused(agent).await? {
            tokio::time::sleep(RESUME_POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn is_paused(&self, agent: &str) -> Result<bool, Error> {
        Ok(self.store.agents().health(agent).await?.paused.is_some())
    }
}
