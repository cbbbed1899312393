//! Delivers stored messages: each once, a thread's in order, and without ever running an agent again.
//!
//! Chat services and forges take no idempotency key. So a receipt is written before posting, and a sender
//! that finds one with no result looks for the message's key in the conversation first.

mod copies;
mod destinations;
mod masking;
mod reviews;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
pub use destinations::post;
use moka::future::Cache;
use ratchetd_core::event::{Destination, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use ratchetd_core::message::{DeliveryState, NextTry, Outgoing, Purpose, Receipt};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::DeadLetter;

use crate::config::Settings;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::store::{Delivery, Disposition, Error, Restored, Slots, Store};
use crate::workspace::Repositories;

const MAX_CONCURRENT_SENDS: usize = 128;
/// How far the service's clock may be behind ours when we look for a post.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(10);

pub struct Outbox {
    store: Store,
    services: Arc<Services>,
    redactor: Arc<Redactor>,
    repositories: Repositories,
    lease: Duration,
    max_retries: u32,
    /// When each place that reported a limit may be posted to again.
    throttled: Cache<String, Instant>,
    restored: Option<Restored>,
    /// For how long after a restore a message may be one that was posted before it.
    restore_window: Duration,
}

/// One try at delivering a message.
struct Sending {
    receipt: Receipt,
    /// The sequence of the stored receipt. The next write fails if another sender has replaced that.
    sequence: u64,
    /// Whether the next part may have been posted already.
    may_have_arrived: bool,
}

impl Outbox {
    pub async fn start(
        settings: &Settings,
        store: Store,
        services: Arc<Services>,
        redactor: Arc<Redactor>,
        shutdown: &Shutdown,
    ) -> Result<(), Error> {
        let outbox = Self {
            restored: store.backups().last_restore().await?,
            restore_window: settings.retention.keys,
            store,
            services,
            redactor,
            repositories: Repositories::new(&settings.data_dir),
            lease: settings.worker.lease,
            max_retries: settings.worker.max_retries,
            throttled: Cache::new(10_000),
        };
        let outbox = Arc::new(outbox);
        shutdown.spawn_until_stop(outbox.clone().remove_copies());
        outbox.store.outbox().queue().serve(
            outbox,
            Self::handle,
            Slots::new(MAX_CONCURRENT_SENDS),
            shutdown,
        );
        Ok(())
    }

    async fn handle(self: Arc<Self>, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
        let message = masking::masked(delivery.read().await?, &self.redactor);
        if let Some(earlier) = &message.after
            && !self.store.outbox().is_settled(earlier).await?
        {
            return Ok(delivery.not_yet());
        }
        if let Some(left) = self
            .throttled
            .get(&message.to.place())
            .await
            .and_then(|until| until.checked_duration_since(Instant::now()))
        {
            return Ok(Disposition::Later(left));
        }
        match self.deliver(&message).await {
            Err(Error::Conflict) => Ok(delivery.not_yet()),
            outcome => outcome,
        }
    }

    async fn deliver(&self, message: &Outgoing) -> Result<Disposition, Error> {
        let mut sending = match self.claim(message).await? {
            ControlFlow::Continue(sending) => sending,
            ControlFlow::Break(disposition) => return Ok(disposition),
        };
        let disposition = match self.send(message, &mut sending).await {
            Ok(()) => {
                tracing::info!(run = %message.run, "reply delivered");
                sending.receipt.state = DeliveryState::Sent;
                Disposition::Done
            }
            Err(fault) => self.retry_or_give_up(message, &mut sending, fault).await?,
        };
        let receipt = &sending.receipt;
        let written = self
            .store
            .outbox()
            .write_receipt(&message.key, sending.sequence, receipt)
            .await;
        if let Err(Error::Conflict) = written {
            // Another sender took us for dead, so both may have posted.
            self.watch_for_copies(message, receipt.first_at).await?;
        }
        written.map(|_| disposition)
    }

    /// Writes the receipt that makes the message ours to send, unless it is settled or another sender has it.
    async fn claim(&self, message: &Outgoing) -> Result<ControlFlow<Disposition, Sending>, Error> {
        let now = Utc::now();
        let tried_since = self.unrecorded_try(message, now).await?;
        let mut may_have_arrived = tried_since.is_some();
        let receipt = Receipt::new(tried_since.unwrap_or(now), now);
        // Nearly always this is the first try, so write before reading.
        match self
            .store
            .outbox()
            .write_receipt(&message.key, 0, &receipt)
            .await
        {
            Ok(sequence) => {
                return Ok(ControlFlow::Continue(Sending {
                    receipt,
                    sequence,
                    may_have_arrived,
                }));
            }
            Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
        let last = self
            .store
            .outbox()
            .receipt(&message.key)
            .await?
            .ok_or(Error::Conflict)?;
        match last.value.next_try(self.lease, now) {
            NextTry::Never => return Ok(ControlFlow::Break(Disposition::Done)),
            NextTry::After(wait) => return Ok(ControlFlow::Break(Disposition::Later(wait))),
            NextTry::Now {
                may_have_arrived: from_last_try,
            } => may_have_arrived |= from_last_try,
            NextTry::TakeOver => {
                self.watch_for_copies(message, last.value.first_at).await?;
                may_have_arrived = true;
            }
        }
        let receipt = Receipt {
            at: now,
            state: DeliveryState::Sending,
            ..last.value
        };
        let sequence = self
            .store
            .outbox()
            .write_receipt(&message.key, last.sequence, &receipt)
            .await?;
        Ok(ControlFlow::Continue(Sending {
            receipt,
            sequence,
            may_have_arrived,
        }))
    }

    /// Returns the time since which the message may have been posted without a receipt under its key. That happens
    /// when a dead letter is retried under a new key, and after a restore.
    async fn unrecorded_try(
        &self,
        message: &Outgoing,
        now: Timestamp,
    ) -> Result<Option<Timestamp>, Error> {
        let original = message.key.original();
        if original != message.key
            && let Some(given_up) = self.store.outbox().receipt(&original).await?
        {
            return Ok(Some(given_up.value.first_at));
        }
        Ok(match self.restored {
            Some(restored) if now < restored.at + self.restore_window => Some(restored.taken_at),
            _ => None,
        })
    }

    async fn retry_or_give_up(
        &self,
        message: &Outgoing,
        sending: &mut Sending,
        fault: Fault,
    ) -> Result<Disposition, Error> {
        let fault = fault.redacted(&self.redactor);
        let receipt = &mut sending.receipt;
        match fault.retry_in(receipt.faults, self.max_retries, fastrand::f64()) {
            Ok(wait) => {
                tracing::warn!(run = %message.run, %fault, wait_s = wait.as_secs(), "a reply was not delivered, and will be tried again");
                if let Fault::Throttled { .. } = fault {
                    self.throttled
                        .insert(message.to.place(), Instant::now() + wait)
                        .await;
                }
                receipt.faults += 1;
                receipt.state = DeliveryState::Failed {
                    cause: fault.to_string(),
                    may_have_arrived: sending.may_have_arrived,
                };
                Ok(Disposition::Later(wait))
            }
            Err(diagnosis) => {
                tracing::error!(run = %message.run, cause = diagnosis.cause, cure = diagnosis.cure, "a reply cannot be delivered");
                let letter = DeadLetter::of_message(message, diagnosis, receipt.at);
                self.store.dead_letters().add(&letter).await?;
                receipt.state = DeliveryState::Dead;
                Ok(Disposition::Done)
            }
        }
    }

    async fn send(&self, message: &Outgoing, sending: &mut Sending) -> Result<(), Fault> {
        match (&message.purpose, &message.to) {
            (Purpose::Edit { of, footer }, _) => self.edit(message, of, footer).await,
            (Purpose::Review(review), _) => self.post_review(review, &message.key, sending).await,
            (Purpose::RemoveBranch(branch), Destination::Forge(at)) => {
                let forge = self.services.forge(at.repo.forge())?;
                let remote = self.repositories.remote(forge, at.repo.clone());
                remote.delete_branch(branch).await
            }
            _ => self.post_remaining_parts(message, sending).await,
        }
    }

    async fn post_remaining_parts(
        &self,
        message: &Outgoing,
        sending: &mut Sending,
    ) -> Result<(), Fault> {
        let parts = self.parts(message)?;
        for (index, part) in parts.iter().enumerate().skip(sending.receipt.parts) {
            let key = message.key.part(index);
            let buttons = match &message.purpose {
                Purpose::Decision(question) if index + 1 == parts.len() => Some(question),
                _ => None,
            };
            let mut id = None;
            if sending.may_have_arrived {
                let since = sending.receipt.first_at - CLOCK_SKEW;
                id = self.first_copy(&message.to, &key, since).await?;
            }
            if id.is_none() {
                let posted = post(
                    &self.services,
                    &self.store,
                    &message.to,
                    &key,
                    part,
                    buttons,
                )
                .await;
                sending.may_have_arrived = matches!(posted, Err(Fault::Transient { .. }));
                id = posted?;
            }
            if let Some(id) = &id
                && let Err(fault) = self.link(message, id).await
            {
                sending.may_have_arrived = true;
                return Err(fault);
            }
            sending.receipt.parts = index + 1;
            sending.receipt.post = id;
        }
        Ok(())
    }

    async fn first_copy(
        &self,
        to: &Destination,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Option<String>, Fault> {
        match self.find(to, key, since).await {
            Ok(copies) => Ok(copies.into_iter().next()),
            Err(fault @ Fault::Permanent { .. }) => {
                tracing::warn!(%fault, "cannot tell whether a reply arrived, so it is sent again");
                Ok(None)
            }
            Err(fault) => Err(fault),
        }
    }
}
