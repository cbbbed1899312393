//! Finds the run that a thread is to work on next, and starts it if it has not begun.

use std::time::Duration;

use ratchetd_core::event::{Origin, Request};
use ratchetd_core::run::{Asking, Fact, Run, RunRef};

use super::{Thread, Worker, post_reply};
use crate::agent;
use crate::store::{Error, Stored};

impl Worker {
    /// The thread's current run, or else a retried one, or else the run of its next request.
    pub(super) async fn take_up(
        &self,
        thread: &mut Thread<'_>,
        floor: u64,
    ) -> Result<Option<Run>, Error> {
        let head = &mut thread.head;
        if head.current.is_none() && !head.reopened.is_empty() {
            let first = head.reopened.remove(0);
            head.resumed.retain(|id| *id != first.id);
            head.current = Some(first);
        }
        let mut run = match head.current.clone() {
            Some(current) => Some(thread.load(&current).await?),
            None => match thread.take_next_request(floor).await? {
                Some(request) if thread.head.orphans.contains_key(&request.value.run_id()) => {
                    Box::pin(self.adopt(thread, request)).await?
                }
                request => request.map(|request| Run::new(request.value)),
            },
        };
        if let Some(run) = run.as_mut().filter(|run| run.harness.is_none()) {
            self.start(thread, run).await?;
        }
        Ok(run)
    }

    /// For the current request, which the store had lost. `None` if its run needs no more work.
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
        thread.head.awaited = thread.head.orphans.remove(&at.id).flatten();
        thread.head.current = Some(at.clone());
        self.repair().current_run(thread, &request).await?;
        if thread.head.current.is_none() {
            return Ok(None);
        }
        let run = thread.load(&at).await?;
        if run.ending.is_some() {
            if run.is_a_turn() {
                thread.head.previous = Some(at);
            }
            return Ok(None);
        }
        thread.list_question_again(&run, at.request).await?;
        Ok(Some(run))
    }

    async fn start(&self, thread: &mut Thread<'_>, run: &mut Run) -> Result<(), Error> {
        let (earlier, pull, goal, is_tainted, repo) = match &thread.head.previous {
            Some(previous) => {
                let previous = thread.load(previous).await?;
                (
                    agent::turns_after(&previous),
                    previous.proposed.or(previous.thread_pull),
                    previous.goal,
                    previous.is_tainted,
                    previous.chosen_repo.or(previous.thread_repo),
                )
            }
            None => Default::default(),
        };
        let (harness, earlier, goal) = match &run.request.origin {
            Origin::Trial {
                setting, harness, ..
            } => (
                harness.clone(),
                setting.earlier.clone(),
                setting.criteria.clone(),
            ),
            _ => (
                self.harness_for(&run.request).await?,
                post_reply::with_post(&run.request, earlier),
                goal,
            ),
        };
        tracing::info!(run = %run.id, thread = %run.request.thread, "run started");
        thread.record(
            run,
            Fact::Started {
                harness,
                earlier,
                pull,
                goal,
                is_tainted,
                repo,
            },
            Duration::ZERO,
        )
    }
}

impl Thread<'_> {
    /// Makes the first request that still needs work the current one.
    async fn take_next_request(&mut self, floor: u64) -> Result<Option<Stored<Request>>, Error> {
        if !self.head.has_backlog() {
            // Nothing was waiting, so no request of this thread lies among the acknowledged messages.
            self.head.cursor = self.head.cursor.max(floor);
        }
        while let Some(Stored { sequence, value }) =
            self.store.next_request(&self.key, self.head.cursor).await?
        {
            let was_withdrawn = self.head.withdrawn.contains(&sequence);
            self.head.withdrawn.retain(|later| *later > sequence);
            self.head.merged.retain(|merged, _| *merged >= sequence);
            self.head.cursor = sequence;
            if !was_withdrawn {
                self.head.current = Some(RunRef {
                    id: value.run_id(),
                    request: sequence,
                    after: self.sequence(),
                });
                return Ok(Some(Stored { sequence, value }));
            }
        }
        Ok(None)
    }

    /// The list has the question under the lost request, if it still has it at all.
    async fn list_question_again(&mut self, run: &Run, request: u64) -> Result<(), Error> {
        if let Some(question) = run.question.clone() {
            self.store.unlist_question(&question.id).await?;
            self.unstored.asking = Some(Asking {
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
