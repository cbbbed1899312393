//! Takes the thread that a message of the inbox is for, and finds or starts the run that it is to work on.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use ratchetd_core::event::{Origin, Request};
use ratchetd_core::fault::Diagnosis;
use ratchetd_core::run::{Claim, OpenQuestion, Run, RunRef, Stop};

use super::repair::Repair;
use super::steps::{KeptSession, RunResources};
use super::thread::Thread;
use super::{Worker, post_reply};
use crate::agent;
use crate::store::{Delivery, Disposition, Error, Stored, retry_until};
use crate::tools::mcp::Sessions;

/// If a run is taken over more often than this with no progress, it is assumed to be what kills its workers.
const MAX_CLAIMS: u32 = 5;
/// A permit stands for one of the runs that an agent's `limits.concurrency` allows across all daemons. A message tries this many
/// times to get one, and then goes back to the queue.
const MAX_PERMIT_TRIES: u32 = 10;
const PERMIT_POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Worker {
    /// Handles a message of the inbox queue. A request and a wake-up both mean the same: look at this thread.
    pub(super) async fn handle(
        self: Arc<Self>,
        delivery: Arc<Delivery>,
    ) -> Result<Disposition, Error> {
        if self.shutdown.stop.is_cancelled() {
            return Ok(Disposition::Later(Duration::ZERO));
        }
        let mut thread = Thread::open(&self.store, delivery.thread.clone()).await?;
        let is_takeover = thread.head.holder == Some(delivery.sequence);
        if is_takeover
            && delivery.may_be_shared()
            && self.store.signals().nudge(&thread.key).await?
        {
            return Ok(delivery.not_yet());
        }
        match thread.head.claim(delivery.sequence) {
            Claim::Granted => {}
            Claim::Covered => return Ok(Disposition::Done),
            Claim::Busy => return Ok(delivery.not_yet()),
        }
        // A pause holds back new requests. What is under way goes on, and so does a retry, which may lift it.
        if thread.head.has_only_new_work()
            && (delivery.is_preview() || self.is_paused(&thread.key.agent).await?)
        {
            return Ok(delivery.wait_for_resume());
        }
        let permits = self.permits(&delivery.thread.agent);
        if let Some(permits) = permits
            && !self.wait_for_permit(&delivery, permits).await?
        {
            return Ok(Disposition::Later(Duration::ZERO));
        }
        if delivery.is_request() {
            thread.known_request = delivery.sequence;
        }
        // Giving up on the store would throw away a reply that was paid for.
        let held = self.hold(&mut thread, delivery.ack_floor);
        let outcome = match retry_until(self.shutdown.abandon.clone(), held).await {
            Err(damage @ Error::Damaged(_)) => {
                // The thread would otherwise stand still until a census noticed.
                Box::pin(self.repair().repair_thread(&delivery.thread)).await?;
                return Err(damage);
            }
            Err(Error::Conflict) => {
                tracing::info!(thread = %delivery.thread, "another worker has the thread");
                let holder = self
                    .store
                    .journal()
                    .last_record(&delivery.thread)
                    .await?
                    .and_then(|last| last.value.head.holder);
                if holder == Some(delivery.sequence) {
                    Disposition::Lost
                } else {
                    delivery.not_yet()
                }
            }
            outcome => outcome?,
        };
        if permits.is_some() && outcome == Disposition::Done {
            self.store.permits().release(&delivery).await?;
        }
        Ok(outcome)
    }

    async fn is_paused(&self, agent: &str) -> Result<bool, Error> {
        let health = self.store.agents().health(agent).await?;
        Ok(health.paused.is_some())
    }

    /// Prepares the repair of a single thread, for which no stream has to be rebuilt.
    fn repair(&self) -> Repair<'_> {
        Repair {
            store: &self.store,
            damage: None,
            retention: self.retention,
        }
    }

    pub(super) fn permits(&self, agent: &str) -> Option<usize> {
        Some(self.harnesses.limits(agent)?.concurrency?.get().into())
    }

    /// The wait is bounded, because the run that has the permit may be a dead worker's, and behind this one in the queue.
    async fn wait_for_permit(&self, delivery: &Delivery, permits: usize) -> Result<bool, Error> {
        for _ in 0..MAX_PERMIT_TRIES {
            if self.store.permits().try_acquire(delivery, permits).await? {
                return Ok(true);
            }
            tokio::time::sleep(PERMIT_POLL_INTERVAL).await;
        }
        self.store
            .permits()
            .release_abandoned(&delivery.thread.agent)
            .await?;
        Ok(false)
    }

    /// Works on the thread's next run until that ends, has to wait, or is handed back.
    pub(super) async fn hold(
        &self,
        thread: &mut Thread<'_>,
        ack_floor: u64,
    ) -> Result<Disposition, Error> {
        let Some(mut run) = Box::pin(self.next_run(thread, ack_floor)).await? else {
            thread.release().await?;
            thread.commit().await?;
            return Ok(Disposition::Done);
        };
        if thread.head.claims > MAX_CLAIMS {
            let diagnosis = Diagnosis {
                cause: format!(
                    "the worker was lost {MAX_CLAIMS} times in a row at the same step of this run"
                ),
                cure: "Look in the daemon's log for a crash, or for the machine running out of memory."
                    .to_owned(),
            };
            Box::pin(thread.end(&mut run, Stop::Failed(diagnosis))).await?;
            return Ok(Disposition::Done);
        }
        let harness = match self.harnesses.of_run(&self.store, &run).await {
            Err(Error::Damaged(_)) => {
                Box::pin(thread.end(&mut run, Stop::Damaged)).await?;
                return Ok(Disposition::Done);
            }
            harness => harness?,
        };
        let agent_shell = self
            .shells
            .open(&harness.workspace_config, harness.check_names())
            .in_the_past(run.request.as_of());
        let resources = RunResources {
            mcp: Sessions::new(&self.shells, &self.redactor),
            checks: agent_shell.for_checks(),
            agent: agent_shell,
            engine: KeptSession::default(),
        };
        let outcome = self.drive(thread, &mut run, &harness, &resources).await;
        drop(resources.engine);
        Box::pin(join(resources.agent.close(), resources.checks.close())).await;
        outcome
    }

    /// Returns the thread's current run, or else a retried one, or else the run of its next request.
    ///
    /// Every message of the inbox up to `ack_floor` has been acknowledged.
    async fn next_run(
        &self,
        thread: &mut Thread<'_>,
        ack_floor: u64,
    ) -> Result<Option<Run>, Error> {
        thread.head.take_reopened();
        let found = match thread.head.current.clone() {
            Some(current) => Some(thread.load(&current).await?),
            None => self.run_of_next_request(thread, ack_floor).await?,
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
        ack_floor: u64,
    ) -> Result<Option<Run>, Error> {
        let Some(request) = thread.take_next_request(ack_floor).await? else {
            return Ok(None);
        };
        if thread.head.orphans.contains_key(&request.value.run_id()) {
            return Box::pin(self.adopt(thread, request)).await;
        }
        Ok(Some(Run::new(request.value)))
    }

    /// Resumes the run of a request that the store had lost. Returns `None` if that run needs no more work.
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
        self.repair().repair_current_run(thread, &request).await?;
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
                fixture, harness, ..
            } => (harness.clone(), fixture.earlier.clone()),
            _ => {
                let mut harness = self
                    .harnesses
                    .current_id(&self.store, run.request.agent())
                    .await?;
                if run.request.is_restricted() {
                    harness = self.restricted_harness(&harness).await?;
                }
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
    async fn take_next_request(
        &mut self,
        ack_floor: u64,
    ) -> Result<Option<Stored<Request>>, Error> {
        self.head.skip_acknowledged(ack_floor);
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
