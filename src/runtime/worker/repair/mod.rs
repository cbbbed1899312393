//! Makes threads consistent again after the store has lost messages.
//!
//! A run that has ended stays ended, and is never paid for again. One that is under way goes on if its journal is
//! complete as far as it reaches, and is otherwise dead. A request that no run has looked at gets its run.

mod rebuild;
mod runs;
mod surviving;

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::run::Head;
use surviving::SurvivingData;

use super::signals;
use super::thread::Thread;
use crate::store::{Damage, Error, Store, UNKNOWN_AGENT};

/// A worker that is busy with the thread can make several tries conflict.
const MAX_TRIES: u32 = 50;
const MAX_CONCURRENT_THREADS: usize = 16;

pub(super) struct Repair<'a> {
    pub store: &'a Store,
    /// This is `None` if no census has said which streams are damaged.
    pub damage: Option<&'a Damage>,
    /// How long finished runs are kept.
    pub retention: Duration,
}

/// The runs that a repair could not restore in full.
#[derive(Default)]
pub struct AffectedRuns {
    pub without_request: BTreeSet<RunId>,
    /// These had ended, and have lost their trace.
    pub without_steps: BTreeSet<RunId>,
    pub dead: BTreeSet<RunId>,
    /// How many threads could not be repaired.
    pub broken_threads: usize,
}

pub async fn repair_threads(
    store: &Store,
    damage: &Damage,
    retention: Duration,
) -> Result<AffectedRuns, Error> {
    let repair = &Repair {
        store,
        damage: Some(damage),
        retention,
    };
    let threads = stream::iter(store.journal().threads().await?);
    let repairs = threads.map(|key| async move {
        match repair.repair_thread(&key).await {
            // One thread that is beyond repair must not keep the others from being repaired.
            Err(error @ (Error::Damaged(_) | Error::NewerFormat { .. })) => {
                tracing::error!(thread = %key, %error, "cannot repair a thread");
                Ok(AffectedRuns {
                    broken_threads: 1,
                    ..AffectedRuns::default()
                })
            }
            outcome => outcome,
        }
    });
    let by_thread: Vec<AffectedRuns> = repairs
        .buffer_unordered(MAX_CONCURRENT_THREADS)
        .try_collect()
        .await?;
    if damage.touches("OUTBOX") || damage.touches("DLQ") {
        repair.rebuild_outbox().await?;
        store.outbox().redeliver_all().await;
    }
    let mut all = AffectedRuns::default();
    for affected in by_thread {
        all.without_request.extend(affected.without_request);
        all.without_steps.extend(affected.without_steps);
        all.dead.extend(affected.dead);
        all.broken_threads += affected.broken_threads;
    }
    Ok(all)
}

impl Repair<'_> {
    pub async fn repair_thread(&self, key: &ThreadKey) -> Result<AffectedRuns, Error> {
        let records = self.store.journal().records(key, 0).await?;
        // A thread that has lost its requests and outlines may still name its agent in a message.
        let mut messages = records.iter().flat_map(|record| &record.value.messages);
        let key = match messages.next() {
            Some(message) => message.thread.key(),
            None => key.clone(),
        };
        if key.agent != UNKNOWN_AGENT {
            self.rebuild_from_journal(&key, &records).await?;
        }
        let affected = self.repair_journal(&key).await?;
        // Only now would a worker recognize these as runs that it has had before.
        self.resubmit_dead_requests(&records, &affected.without_request)
            .await?;
        Ok(affected)
    }

    async fn repair_journal(&self, key: &ThreadKey) -> Result<AffectedRuns, Error> {
        for _ in 0..MAX_TRIES {
            match Box::pin(self.try_repair_journal(key)).await {
                Err(Error::Conflict) => {}
                outcome => return outcome,
            }
        }
        Err(Error::Damaged(format!(
            "the journal of {key} takes no record"
        )))
    }

    async fn try_repair_journal(&self, key: &ThreadKey) -> Result<AffectedRuns, Error> {
        let mut thread = self.open_at_last_readable_record(key).await?;
        self.store.census().fill_gaps_behind(&thread.head).await?;
        let surviving = SurvivingData::read(&thread).await?;
        if let Some(last) = &thread.head.last_message
            && key.agent != UNKNOWN_AGENT
        {
            self.give_up_if_lost(key, last).await?;
        }
        let head_before = thread.head.clone();
        let mut affected = AffectedRuns {
            without_request: set_orphans_aside(&mut thread.head, &surviving),
            ..AffectedRuns::default()
        };
        for request in &surviving.requests {
            let is_orphan = thread.head.orphans.contains_key(&request.value.run_id());
            if request.sequence > thread.head.swept && !is_orphan {
                self.repair_run(&mut thread, request, &surviving, &mut affected)
                    .await?;
            }
        }
        let has_changed = thread.head != head_before || !thread.unstored.entries.is_empty();
        self.commit_and_wake(&mut thread, &surviving, has_changed)
            .await?;
        if thread.head.holder.is_none() {
            signals::apply(&mut thread, None).await?;
        }
        Ok(affected)
    }

    /// If a journal's last record cannot be read, the server says that it has none.
    async fn open_at_last_readable_record(&self, key: &ThreadKey) -> Result<Thread<'_>, Error> {
        let mut thread = Thread::open(self.store, key.clone()).await?;
        if thread.sequence() == 0
            && let Some(last_readable) = self.store.journal().records(key, 0).await?.pop()
        {
            thread.head = last_readable.value.head;
            thread.commit().await?;
        }
        Ok(thread)
    }

    /// Takes the thread from its holder if the repair has changed it, or if it has work that no worker attends to.
    async fn commit_and_wake(
        &self,
        thread: &mut Thread<'_>,
        surviving: &SurvivingData,
        has_changed: bool,
    ) -> Result<(), Error> {
        let requests = &surviving.requests;
        let newest = requests.last().map_or(0, |last| last.sequence);
        let head = &mut thread.head;
        let has_work = head.current.is_some() || !head.reopened.is_empty() || newest > head.cursor;
        // The queued message that would bring a worker may be among those that were lost. A trial needs none.
        let is_trial = requests.iter().any(|request| request.value.is_trial());
        let may_be_stranded = has_work && self.damage.is_some() && !is_trial;
        let needs_commit =
            has_changed || (may_be_stranded && !self.store.signals().nudge(&thread.key).await?);
        if !needs_commit {
            return Ok(());
        }
        head.holder = None;
        head.claims = 0;
        head.newest = newest;
        thread.commit().await?;
        if has_work {
            let name = format!("repair-{}", thread.sequence());
            self.store.inbox().wake(&thread.key, &name).await?;
        }
        Ok(())
    }

    fn is_damaged(&self, stream: &str) -> bool {
        self.damage.is_some_and(|damage| damage.touches(stream))
    }

    fn is_retained(&self, time: Timestamp) -> bool {
        time + self.retention > Utc::now()
    }
}

/// Lets go of the runs whose request is no longer where the journal has it. Returns those that were not orphans yet.
fn set_orphans_aside(head: &mut Head, surviving: &SurvivingData) -> BTreeSet<RunId> {
    let mut orphans = surviving.known_runs();
    orphans.retain(|run| !head.orphans.contains_key(run));
    for request in &surviving.requests {
        let run = request.value.run_id();
        let was_taken =
            request.sequence <= head.cursor || head.withdrawn.contains(&request.sequence);
        // A request whose run has no entries is in its place, and at most its journal is lost.
        if was_taken || !surviving.has_entries_of(&run) {
            orphans.remove(&run);
        }
    }
    for run in &orphans {
        head.orphans.insert(run.clone(), None);
    }
    if let Some(current) = head.current.take_if(|run| !surviving.has_request(run)) {
        head.orphans.insert(current.id, head.awaited.take());
        head.progress = None;
        head.wake_at = None;
    }
    head.previous.take_if(|run| !surviving.has_request(run));
    head.reopened.retain(|run| surviving.has_request(run));
    orphans
}
