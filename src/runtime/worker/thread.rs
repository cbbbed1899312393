//! The one writer of a thread's journal.
//!
//! Entries gather here and are stored together. An append fails if anyone else has written since this writer
//! last read, so a worker that lost its thread can record nothing, and therefore publishes nothing.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::id::{MessageKey, ThreadKey};
use ratchetd_core::message::{Conversation, Destination, Outgoing, Purpose};
use ratchetd_core::run::{
    DeadLetter, Ending, Fact, Head, Outline, Record, Run, RunRef, Status, Stop,
};

use super::effects::{follow_through, is_followed_through, schedule_wake};
use super::wording;
use crate::store::{Error, Store, Stored};

pub struct Thread<'s> {
    pub store: &'s Store,
    pub key: ThreadKey,
    pub head: Head,
    /// A request that is certain to be in the inbox, whatever a read of it says.
    pub known_request: u64,
    /// The last record's.
    sequence: u64,
    pub(super) unstored: Record,
    /// The next ending is not told in the thread.
    pub is_hushed: bool,
    /// Whether something unstored must be stored before a slow step: the claim, or a reply that was paid for.
    has_stake: bool,
}

impl<'s> Thread<'s> {
    pub async fn open(store: &'s Store, key: ThreadKey) -> Result<Self, Error> {
        let Stored {
            sequence,
            value: last,
        } = store.last_record(&key).await?.unwrap_or(Stored {
            sequence: 0,
            value: Record::default(),
        });
        // Its writer may have died before following it through. Nothing is built on it until that is done.
        if !is_followed_through(store, &key, &last).await? {
            Box::pin(follow_through(store, &key, &last)).await?;
        }
        Box::pin(schedule_wake(store, &key, sequence, &last)).await?;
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
            is_hushed: false,
            has_stake: true,
        })
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub async fn load(&self, run: &RunRef) -> Result<Run, Error> {
        let gone = || Error::Damaged(format!("request {} is gone from EVENTS", run.request));
        let (request, records) = tokio::try_join!(
            self.store.request_at(run.request),
            self.store.records(&self.key, run.after)
        )?;
        // Later ones are another writer's, and do not go with this head.
        let ours = records
            .iter()
            .filter(|record| record.sequence <= self.sequence);
        Ok(Run::fold(
            request.ok_or_else(gone)?,
            ours.flat_map(|record| &record.value.entries),
        )?)
    }

    pub fn record(&mut self, run: &mut Run, fact: Fact, took: Duration) -> Result<(), Error> {
        self.record_in(run, &[], fact, took)
    }

    /// A fact of the sub-agent at `lineage`.
    pub fn record_in(
        &mut self,
        run: &mut Run,
        lineage: &[usize],
        fact: Fact,
        took: Duration,
    ) -> Result<(), Error> {
        if fact.is_precious() {
            self.has_stake = true;
            self.head.claims = self.head.claims.min(1);
        }
        let taken_in = match &fact {
            Fact::Framed { merged, .. } => merged.as_slice(),
            Fact::Steered { request, .. } => std::slice::from_ref(request),
            Fact::Answered { answer } => answer.request.as_slice(),
            _ => &[],
        };
        self.head
            .merged
            .extend(taken_in.iter().map(|request| (*request, run.id.clone())));
        self.unstored
            .entries
            .push(run.record(lineage, fact, Utc::now(), took)?);
        Ok(())
    }

    /// It leaves once the next record is stored, and after the thread's earlier messages.
    pub fn say(
        &mut self,
        run: &Run,
        key: MessageKey,
        to: Destination,
        markdown: String,
        purpose: Purpose,
    ) {
        let (after, thread) = (
            self.head.last_message.replace(key.clone()),
            run.request.thread.clone(),
        );
        self.unstored.messages.push(Outgoing {
            key,
            run: run.id.clone(),
            thread,
            after,
            to,
            markdown,
            purpose,
        });
    }

    pub async fn commit_stake(&mut self) -> Result<(), Error> {
        if self.has_stake {
            self.commit().await
        } else {
            Ok(())
        }
    }

    pub async fn commit(&mut self) -> Result<(), Error> {
        let record = self.take_unstored();
        self.sequence = self
            .store
            .append_record(&self.key, self.sequence, &record)
            .await?;
        self.has_stake = false;
        Box::pin(follow_through(self.store, &self.key, &record)).await?;
        Box::pin(schedule_wake(self.store, &self.key, self.sequence, &record)).await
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

    pub async fn release(&mut self) -> Result<(), Error> {
        let newest = self.store.newest_request(&self.key).await?;
        self.head.release(newest.max(self.known_request));
        Ok(())
    }

    /// Stores the ending with its message, and lets the thread go if this was its current run.
    pub async fn end(&mut self, run: &mut Run, stop: Stop) -> Result<(), Error> {
        let (now, status) = (Utc::now(), stop.status(run));
        if let Stop::NotARequest { .. } = stop {
            self.head.forgive();
        }
        let is_uncounted = matches!(stop, Stop::ThreadCapped { .. } | Stop::PastLimit { .. })
            || (status == Status::Dead && run.is_unvetted());
        let is_silent =
            std::mem::take(&mut self.is_hushed) || (is_uncounted && !self.head.may_warn(now));
        let reply = wording::reply(run, &stop, status, now).filter(|_| !is_silent);
        let diagnosis = stop
            .diagnosis()
            .filter(|_| status == Status::Dead && !run.request.is_trial());
        match &diagnosis {
            Some(diagnosis) => {
                tracing::error!(run = %run.id, cause = diagnosis.cause, cure = diagnosis.cure, "run is dead")
            }
            None => tracing::info!(run = %run.id, %status, %stop, "run ended"),
        }

        if self
            .head
            .current
            .as_ref()
            .is_some_and(|current| current.id == run.id)
        {
            self.close_question(run, wording::WITHDRAWN.to_owned());
            if self.head.progress.is_some() {
                let is_gated = self.is_gated(run).await?;
                self.show_progress(run, wording::last_progress(run, is_gated));
                self.head.progress = None;
            }
        }
        if let (Some(markdown), Some(to)) = (
            reply.clone(),
            Destination::of(&run.request.origin).filter(|_| !run.request.is_dry),
        ) {
            self.say(
                run,
                MessageKey::new(&run.id, run.generation),
                to,
                markdown,
                Purpose::Answer(status.to_string()),
            );
        }
        self.remove_checks_branches(run);
        self.record(
            run,
            Fact::Ended(Ending {
                status,
                stop,
                reply,
            }),
            Duration::ZERO,
        )?;
        self.unstored.outline = Some(Outline::of(run));
        self.unstored.dead_letter =
            diagnosis.map(|diagnosis| DeadLetter::of_run(run, diagnosis, now));
        let current = self.head.current.take_if(|current| current.id == run.id);
        // A run that is not the current one has answered nothing, so no effect of it needs its sequence.
        let request = current.as_ref().map_or(0, |current| current.request);
        self.unstored.effects = run.effects(request, now);
        if let Some(current) = current {
            // A retried run knows only the turns before its first try, so it must not displace a later run.
            let is_latest = self
                .head
                .previous
                .as_ref()
                .is_none_or(|previous| previous.request <= current.request);
            if is_latest && run.is_a_turn() {
                self.head.previous = Some(current);
            }
            self.release().await?;
        }
        self.commit().await
    }

    /// The outbox does it, so that it is retried and holds no reply up.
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
        if !run.is_operators_retry() {
            self.head.resumed.push(at.id.clone());
        }
        self.head.reopened.push(at);
        self.commit().await
    }
}
