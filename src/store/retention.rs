//! Removes threads that have been quiet for long enough, in two stages that any daemon may repeat.
//!
//! First a thread's journal is replaced by one bare record, an append like any other, so a thread that has just
//! woken is left alone. Its requests and replies stay, because they are the keys that refuse duplicates. They go
//! on a later sweep, once no sender can still be retrying.

use std::collections::HashSet;

use chrono::Utc;
use ratchetd_core::event::{Request, Tick, Timestamp};
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::message::Outgoing;
use ratchetd_core::run::{DeadLetter, Record};

use super::log::RawMessage;
use super::{Error, Log, Store};
use crate::config::Retention;

/// What was stored before these times has been kept for long enough.
#[derive(Clone, Copy)]
struct Horizon {
    runs: Timestamp,
    keys: Timestamp,
}

/// Goes through the messages on some subjects that were stored before a time.
struct Walk<'a> {
    log: &'a Log,
    subjects: &'a str,
    before: Timestamp,
    after: u64,
}

impl<'a> Walk<'a> {
    fn new(log: &'a Log, subjects: &'a str, before: Timestamp) -> Self {
        Self {
            log,
            subjects,
            before,
            after: 0,
        }
    }

    async fn next(&mut self) -> Result<Option<RawMessage>, Error> {
        let next = self.log.sealed_next(self.subjects, self.after).await?;
        self.after = next.as_ref().map_or(self.after, RawMessage::sequence);
        Ok(next.filter(|message| message.stored_at() < self.before))
    }
}

impl Store {
    pub async fn sweep(&self, retention: &Retention) -> Result<(), Error> {
        self.removing(Box::pin(self.remove_old(retention))).await
    }

    async fn remove_old(&self, retention: &Retention) -> Result<(), Error> {
        let runs = Utc::now() - retention.runs;
        let horizon = Horizon {
            runs,
            keys: runs.min(Utc::now() - retention.keys),
        };
        // A retry needs the journal.
        let mut kept: HashSet<_> = self
            .dead_letters()
            .await?
            .iter()
            .map(|letter| letter.thread.key())
            .collect();
        kept.extend(self.cited_threads().await?);
        let mut requests = Walk::new(&self.0.events, "ev.>", horizon.runs);
        while let Some(request) = requests.next().await? {
            if let Some(thread) =
                ThreadKey::in_subject(request.subject()).filter(|key| !kept.contains(key))
                && self.newest_request(&thread).await? == request.sequence()
            {
                self.retire(&thread, &request, horizon).await?;
            }
        }
        self.sweep_memory(horizon.runs).await?;
        for log in self.logs() {
            let subject = log.gap_subject();
            let mut fillers = Walk::new(log, &subject, horizon.keys);
            while let Some(filler) = fillers.next().await? {
                log.remove(&filler).await?;
            }
        }
        self.remove_leftovers(horizon).await
    }

    async fn retire(
        &self,
        thread: &ThreadKey,
        newest: &RawMessage,
        horizon: Horizon,
    ) -> Result<(), Error> {
        let (journal, subject) = self.journal(thread);
        let Some(last) = journal.sealed_last(&subject).await? else {
            return Ok(());
        };
        let Record { head, .. } = journal.unseal(&last).await?;
        if !head.is_idle() || head.cursor < newest.sequence() {
            return Ok(());
        }
        if head.swept >= newest.sequence() {
            // A worker that read the record before this one may be about to repeat its message, for one lease.
            if newest.stored_at() < horizon.keys && last.stored_at() + self.0.lease < Utc::now() {
                self.0
                    .events
                    .remove_through(&format!("ev.{thread}.*"), newest.sequence())
                    .await?;
                journal.remove_through(&subject, last.sequence()).await?;
            }
            return Ok(());
        }
        let is_delivered = match &head.last_message {
            Some(key) => self.is_settled(key).await?,
            None => true,
        };
        if last.stored_at() >= horizon.runs
            || !is_delivered
            || self
                .is_latest_firing(&self.0.events.unseal(newest).await?)
                .await?
        {
            return Ok(());
        }
        let last_outline = self
            .0
            .outlines
            .last_sequence(&format!("run.{thread}.*"))
            .await?;
        let bare = Record {
            head: head.emptied(),
            ..Record::default()
        };
        match self.append_record(thread, last.sequence(), &bare).await {
            Ok(_) => {
                journal.remove_through(&subject, last.sequence()).await?;
                self.0
                    .outlines
                    .remove_through(&format!("run.{thread}.*"), last_outline)
                    .await
            }
            Err(Error::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A schedule submits its last instant again after a restart, and shows its result.
    async fn is_latest_firing(&self, request: &Request) -> Result<bool, Error> {
        let Some(Tick { name, .. }) = request.origin.tick() else {
            return Ok(false);
        };
        let fired = self
            .cursor(request.agent(), name)
            .await?
            .and_then(|cursor| cursor.value.fired);
        Ok(fired.is_some_and(|fired| request.received_at >= fired.due))
    }

    async fn remove_leftovers(&self, horizon: Horizon) -> Result<(), Error> {
        let super::Streams {
            events,
            signals,
            timers,
            outbox,
            dead_letters,
            state,
            outlines,
            audit,
            ..
        } = &*self.0;
        for (log, subjects) in [
            (events, "wake.>"),
            (signals, "sig.>"),
            (timers, "timer.>"),
            (outlines, "run.>"),
        ] {
            let mut old = Walk::new(log, subjects, horizon.keys);
            while let Some(message) = old.next().await? {
                if self.has_no_thread(&message).await? {
                    log.remove(&message).await?;
                }
            }
        }
        let mut old = Walk::new(outbox, "out.>", horizon.keys);
        while let Some(message) = old.next().await? {
            let Outgoing { key, .. } = outbox.unseal(&message).await?;
            if self.has_no_thread(&message).await? && self.is_settled(&key).await? {
                outbox.remove(&message).await?;
                outbox
                    .remove_through(&format!("sent.{key}"), u64::MAX)
                    .await?;
            }
        }
        let mut old = Walk::new(dead_letters, "dlq.*", horizon.keys);
        while let Some(message) = old.next().await? {
            let run = message
                .subject()
                .split(['.', '-'])
                .nth(1)
                .and_then(RunId::parse);
            if let (Some(run), None::<DeadLetter>) = (run, dead_letters.unseal(&message).await?)
                && self.find_request(&run).await?.is_none()
            {
                dead_letters
                    .remove_through(message.subject(), message.sequence())
                    .await?;
            }
        }
        for (log, subjects) in [
            "state.baseline.*",
            "state.asked.*",
            "state.obeyed.*",
            "state.repeat.*.*",
            "state.post.*",
            "state.tally.*",
            "state.file.*",
            "state.memo.*",
            "state.outlay.*",
            "state.opinion.*",
        ]
        .map(|subjects| (state, subjects))
        .into_iter()
        .chain([(audit, "audit.*")])
        {
            let mut old = Walk::new(log, subjects, horizon.runs);
            while let Some(message) = old.next().await? {
                log.remove(&message).await?;
            }
        }
        Ok(())
    }

    async fn has_no_thread(&self, message: &RawMessage) -> Result<bool, Error> {
        let Some(thread) = ThreadKey::in_subject(message.subject()) else {
            return Ok(false);
        };
        Ok(self.newest_request(&thread).await? == 0)
    }
}
