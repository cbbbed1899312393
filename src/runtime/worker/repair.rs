//! Makes threads sound again after the store has lost messages.
//!
//! A run that has ended stays ended, and is never paid for again. One that is under way goes on if its journal is
//! whole as far as it reaches, and is otherwise dead. A request that no run has looked at gets its run.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::event::Request;
use ratchetd_core::id::{QuestionId, RunId, ThreadKey};
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::run::{Ending, Entry, Fact, Outline, Record, Run, RunRef, Status, Stop};

use super::rebuild::give_up_if_lost;
use super::{Thread, signals};
use crate::store::{Damage, Error, Store, Stored, UNKNOWN_AGENT};

/// A worker that is busy with the thread can spoil a few.
const MOST_TRIES: u32 = 50;
const THREADS_AT_ONCE: usize = 16;

pub(super) struct Repair<'a> {
    pub store: &'a Store,
    /// `None` if no census has said which streams are damaged.
    pub damage: Option<&'a Damage>,
    /// How long finished runs are kept.
    pub retention: Duration,
}

/// The runs that a repair could not make whole.
#[derive(Default)]
pub struct AffectedRuns {
    pub without_request: BTreeSet<RunId>,
    /// They had ended, and have lost their trace.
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
    let repaired = threads.map(|key| async move {
        match repair.thread(&key).await {
            // One thread that is beyond repair must not keep the others from theirs.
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
    let each: Vec<AffectedRuns> = repaired
        .buffer_unordered(THREADS_AT_ONCE)
        .try_collect()
        .await?;
    if damage.touches("OUTBOX") || damage.touches("DLQ") {
        repair.rebuild_outbox().await?;
        store.outbox().redeliver_all().await;
    }
    let mut all = AffectedRuns::default();
    for affected in each {
        all.without_request.extend(affected.without_request);
        all.without_steps.extend(affected.without_steps);
        all.dead.extend(affected.dead);
        all.broken_threads += affected.broken_threads;
    }
    Ok(all)
}

/// What the store still has of one thread.
struct Remains {
    records: Vec<Stored<Record>>,
    requests: Vec<Stored<Request>>,
    outlines: Vec<Outline>,
    /// The runs that have posted a question.
    askers: Vec<RunId>,
}

impl Remains {
    /// [`Error::Conflict`] means that the thread has been written to since it was opened.
    async fn of(thread: &Thread<'_>) -> Result<Self, Error> {
        let (store, key) = (thread.store, &thread.key);
        // The journal is read last but for the requests, so that a run which moves on meanwhile does not seem behind.
        let messages = store.outbox().messages(Some(key)).await?.into_iter();
        let is_question =
            |it: &Outgoing| matches!(it.purpose, Purpose::Question | Purpose::Decision(_));
        let questions = messages.map(|(message, _)| message).filter(is_question);
        let remains = Self {
            askers: questions.map(|message| message.run).collect(),
            outlines: store.run_index().of_thread(key).await?,
            records: store.journal().records(key, 0).await?,
            requests: store.inbox().of_thread(key).await?,
        };
        if remains.records.last().map_or(0, |last| last.sequence) != thread.sequence() {
            return Err(Error::Conflict);
        }
        Ok(remains)
    }

    /// Those of the run that count, which are the ones since it was last salvaged.
    fn entries_of(&self, run: &RunId) -> Vec<&Entry> {
        let all = self.records.iter().flat_map(|record| &record.value.entries);
        let mut own: Vec<&Entry> = all.filter(|entry| entry.run == *run).collect();
        let start = own
            .iter()
            .rposition(|entry| matches!(entry.fact, Fact::Salvaged { .. }));
        own.split_off(start.unwrap_or(0))
    }

    /// Whether a record is missing between the run's start and the end of the journal.
    fn has_hole_in(&self, run: &RunId) -> bool {
        let is_start = |entry: &Entry| {
            entry.run == *run && matches!(entry.fact, Fact::Started { .. } | Fact::Salvaged { .. })
        };
        let start = self
            .records
            .iter()
            .rposition(|it| it.value.entries.iter().any(is_start));
        let since_start = &self.records[start.unwrap_or(self.records.len())..];
        let is_hole = |pair: &[Stored<Record>]| {
            pair[1]
                .value
                .follows
                .is_some_and(|it| it != pair[0].sequence)
        };
        since_start.windows(2).any(is_hole)
    }

    fn has_entries_of(&self, run: &RunId) -> bool {
        let mut entries = self.records.iter().flat_map(|it| &it.value.entries);
        entries.any(|entry| entry.run == *run)
    }

    fn has_request(&self, run: &RunRef) -> bool {
        let is_it =
            |it: &Stored<Request>| it.sequence == run.request && it.value.run_id() == run.id;
        self.requests.iter().any(is_it)
    }

    /// A repair can file an outline after a later one, so their order does not tell.
    fn last_outline(&self, run: &RunId) -> Option<&Outline> {
        let own = self.outlines.iter().filter(|outline| outline.run == *run);
        own.max_by_key(|outline| (outline.generation, outline.status.is_ending()))
    }
}

impl Repair<'_> {
    pub(super) fn touches(&self, stream: &str) -> bool {
        self.damage.is_some_and(|damage| damage.touches(stream))
    }

    pub(super) async fn thread(&self, key: &ThreadKey) -> Result<AffectedRuns, Error> {
        let records = self.store.journal().records(key, 0).await?;
        // A thread that has lost its requests and outlines may still name its agent in a message.
        let mut messages = records.iter().flat_map(|record| &record.value.messages);
        let key = &messages.next().map_or(key.clone(), |it| it.thread.key());
        if key.agent != UNKNOWN_AGENT {
            self.rebuild(key, &records).await?;
        }
        let mut tries = 0;
        let affected = loop {
            tries += 1;
            match Box::pin(self.try_thread(key)).await {
                Err(Error::Conflict) if tries < MOST_TRIES => {}
                Err(Error::Conflict) => {
                    return Err(Error::Damaged(format!(
                        "the journal of {key} takes no record"
                    )));
                }
                outcome => break outcome?,
            }
        };
        // Only now does a worker know these for runs that it has had before.
        self.resubmit_dead_requests(&records, &affected.without_request)
            .await?;
        Ok(affected)
    }

    /// Ends the thread's current run, whose request this is, unless it can go on.
    pub(super) async fn current_run(
        &self,
        thread: &mut Thread<'_>,
        request: &Stored<Request>,
    ) -> Result<(), Error> {
        let remains = Remains::of(thread).await?;
        self.repair_run(thread, request, &remains, &mut AffectedRuns::default())
            .await
    }

    async fn try_thread(&self, key: &ThreadKey) -> Result<AffectedRuns, Error> {
        let store = self.store;
        let mut thread = Thread::open(store, key.clone()).await?;
        // If a journal's last record cannot be read, the server says that it has none.
        if thread.sequence() == 0
            && let Some(last_readable) = store.journal().records(key, 0).await?.pop()
        {
            thread.head = last_readable.value.head;
            thread.commit().await?;
        }
        store.census().fill_gaps_behind(&thread.head).await?;
        let remains = Remains::of(&thread).await?;
        if let Some(last) = &thread.head.last_message
            && key.agent != UNKNOWN_AGENT
        {
            give_up_if_lost(store, key, last).await?;
        }
        let (before, mut affected) = (thread.head.clone(), AffectedRuns::default());
        affected.without_request = thread.set_orphans_aside(&remains);
        for request in &remains.requests {
            let is_orphan = thread.head.orphans.contains_key(&request.value.run_id());
            if request.sequence > thread.head.swept && !is_orphan {
                self.repair_run(&mut thread, request, &remains, &mut affected)
                    .await?;
            }
        }
        let newest = remains.requests.last().map_or(0, |last| last.sequence);
        let head = &mut thread.head;
        let has_work = head.current.is_some() || !head.reopened.is_empty() || newest > head.cursor;
        let has_changed = *head != before || !thread.unstored.entries.is_empty();
        // The message that answered for the work may be among those that were lost. A trial needs none.
        let is_trial = remains.requests.iter().any(|it| it.value.is_trial());
        let may_be_stranded = has_work && self.damage.is_some() && !is_trial;
        if has_changed || (may_be_stranded && !store.signals().nudge(key).await?) {
            (head.holder, head.claims, head.newest) = (None, 0, newest);
            thread.commit().await?;
            if has_work {
                store
                    .inbox()
                    .wake(key, &format!("repair-{}", thread.sequence()))
                    .await?;
            }
        }
        if thread.head.holder.is_none() {
            signals::apply(&mut thread, None).await?;
        }
        Ok(affected)
    }

    async fn repair_run(
        &self,
        thread: &mut Thread<'_>,
        request: &Stored<Request>,
        remains: &Remains,
        affected: &mut AffectedRuns,
    ) -> Result<(), Error> {
        let id = request.value.run_id();
        let at = RunRef {
            id: id.clone(),
            request: request.sequence,
            after: 0,
        };
        let (entries, outline) = (remains.entries_of(&id), remains.last_outline(&id));
        let generation = outline.map_or(0, |outline| outline.generation);
        let folded = Run::fold(request.value.clone(), entries.iter().copied()).ok();
        let folded = folded.filter(|run| run.generation >= generation);
        let final_status = outline.map(|it| it.status).filter(|it| it.is_ending());
        let head = &thread.head;
        let is_open = head
            .current
            .iter()
            .chain(&head.reopened)
            .any(|run| run.id == id);
        if folded.as_ref().is_some_and(|run| run.ending.is_some()) {
            return Ok(());
        }
        let questions = self.questions_asked(&thread.key, &id).await?;
        let has_no_trace = entries.is_empty() && outline.is_none() && questions == 0;
        if has_no_trace && (is_open || self.is_retained(request.value.received_at)) {
            let was_passed_by = !is_open && at.request <= thread.head.cursor;
            thread.head.reopened.extend(was_passed_by.then_some(at));
            return Ok(());
        }
        // An answer to a question that the journal has lost must not count for whatever would be asked in its place.
        let is_whole = |run: &Run| run.questions.asked >= questions && !remains.has_hole_in(&id);
        let is_behind_outline = |run: &Run| final_status.is_some() && run.generation == generation;
        if is_open && folded.is_some_and(|run| is_whole(&run) && !is_behind_outline(&run)) {
            return Ok(());
        }
        let mut run = thread.salvage(
            &request.value,
            &entries,
            Fact::Salvaged {
                generation,
                questions,
            },
        )?;
        thread.head.reopened.retain(|reopened| reopened.id != id);
        if at.request > thread.head.cursor {
            thread.head.withdrawn.push(at.request);
        }
        // Retention keeps a request for a while after its journal, as the key that refuses a duplicate.
        let swept = has_no_trace.then_some(Status::Ignored);
        match final_status.or(swept) {
            Some(status) => {
                thread.end_again(&mut run, status, &entries)?;
                affected.without_steps.insert(id);
            }
            None => {
                Box::pin(thread.end(&mut run, Stop::Damaged)).await?;
                affected.dead.insert(id);
            }
        }
        Ok(())
    }

    /// How many questions the run is known to have asked, by what the other streams hold.
    async fn questions_asked(&self, thread: &ThreadKey, run: &RunId) -> Result<u32, Error> {
        let mut asked = 0;
        loop {
            let next = QuestionId::new(run, asked + 1);
            let was_posted = self
                .store
                .outbox()
                .contains(thread, &next.message())
                .await?;
            if !was_posted && !self.store.questions().is_known(thread, &next).await? {
                return Ok(asked);
            }
            asked += 1;
        }
    }
}

impl Thread<'_> {
    /// Lets go of the runs whose request is no longer where the journal has it. Returns those that are new.
    fn set_orphans_aside(&mut self, remains: &Remains) -> BTreeSet<RunId> {
        let head = &mut self.head;
        // With no entries, a request is in its place, and at most its journal is lost.
        let is_taken_up = |it: &&Stored<Request>| {
            it.sequence <= head.cursor
                || head.withdrawn.contains(&it.sequence)
                || !remains.has_entries_of(&it.value.run_id())
        };
        let taken_up: BTreeSet<RunId> = remains
            .requests
            .iter()
            .filter(is_taken_up)
            .map(|it| it.value.run_id())
            .collect();
        let entries = remains
            .records
            .iter()
            .flat_map(|record| &record.value.entries);
        let outlined = remains.outlines.iter().map(|outline| outline.run.clone());
        let recorded = entries
            .map(|entry| entry.run.clone())
            .chain(outlined)
            .chain(remains.askers.iter().cloned());
        let orphans: BTreeSet<RunId> = recorded
            .filter(|run| !taken_up.contains(run) && !head.orphans.contains_key(run))
            .collect();
        head.orphans
            .extend(orphans.iter().map(|run| (run.clone(), None)));
        if let Some(current) = head.current.take_if(|run| !remains.has_request(run)) {
            head.orphans.insert(current.id, head.awaited.take());
            (head.progress, head.wake_at) = (None, None);
        }
        head.previous.take_if(|run| !remains.has_request(run));
        head.reopened.retain(|run| remains.has_request(run));
        orphans
    }

    /// Starts the run's journal afresh with `salvaged`. Its start is kept, since it holds the thread's earlier turns.
    fn salvage(
        &mut self,
        request: &Request,
        entries: &[&Entry],
        salvaged: Fact,
    ) -> Result<Run, Error> {
        let mut run = Run::new(request.clone());
        self.record(&mut run, salvaged, Duration::ZERO)?;
        if let Some(start) = entries
            .iter()
            .find(|it| matches!(it.fact, Fact::Started { .. }))
        {
            self.record(&mut run, start.fact.clone(), Duration::ZERO)?;
        }
        Ok(run)
    }

    /// Records an ending that has had its effects and its reply already.
    fn end_again(
        &mut self,
        run: &mut Run,
        status: Status,
        entries: &[&Entry],
    ) -> Result<(), Error> {
        let ending = match entries.last().map(|entry| &entry.fact) {
            Some(Fact::Ended(ending)) if ending.status == status => ending.clone(),
            _ => Ending {
                status,
                stop: Stop::Damaged,
                reply: None,
            },
        };
        self.record(run, Fact::Ended(ending), Duration::ZERO)?;
        if let Some(current) = self.head.current.take_if(|current| current.id == run.id) {
            (self.head.awaited, self.head.progress, self.head.wake_at) = (None, None, None);
            self.head.previous = Some(current);
        }
        Ok(())
    }
}
