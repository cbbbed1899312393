//! Takes a run from step to step until it ends, has to wait, or is handed back.
//!
//! A run has one step at a time, unless sub-agents are at work. Theirs are performed together, a round at a time.
//!
//! A run waits for its model with this whole future in memory, so what is large and seldom awaited is boxed.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Origin, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Rubric};
use ratchetd_core::run::{Action, Ending, Fact, Ready, Run, Step, Stop};
use tokio::sync::mpsc;

use super::listener::Listener;
use super::perform::{Interruption, RunResources};
use super::progress::ProgressMessage;
use super::{Thread, Worker, harnesses, repeat, signals};
use crate::store::{Disposition, Error};

/// To compare a check before and after a change, one step of grading can run it this many times.
const RUNS_OF_A_CHECK: u32 = 12;

/// One run in one worker's hands.
struct Drive<'a, 's, N> {
    worker: &'a Worker,
    thread: &'a mut Thread<'s>,
    run: &'a mut Run,
    kit: &'a RunResources<'a>,
    listener: Listener<N>,
    /// Decided outside the run's own steps, as by a cancel.
    stop: Option<Stop>,
}

struct Job<'h> {
    lineage: Vec<usize>,
    harness: &'h Harness,
    action: Action<'h>,
}

impl Worker {
    pub(super) async fn drive(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        harness: &Arc<Harness>,
        kit: &RunResources<'_>,
    ) -> Result<Disposition, Error> {
        // Subscribed before looking, so that no signal falls between the two.
        let nudges = pin!(Box::pin(self.store.nudges(&thread.key)).await?);
        let cancel = signals::apply(thread, Some((&run.id, run.generation))).await?;
        let merged = thread
            .head
            .merged_into()
            .filter(|_| run.is_unvetted())
            .map(|into| Stop::Merged { into: into.clone() });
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
            kit,
            listener,
            stop: cancel.or(merged),
        };
        loop {
            let harness = harnesses::with_goal(harness, drive.run);
            if let Some(outcome) = drive.advance(&harness).await? {
                return Ok(outcome);
            }
        }
    }

    /// A hung call must not hold its thread for ever. Commands and engines have their own time-outs.
    async fn perform_in_time(
        &self,
        Job {
            action, harness, ..
        }: &Job<'_>,
        run: &Run,
        kit: &RunResources<'_>,
    ) -> Result<Vec<Fact>, Interruption> {
        let runs_checks =
            |rubric: &Rubric| rubric.criteria.iter().any(|it| it.check.runs_commands());
        let deadline = match action {
            Action::Run(_) | Action::Delegate { .. } => Duration::MAX,
            Action::Grade { rubric, .. } if runs_checks(rubric) => {
                self.step_deadline.saturating_mul(RUNS_OF_A_CHECK)
            }
            _ => self.step_deadline,
        };
        let fact = tokio::time::timeout(deadline, self.perform(action, run, harness, kit))
            .await
            .unwrap_or_else(|_| {
                let cause = format!(
                    "the {} step of run {} passed its deadline, and was ended",
                    action.name(),
                    run.id
                );
                self.activity.note("overdue", cause.clone());
                Err(Fault::transient(cause).into())
            })?;
        Ok(match action {
            Action::Call(call) | Action::Read(call) | Action::Run(call) | Action::Collect(call) => {
                self.after_tool(call, fact, run, harness).await
            }
            _ => vec![fact],
        })
    }

    fn retry_or_stop(
        &self,
        fault: Fault,
        usage: Usage,
        Job {
            action, harness, ..
        }: &Job<'_>,
        run: &Run,
    ) -> Result<Fact, Stop> {
        let fault = fault.redacted(&self.redactor);
        let retry = fault.retry_in(run.faults, self.max_retries, fastrand::f64());
        if matches!(action, Action::Ask { .. }) && run.should_fall_back(harness, retry.is_err()) {
            tracing::warn!(run = %run.id, %fault, "the fallback model takes over");
            return Ok(Fact::FellBack {
                cause: fault.to_string(),
            });
        }
        match retry {
            Ok(wait) => {
                tracing::warn!(run = %run.id, %fault, wait_s = wait.as_secs(), "a step failed, and will be tried again");
                Ok(Fact::Faulted {
                    cause: fault.to_string(),
                    retry_at: Utc::now() + wait,
                    usage,
                })
            }
            // The answer is paid for, so it is delivered, marked as unchecked.
            Err(diagnosis) if matches!(action, Action::Grade { .. }) => Err(Stop::GraderFailed {
                problem: diagnosis.cause,
            }),
            Err(diagnosis) if usage != Usage::default() => Ok(Fact::EngineRan {
                answer: Err(diagnosis.cause),
                changes: Default::default(),
                commands: Vec::new(),
                usage,
            }),
            Err(diagnosis) => Err(Stop::Failed(diagnosis)),
        }
    }
}

impl<N: Stream<Item = ()> + Unpin> Drive<'_, '_, N> {
    /// `Some` once the thread has been let go.
    async fn advance(&mut self, harness: &Harness) -> Result<Option<Disposition>, Error> {
        let worker = self.worker;
        if let Some(current) = self
            .thread
            .head
            .current
            .as_ref()
            .filter(|_| self.run.was_just_taken() && self.stop.is_none())
        {
            self.stop = Box::pin(repeat::check(&worker.store, self.run, current.request)).await?;
            if self.stop.is_none() {
                worker.react(&self.run.request);
            }
        }
        if let Some(stop) = self.stop.take() {
            return self.end(&[], stop, harness).await;
        } else if self.run.question.is_some() {
            return match Box::pin(worker.await_answer(self.thread, self.run, &mut self.stop))
                .await?
            {
                Some(until) => self.park(until).await,
                None => Ok(None),
            };
        }
        let (mut jobs, mut waits, root) = (Vec::new(), Vec::new(), harness);
        for Ready {
            lineage,
            harness,
            step,
        } in self.run.ready(root, Utc::now())
        {
            // A sub-agent spends its parent's allowance.
            let halt = self
                .run
                .over_budget(root)
                .or(self.run.time_left(root).err())
                .filter(|_| !lineage.is_empty());
            match (step, halt) {
                (Step::Do(Action::Ask { .. } | Action::Delegate { .. }), Some(halt)) => {
                    return self.end(&lineage, Stop::Halted(halt), harness).await;
                }
                (Step::Do(Action::Authorize), _) if self.delay_webhook(harness)? => {
                    return Ok(None);
                }
                (Step::Do(action), _) => jobs.push(Job {
                    lineage,
                    harness,
                    action,
                }),
                (Step::Wait { until }, _) => waits.push(until),
                (Step::End(stop), _) => return self.end(&lineage, stop, harness).await,
                (Step::Admit, _) => return self.admit(harness),
                (Step::SetGoal(criteria), _) => {
                    return self.note(&lineage, Fact::GoalSet(criteria));
                }
                (Step::Spawn(errands), _) => return self.note(&lineage, Fact::Spawned(errands)),
                (Step::Ask(subject), _) => {
                    return self
                        .thread
                        .ask(self.run, lineage, subject, harness)
                        .map(|()| None);
                }
            }
        }
        match waits.into_iter().min().filter(|_| jobs.is_empty()) {
            Some(until) => self.park(until).await,
            None => self.work(&jobs).await,
        }
    }

    fn note(&mut self, lineage: &[usize], fact: Fact) -> Result<Option<Disposition>, Error> {
        self.thread
            .record_in(self.run, lineage, fact, Duration::ZERO)
            .map(|()| None)
    }

    fn admit(&mut self, harness: &Harness) -> Result<Option<Disposition>, Error> {
        self.stop = self.thread.admit(self.run, harness)?;
        Ok(None)
    }

    /// A webhook's event waits for room before it is framed, so that it can take in those that come meanwhile.
    fn delay_webhook(&mut self, harness: &Harness) -> Result<bool, Error> {
        let is_webhook = matches!(self.run.request.origin, Origin::Webhook { .. });
        let is_delayed = is_webhook && self.thread.delay(self.run, harness)?;
        if is_delayed {
            let thread = &self.run.request.thread;
            let text =
                format!("events in {thread} wait, because it is at `limits.thread_runs_per_hour`");
            self.worker.activity.note("thread-cap", text);
        }
        Ok(is_delayed)
    }

    /// Unless there is something to approve or to publish first.
    async fn end(
        &mut self,
        lineage: &[usize],
        stop: Stop,
        harness: &Harness,
    ) -> Result<Option<Disposition>, Error> {
        let stop = self.run.descendant(lineage).unless_barred(stop);
        if !lineage.is_empty() {
            let status = stop.status(self.run.descendant(lineage));
            self.note(
                lineage,
                Fact::Ended(Ending {
                    status,
                    stop,
                    reply: None,
                }),
            )
        } else if let Some(subject) = self.run.publishing_gate(&stop, harness) {
            self.thread
                .ask(self.run, Vec::new(), subject, harness)
                .map(|()| None)
        } else if let Some(decided) = self.run.before_ending(&stop) {
            self.note(&[], decided)
        } else {
            Box::pin(self.thread.end(self.run, stop))
                .await
                .map(|()| Some(Disposition::Done))
        }
    }

    async fn park(&mut self, until: Timestamp) -> Result<Option<Disposition>, Error> {
        self.thread.head.park(until);
        self.thread.commit().await.map(|()| Some(Disposition::Done))
    }

    /// The message stays the thread's holder, so whoever gets it next carries on.
    async fn hand_back(&mut self) -> Result<Option<Disposition>, Error> {
        self.thread.head.claims = 0;
        self.thread
            .commit()
            .await
            .map(|()| Some(Disposition::Later(Duration::ZERO)))
    }

    async fn work(&mut self, jobs: &[Job<'_>]) -> Result<Option<Disposition>, Error> {
        let (worker, first) = (self.worker, &jobs[0]);
        if first.lineage.is_empty()
            && matches!(first.action, Action::Ask { .. } | Action::Delegate { .. })
        {
            if let Some(Some(())) = self.listener.nudges.next().now_or_never() {
                self.stop =
                    signals::apply(self.thread, Some((&self.run.id, self.run.generation))).await?;
                self.listener.has_unread_requests = true;
                return Ok(None);
            } else if std::mem::take(&mut self.listener.has_unread_requests) {
                Box::pin(worker.steer(self.thread, self.run, first.harness)).await?;
            }
        }
        if jobs.iter().any(|job| job.action.is_slow()) {
            if worker.shutdown.stop.is_cancelled() {
                return self.hand_back().await;
            }
            for job in jobs
                .iter()
                .filter(|job| matches!(job.action, Action::Run(_)))
            {
                self.note(&job.lineage, Fact::Began)?;
            }
            self.thread.commit_stake().await?;
        }
        let _listed = worker.activity.list(&self.run.id, first.action.name());
        let is_done = match jobs {
            [job] => self.perform_one(job).await?,
            _ => Box::pin(self.perform_together(jobs)).await?,
        };
        if is_done || self.stop.is_some() {
            Ok(None)
        } else {
            self.hand_back().await
        }
    }

    /// Performs `job` and records its result. Returns false if a cancel or a shutdown dropped the work where it stood.
    async fn perform_one(&mut self, job: &Job<'_>) -> Result<bool, Error> {
        let (began, run) = (Instant::now(), self.run.descendant(&job.lineage));
        let work = Box::pin(self.worker.perform_in_time(job, run, self.kit));
        let finished = self
            .listener
            .during(work, self.thread, self.run, &mut self.stop);
        let Some(result) = finished.await? else {
            return Ok(false);
        };
        self.take_result(job, result, began.elapsed()).await?;
        Ok(true)
    }

    /// As `perform_one`. Each result is charged and stored as it comes, so that it does not wait for the slowest.
    async fn perform_together(&mut self, jobs: &[Job<'_>]) -> Result<bool, Error> {
        let (worker, kit) = (self.worker, self.kit);
        // The jobs read a copy, because the run changes while they are at work.
        let at_start = &self.run.clone();
        let perform = async |index: usize| {
            let job = &jobs[index];
            let run = at_start.descendant(&job.lineage);
            (index, worker.perform_in_time(job, run, kit).await)
        };
        let (sender, mut results) = mpsc::unbounded_channel();
        let mut at_work: FuturesUnordered<_> = (0..jobs.len()).map(perform).collect();
        // The others must go on while one's result is stored, since they may hold a lock that storing needs.
        let keep_working = async {
            while let Some(result) = at_work.next().await {
                sender.send(result).ok();
            }
            std::future::pending().await
        };
        let take_results = async {
            let mut since = Instant::now();
            for _ in jobs {
                let next =
                    self.listener
                        .during(results.recv(), self.thread, self.run, &mut self.stop);
                let Some((index, result)) = next.await?.flatten() else {
                    return Ok(false);
                };
                let took = std::mem::replace(&mut since, Instant::now()).elapsed();
                self.take_result(&jobs[index], result, took).await?;
                self.thread.commit_stake().await?;
            }
            Ok(true)
        };
        tokio::select! {
            is_done = take_results => is_done,
            never = keep_working => never,
        }
    }

    async fn take_result(
        &mut self,
        job: &Job<'_>,
        result: Result<Vec<Fact>, Interruption>,
        took: Duration,
    ) -> Result<(), Error> {
        let (
            worker,
            Job {
                lineage, harness, ..
            },
        ) = (self.worker, job);
        let retry = |fault, usage| {
            worker
                .retry_or_stop(fault, usage, job, self.run.descendant(lineage))
                .map(|fact| vec![fact])
        };
        let outcome = match result {
            Ok(facts) => Ok(facts),
            Err(Interruption::Fault(fault)) => retry(fault, Usage::default()),
            Err(Interruption::PaidFault(fault, usage)) => retry(fault, usage),
            Err(Interruption::Stop(stop)) => Err(stop),
            // It asks again, once the other question has its answer.
            Err(Interruption::Ask(_)) if self.run.question.is_some() => return Ok(()),
            Err(Interruption::Ask(subject)) => {
                return self.thread.ask(self.run, lineage.clone(), subject, harness);
            }
        };
        match outcome {
            // An event was cancelled while it was being merged, so the step is made again without it.
            Ok(facts) if facts.iter().any(|fact| self.merges_cancelled_request(fact)) => {}
            Ok(facts) => {
                for (index, fact) in facts.into_iter().enumerate() {
                    worker
                        .charge(self.run, fact.usage().unwrap_or_default())
                        .await?;
                    self.thread.record_in(
                        self.run,
                        lineage,
                        fact,
                        if index == 0 { took } else { Duration::ZERO },
                    )?;
                }
            }
            Err(stop) if lineage.is_empty() => self.stop = Some(stop),
            Err(stop) => drop(self.end(lineage, stop, harness).await?),
        }
        Ok(())
    }

    fn merges_cancelled_request(&self, fact: &Fact) -> bool {
        let is_cancelled = |request| self.thread.head.withdrawn.contains(request);
        matches!(fact, Fact::Framed { merged, .. } if merged.iter().any(is_cancelled))
    }
}
