//! Decides what each thread that has an old message still needs.
//!
//! A verdict only ever adds to what is garbage, so one that is out of date is still true.

use std::collections::{HashMap, HashSet};

use chrono::Utc;
use futures_util::future::try_join_all;
use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::id::ThreadKey;
use ratchetd_core::message::Outgoing;
use ratchetd_core::run::{Head, Record};

use super::Sweep;
use super::streams::Listings;
use crate::store::Error;
use crate::store::nats::{JsonStream, RawMessage};

const CONCURRENT_THREADS: usize = 16;

/// The verdicts by the hashes of their threads.
pub type Verdicts = HashMap<String, Verdict>;

#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// The thread was in use at this time, so it is not looked at again until that has expired.
    active_at: Option<Timestamp>,
    /// The journal's messages before this sequence are garbage.
    pub records_below: u64,
    /// The runs of the requests up to this sequence are garbage.
    pub runs_through: u64,
    /// When the bare record was stored.
    emptied_at: Timestamp,
    /// The requests up to this sequence are garbage.
    pub requests_through: u64,
    /// The messages, signals, timers and wake-ups that were stored before this time are garbage.
    pub gone_before: Timestamp,
    pub is_too_large_to_move: bool,
}

/// What the listings hold of one thread.
#[derive(Default)]
pub struct Traces<'a> {
    /// A journal's subject does not name its agent, so this is `None` if the thread has nothing else.
    pub key: Option<ThreadKey>,
    pub requests: Option<Requests>,
    /// The stream, subject and sequence of its last old record.
    pub last_record: Option<(&'a JsonStream, &'a str, u64)>,
    /// The time of the newest of its other messages that is past the keys' cutoff.
    pub last_other_at: Option<Timestamp>,
    /// Whether some of its records are garbage, and not removed yet.
    pub has_leftovers: bool,
}

#[derive(Clone, Copy)]
pub struct Requests {
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub last_sequence: u64,
}

impl Sweep<'_> {
    /// Takes each thread through its next stage, if it is ready for that.
    pub(super) async fn judge_threads(
        &self,
        listings: &Listings,
        verdicts: &mut Verdicts,
    ) -> Result<(), Error> {
        let traces = self.traces(listings, verdicts);
        verdicts.retain(|hash, _| traces.contains_key(hash.as_str()));
        let mut due = Vec::new();
        for (hash, traces) in &traces {
            let verdict = verdicts.get(*hash).copied().unwrap_or_default();
            if verdict.active_at.is_none_or(|time| time < self.runs_cutoff) {
                due.push((*hash, traces, verdict));
            }
        }
        if due.is_empty() {
            return Ok(());
        }

        let pinned = self.pinned_threads().await?;
        due.retain(|(hash, traces, _)| traces.requests.is_none() || !pinned.contains(*hash));
        for batch in due.chunks_mut(CONCURRENT_THREADS) {
            let mut judging = Vec::new();
            for (_, traces, verdict) in batch {
                judging.push(self.judge(traces, listings.outbox.through, verdict));
            }
            try_join_all(judging).await?;
        }
        for (hash, _, verdict) in due {
            verdicts.insert(hash.to_owned(), verdict);
        }
        Ok(())
    }

    /// Returns the hashes of the threads whose journals are still needed: to retry a dead letter, or for a proposal
    /// or a case.
    async fn pinned_threads(&self) -> Result<HashSet<String>, Error> {
        let mut pinned = HashSet::new();
        for letter in self.store.dead_letters().list().await? {
            pinned.insert(letter.thread.key().hash);
        }
        for proposal in self.store.proposals().list().await? {
            if proposal.pins_runs() {
                pinned.extend(proposal.threads.iter().map(|thread| thread.key().hash));
            }
        }
        for case in self.store.cases().list("*").await? {
            pinned.insert(case.thread.key().hash);
        }
        Ok(pinned)
    }

    /// The outbox is listed up to sequence `outbox_through`.
    async fn judge(
        &self,
        traces: &Traces<'_>,
        outbox_through: u64,
        verdict: &mut Verdict,
    ) -> Result<(), Error> {
        let (Some(thread), Some(requests)) = (&traces.key, traces.requests) else {
            return self.judge_remains(traces, verdict).await;
        };
        if verdict.runs_through < requests.last_sequence {
            return self.expire_runs(thread, traces, requests, verdict).await;
        }
        // For one lease, a worker that read the record before the bare one may still repeat that record's message.
        let is_lease_over = verdict.emptied_at + self.store.lease() < Utc::now();
        // A repair would take a run that has outlived its request for a sign of damage.
        let is_ready =
            requests.last_at < self.keys_cutoff && is_lease_over && !traces.has_leftovers;
        if is_ready && verdict.requests_through < requests.last_sequence {
            self.expire_keys(thread, requests, outbox_through, verdict)
                .await?;
        }
        Ok(())
    }

    /// The first stage ends the journal of an idle thread with a bare record.
    async fn expire_runs(
        &self,
        thread: &ThreadKey,
        traces: &Traces<'_>,
        requests: Requests,
        verdict: &mut Verdict,
    ) -> Result<(), Error> {
        let Some(request) = self.still_newest(thread, requests, verdict).await? else {
            return Ok(());
        };
        let (journal, subject) = self.store.journal().locate(thread);
        let last = last_record(journal, &subject).await?;
        let is_finished = |head: &Head| head.is_idle() && head.cursor >= request.sequence();
        let Some((last, head)) = last.filter(|(_, head)| is_finished(head)) else {
            // The thread cannot finish without another record.
            verdict.active_at = Some(Utc::now());
            return Ok(());
        };
        // Later records inherit `swept`, and a whole new run may have come since the requests were read.
        if head.swept >= head.cursor {
            verdict.note_bare_record(last.sequence(), last.stored_at(), requests);
            return Ok(());
        }
        if last.stored_at() >= self.runs_cutoff {
            verdict.active_at = Some(last.stored_at());
            return Ok(());
        }
        if !self.is_delivered(&head).await? || self.is_latest_firing(&request).await? {
            return Ok(());
        }

        let bare = Record {
            head: head.emptied(),
            ..Record::default()
        };
        let appended = self.store.journal().append(thread, last.sequence(), &bare);
        match appended.await {
            Ok(sequence) => verdict.note_bare_record(sequence, Utc::now(), requests),
            // The thread has woken meanwhile.
            Err(Error::Conflict) => return Ok(()),
            Err(error) => return Err(error),
        }
        // A journal that was moved lies among newer messages, which no purge will reach for a long time.
        let last_listed = traces.last_record.map_or(0, |(_, _, sequence)| sequence);
        if last.sequence() > last_listed {
            journal.remove(&last).await?;
        }
        Ok(())
    }

    /// The second stage gives up what refuses duplicates.
    async fn expire_keys(
        &self,
        thread: &ThreadKey,
        requests: Requests,
        outbox_through: u64,
        verdict: &mut Verdict,
    ) -> Result<(), Error> {
        let newest = self.still_newest(thread, requests, verdict).await?;
        if newest.is_none() {
            return Ok(());
        }
        if requests.first_at < self.keys_cutoff - self.grace {
            self.remove_moved_messages(thread, outbox_through).await?;
        }
        verdict.requests_through = requests.last_sequence;
        verdict.gone_before = self.keys_cutoff;
        Ok(())
    }

    /// Judges a thread that has no old request. It is gone, unless it has begun again or the store has lost that.
    async fn judge_remains(&self, traces: &Traces<'_>, verdict: &mut Verdict) -> Result<(), Error> {
        let has_undecided = traces
            .last_other_at
            .is_some_and(|time| time >= verdict.gone_before);
        if has_undecided && let Some(thread) = &traces.key {
            match self.newest_request(thread).await? {
                Some(request) => verdict.active_at = Some(request.stored_at()),
                None => verdict.gone_before = self.keys_cutoff,
            }
        }
        if let Some((journal, subject, sequence)) = traces.last_record
            && sequence >= verdict.records_below
        {
            let is_bare = |head: &Head| head.is_idle() && head.swept >= head.cursor.max(1);
            match last_record(journal, subject).await? {
                Some((_, head)) if is_bare(&head) => verdict.records_below = sequence + 1,
                Some(_) | None => verdict.active_at = Some(Utc::now()),
            }
        }
        Ok(())
    }

    /// Returns the last of the old `requests`, unless the thread has a newer one.
    async fn still_newest(
        &self,
        thread: &ThreadKey,
        requests: Requests,
        verdict: &mut Verdict,
    ) -> Result<Option<RawMessage>, Error> {
        match self.newest_request(thread).await? {
            Some(newer) if newer.sequence() != requests.last_sequence => {
                verdict.active_at = Some(newer.stored_at());
                Ok(None)
            }
            newest => Ok(newest),
        }
    }

    async fn newest_request(&self, thread: &ThreadKey) -> Result<Option<RawMessage>, Error> {
        let events = &self.store.streams().events;
        events.last_raw(&format!("ev.{thread}.*")).await
    }

    async fn is_delivered(&self, head: &Head) -> Result<bool, Error> {
        match &head.last_message {
            Some(key) => self.store.outbox().is_settled(key).await,
            None => Ok(true),
        }
    }

    /// A schedule's latest run is kept, because the schedule submits it again after a restart, and shows its result.
    async fn is_latest_firing(&self, request: &RawMessage) -> Result<bool, Error> {
        let request: Request = self.store.streams().events.decode(request).await?;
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

    /// Removes the thread's messages, and their receipts, that were moved past sequence `after` of the outbox.
    async fn remove_moved_messages(&self, thread: &ThreadKey, after: u64) -> Result<(), Error> {
        let stream = &self.store.streams().outbox;
        let subjects = format!("out.{thread}.*");
        let mut later = stream.reader(&subjects).after(after);
        while let Some(message) = later.next().await? {
            if message.was_moved() {
                let Outgoing { key, .. } = stream.decode(&message).await?;
                stream.remove(&message).await?;
                self.store.outbox().remove_receipts(&key).await?;
            }
        }
        Ok(())
    }
}

impl Verdict {
    fn note_bare_record(&mut self, sequence: u64, stored_at: Timestamp, requests: Requests) {
        self.records_below = sequence;
        self.runs_through = requests.last_sequence;
        self.emptied_at = stored_at;
    }
}

pub async fn last_record(
    journal: &JsonStream,
    subject: &str,
) -> Result<Option<(RawMessage, Head)>, Error> {
    let Some(message) = journal.last_raw(subject).await? else {
        return Ok(None);
    };
    let Bookkeeping { head } = journal.decode(&message).await?;
    Ok(Some((message, head)))
}

/// The only part of a record that a sweep reads.
#[derive(serde::Deserialize)]
struct Bookkeeping {
    head: Head,
}
