//! What follows when an action fails: another try, the fallback model, or the end of the run.

use super::{Action, Changes, Fact, Job, Run, Stop};
use crate::conversation::Usage;
use crate::event::Timestamp;
use crate::fault::Fault;

/// One try at an action that ended in a fault.
pub struct FailedTry {
    /// Its text is stored, so it must be redacted already.
    pub fault: Fault,
    /// What an engine had used when it failed.
    pub usage: Usage,
    pub at: Timestamp,
}

impl Run {
    /// Returns the fact to record for the descendant whose `job` failed, or else why that descendant must stop.
    ///
    /// `jitter` is a random number in `0..1`, which keeps the retries of many runs apart.
    pub fn after_fault(
        &self,
        job: &Job<'_>,
        FailedTry { fault, usage, at }: FailedTry,
        max_retries: u32,
        jitter: f64,
    ) -> Result<Fact, Stop> {
        let run = self.descendant(&job.lineage);
        let retry = fault.retry_in(run.faults, max_retries, jitter);
        let is_model_call = matches!(job.action, Action::CallModel { .. });
        if is_model_call && run.should_fall_back(job.harness, retry.is_err()) {
            return Ok(Fact::FellBack {
                cause: fault.to_string(),
            });
        }
        match retry {
            Ok(wait) => Ok(Fact::Faulted {
                cause: fault.to_string(),
                retry_at: at + wait,
                usage,
            }),
            // The answer is paid for, so it is delivered, marked as unchecked.
            Err(diagnosis) if matches!(job.action, Action::Grade { .. }) => {
                Err(Stop::GraderFailed {
                    problem: diagnosis.cause,
                })
            }
            // A stop has no place for what the engine used, so the failure is recorded as the engine's result.
            Err(diagnosis) if usage != Usage::default() => Ok(Fact::EngineRan {
                answer: Err(diagnosis.cause),
                changes: Changes::new(),
                commands: Vec::new(),
                usage,
            }),
            Err(diagnosis) => Err(Stop::Failed(diagnosis)),
        }
    }
}
