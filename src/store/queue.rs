//! Hands out a stream's messages, one for each free slot, and keeps each leased while its handler works.
//!
//! A message is delivered until it is acknowledged, however often that takes. Handlers count their own tries.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use futures_util::StreamExt;
use ratchetd_core::id::ThreadKey;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::patience::patiently;
use super::slots::Slot;
use super::{Error, Log, Slots, Store};
use crate::os::shutdown::Shutdown;

const LONGEST_PULL: Duration = Duration::from_secs(10);
const LARGEST_PULL: usize = 64;
const FLOOR_REFRESH: Duration = Duration::from_secs(2);
const AFTER_ERROR: Duration = Duration::from_secs(5);
const AFTER_FAILED_PULL: Duration = Duration::from_millis(250);

/// Which of a stream's messages a queue takes.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Shared by every daemon.
    All,
    /// Shared by every daemon that has this agent.
    Agent(String),
    /// Private to a command that works on one thread while no daemon does.
    Thread(ThreadKey),
}

#[derive(Clone)]
pub struct Queue {
    store: Store,
    kind: Kind,
    config: pull::Config,
    /// Messages that this process is handling. A restarted server may deliver them again.
    in_hand: Arc<Mutex<HashSet<u64>>>,
}

#[derive(Clone, Copy)]
enum Kind {
    Inbox,
    Signals,
    Timers,
    Outbox,
    Outlines,
}

pub struct Delivery {
    pub thread: ThreadKey,
    pub sequence: u64,
    /// 1 on the first delivery. Good for pacing only: a restarted server can forget deliveries.
    pub count: u32,
    /// Every message of this queue up to here had been acknowledged before this one was delivered.
    pub floor: u64,
    queue: Arc<Queue>,
    message: Message,
}

/// What becomes of a message after its handler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposition {
    Done,
    Later(Duration),
    /// Another process has this same message now, so neither an acknowledgement nor a refusal is ours to send.
    Lost,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Backlog {
    pub waiting: u64,
    pub in_hand: u64,
    /// The newest sequence that any worker has been given.
    #[serde(skip)]
    pub taken: u64,
    /// Everything up to this sequence is done with.
    #[serde(skip)]
    pub(super) floor: u64,
}

impl Store {
    pub fn inbox_queue(&self, scope: &Scope) -> Queue {
        Queue::new(self, Kind::Inbox, scope)
    }

    /// Every agent that has ever had a queue, whether or not it is still configured.
    pub async fn agents_with_queues(&self) -> Result<Vec<String>, Error> {
        let names = futures_util::TryStreamExt::try_collect::<Vec<String>>(
            self.0.events.stream.consumer_names(),
        );
        let names = names.await.map_err(Error::unavailable)?;
        Ok(names
            .iter()
            .filter_map(|name| name.strip_prefix("agent-"))
            .map(str::to_owned)
            .collect())
    }

    pub fn signal_queue(&self, scope: &Scope) -> Queue {
        Queue::new(self, Kind::Signals, scope)
    }

    pub fn timer_queue(&self, scope: &Scope) -> Queue {
        Queue::new(self, Kind::Timers, scope)
    }

    /// Endings from the time that it is first used.
    pub fn export_queue(&self) -> Queue {
        let mut queue = Queue::new(self, Kind::Outlines, &Scope::All);
        queue.config.deliver_policy = async_nats::jetstream::consumer::DeliverPolicy::New;
        queue
    }

    /// So that what ends while nothing is exported is never exported later. Usually there is no such queue.
    pub async fn remove_export_queue(&self) {
        self.0.outlines.stream.delete_consumer("all").await.ok();
    }

    pub fn outbox_queue(&self) -> Queue {
        Queue::new(self, Kind::Outbox, &Scope::All)
    }
}

impl Queue {
    fn new(store: &Store, kind: Kind, scope: &Scope) -> Self {
        let prefix = match kind {
            Kind::Inbox => "*",
            Kind::Signals => "sig",
            Kind::Timers => "timer",
            Kind::Outbox => "out",
            Kind::Outlines => "run",
        };
        let (durable_name, filter_subject) = match scope {
            Scope::All => (Some("all".to_owned()), format!("{prefix}.>")),
            Scope::Agent(agent) => (
                Some(format!("agent-{agent}")),
                format!("{prefix}.{agent}.>"),
            ),
            Scope::Thread(thread) => (None, format!("{prefix}.{thread}.*")),
        };
        let config = pull::Config {
            inactive_threshold: if durable_name.is_some() {
                Duration::ZERO
            } else {
                6 * LONGEST_PULL + store.0.lease
            },
            durable_name,
            filter_subject,
            ack_wait: store.0.lease,
            max_deliver: -1,
            // A delayed message keeps its place in this count, so any limit could stall the queue.
            max_ack_pending: -1,
            ..Default::default()
        };
        Self {
            store: store.clone(),
            kind,
            config,
            in_hand: Arc::default(),
        }
    }

    fn log(&self) -> &Log {
        let streams = &self.store.0;
        match self.kind {
            Kind::Inbox => &streams.events,
            Kind::Signals => &streams.signals,
            Kind::Timers => &streams.timers,
            Kind::Outbox => &streams.outbox,
            Kind::Outlines => &streams.outlines,
        }
    }

    async fn consumer(&self) -> Result<PullConsumer, Error> {
        patiently(|| async {
            self.log()
                .stream
                .create_consumer(self.config.clone())
                .await
                .map_err(Error::unavailable)
        })
        .await
    }

    pub async fn backlog(&self) -> Result<Backlog, Error> {
        // A daemon's consumer is only read, so that a command's own settings cannot change its lease.
        let name = self.config.durable_name.as_deref().unwrap_or_default();
        let consumer = self
            .log()
            .stream
            .get_or_create_consumer(name, self.config.clone())
            .await;
        let consumer: PullConsumer = consumer.map_err(Error::unavailable)?;
        let info = consumer.cached_info();
        Ok(Backlog {
            waiting: info.num_pending,
            in_hand: info.num_ack_pending as u64,
            taken: info.delivered.stream_sequence,
            floor: info.ack_floor.stream_sequence,
        })
    }

    /// Spawns `handle` for each message, until told to stop. A handler's error means a later try.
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
        let (queue, handlers, until) = (
            Arc::new(self),
            shutdown.tasks.clone(),
            shutdown.stop.clone(),
        );
        let dispatch = move |delivery: Delivery, slots: &Slots| {
            let (delivery, slot) = (Arc::new(delivery), slots.try_take());
            let work = Box::pin(handle(state.clone(), delivery.clone()));
            handlers.spawn(delivery.settle(slot, slots.clone(), until.clone(), work));
        };
        shutdown.spawn_until_stop(async move {
            loop {
                if let Err(error) = queue.pull(&slots, &dispatch).await {
                    tracing::warn!(queue = queue.config.filter_subject, %error, "cannot take work");
                    tokio::time::sleep(AFTER_FAILED_PULL).await;
                }
            }
        });
    }

    /// Returns only on an error or a reconnection, either of which voids the pull that was outstanding.
    async fn pull(
        self: &Arc<Self>,
        slots: &Slots,
        dispatch: impl Fn(Delivery, &Slots),
    ) -> Result<(), Error> {
        let mut reconnects = self.store.0.reconnects.clone();
        reconnects.mark_unchanged();
        let consumer = self.consumer().await?;
        let (mut floor, mut floor_read) = (
            consumer.cached_info().ack_floor.stream_sequence,
            Instant::now(),
        );
        loop {
            drop(slots.take().await);
            if floor_read.elapsed() > FLOOR_REFRESH {
                floor = consumer
                    .get_info()
                    .await
                    .map_err(Error::unavailable)?
                    .ack_floor
                    .stream_sequence;
                floor_read = Instant::now();
            }
            let batch = consumer
                .batch()
                .max_messages(slots.free().clamp(1, LARGEST_PULL))
                .expires(LONGEST_PULL);
            let mut batch = batch.messages().await.map_err(Error::unavailable)?;
            loop {
                let message = tokio::select! {
                    message = batch.next() => message,
                    _ = reconnects.changed() => return Ok(()),
                };
                let Some(message) = message else { break };
                if let Some(delivery) =
                    Delivery::new(self, message.map_err(Error::unavailable)?, floor)
                {
                    dispatch(delivery, slots);
                }
            }
        }
    }

    fn in_hand(&self) -> std::sync::MutexGuard<'_, HashSet<u64>> {
        self.in_hand.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Delivery {
    /// `None` for a message that this process already has in hand.
    fn new(queue: &Arc<Queue>, message: Message, floor: u64) -> Option<Self> {
        let (sequence, count) = message
            .info()
            .map(|info| (info.stream_sequence, info.delivered as u32))
            .ok()?;
        let thread = ThreadKey::in_subject(&message.subject)?;
        let floor = floor.min(sequence.saturating_sub(1));
        let is_new = queue.in_hand().insert(sequence);
        is_new.then(|| Self {
            thread,
            sequence,
            count,
            floor,
            queue: queue.clone(),
            message,
        })
    }

    /// As opposed to a wake-up.
    pub fn is_request(&self) -> bool {
        self.message.subject.starts_with("ev.")
    }

    /// As opposed to a signal.
    pub fn is_order(&self) -> bool {
        self.message.subject.split('.').nth(3) == Some("order")
    }

    pub async fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.queue
            .log()
            .decode(
                &self.message.subject,
                self.message.headers.as_ref(),
                &self.message.payload,
            )
            .await
    }

    /// A short wait that grows with each delivery, for a message whose turn has not come.
    pub fn not_yet(&self) -> Disposition {
        Disposition::Later(
            (Duration::from_millis(50) * self.count.min(100)).min(self.queue.store.0.lease),
        )
    }

    async fn settle(
        self: Arc<Self>,
        slot: Option<Slot>,
        slots: Slots,
        stop: CancellationToken,
        work: impl Future<Output = Result<Disposition, Error>>,
    ) {
        let in_slot = async {
            // Another queue that shares the slots may have taken the one that this message was pulled for.
            let _slot = match slot {
                Some(slot) => slot,
                None => match stop.run_until_cancelled(slots.take()).await {
                    Some(slot) => slot,
                    None => return Ok(Disposition::Later(Duration::ZERO)),
                },
            };
            work.await
        };
        let outcome = tokio::select! {
            outcome = in_slot => outcome,
            never = self.keep_leased() => match never {},
        };
        let answer = match outcome {
            Ok(Disposition::Done) => AckKind::Ack,
            // Only a refusal with a delay survives a restart of the server.
            Ok(Disposition::Later(delay)) => {
                AckKind::Nak(Some(delay.max(Duration::from_millis(1))))
            }
            Ok(Disposition::Lost) => return,
            Err(error) => {
                tracing::error!(subject = %self.message.subject, %error, "cannot handle a message; it will be tried again");
                self.queue.store.note_unreadable(&error);
                AckKind::Nak(Some(AFTER_ERROR))
            }
        };
        // Out of hand first, or a prompt redelivery would be taken for a duplicate.
        let message = self.message.clone();
        drop(self);
        // If this is lost, the lease runs out and the message comes again.
        message.ack_with(answer).await.ok();
    }

    async fn keep_leased(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(self.queue.store.0.lease / 4).await;
            self.message.ack_with(AckKind::Progress).await.ok();
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.queue.in_hand().remove(&self.sequence);
    }
}
