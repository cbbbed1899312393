//! Finds the run that a thread is to work on next, and starts it if it has not begun.

use std::time::Duration;

use ratchetd_core::event::{Origin, Request};
use ratchetd_core::run::{OpenQuestion, Run, RunRef};

use super::{Thread, Worker, post_reply};
use crate::agent;
use crate::store::{Error, Stored};

impl Worker {
    /// Returns the thread's current run, or else a retried one, or else the run of its next request.
    ///
    /// Every message of the inbox up to `floor` has been acknowledged.
    pub(super) async fn take_up(
        &self,
        thread: &mut Thread<'_>,
        floor: u64,
    ) -> Result<Option<Run>, Error> {
        thread.head.take_reopened();
        let found = match thread.head.current.clone() {
            Some(current) => Some(thread.load(&current).await?),
            None => self.run_of_next_request(thread, floor).await?,
        };
        let Some(mut run) = found else {
            return Ok(None);
        };
        if run.harness.is_none() {
            self.start(thread, &mut run).await?;
        }
        Ok(Some(run))
    }

    async fn run_of_next_request(
        &self,
        thread: &mut Thread<'_>,
        floor: u64,
    ) -> Result<Option<Run>, Error> {
        let Some(request) = thread.take_next_request(floor).await? else {
            return Ok(None);
        };
        if thread.head.orphans.contains_key(&request.value.run_id()) {
            return Box::pin(self.adopt(thread, request)).await;
        }
        Ok(Some(Run::new(request.value)))
    }

    /// Takes up the run of a request that the store had lost. Returns `None` if that run needs no more work.
    async fn adopt(
        &self,
        thread: &mut Thread<'_>,
        request: Stored<Request>,
    ) -> Result<Option<Run>, Error> {
        let at = RunRef {
            id: request.value.run_id(),
            request: request.sequence,
            after: 0,
        };
        thread.head.adopt_orphan(at.clone());
        self.repair().current_run(thread, &request).await?;
        if thread.head.current.is_none() {
            return Ok(None);
        }
        let run = thread.load(&at).await?;
        if run.ending.is_some() {
            if run.is_part_of_conversation() {
                thread.head.previous = Some(at);
            }
            return Ok(None);
        }
        thread.list_question_again(&run, at.request).await?;
        Ok(Some(run))
    }

    async fn start(&self, thread: &mut Thread<'_>, run: &mut Run) -> Result<(), Error> {
        let previous = match &thread.head.previous {
            Some(previous) => Some(thread.load(previous).await?),
            None => None,
        };
        let (harness, earlier) = match &run.request.origin {
            Origin::Trial {
                fixture: setting,
                harness,
                ..
            } => (harness.clone(), setting.earlier.clone()),
            _ => {
                let harness = self.harness_for(&run.request).await?;
                let turns = previous.iter().flat_map(agent::turns_after).collect();
                (harness, post_reply::with_post(&run.request, turns))
            }
        };
        tracing::info!(run = %run.id, thread = %run.request.thread, "run started");
        let started = run.starting_fact(harness, earlier, previous.as_ref());
        thread.record(run, started, Duration::ZERO)
    }
}

impl Thread<'_> {
    /// Makes the first request that still needs work the current one.
    async fn take_next_request(&mut self, floor: u64) -> Result<Option<Stored<Request>>, Error> {
        self.head.skip_acknowledged(floor);
        while let Some(request) = self.store.inbox().next(&self.key, self.head.cursor).await? {
            let run = RunRef {
                id: request.value.run_id(),
                request: request.sequence,
                after: self.sequence(),
            };
            if self.head.take_request(run) {
                return Ok(Some(request));
            }
        }
        Ok(None)
    }

    /// The list of open questions has this one under the lost request's sequence, if it still has it at all.
    async fn list_question_again(&mut self, run: &Run, request: u64) -> Result<(), Error> {
        if let Some(question) = run.questions.open.clone() {
            self.store.questions().remove(&question.id).await?;
            self.unstored.new_question = Some(OpenQuestion {
                question,
                thread: run.request.thread.clone(),
                request,
                generation: run.generation,
                requester: run.request.requester(),
            });
        }
        Ok(())
    }
}
