//! Delivers stored messages: each once, a thread's in order, and without ever running an agent again.
//!
//! Chat services and forges take no idempotency key. So a receipt is written before posting, and a sender
//! who finds one with no result looks for the message's key in the conversation first.

mod carry;
mod copies;
mod screen;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use carry::carry;
use chrono::{TimeDelta, Utc};
use moka::future::Cache;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use ratchetd_core::message::{DeliveryState, Destination, Outgoing, Purpose, Receipt};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::DeadLetter;

use crate::config::Settings;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::store::{Delivery, Disposition, Error, Restored, Slots, Store, Stored};
use crate::workspace::Repositories;

const SENDERS: usize = 128;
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
    replay: Duration,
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
            restored: store.restored().await?,
            replay: settings.retention.keys,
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
        outbox
            .store
            .outbox_queue()
            .serve(outbox, Self::handle, Slots::new(SENDERS), shutdown);
        Ok(())
    }

    async fn handle(self: Arc<Self>, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
        let message = screen::screened(delivery.read().await?, &self.redactor);
        if let Some(earlier) = &message.after
            && !self.store.is_settled(earlier).await?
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
        let now = Utc::now();
        let forgotten = self
            .restored
            .filter(|restored| now < restored.at + self.replay);
        let given_up = match message.key.original() {
            original if original != message.key => self.store.receipt(&original).await?,
            _ => None,
        };
        let tried_since = given_up
            .map(|old| old.value.first_at)
            .or(forgotten.map(|restored| restored.taken_at));
        let first_at = tried_since.unwrap_or(now);
        let mut receipt = Receipt {
            at: now,
            first_at,
            state: DeliveryState::Sending,
            parts: 0,
            faults: 0,
            post: None,
        };
        let mut in_doubt = tried_since.is_some();
        // Nearly always this is the first try, so write before reading.
        let sequence = match self.store.write_receipt(&message.key, 0, &receipt).await {
            Err(Error::Conflict) => {
                let Stored {
                    sequence,
                    value: last,
                } = self
                    .store
                    .receipt(&message.key)
                    .await?
                    .ok_or(Error::Conflict)?;
                in_doubt = match last.state {
                    DeliveryState::Sent | DeliveryState::Dead => return Ok(Disposition::Done),
                    // Its sender may still be at work.
                    DeliveryState::Sending => match (last.at + self.lease - now).to_std() {
                        Ok(left) => return Ok(Disposition::Later(left)),
                        Err(_) => {
                            self.watch_for_copies(message, last.first_at).await?;
                            true
                        }
                    },
                    DeliveryState::Failed {
                        may_have_arrived, ..
                    } => may_have_arrived || in_doubt,
                };
                receipt = Receipt {
                    at: now,
                    state: DeliveryState::Sending,
                    ..last
                };
                self.store
                    .write_receipt(&message.key, sequence, &receipt)
                    .await?
            }
            sequence => sequence?,
        };

        let sent = self
            .send(message, &mut receipt, &mut in_doubt)
            .await
            .map_err(|fault| fault.redacted(&self.redactor));
        let outcome;
        (receipt.state, outcome) = match sent.map_err(|fault| {
            (
                fault.retry_in(receipt.faults, self.max_retries, fastrand::f64()),
                fault,
            )
        }) {
            Ok(()) => {
                tracing::info!(run = %message.run, "reply delivered");
                (DeliveryState::Sent, Disposition::Done)
            }
            Err((Ok(wait), fault)) => {
                tracing::warn!(run = %message.run, %fault, wait_s = wait.as_secs(), "a reply was not delivered, and will be tried again");
                receipt.faults += 1;
                if let Fault::Throttled { .. } = fault {
                    self.throttled
                        .insert(message.to.place(), Instant::now() + wait)
                        .await;
                }
                (
                    DeliveryState::Failed {
                        cause: fault.to_string(),
                        may_have_arrived: in_doubt,
                    },
                    Disposition::Later(wait),
                )
            }
            Err((Err(diagnosis), _)) => {
                tracing::error!(run = %message.run, cause = diagnosis.cause, cure = diagnosis.cure, "a reply cannot be delivered");
                self.store
                    .bury(&DeadLetter::of_message(message, diagnosis, now))
                    .await?;
                (DeliveryState::Dead, Disposition::Done)
            }
        };
        let written = self
            .store
            .write_receipt(&message.key, sequence, &receipt)
            .await;
        if let Err(Error::Conflict) = written {
            self.watch_for_copies(message, receipt.first_at).await?;
        }
        written.map(|_| outcome)
    }

    /// Posts the parts that have not arrived. `in_doubt` is whether the next one may have.
    async fn send(
        &self,
        message: &Outgoing,
        receipt: &mut Receipt,
        in_doubt: &mut bool,
    ) -> Result<(), Fault> {
        if let Purpose::Edit { of, footer } = &message.purpose {
            return self.edit(message, of, footer).await;
        }
        if let (Purpose::RemoveBranch(branch), Destination::Forge(at)) =
            (&message.purpose, &message.to)
        {
            let remote = self
                .repositories
                .remote(self.services.forge(at.repo.forge())?, at.repo.clone());
            return remote.delete_branch(branch).await;
        }
        let parts = self.parts(message)?;
        for (index, part) in parts.iter().enumerate().skip(receipt.parts) {
            let buttons = if let Purpose::Decision(id) = &message.purpose {
                (index + 1 == parts.len()).then_some(id)
            } else {
                None
            };
            let key = message.key.part(index);
            let mut id = if *in_doubt {
                self.first_copy(&message.to, &key, receipt.first_at - CLOCK_SKEW)
                    .await?
            } else {
                None
            };
            if id.is_none() {
                let posted = carry(
                    &self.services,
                    &self.store,
                    &message.to,
                    &key,
                    part,
                    buttons,
                )
                .await;
                *in_doubt = matches!(posted, Err(Fault::Transient { .. }));
                id = posted?;
            }
            if let Some(id) = &id {
                self.link(message, id)
                    .await
                    .inspect_err(|_| *in_doubt = true)?;
            }
            (receipt.parts, receipt.post) = (index + 1, id);
        }
        Ok(())
    }

    async fn first_copy(
        &self,
        to: &Destination,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Option<String>, Fault> {
        let found = self.find(to, key, since).await;
        found.map(|copies| copies.into_iter().next()).or_else(|fault| match fault {
            Fault::Permanent { .. } => {
                tracing::warn!(%fault, "cannot tell whether a reply arrived, so it is sent again");
                Ok(None)
            }
            Fault::Transient { .. } | Fault::Throttled { .. } => Err(fault),
        })
    }
}
