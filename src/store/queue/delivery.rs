//! One message in the hands of a handler: its lease, and the acknowledgement that follows.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::jetstream::{AckKind, Message};
use ratchetd_core::id::ThreadKey;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::Queue;
use super::pause::Pausing;
use super::slots::{Slot, Slots};
use crate::store::Error;

const ERROR_RETRY_DELAY: Duration = Duration::from_secs(5);

pub struct Delivery {
    pub thread: ThreadKey,
    pub sequence: u64,
    /// This is 1 on the first delivery. Use it only for pacing, since a restarted server can forget deliveries.
    pub count: u32,
    /// Every message of the queue up to this sequence had been acknowledged before this one was delivered.
    pub ack_floor: u64,
    queue: Arc<Queue>,
    message: Message,
}

/// What becomes of a message after its handler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposition {
    /// The message is acknowledged.
    Done,
    /// The message is delivered again after this delay.
    Later(Duration),
    /// Another process has this same message now, so we must neither acknowledge nor refuse it.
    Lost,
}

impl Delivery {
    /// Returns `None` for a message that this process is already handling, or that names no thread.
    pub(super) fn new(queue: &Arc<Queue>, message: Message, ack_floor: u64) -> Option<Self> {
        let info = message.info().ok()?;
        let sequence = info.stream_sequence;
        let deliveries = info.delivered as u32;
        let thread = ThreadKey::in_subject(&message.subject)?;
        if !queue.in_progress().insert(sequence) {
            return None;
        }
        Some(Self {
            thread,
            sequence,
            count: deliveries,
            ack_floor: ack_floor.min(sequence.saturating_sub(1)),
            queue: queue.clone(),
            message,
        })
    }

    /// Tells a request from a wake-up, in the inbox.
    pub fn is_request(&self) -> bool {
        self.message.subject.starts_with("ev.")
    }

    /// Tells a command from a signal, in the queue of signals.
    pub fn is_command(&self) -> bool {
        self.message.subject.split('.').nth(3) == Some("order")
    }

    pub async fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let message = &self.message;
        self.queue
            .stream()
            .decode_parts(&message.subject, message.headers.as_ref(), &message.payload)
            .await
    }

    /// Asks for a short wait that grows with each delivery, for a message whose turn has not come.
    pub fn not_yet(&self) -> Disposition {
        let delay = Duration::from_millis(50) * self.count.min(100);
        Disposition::Later(delay.min(self.queue.store.lease()))
    }

    /// Whether the message stays in its queue whatever becomes of this delivery, which is made during a pause.
    pub fn is_preview(&self) -> bool {
        matches!(*self.queue.pausing, Pausing::Preview { .. })
    }

    /// Whether a pause may have given the same message to another handler, which is then not known to have died.
    pub fn may_be_shared(&self) -> bool {
        match &*self.queue.pausing {
            Pausing::Never => false,
            Pausing::Agent { shown_through, .. } => {
                self.sequence <= shown_through.load(Ordering::Relaxed)
            }
            Pausing::Preview { .. } => true,
        }
    }

    /// Leaves the message in the queue until its agent is resumed.
    pub fn wait_for_resume(&self) -> Disposition {
        match &*self.queue.pausing {
            Pausing::Never => self.not_yet(),
            Pausing::Agent { is_noticed, .. } => {
                is_noticed.store(true, Ordering::Relaxed);
                Disposition::Later(Duration::ZERO)
            }
            Pausing::Preview { .. } => Disposition::Done,
        }
    }

    /// Runs `work` in a slot while renewing the lease, and then tells the server the outcome.
    pub(super) async fn process(
        self: Arc<Self>,
        slot: Option<Slot>,
        slots: Slots,
        stop: CancellationToken,
        work: impl Future<Output = Result<Disposition, Error>>,
    ) {
        let work_in_slot = async {
            // The pull that brought this message may have been sent before a burst began.
            self.queue.give_way_to_intake().await;
            // Another queue that shares the slots may have taken the one that this message was pulled for.
            let slot = match slot {
                Some(slot) => Some(slot),
                None => stop.run_until_cancelled(slots.take()).await,
            };
            let Some(_slot) = slot else {
                return Ok(Disposition::Later(Duration::ZERO));
            };
            work.await
        };
        let outcome = tokio::select! {
            outcome = work_in_slot => outcome,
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
                self.queue.store.health().report_handler_error(&error);
                AckKind::Nak(Some(ERROR_RETRY_DELAY))
            }
        };
        // The delivery is dropped first, or a prompt redelivery would be mistaken for a duplicate.
        let message = self.message.clone();
        drop(self);
        // If the answer is lost, the lease runs out and the message comes again.
        message.ack_with(answer).await.ok();
    }

    async fn keep_leased(&self) -> Infallible {
        loop {
            tokio::time::sleep(self.queue.store.lease() / 4).await;
            self.message.ack_with(AckKind::Progress).await.ok();
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.queue.in_progress().remove(&self.sequence);
    }
}
