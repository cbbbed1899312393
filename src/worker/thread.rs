//! The one writer of a thread's journal.
//!
//! Entries gather here and are stored together. An append fails if anyone else has written since this writer
//! last read, so a worker that lost its thread can record nothing, and therefore publishes nothing.

use std::time::Duration;

use chrono::Utc;
use futures_util::future::try_join_all;

use super::wording;
use crate::id::{MessageKey, ThreadKey};
use crate::message::{Destination, Outgoing, Purpose};
use crate::run::{DeadLetter, Ending, Fact, Head, Outline, Record, Run, RunRef, Status, Stop};
use crate::store::{Error, Store, Stored, Timer};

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
        Box::pin(follow_through(store, &key, sequence, &last)).await?;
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
        Box::pin(follow_through(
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
            self.head.forgive(run.request.received_at);
        }
        let is_uncounted = matches!(stop, Stop::ThreadCapped { .. })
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
                self.show_progress(run, wording::last_progress(run));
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
        if let Some(state) = run.state.as_ref().filter(|_| !run.request.is_dry) {
            self.store
                .save_state_file(&run.request, state, run.is_tainted)
                .await?;
        }
        // Before the ending, so that the thread's next request already meets a pause.
        let (before, after) = self
            .store
            .update_health(&self.key.agent, |health| {
                if run.request.is_trial() {
                    health
                } else {
                    health.after(&stop, status, run.generation > 0)
                }
            })
            .await?;
        if let (None, Some(cause)) = (before.paused, after.paused) {
            tracing::error!(
                agent = self.key.agent,
                cause,
                "the agent is paused, after five permanent failures in a row"
            );
        }
        if let (Some(tick), Status::Passed | Status::Done) = (run.request.origin.tick(), status) {
            self.store
                .note_success(&self.key.agent, &tick.name, tick.due)
                .await?;
        }
        // A run that passed at once has nothing to teach, and a dead one may yet be retried.
        if let Some(errors) = run
            .trajectory()
            .filter(|errors| errors[0] > 0.0 && status != Status::Dead)
        {
            self.store.learn(&self.key.agent, &run.id, &errors).await?;
        }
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
        if let Some(current) = self.head.current.take_if(|current| current.id == run.id) {
            // A retried run knows only the turns before its first try, so it must not displace a later run.
            let is_latest = self
                .head
                .previous
                .as_ref()
                .is_none_or(|previous| previous.request <= current.request);
            // Nobody saw a dry run's answer, so a real run must not take it for something that was said.
            if is_latest && status != Status::Ignored && !run.request.is_dry {
                self.head.previous = Some(current);
            }
            self.release().await?;
        }
        self.commit().await
    }

    /// Stores that a dead run is to go on, ahead of the requests that wait.
    pub async fn reopen(&mut self, run: &mut Run, at: RunRef, by: String) -> Result<(), Error> {
        self.unstored.cleared_letter = Some(DeadLetter::run_letter_id(&run.id, run.generation));
        self.record(run, Fact::Reopened { by }, Duration::ZERO)?;
        self.unstored.outline = Some(Outline::of(run));
        self.head.reopened.push(at);
        self.commit().await
    }
}

/// Does what a stored record calls for. Each of these is written once, so doing it again is harmless.
async fn follow_through(
    store: &Store,
    thread: &ThreadKey,
    sequence: u64,
    record: &Record,
) -> Result<(), Error> {
    if let Some(letter) = &record.dead_letter {
        store.bury(letter).await?;
    }
    if let Some(asking) = &record.asking {
        store.list_question(asking).await?;
    }
    tokio::try_join!(
        try_join_all(record.messages.iter().map(|message| store.enqueue(message))),
        try_join_all(
            record
                .outline
                .iter()
                .map(|outline| store.file_outline(thread, outline))
        ),
    )?;
    for entry in &record.entries {
        if let Fact::Answered { answer } = &entry.fact {
            store.unlist_question(&answer.question).await?;
        }
    }
    if let Some(id) = &record.cleared_letter {
        store.clear_dead_letter(id).await?;
    }
    // A restored journal uses its last sequences again, so a sequence alone does not name a record.
    let name = format!("{sequence}-{}", record.writer);
    if let Some(due) = record.head.wake_at {
        store
            .set_timer(
                thread,
                &Timer {
                    due,
                    record: name.clone(),
                },
            )
            .await?;
    }
    if record.head.needs_wake() {
        store.wake(thread, &name).await?;
    }
    Ok(())
}
