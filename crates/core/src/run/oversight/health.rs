//! Pauses an agent whose runs keep failing permanently, so that it does not burn through its queue.

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::run::{Halt, Status, Stop};

const FAILURES_TO_PAUSE: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// The number of failures in a row.
    failures: u32,
    /// When each of those ended, so that none is counted twice.
    #[serde(default)]
    failed_at: Vec<Timestamp>,
    /// When the count last started again. An earlier ending changes nothing.
    #[serde(default)]
    reset_at: Option<Timestamp>,
    /// The last failure's cause, while the agent is paused.
    pub paused: Option<String>,
    /// Only a person lifts a person's pause.
    #[serde(rename = "is_by_hand")]
    is_paused_manually: bool,
}

/// What one ending shows of its agent's health.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    at: Timestamp,
    /// The cause, if the run failed permanently.
    failure: Option<String>,
    /// Whether an operator had retried the run.
    is_retry: bool,
}

impl Sample {
    /// Returns `None` for an ending that shows nothing, such as a cancel.
    pub fn of(stop: &Stop, status: Status, is_retry: bool, at: Timestamp) -> Option<Self> {
        let failure = match (status, stop) {
            (Status::Dead, Stop::Failed(_) | Stop::Halted(Halt::EngineFailed { .. })) => {
                Some(stop.to_string())
            }
            (Status::Passed | Status::Done | Status::Unmet, _) => None,
            _ => return None,
        };
        Some(Self {
            at,
            failure,
            is_retry,
        })
    }
}

impl Health {
    pub fn paused_by(operator: &str) -> Self {
        Self {
            paused: Some(format!("{operator} paused it")),
            is_paused_manually: true,
            ..Self::default()
        }
    }

    /// Lifts any pause, and starts the count of failures again as of `now`.
    pub fn reset(self, now: Timestamp) -> Self {
        if self.paused.is_none() && self.failures == 0 {
            return self;
        }
        Self {
            reset_at: Some(now),
            ..Self::default()
        }
    }

    /// A sample that comes again, or after a later one, changes nothing that the later one decided.
    pub fn after(mut self, sample: &Sample) -> Self {
        let is_stale = Some(sample.at) <= self.reset_at || self.failed_at.contains(&sample.at);
        if is_stale || self.is_paused_manually {
            return self;
        }
        let has_later_failure = self.failed_at.iter().any(|at| *at > sample.at);
        // A run that was already in flight may have got past the fault before it began, and proves nothing.
        let proves_health = sample.is_retry || self.paused.is_none();
        match &sample.failure {
            Some(cause) if self.paused.is_none() => {
                self.failures += 1;
                self.failed_at.push(sample.at);
                self.paused = (self.failures >= FAILURES_TO_PAUSE).then(|| cause.clone());
                self
            }
            None if proves_health && !has_later_failure => self.reset(sample.at),
            Some(_) | None => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::Diagnosis;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_timestamp(second, 0).unwrap()
    }

    fn fail(health: Health, seconds: impl IntoIterator<Item = i64>) -> Health {
        let failed = Stop::Failed(Diagnosis {
            cause: "no credit".into(),
            cure: String::new(),
        });
        seconds.into_iter().fold(health, |health, second| {
            health.after(&Sample::of(&failed, Status::Dead, false, at(second)).unwrap())
        })
    }

    fn pass(health: Health, second: i64, is_retry: bool) -> Health {
        health.after(&Sample::of(&Stop::Passed, Status::Passed, is_retry, at(second)).unwrap())
    }

    #[test]
    fn only_failures_in_a_row_pause_and_only_a_retry_lifts_it() {
        let recovered = pass(fail(Health::default(), 1..5), 5, false);
        assert_eq!(fail(recovered.clone(), 6..10).paused, None);
        let paused = pass(fail(recovered, 6..11), 11, false);
        assert_eq!(paused.paused.as_deref(), Some("no credit"));
        assert_eq!(pass(paused, 12, true).paused, None);
    }

    #[test]
    fn an_ending_that_comes_again_or_late_changes_nothing() {
        let once = fail(Health::default(), [2]);
        assert_eq!(fail(once.clone(), [2; 5]), once);
        assert_eq!(pass(once.clone(), 1, true), once);
        let resumed = fail(once, 3..7).reset(at(9));
        assert_eq!(fail(resumed.clone(), 2..9), resumed);
    }
}
