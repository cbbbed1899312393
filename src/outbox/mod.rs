//! Delivers stored messages: each once, a thread's in order, and without ever running an agent again.
//!
//! Neither Slack nor GitHub takes an idempotency key. So a receipt is written before posting, and a sender
//! who finds one with no result looks for the message's key in the conversation first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use moka::future::Cache;
use tokio::sync::Semaphore;

use crate::config::Settings;
use crate::event::Timestamp;
use crate::fault::Fault;
use crate::id::MessageKey;
use crate::message::{Destination, Outgoing, Progress, Receipt};
use crate::redact::Redactor;
use crate::run::DeadLetter;
use crate::services::{Services, github, slack};
use crate::shutdown::Shutdown;
use crate::store::{Delivery, Error, Outcome, Store, Stored};

const SENDERS: usize = 128;
/// How far the service's clock may be behind ours when we look for a post.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(10);

pub struct Outbox {
    store: Store,
    services: Arc<Services>,
    redactor: Arc<Redactor>,
    lease: Duration,
    max_retries: u32,
    /// When each place that reported a limit may be posted to again.
    throttled: Cache<String, Instant>,
}

impl Outbox {
    pub fn new(settings: &Settings, store: Store, services: Arc<Services>, redactor: Arc<Redactor>) -> Self {
        Self {
            store,
            services,
            redactor,
            lease: settings.worker.lease,
            max_retries: settings.worker.max_retries,
            throttled: Cache::new(10_000),
        }
    }

    pub fn serve(self, shutdown: &Shutdown) {
        self.store.outbox_queue().serve(
            Arc::new(self),
            Self::handle,
            Arc::new(Semaphore::new(SENDERS)),
            shutdown,
        );
    }

    async fn handle(self: Arc<Self>, delivery: Arc<Delivery>) -> Result<Outcome, Error> {
        let message: Outgoing = delivery.read().await?;
        if let Some(earlier) = &message.after
            && !self.store.receipt(earlier).await?.is_some_and(|receipt| receipt.value.state.is_final())
        {
            return Ok(delivery.not_yet());
        }
        if let Some(left) = self
            .throttled
            .get(&message.to.place())
            .await
            .and_then(|until| until.checked_duration_since(Instant::now()))
        {
            return Ok(Outcome::Later(left));
        }
        match self.deliver(&message).await {
            Err(Error::Conflict) => Ok(delivery.not_yet()),
            outcome => outcome,
        }
    }

    async fn deliver(&self, message: &Outgoing) -> Result<Outcome, Error> {
        let now = Utc::now();
        let mut receipt = Receipt { at: now, first_at: now, state: Progress::Sending, parts: 0, faults: 0 };
        let mut in_doubt = false;
        // Nearly always this is the first try, so write before reading.
        let sequence = match self.store.write_receipt(&message.key, 0, &receipt).await {
            Err(Error::Conflict) => {
                let Stored { sequence, value: last } =
                    self.store.receipt(&message.key).await?.ok_or(Error::Conflict)?;
                in_doubt = match last.state {
                    Progress::Sent | Progress::Dead => return Ok(Outcome::Done),
                    // Its sender may still be at work.
                    Progress::Sending => match (last.at + self.lease - now).to_std() {
                        Ok(left) => return Ok(Outcome::Later(left)),
                        Err(_) => true,
                    },
                    Progress::Failed { may_have_arrived, .. } => may_have_arrived,
                };
                receipt = Receipt { at: now, state: Progress::Sending, ..last };
                self.store.write_receipt(&message.key, sequence, &receipt).await?
            }
            sequence => sequence?,
        };

        let sent = self
            .send(message, &mut receipt, &mut in_doubt)
            .await
            .map_err(|fault| fault.redacted(&self.redactor));
        let outcome;
        (receipt.state, outcome) = match sent
            .map_err(|fault| (fault.retry_in(receipt.faults, self.max_retries, fastrand::f64()), fault))
        {
            Ok(()) => {
                tracing::info!(run = %message.run, "reply delivered");
                (Progress::Sent, Outcome::Done)
            }
            Err((Ok(wait), fault)) => {
                tracing::warn!(run = %message.run, %fault, wait_s = wait.as_secs(), "a reply was not delivered, and will be tried again");
                receipt.faults += 1;
                if let Fault::Throttled { .. } = fault {
                    self.throttled.insert(message.to.place(), Instant::now() + wait).await;
                }
                (
                    Progress::Failed { cause: fault.to_string(), may_have_arrived: in_doubt },
                    Outcome::Later(wait),
                )
            }
            Err((Err(diagnosis), _)) => {
                tracing::error!(run = %message.run, cause = diagnosis.cause, cure = diagnosis.cure, "a reply cannot be delivered");
                self.store.bury(&DeadLetter::of_message(message, diagnosis, now)).await?;
                (Progress::Dead, Outcome::Done)
            }
        };
        self.store.write_receipt(&message.key, sequence, &receipt).await.map(|_| outcome)
    }

    /// Posts the parts that have not arrived. `in_doubt` is whether the next one may have.
    async fn send(
        &self,
        message: &Outgoing,
        receipt: &mut Receipt,
        in_doubt: &mut bool,
    ) -> Result<(), Fault> {
        let text = self.redactor.mask(&message.markdown);
        let parts = match message.to {
            Destination::Slack { .. } => slack::parts(&text),
            Destination::Github(_) => github::parts(&text),
        };
        for (index, part) in parts.iter().enumerate().skip(receipt.parts) {
            let key = message.key.part(index);
            if !(*in_doubt && self.has_arrived(&message.to, &key, receipt.first_at - CLOCK_SKEW).await?) {
                let posted = self.post(&message.to, &key, part).await;
                *in_doubt = matches!(posted, Err(Fault::Passing { .. }));
                posted?;
            }
            receipt.parts = index + 1;
        }
        Ok(())
    }

    async fn post(&self, to: &Destination, key: &MessageKey, part: &str) -> Result<(), Fault> {
        match to {
            Destination::Slack { channel, thread_ts } => {
                self.services.slack()?.post(channel, thread_ts.as_deref(), key, part).await
            }
            Destination::Github(conversation) => {
                self.services.github()?.comment(conversation, key, part).await
            }
        }
    }

    async fn has_arrived(&self, to: &Destination, key: &MessageKey, since: Timestamp) -> Result<bool, Fault> {
        let found = match to {
            Destination::Slack { channel, thread_ts } => {
                self.services.slack()?.has_post(channel, thread_ts.as_deref(), key, since).await
            }
            Destination::Github(conversation) => {
                self.services.github()?.has_comment(conversation, key, since).await
            }
        };
        found.or_else(|fault| match fault {
            Fault::Permanent { .. } => {
                tracing::warn!(%fault, "cannot tell whether a reply arrived, so it is sent again");
                Ok(false)
            }
            Fault::Passing { .. } | Fault::Throttled { .. } => Err(fault),
        })
    }
}
