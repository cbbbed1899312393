//! Decides whether one run can go on with what is left of its journal, and ends it if it cannot.

use std::time::Duration;

use ratchetd_core::event::Request;
use ratchetd_core::id::{QuestionId, RunId, ThreadKey};
use ratchetd_core::run::{Ending, Entry, Fact, Run, RunRef, Status, Stop};

use super::surviving::SurvivingData;
use super::{AffectedRuns, Repair};
use crate::runtime::worker::thread::Thread;
use crate::store::{Error, Stored};

impl Repair<'_> {
    /// Ends the thread's current run, whose request is `request`, unless it can go on.
    pub async fn repair_current_run(
        &self,
        thread: &mut Thread<'_>,
        request: &Stored<Request>,
    ) -> Result<(), Error> {
        let surviving = SurvivingData::read(thread).await?;
        self.repair_run(thread, request, &surviving, &mut AffectedRuns::default())
            .await
    }

    pub(super) async fn repair_run(
        &self,
        thread: &mut Thread<'_>,
        request: &Stored<Request>,
        surviving: &SurvivingData,
        affected: &mut AffectedRuns,
    ) -> Result<(), Error> {
        let id = request.value.run_id();
        let entries = surviving.entries_of(&id);
        let outline = surviving.last_outline(&id);
        let generation = outline.map_or(0, |outline| outline.generation);
        let folded = Run::fold(request.value.clone(), entries.iter().copied()).ok();
        let folded = folded.filter(|run| run.generation >= generation);
        if folded.as_ref().is_some_and(|run| run.ending.is_some()) {
            return Ok(());
        }

        let head = &mut thread.head;
        let mut open_runs = head.current.iter().chain(&head.reopened);
        let is_open = open_runs.any(|run| run.id == id);
        let questions = self.count_questions(&thread.key, &id).await?;
        let has_no_trace = entries.is_empty() && outline.is_none() && questions == 0;
        if has_no_trace && (is_open || self.is_retained(request.value.received_at)) {
            let was_skipped = !is_open && request.sequence <= head.cursor;
            if was_skipped {
                head.reopened.push(RunRef {
                    id,
                    request: request.sequence,
                    after: 0,
                });
            }
            return Ok(());
        }

        let final_status = match outline {
            Some(outline) if outline.status.is_ending() => Some(outline.status),
            // Retention keeps a request for a while after its journal, as the key that refuses a duplicate.
            None if has_no_trace => Some(Status::Ignored),
            Some(_) | None => None,
        };
        if is_open && let Some(run) = folded {
            // An answer to a question that the journal has lost must not count for whatever is asked in its place.
            let is_complete = run.questions.asked >= questions && !surviving.has_gap_in(&id);
            let has_lost_ending = final_status.is_some() && run.generation == generation;
            if is_complete && !has_lost_ending {
                return Ok(());
            }
        }

        let salvaged = Fact::Salvaged {
            generation,
            questions,
        };
        let mut run = salvage(thread, request, &entries, salvaged)?;
        if let Some(status) = final_status {
            end_again(thread, &mut run, status, &entries)?;
            affected.without_steps.insert(id);
        } else {
            Box::pin(thread.end(&mut run, Stop::Damaged)).await?;
            affected.dead.insert(id);
        }
        Ok(())
    }

    /// Counts the questions that the run is known to have asked, by what the other streams hold.
    async fn count_questions(&self, thread: &ThreadKey, run: &RunId) -> Result<u32, Error> {
        let store = self.store;
        let mut asked = 0;
        loop {
            let next = QuestionId::new(run, asked + 1);
            let was_posted = store.outbox().contains(thread, &next.message()).await?;
            if !was_posted && !store.questions().is_known(thread, &next).await? {
                return Ok(asked);
            }
            asked += 1;
        }
    }
}

/// Starts the run's journal afresh with `salvaged`, and takes the run out of the thread's queue. Its start is kept,
/// since that holds the thread's earlier turns.
fn salvage(
    thread: &mut Thread<'_>,
    request: &Stored<Request>,
    entries: &[&Entry],
    salvaged: Fact,
) -> Result<Run, Error> {
    let mut run = Run::new(request.value.clone());
    thread.record(&mut run, salvaged, Duration::ZERO)?;
    let mut facts = entries.iter().map(|entry| &entry.fact);
    if let Some(start) = facts.find(|fact| matches!(fact, Fact::Started { .. })) {
        thread.record(&mut run, start.clone(), Duration::ZERO)?;
    }
    let head = &mut thread.head;
    head.reopened.retain(|reopened| reopened.id != run.id);
    if request.sequence > head.cursor {
        head.withdrawn.push(request.sequence);
    }
    Ok(run)
}

/// Records an ending that has had its effects and its reply already.
fn end_again(
    thread: &mut Thread<'_>,
    run: &mut Run,
    status: Status,
    entries: &[&Entry],
) -> Result<(), Error> {
    let ending = match entries.last().map(|entry| &entry.fact) {
        Some(Fact::Ended(ending)) if ending.status == status => ending.clone(),
        Some(_) | None => Ending {
            status,
            stop: Stop::Damaged,
            reply: None,
        },
    };
    thread.record(run, Fact::Ended(ending), Duration::ZERO)?;
    let head = &mut thread.head;
    if let Some(current) = head.current.take_if(|current| current.id == run.id) {
        head.awaited = None;
        head.progress = None;
        head.wake_at = None;
        head.previous = Some(current);
    }
    Ok(())
}
