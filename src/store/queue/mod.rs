//! Hands out a stream's messages, one for each free slot, and keeps each leased while its handler works.
//!
//! A message is delivered until it is acknowledged, however often that takes. Handlers count their own tries.

mod delivery;
mod pause;
mod slots;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{DeliverPolicy, PullConsumer, pull};
pub use delivery::{Delivery, Disposition};
use futures_util::StreamExt;
use pause::Pausing;
use ratchetd_core::id::ThreadKey;
pub use slots::Slots;

use super::nats::{JsonStream, with_retry};
use super::{Error, Store};
use crate::os::shutdown::Shutdown;

/// An agent's durable consumer is named by this and the agent's name.
pub const AGENT_CONSUMER_PREFIX: &str = "agent-";
const PULL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PULL_MESSAGES: usize = 64;
const PULL_RETRY_DELAY: Duration = Duration::from_millis(250);
const ACK_FLOOR_REFRESH_INTERVAL: Duration = Duration::from_secs(2);
/// The server looks for a thread's next request message by message from the floor, so a busy inbox also reads its floor
/// again after this many deliveries.
const ACK_FLOOR_REFRESH_MESSAGES: usize = 32;

#[derive(Clone)]
pub struct Queue {
    store: Store,
    source: Source,
    config: pull::Config,
    /// The sequences that this process is handling. A restarted server may deliver them again.
    in_progress: Arc<Mutex<HashSet<u64>>>,
    pausing: Arc<Pausing>,
}

/// The stream that a queue reads.
#[derive(Clone, Copy)]
pub enum Source {
    Inbox,
    Signals,
    Timers,
    Outbox,
    RunIndex,
}

/// Which of a stream's messages a queue takes.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Every message, in a queue that all daemons share.
    All,
    /// One agent's messages, in a queue that the daemons with that agent share.
    Agent(String),
    /// One thread's messages, for a command that works on the thread while no daemon does.
    Thread(ThreadKey),
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Backlog {
    /// How many messages have not been delivered yet.
    pub waiting: u64,
    /// How many messages have been delivered and not acknowledged.
    #[serde(rename = "in_hand")]
    pub unacknowledged: u64,
    /// The newest sequence that any worker has been given.
    #[serde(skip)]
    pub taken: u64,
    /// Every message up to this sequence has been acknowledged.
    #[serde(skip)]
    pub(super) ack_floor: u64,
}

impl Queue {
    pub(super) fn new(store: &Store, source: Source, scope: &Scope) -> Self {
        let pausing = match (source, scope) {
            (Source::Inbox, Scope::Agent(agent)) => Pausing::of_agent(agent),
            _ => Pausing::Never,
        };
        Self {
            store: store.clone(),
            source,
            config: consumer_config(source, scope, store.lease()),
            in_progress: Arc::default(),
            pausing: Arc::new(pausing),
        }
    }

    /// Spawns `handle` for each message, until shutdown. After a handler's error, the message is delivered again later.
    pub fn serve<S, F>(
        self,
        state: S,
        handle: fn(S, Arc<Delivery>) -> F,
        slots: Slots,
        shutdown: &Shutdown,
    ) where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Disposition, Error>> + Send + 'static,
    {
        let queue = Arc::new(self);
        let tasks = shutdown.tasks.clone();
        let stop = shutdown.stop.clone();
        let dispatch = move |delivery: Delivery, slots: &Slots| {
            let delivery = Arc::new(delivery);
            let slot = slots.try_take();
            let work = Box::pin(handle(state.clone(), delivery.clone()));
            tasks.spawn(delivery.process(slot, slots.clone(), stop.clone(), work));
        };
        shutdown.spawn_until_stop(async move {
            loop {
                if let Err(error) = queue.pull(&slots, &dispatch).await {
                    tracing::warn!(queue = queue.config.filter_subject, %error, "cannot take work");
                    tokio::time::sleep(PULL_RETRY_DELAY).await;
                }
            }
        });
    }

    pub async fn backlog(&self) -> Result<Backlog, Error> {
        // An existing consumer is only read, so that a command's own settings cannot change a daemon's lease.
        let consumer = self.get_or_create_consumer().await?;
        let info = consumer.cached_info();
        Ok(Backlog {
            waiting: info.num_pending,
            unacknowledged: info.num_ack_pending as u64,
            taken: info.delivered.stream_sequence,
            ack_floor: info.ack_floor.stream_sequence,
        })
    }

    /// Makes the server forget what this queue has delivered. Whoever serves the queue creates its consumer again.
    ///
    /// An error is ignored, because another daemon may have deleted the consumer first.
    pub(super) async fn delete_consumer(&self) {
        self.stream()
            .raw
            .delete_consumer(self.consumer_name())
            .await
            .ok();
    }

    /// Pulls and dispatches messages. It returns only on an error or a reconnection, either of which voids the pull
    /// that was outstanding.
    async fn pull(
        self: &Arc<Self>,
        slots: &Slots,
        dispatch: &impl Fn(Delivery, &Slots),
    ) -> Result<(), Error> {
        let mut reconnects = self.store.reconnects();
        reconnects.mark_unchanged();
        let consumer = self.create_consumer().await?;
        let mut ack_floor = consumer.cached_info().ack_floor.stream_sequence;
        let mut ack_floor_read_at = Instant::now();
        let mut pulled_since = 0;
        loop {
            slots.wait_until_free().await;
            self.give_way_to_intake().await;
            Box::pin(self.serve_pause(slots, dispatch)).await?;
            let is_floor_far_behind = self.is_inbox() && pulled_since >= ACK_FLOOR_REFRESH_MESSAGES;
            if is_floor_far_behind || ack_floor_read_at.elapsed() > ACK_FLOOR_REFRESH_INTERVAL {
                let info = consumer.get_info().await.map_err(Error::unavailable)?;
                ack_floor = info.ack_floor.stream_sequence;
                ack_floor_read_at = Instant::now();
                pulled_since = 0;
            }
            pulled_since += tokio::select! {
                // A pull that was sent and then dropped would keep its messages for a lease.
                biased;
                _ = reconnects.changed() => return Ok(()),
                pulled = self.pull_batch(&consumer, ack_floor, slots, dispatch) => pulled?,
            };
        }
    }

    /// Holds new runs back while a burst of requests is being stored. Signals, timers and replies never wait.
    async fn give_way_to_intake(&self) {
        if self.is_inbox() {
            self.store.bursts().give_way().await;
        }
    }

    fn is_inbox(&self) -> bool {
        matches!(self.source, Source::Inbox)
    }

    /// Asks for a message for each free slot, and dispatches them as they come. Returns how many came.
    async fn pull_batch(
        self: &Arc<Self>,
        consumer: &PullConsumer,
        ack_floor: u64,
        slots: &Slots,
        dispatch: &impl Fn(Delivery, &Slots),
    ) -> Result<usize, Error> {
        let batch = consumer
            .batch()
            .max_messages(slots.free().clamp(1, MAX_PULL_MESSAGES))
            .expires(PULL_TIMEOUT);
        let mut batch = batch.messages().await.map_err(Error::unavailable)?;
        let mut count = 0;
        while let Some(message) = batch.next().await {
            count += 1;
            let message = message.map_err(Error::unavailable)?;
            if let Some(delivery) = Delivery::new(self, message, ack_floor) {
                dispatch(delivery, slots);
            }
        }
        Ok(count)
    }

    async fn get_or_create_consumer(&self) -> Result<PullConsumer, Error> {
        let consumer = self
            .stream()
            .raw
            .get_or_create_consumer(self.consumer_name(), self.config.clone())
            .await;
        consumer.map_err(Error::unavailable)
    }

    async fn create_consumer(&self) -> Result<PullConsumer, Error> {
        with_retry(|| async {
            let consumer = self.stream().raw.create_consumer(self.config.clone()).await;
            consumer.map_err(Error::unavailable)
        })
        .await
    }

    fn consumer_name(&self) -> &str {
        self.config.durable_name.as_deref().unwrap_or_default()
    }

    fn stream(&self) -> &JsonStream {
        let streams = self.store.streams();
        match self.source {
            Source::Inbox => &streams.events,
            Source::Signals => &streams.signals,
            Source::Timers => &streams.timers,
            Source::Outbox => &streams.outbox,
            Source::RunIndex => &streams.runs,
        }
    }

    fn in_progress(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.in_progress
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn consumer_config(source: Source, scope: &Scope, lease: Duration) -> pull::Config {
    let (prefix, deliver_policy) = match source {
        // The wildcard takes both requests and wake-ups.
        Source::Inbox => ("*", DeliverPolicy::All),
        Source::Signals => ("sig", DeliverPolicy::All),
        Source::Timers => ("timer", DeliverPolicy::All),
        Source::Outbox => ("out", DeliverPolicy::All),
        Source::RunIndex => ("run", DeliverPolicy::New),
    };
    let (durable_name, filter_subject) = match scope {
        Scope::All => (Some("all".to_owned()), format!("{prefix}.>")),
        Scope::Agent(agent) => (
            Some(format!("{AGENT_CONSUMER_PREFIX}{agent}")),
            format!("{prefix}.{agent}.>"),
        ),
        Scope::Thread(thread) => (None, format!("{prefix}.{thread}.*")),
    };
    // The server removes a command's consumer once it has been idle for this long. Zero keeps a consumer for ever.
    let inactive_threshold = match durable_name {
        Some(_) => Duration::ZERO,
        None => 6 * PULL_TIMEOUT + lease,
    };
    pull::Config {
        durable_name,
        filter_subject,
        deliver_policy,
        inactive_threshold,
        ack_wait: lease,
        max_deliver: -1,
        // A delayed message still counts as pending, so any limit could stall the queue.
        max_ack_pending: -1,
        ..Default::default()
    }
}
