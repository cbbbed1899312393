//! Takes a run from round to round until it ends, has to wait, or is handed back.
//!
//! [`Run::next_round`] decides what happens next, and this module carries it out.
//!
//! A run waits for its model with this whole future in memory, so what is large and seldom awaited is boxed.

mod answers;
mod engine;
mod follow_ups;
mod hourly_cap;
mod listener;
mod repeats;
mod together;

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures_util::{FutureExt, Stream};
use listener::Listener;
use ratchetd_core::conversation::Usage;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Fact, FailedTry, Job, Round, Run, Stop};

use super::steps::{Interruption, Link, RunResources};
use super::thread::{ProgressMessage, Thread};
use super::{Worker, harnesses, signals};
use crate::model::Meter;
use crate::store::{Disposition, Error};

/// `Break` means that the worker has let the thread go, and says what becomes of the message that held it.
type Flow = ControlFlow<Disposition>;

type JobResult = Result<Vec<Fact>, Interruption>;

#[derive(PartialEq)]
enum Completion {
    Finished,
    /// A cancel or a shutdown dropped the work where it stood.
    Dropped,
}

/// One run in one worker's hands.
struct Drive<'a, 's, N> {
    worker: &'a Worker,
    thread: &'a mut Thread<'s>,
    run: &'a mut Run,
    resources: &'a RunResources<'a>,
    listener: Listener<N>,
    /// A stop that does not follow from the run's entries, such as a cancel. The next round acts on it.
    stop: Option<Stop>,
}

impl Worker {
    pub(super) async fn drive(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        harness: &Arc<Harness>,
        resources: &RunResources<'_>,
    ) -> Result<Disposition, Error> {
        // Subscribing comes before looking, so that no signal falls between the two.
        let nudges = pin!(Box::pin(self.store.signals().nudges(&thread.key)).await?);
        let cancel = signals::apply(thread, Some(run)).await?;
        let stop = cancel.or_else(|| thread.head.stop_if_merged(run));
        let listener = Listener {
            nudges,
            has_unread_requests: run.entries.len() > 1,
            progress: ProgressMessage::new(run, harness),
            abandon: self.shutdown.abandon.clone(),
        };
        let mut drive = Drive {
            worker: self,
            thread,
            run,
            resources,
            listener,
            stop,
        };
        Box::pin(drive.record_cut_engine_calls()).await?;
        loop {
            let harness = harnesses::for_run(harness, drive.run);
            if let Flow::Break(disposition) = drive.play_round(&harness).await? {
                return Ok(disposition);
            }
        }
    }
}

impl<N: Stream<Item = ()> + Unpin + Send> Drive<'_, '_, N> {
    async fn play_round(&mut self, harness: &Harness) -> Result<Flow, Error> {
        if self.run.was_just_accepted() && self.stop.is_none() {
            Box::pin(self.acknowledge_unless_repeat()).await?;
        }
        let round = match self.stop.take() {
            Some(stop) => self.run.ending_round(stop, harness),
            None => self.run.next_round(harness, &self.thread.head, Utc::now()),
        };
        match round {
            Round::Perform(jobs) => return self.perform_jobs(&jobs).await,
            Round::Record { lineage, fact } => self.record(&lineage, fact)?,
            Round::Ask {
                lineage,
                harness,
                subject,
            } => self.thread.ask(self.run, lineage, subject, harness)?,
            Round::AwaitAnswer => return self.await_answer().await,
            Round::Admit => self.thread.admit(self.run, harness)?,
            Round::Delay { until } => self.worker.delay(self.thread, self.run, harness, until)?,
            Round::Park { until } => return self.park(until).await,
            Round::End(stop) => {
                Box::pin(self.thread.end(self.run, stop)).await?;
                return Ok(Flow::Break(Disposition::Done));
            }
        }
        Ok(Flow::Continue(()))
    }

    /// Shows the requester that the request was taken, or stops the run if it repeats one that is still open.
    async fn acknowledge_unless_repeat(&mut self) -> Result<(), Error> {
        let Some(current) = &self.thread.head.current else {
            return Ok(());
        };
        self.stop = repeats::check(&self.worker.store, self.run, current.request).await?;
        if self.stop.is_none() {
            self.worker.react(&self.run.request);
        }
        Ok(())
    }

    async fn await_answer(&mut self) -> Result<Flow, Error> {
        let worker = self.worker;
        match Box::pin(worker.await_answer(self.thread, self.run, &mut self.stop)).await? {
            Some(next_look) => self.park(next_look).await,
            None => Ok(Flow::Continue(())),
        }
    }

    /// Records a fact that took no time.
    fn record(&mut self, lineage: &[usize], fact: Fact) -> Result<(), Error> {
        self.thread
            .record_in(self.run, lineage, fact, Duration::ZERO)
    }

    async fn park(&mut self, until: Timestamp) -> Result<Flow, Error> {
        self.thread.head.park(until);
        self.thread.commit().await?;
        Ok(Flow::Break(Disposition::Done))
    }

    /// The message stays the thread's holder, so the worker that gets it next carries on.
    async fn hand_back(&mut self) -> Result<Flow, Error> {
        self.thread.head.claims = 0;
        self.thread.commit().await?;
        Ok(Flow::Break(Disposition::Later(Duration::ZERO)))
    }

    async fn perform_jobs(&mut self, jobs: &[Job<'_>]) -> Result<Flow, Error> {
        let worker = self.worker;
        let first = &jobs[0];
        // The agent must not take a turn without having seen a cancel or a follow-up that has arrived.
        if first.lineage.is_empty() && first.action.is_agent_turn() {
            if self.listener.take_nudge() {
                self.stop = signals::apply(self.thread, Some(self.run)).await?;
                return Ok(Flow::Continue(()));
            }
            if std::mem::take(&mut self.listener.has_unread_requests) {
                Box::pin(worker.take_follow_ups(self.thread, self.run, first.harness)).await?;
            }
        }
        if jobs.iter().any(|job| job.action.is_slow()) {
            if worker.shutdown.stop.is_cancelled() {
                return self.hand_back().await;
            }
            for job in jobs.iter().filter(|job| job.action.must_be_announced()) {
                self.record(&job.lineage, Fact::CallBegan)?;
            }
            self.thread.flush().await?;
        }
        let _step_guard = worker.activity.track_step(self.run, first.action.name());
        let completion = match jobs {
            [job] if !job.action.runs_engine() => self.perform_one(job).await?,
            _ => self.perform_together(jobs).boxed().await?,
        };
        let is_shutting_down = completion == Completion::Dropped && self.stop.is_none();
        if is_shutting_down {
            return self.hand_back().await;
        }
        Ok(Flow::Continue(()))
    }

    async fn perform_one(&mut self, job: &Job<'_>) -> Result<Completion, Error> {
        let began = Instant::now();
        let meter = Meter::default();
        let work = Box::pin(
            self.worker
                .perform_job(job, self.run, self.resources, &meter, None),
        );
        let finished = self
            .listener
            .during(work, self.thread, self.run, &mut self.stop);
        let result = finished.await?;
        self.record_lost_calls(job, &meter).await?;
        let Some(result) = result else {
            return Ok(Completion::Dropped);
        };
        self.take_result(job, result, began.elapsed()).await?;
        Ok(Completion::Finished)
    }

    /// Counts the model calls of `job` that were paid for and gave no reply.
    async fn record_lost_calls(&mut self, job: &Job<'_>, meter: &Meter) -> Result<(), Error> {
        let facts = meter.take().into_iter().map(Fact::CallLost).collect();
        self.charge_and_record(&job.lineage, facts, Duration::ZERO)
            .await
    }

    async fn take_result(
        &mut self,
        job: &Job<'_>,
        result: JobResult,
        took: Duration,
    ) -> Result<(), Error> {
        let lineage = &job.lineage;
        let after_fault = |fault, usage| {
            let fact = self.worker.after_fault(self.run, job, fault, usage)?;
            Ok(vec![fact])
        };
        let outcome = match result {
            Ok(facts) => Ok(facts),
            Err(Interruption::Fault(fault)) => after_fault(fault, Usage::default()),
            Err(Interruption::PaidFault(fault, usage)) => after_fault(fault, usage),
            Err(Interruption::Stop(stop)) => Err(stop),
            // The step asks again, once the open question has its answer.
            Err(Interruption::Ask(_)) if self.run.questions.open.is_some() => return Ok(()),
            Err(Interruption::Ask(subject)) => {
                return self
                    .thread
                    .ask(self.run, lineage.clone(), subject, job.harness);
            }
        };
        match outcome {
            Ok(facts) => self.charge_and_record(lineage, facts, took).await,
            Err(stop) if lineage.is_empty() => {
                self.thread.unrecorded_time += took;
                self.stop = Some(stop);
                Ok(())
            }
            Err(stop) => {
                let ended = self.run.descendant(lineage).ending_as_subagent(stop);
                self.thread.record_in(self.run, lineage, ended, took)
            }
        }
    }

    async fn charge_and_record(
        &mut self,
        lineage: &[usize],
        facts: Vec<Fact>,
        mut took: Duration,
    ) -> Result<(), Error> {
        if facts.iter().any(|fact| self.thread.head.is_outdated(fact)) {
            return Ok(());
        }
        for fact in facts {
            let usage = fact.usage().unwrap_or_default();
            self.worker.charge(self.run, usage).await?;
            self.thread.record_in(self.run, lineage, fact, took)?;
            // The first fact has all of the job's time.
            took = Duration::ZERO;
        }
        Ok(())
    }
}

impl Worker {
    /// Performs `job` within its deadline. `top` is the run from which the job's lineage starts.
    async fn perform_job(
        &self,
        job: &Job<'_>,
        top: &Run,
        resources: &RunResources<'_>,
        meter: &Meter,
        link: Option<&Link>,
    ) -> JobResult {
        let run = top.descendant(&job.lineage);
        let deadline = job.action.deadline(self.step_deadline);
        let mut facts = tokio::time::timeout(
            deadline,
            self.perform(&job.action, run, job.harness, resources, meter, link),
        )
        .await
        .map_err(|_| self.overdue(job, run))??;
        if let Some(call) = job.action.call_made()
            && let Some(result) = facts.pop()
        {
            facts = self.after_tool(call, result, run, job.harness).await;
        }
        Ok(facts)
    }

    fn overdue(&self, job: &Job<'_>, run: &Run) -> Fault {
        let cause = format!(
            "the {} step of run {} passed its deadline, and was ended",
            job.action.name(),
            run.id
        );
        self.activity.note("overdue", cause.clone());
        Fault::transient(cause)
    }

    fn after_fault(
        &self,
        run: &Run,
        job: &Job<'_>,
        fault: Fault,
        usage: Usage,
    ) -> Result<Fact, Stop> {
        let fault = fault.redacted(&self.redactor);
        let at = Utc::now();
        let failed = FailedTry { fault, usage, at };
        let fact = run.after_fault(job, failed, self.max_retries, fastrand::f64())?;
        match &fact {
            Fact::FellBack { cause } => {
                tracing::warn!(run = %run.id, fault = %cause, "the fallback model takes over");
            }
            Fact::Faulted {
                cause, retry_at, ..
            } => {
                let wait_s = (*retry_at - at).num_seconds();
                tracing::warn!(run = %run.id, fault = %cause, wait_s, "a step failed, and will be tried again");
            }
            _ => {}
        }
        Ok(fact)
    }
}
