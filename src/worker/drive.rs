//! Takes a run from step to step until it ends, has to wait, or is handed back.

use std::pin::pin;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures_util::{Stream, StreamExt};

use super::perform::{Interruption, RunShells};
use super::{Thread, Worker, repeat, signals};
use crate::conversation::Usage;
use crate::fault::Fault;
use crate::run::{Action, Fact, Harness, Run, Step, Stop};
use crate::store::{Error, Outcome};

impl Worker {
    pub(super) async fn drive(
        &self,
        thread: &mut Thread<'_>,
        mut run: Run,
        harness: &Harness,
        shells: &RunShells<'_>,
    ) -> Result<Outcome, Error> {
        // Subscribed before looking, so that no signal falls between the two.
        let mut nudges = pin!(self.store.nudges(&thread.key).await?);
        let mut stop = signals::apply(thread, Some((&run.id, run.generation))).await?;
        if let Some(into) = thread.head.merged_into().filter(|_| run.is_unvetted() && run.generation == 0) {
            stop = stop.or(Some(Stop::Merged { into: into.clone() }));
        }
        let stop = loop {
            if let Some(current) = thread.head.current.as_ref().filter(|_| run.was_just_taken()) {
                if let Some(repeat) = repeat::check(&self.store, &run, current.request).await? {
                    break repeat;
                }
                self.react(&run.request);
            }
            let step = stop.take().map_or_else(|| run.next(harness, Utc::now()), Step::End);
            let action = match step {
                Step::End(stop) => match run.before_ending(&stop) {
                    Some(decided) => {
                        thread.record(&mut run, decided, Duration::ZERO)?;
                        continue;
                    }
                    None => break stop,
                },
                Step::Wait { until } => {
                    thread.head.park(until);
                    return thread.commit().await.map(|()| Outcome::Done);
                }
                Step::Admit => {
                    let per_hour = harness.limits.thread_runs_per_hour.get();
                    if !thread.head.admit(run.request.received_at, per_hour) {
                        break Stop::ThreadCapped { per_hour };
                    }
                    thread.record(&mut run, Fact::Admitted, Duration::ZERO)?;
                    continue;
                }
                Step::Do(action) => action,
            };
            if action.is_slow() {
                if self.shutdown.stop.is_cancelled() {
                    return hand_back(thread).await;
                }
                if let Action::Run(_) = action {
                    thread.record(&mut run, Fact::Began, Duration::ZERO)?;
                }
                thread.commit_stake().await?;
            }

            let began = Instant::now();
            let work = Box::pin(
                self.shutdown
                    .abandon
                    .run_until_cancelled(self.perform_in_time(&action, &run, harness, shells)),
            );
            let Some(result) = watching_signals(thread, &run, &mut nudges, work).await? else {
                return hand_back(thread).await;
            };
            match result.or_else(|interruption| self.retry_or_stop(interruption, &action, &run, harness)) {
                Ok(fact) => {
                    self.charge(&run, fact.usage().unwrap_or_default()).await?;
                    thread.record(&mut run, fact, began.elapsed())?;
                }
                Err(reason) => stop = Some(reason),
            }
        };
        thread.end(&mut run, stop).await.map(|()| Outcome::Done)
    }

    /// A hung call must not hold its thread for ever. Commands and engines have their own time-outs.
    async fn perform_in_time(
        &self,
        action: &Action<'_>,
        run: &Run,
        harness: &Harness,
        shells: &RunShells<'_>,
    ) -> Result<Fact, Interruption> {
        let _listed = self.activity.list(&run.id, action.name());
        let deadline = if let Action::Run(_) | Action::Delegate { .. } = action {
            Duration::MAX
        } else {
            self.step_deadline
        };
        tokio::time::timeout(deadline, self.perform(action, run, harness, shells)).await.unwrap_or_else(
            |_| {
                let cause = format!(
                    "the {} step of run {} passed its deadline, and was ended",
                    action.name(),
                    run.id
                );
                self.activity.note("overdue", cause.clone());
                Err(Fault::passing(cause).into())
            },
        )
    }

    fn retry_or_stop(
        &self,
        interruption: Interruption,
        action: &Action<'_>,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Stop> {
        let (fault, usage) = match interruption {
            Interruption::Stop(stop) => return Err(stop),
            Interruption::Fault(fault) => (fault.redacted(&self.redactor), Usage::default()),
            Interruption::PaidFault(fault, usage) => (fault.redacted(&self.redactor), usage),
        };
        let retry = fault.retry_in(run.faults, self.max_retries, fastrand::f64());
        if matches!(action, Action::Ask { .. }) && run.should_fall_back(harness, retry.is_err()) {
            tracing::warn!(run = %run.id, %fault, "the fallback model takes over");
            return Ok(Fact::FellBack { cause: fault.to_string() });
        }
        match retry {
            Ok(wait) => {
                tracing::warn!(run = %run.id, %fault, wait_s = wait.as_secs(), "a step failed, and will be tried again");
                Ok(Fact::Faulted { cause: fault.to_string(), retry_at: Utc::now() + wait, usage })
            }
            // The answer is paid for, so it is delivered, marked as unchecked.
            Err(diagnosis) if matches!(action, Action::Grade { .. }) => {
                Err(Stop::GraderFailed { problem: diagnosis.cause })
            }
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

/// Runs `work`, applying signals as they are announced. A cancel drops it where it stands.
async fn watching_signals(
    thread: &mut Thread<'_>,
    run: &Run,
    nudges: &mut (impl Stream<Item = ()> + Unpin),
    mut work: impl Future<Output = Option<Result<Fact, Interruption>>> + Unpin,
) -> Result<Option<Result<Fact, Interruption>>, Error> {
    loop {
        tokio::select! {
            biased;
            Some(()) = nudges.next() => {
                if let Some(stop) = signals::apply(thread, Some((&run.id, run.generation))).await? {
                    return Ok(Some(Err(Interruption::Stop(stop))));
                }
            }
            result = &mut work => return Ok(result),
        }
    }
}

/// The message stays the thread's holder, so whoever gets it next carries on.
async fn hand_back(thread: &mut Thread<'_>) -> Result<Outcome, Error> {
    thread.head.claims = 0;
    thread.commit().await.map(|()| Outcome::Later(Duration::ZERO))
}
