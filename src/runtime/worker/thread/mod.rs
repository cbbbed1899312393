//! The one writer of a thread's journal.
//!
//! Entries gather here and are stored together. An append fails if anyone else has written since this writer
//! last read, so a worker that lost its thread can record nothing, and therefore publishes nothing.

pub mod effects;
mod progress;
mod questions;
mod review_replies;

use std::time::Duration;

use chrono::Utc;
pub use progress::ProgressMessage;
use ratchetd_core::event::{Conversation, Destination, Request, Review, Timestamp};
use ratchetd_core::id::{MessageKey, ThreadKey};
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::run::{DeadLetter, Ending, Fact, Head, Outline, Record, Run, RunRef, Stop};

use super::wording;
use crate::store::{Error, Store, Stored};

const MAX_LATER_REQUESTS: usize = 200;

pub struct Thread<'s> {
    pub store: &'s Store,
    pub key: ThreadKey,
    pub head: Head,
    /// A request that is certain to be in the inbox, whatever a read of it says.
    pub known_request: u64,
    /// The sequence of the last record that this writer read or stored.
    sequence: u64,
    /// What the next commit stores.
    pub unstored: Record,
    /// Whether the thread is not to be told of the next ending.
    pub is_next_ending_silent: bool,
    /// The time of a step that stopped its run, and so has no entry of its own. The next entry takes it.
    pub unrecorded_time: Duration,
    /// Whether something unstored must be stored before a slow step, such as the claim or a reply that was paid for.
    needs_flush: bool,
}

/// Returns once all that the thread's last record calls for has been done.
pub async fn finish_effects(store: &Store, thread: ThreadKey) -> Result<(), Error> {
    Thread::open(store, thread).await?;
    Ok(())
}

impl<'s> Thread<'s> {
    pub async fn open(store: &'s Store, key: ThreadKey) -> Result<Self, Error> {
        let (sequence, last) = match store.journal().last_record(&key).await? {
            Some(Stored { sequence, value }) => (sequence, value),
            None => (0, Record::default()),
        };
        // The record's writer may have died before carrying it out. Nothing is built on it until that is done.
        if !effects::is_carried_out(store, &key, &last).await? {
            Box::pin(effects::carry_out(store, &key, &last)).await?;
        }
        Box::pin(effects::schedule_wake(store, &key, sequence, &last)).await?;
        let unstored = Record {
            writer: fastrand::u32(..),
            ..Record::default()
        };
        Ok(Self {
            store,
            key,
            head: last.head,
            known_request: 0,
            sequence,
            unstored,
            is_next_ending_silent: false,
            unrecorded_time: Duration::ZERO,
            needs_flush: true,
        })
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub async fn load(&self, run: &RunRef) -> Result<Run, Error> {
        let gone = || Error::Damaged(format!("request {} is gone from EVENTS", run.request));
        let (request, records) = tokio::try_join!(
            self.store.inbox().at(run.request),
            self.store.journal().records(&self.key, run.after)
        )?;
        let request = request.ok_or_else(gone)?;
        // Later records are another writer's, and do not go with this writer's bookkeeping.
        let entries = records
            .iter()
            .filter(|record| record.sequence <= self.sequence)
            .flat_map(|record| &record.value.entries);
        Ok(Run::fold(request, entries)?)
    }

    /// Lists the requests that wait behind the current run.
    pub async fn later_requests(&self) -> Result<Vec<Stored<Request>>, Error> {
        let mut after = self.head.cursor;
        let mut later = Vec::new();
        while later.len() < MAX_LATER_REQUESTS
            && let Some(next) = self.store.inbox().next(&self.key, after).await?
        {
            after = next.sequence;
            if !self.head.merged.contains_key(&after) && !self.head.withdrawn.contains(&after) {
                later.push(next);
            }
        }
        Ok(later)
    }

    /// Applies a fact to `run`. It is stored with the next commit.
    pub fn record(&mut self, run: &mut Run, fact: Fact, took: Duration) -> Result<(), Error> {
        self.record_in(run, &[], fact, took)
    }

    /// Records a fact of the sub-agent at `lineage`.
    pub fn record_in(
        &mut self,
        run: &mut Run,
        lineage: &[usize],
        fact: Fact,
        took: Duration,
    ) -> Result<(), Error> {
        self.needs_flush |= fact.needs_flush();
        self.head.note_fact(&run.id, &fact);
        let took = took + std::mem::take(&mut self.unrecorded_time);
        let entry = run.record(lineage, fact, Utc::now(), took)?;
        self.unstored.entries.push(entry);
        self.head.note_standing(run);
        Ok(())
    }

    /// Queues a message. It leaves once the next record is stored, and after the thread's earlier messages.
    pub fn say(
        &mut self,
        run: &Run,
        key: MessageKey,
        to: Destination,
        markdown: String,
        purpose: Purpose,
    ) {
        let after = self.head.last_message.replace(key.clone());
        self.unstored.messages.push(Outgoing {
            key,
            run: run.id.clone(),
            thread: run.request.thread.clone(),
            after,
            to,
            markdown,
            purpose,
        });
    }

    /// Commits if a crash would otherwise lose something that cannot simply be done again.
    pub async fn flush(&mut self) -> Result<(), Error> {
        if self.needs_flush {
            self.commit().await?;
        }
        Ok(())
    }

    /// Stores all that has gathered as one record, and then does what the record calls for.
    pub async fn commit(&mut self) -> Result<(), Error> {
        let record = self.take_unstored();
        self.sequence = self
            .store
            .journal()
            .append(&self.key, self.sequence, &record)
            .await?;
        self.needs_flush = false;
        Box::pin(effects::carry_out(self.store, &self.key, &record)).await?;
        Box::pin(effects::schedule_wake(
            self.store,
            &self.key,
            self.sequence,
            &record,
        ))
        .await
    }

    fn take_unstored(&mut self) -> Box<Record> {
        let next = Record {
            writer: self.unstored.writer,
            ..Record::default()
        };
        Box::new(Record {
            follows: Some(self.sequence),
            head: self.head.clone(),
            ..std::mem::replace(&mut self.unstored, next)
        })
    }

    /// Gives the thread up, as of the next commit.
    pub async fn release(&mut self) -> Result<(), Error> {
        let newest = self.store.inbox().newest_sequence(&self.key).await?;
        self.head.release(newest.max(self.known_request));
        Ok(())
    }

    /// Stores the ending with its message, and lets the thread go if this was its current run.
    pub async fn end(&mut self, run: &mut Run, stop: Stop) -> Result<(), Error> {
        let now = Utc::now();
        let status = stop.status(run);
        let diagnosis = run.dead_letter_diagnosis(&stop);
        match &diagnosis {
            Some(diagnosis) => {
                tracing::error!(run = %run.id, cause = diagnosis.cause, cure = diagnosis.cure, "run is dead")
            }
            None => tracing::info!(run = %run.id, %status, %stop, "run ended"),
        }

        self.count_cut_engine_calls(run).await?;
        self.head.uncount_if_chatter(&stop);
        if self.head.is_current(&run.id) {
            self.close_question(run, wording::WITHDRAWN.to_owned());
            self.close_progress(run).await?;
        }
        let reply = self.reply(run, &stop, now);
        self.remove_checks_branches(run);
        let ending = Ending {
            status,
            stop,
            reply,
        };
        self.record(run, Fact::Ended(ending), Duration::ZERO)?;
        self.unstored.outline = Some(Outline::of(run));
        self.unstored.dead_letter =
            diagnosis.map(|diagnosis| DeadLetter::of_run(run, diagnosis, now));

        let current_request = self.head.finish(run);
        // A run that is not the current one has answered nothing, so no effect of it needs its request's sequence.
        self.unstored.effects = run.effects(current_request.unwrap_or(0), now);
        if current_request.is_some() {
            self.release().await?;
        }
        self.commit().await
    }

    /// A run can end after a crash without being driven again, as when it is cancelled meanwhile.
    async fn count_cut_engine_calls(&mut self, run: &mut Run) -> Result<(), Error> {
        for (lineage, fact) in run.cut_engine_calls() {
            let usage = fact.usage().unwrap_or_default();
            let requester = run.request.requester();
            let agents = self.store.agents();
            Box::pin(agents.charge(run.request.agent(), &requester, &usage)).await?;
            self.record_in(run, &lineage, fact, Duration::ZERO)?;
        }
        Ok(())
    }

    async fn close_progress(&mut self, run: &Run) -> Result<(), Error> {
        if self.head.progress.is_some() {
            let is_gated = self.is_gated(run).await?;
            self.show_progress(run, wording::last_progress(run, is_gated));
            self.head.progress = None;
        }
        Ok(())
    }

    /// Returns the reply to a run that ends with `stop`, and sends it unless the run is dry or has nowhere to reply.
    fn reply(&mut self, run: &Run, stop: &Stop, now: Timestamp) -> Option<String> {
        let is_silent = std::mem::take(&mut self.is_next_ending_silent);
        if is_silent || !self.head.may_tell_ending(run, stop, now) {
            return None;
        }
        if matches!(stop, Stop::Answered | Stop::Passed)
            && let Some(review) = run.review()
        {
            return Some(self.send_review(run, review));
        }
        let status = stop.status(run);
        let reply = wording::reply(run, stop, status, now)?;
        if let Some(to) = run.request.origin.destination()
            && !run.request.is_dry
        {
            let mut key = MessageKey::new(&run.id, run.generation);
            // After a restore, a run can end a second time. An answer must not then be taken for a copy of a cancellation.
            if !status.has_answer() {
                key = key.and(status);
            }
            self.say_ending(run, stop, key, to, reply.clone());
        }
        Some(reply)
    }

    /// Queues `review` as the run's only reply, unless the run is dry. Returns it as one text.
    fn send_review(&mut self, run: &Run, review: Review) -> String {
        let text = review.markdown();
        if !run.request.is_dry {
            let key = MessageKey::new(&run.id, run.generation);
            let to = review.destination();
            let purpose = Purpose::Review(Box::new(review));
            self.say(run, key, to, text.clone(), purpose);
        }
        text
    }

    /// The outbox removes them, so that a removal is retried and holds no reply up.
    fn remove_checks_branches(&mut self, run: &Run) {
        for (index, (repo, branch)) in run.open_checks_branches().into_iter().enumerate() {
            self.unstored.messages.push(Outgoing {
                key: MessageKey::new(&run.id, run.generation).and(format!("branch{index}")),
                run: run.id.clone(),
                thread: run.request.thread.clone(),
                after: None,
                to: Destination::Forge(Conversation {
                    repo,
                    number: 0,
                    line_comment: None,
                }),
                markdown: format!("Remove the branch {branch}."),
                purpose: Purpose::RemoveBranch(branch),
            });
        }
    }

    /// Stores that a run which has ended is to go on, ahead of the requests that wait.
    pub async fn reopen(&mut self, run: &mut Run, at: RunRef, by: String) -> Result<(), Error> {
        self.unstored.cleared_letter = Some(DeadLetter::run_letter_id(&run.id, run.generation));
        self.record(run, Fact::Reopened { by }, Duration::ZERO)?;
        self.unstored.outline = Some(Outline::of(run));
        self.head.queue_reopened(run, at);
        self.commit().await
    }
}
