//! Removes what has been kept for long enough. Any daemon may repeat any step.
//!
//! An idle thread goes in two stages. First its journal is replaced by one bare record. That is an append like any
//! other, so a thread that has just woken is left alone. Its requests and replies stay, because they are the keys that
//! refuse duplicates. They go on a later sweep, once no sender can still be retrying.

use std::collections::HashSet;

use chrono::Utc;
use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::message::Outgoing;
use ratchetd_core::run::{DeadLetter, Head, Record};

use crate::config;
use crate::store::nats::{JsonStream, RawMessage};
use crate::store::state::{Retention, keys};
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Sweeper<'a> {
    pub(in crate::store) store: &'a Store,
}

/// What was stored before these times has been kept for long enough.
#[derive(Clone, Copy)]
struct Cutoffs {
    runs: Timestamp,
    /// This applies to what refuses duplicates, and is never later than `runs`.
    keys: Timestamp,
}

impl Sweeper<'_> {
    pub async fn sweep(self, retention: &config::Retention) -> Result<(), Error> {
        let removal = Box::pin(self.remove_expired(retention));
        self.store.census().while_removing(removal).await
    }

    async fn remove_expired(self, retention: &config::Retention) -> Result<(), Error> {
        let streams = self.store.streams();
        let runs = Utc::now() - retention.runs;
        let cutoffs = Cutoffs {
            runs,
            keys: runs.min(Utc::now() - retention.keys),
        };

        self.sweep_threads(cutoffs).await?;
        self.store.memory().sweep(cutoffs.runs).await?;
        self.store.own_pulls().sweep(cutoffs.runs).await?;
        for stream in streams.iter() {
            remove_older(stream, &stream.filler_subject(), cutoffs.keys).await?;
        }
        self.remove_orphans(cutoffs.keys).await?;
        self.remove_settled_messages(cutoffs.keys).await?;
        self.remove_cleared_letters(cutoffs.keys).await?;
        for pattern in keys::patterns(Retention::Expiring) {
            remove_older(&streams.state, pattern, cutoffs.runs).await?;
        }
        remove_older(&streams.audit, "audit.*", cutoffs.runs).await
    }

    /// Sweeps each thread whose newest request is old enough.
    async fn sweep_threads(self, cutoffs: Cutoffs) -> Result<(), Error> {
        let pinned = self.pinned_threads().await?;
        let events = &self.store.streams().events;
        let mut old = events.reader("ev.>").stored_before(cutoffs.runs);
        while let Some(request) = old.next().await? {
            if let Some(thread) = ThreadKey::in_subject(request.subject())
                && !pinned.contains(&thread)
                && self.store.inbox().newest_sequence(&thread).await? == request.sequence()
            {
                self.sweep_thread(&thread, &request, cutoffs).await?;
            }
        }
        Ok(())
    }

    /// Returns the threads whose journals are still needed: to retry a dead letter, or for a proposal or a case.
    async fn pinned_threads(self) -> Result<HashSet<ThreadKey>, Error> {
        let mut pinned = HashSet::new();
        for letter in self.store.dead_letters().list().await? {
            pinned.insert(letter.thread.key());
        }
        for proposal in self.store.proposals().list().await? {
            if proposal.pins_runs() {
                pinned.extend(proposal.threads.iter().map(|thread| thread.key()));
            }
        }
        for case in self.store.cases().list("*").await? {
            pinned.insert(case.thread.key());
        }
        Ok(pinned)
    }

    /// Takes the thread through its next stage, if it is ready for that.
    async fn sweep_thread(
        self,
        thread: &ThreadKey,
        newest_request: &RawMessage,
        cutoffs: Cutoffs,
    ) -> Result<(), Error> {
        let (journal, subject) = self.store.journal().locate(thread);
        let Some(last_record) = journal.last_raw(&subject).await? else {
            return Ok(());
        };
        let Record { head, .. } = journal.decode(&last_record).await?;
        if !head.is_idle() || head.cursor < newest_request.sequence() {
            return Ok(());
        }

        let is_emptied = head.swept >= newest_request.sequence();
        if is_emptied {
            // For one lease, a worker that read the record before this one may still repeat that record's message.
            let is_lease_over = last_record.stored_at() + self.store.lease() < Utc::now();
            if newest_request.stored_at() < cutoffs.keys && is_lease_over {
                self.store
                    .inbox()
                    .remove_through(thread, newest_request.sequence())
                    .await?;
                journal
                    .remove_through(&subject, last_record.sequence())
                    .await?;
            }
            return Ok(());
        }

        let is_delivered = match &head.last_message {
            Some(key) => self.store.outbox().is_settled(key).await?,
            None => true,
        };
        if last_record.stored_at() >= cutoffs.runs || !is_delivered {
            return Ok(());
        }
        let request = self.store.streams().events.decode(newest_request).await?;
        if self.is_latest_firing(&request).await? {
            return Ok(());
        }
        self.empty_journal(thread, head, last_record.sequence())
            .await
    }

    /// Replaces the journal, which ends at sequence `last`, with one bare record, and removes the thread's outlines.
    async fn empty_journal(self, thread: &ThreadKey, head: Head, last: u64) -> Result<(), Error> {
        let last_outline = self.store.run_index().newest_sequence(thread).await?;
        let bare = Record {
            head: head.emptied(),
            ..Record::default()
        };
        match self.store.journal().append(thread, last, &bare).await {
            Ok(_) => {}
            // The thread has woken meanwhile.
            Err(Error::Conflict) => return Ok(()),
            Err(error) => return Err(error),
        }
        let (journal, subject) = self.store.journal().locate(thread);
        journal.remove_through(&subject, last).await?;
        self.store
            .run_index()
            .remove_through(thread, last_outline)
            .await
    }

    /// A schedule's latest run is kept, because the schedule submits it again after a restart, and shows its result.
    async fn is_latest_firing(self, request: &Request) -> Result<bool, Error> {
        let Some(tick) = request.origin.tick() else {
            return Ok(false);
        };
        let cursor = self
            .store
            .schedules()
            .cursor(request.agent(), &tick.name)
            .await?;
        let fired = cursor.and_then(|cursor| cursor.value.fired);
        Ok(fired.is_some_and(|fired| request.received_at >= fired.due))
    }

    /// Removes the wake-ups, signals, timers and outlines of threads that are gone.
    async fn remove_orphans(self, cutoff: Timestamp) -> Result<(), Error> {
        let streams = self.store.streams();
        for (stream, subjects) in [
            (&streams.events, "wake.>"),
            (&streams.signals, "sig.>"),
            (&streams.timers, "timer.>"),
            (&streams.runs, "run.>"),
        ] {
            let mut old = stream.reader(subjects).stored_before(cutoff);
            while let Some(message) = old.next().await? {
                if self.is_orphan(&message).await? {
                    stream.remove(&message).await?;
                }
            }
        }
        Ok(())
    }

    /// Removes the messages, and their receipts, that were sent or given up for threads that are gone.
    async fn remove_settled_messages(self, cutoff: Timestamp) -> Result<(), Error> {
        let stream = &self.store.streams().outbox;
        let mut old = stream.reader("out.>").stored_before(cutoff);
        while let Some(message) = old.next().await? {
            let Outgoing { key, .. } = stream.decode(&message).await?;
            if self.is_orphan(&message).await? && self.store.outbox().is_settled(&key).await? {
                stream.remove(&message).await?;
                self.store.outbox().remove_receipts(&key).await?;
            }
        }
        Ok(())
    }

    /// Removes the nulls that mark dead letters as cleared, once their requests are gone.
    async fn remove_cleared_letters(self, cutoff: Timestamp) -> Result<(), Error> {
        let stream = &self.store.streams().dead_letters;
        let mut old = stream.reader("dlq.*").stored_before(cutoff);
        while let Some(message) = old.next().await? {
            let letter: Option<DeadLetter> = stream.decode(&message).await?;
            // A letter's ID starts with its run's ID.
            let run = message
                .subject()
                .split(['.', '-'])
                .nth(1)
                .and_then(RunId::parse);
            if letter.is_none()
                && let Some(run) = run
                && self.store.inbox().find(&run).await?.is_none()
            {
                stream
                    .remove_through(message.subject(), message.sequence())
                    .await?;
            }
        }
        Ok(())
    }

    /// Returns whether the message belongs to a thread that has no request left.
    async fn is_orphan(self, message: &RawMessage) -> Result<bool, Error> {
        let Some(thread) = ThreadKey::in_subject(message.subject()) else {
            return Ok(false);
        };
        Ok(self.store.inbox().newest_sequence(&thread).await? == 0)
    }
}

async fn remove_older(stream: &JsonStream, subjects: &str, cutoff: Timestamp) -> Result<(), Error> {
    let mut old = stream.reader(subjects).stored_before(cutoff);
    while let Some(message) = old.next().await? {
        stream.remove(&message).await?;
    }
    Ok(())
}
