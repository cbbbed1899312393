//! Pauses an agent whose runs keep failing for good, so that it does not burn through its queue.

use serde::{Deserialize, Serialize};

use super::{Halt, Status, Stop};

const FAILURES_TO_PAUSE: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// In a row.
    failures: u32,
    /// The last failure's cause, while the agent is paused.
    pub paused: Option<String>,
    /// Only a person lifts a person's pause.
    is_by_hand: bool,
}

impl Health {
    pub fn paused_by(operator: &str) -> Self {
        Self {
            failures: 0,
            paused: Some(format!("{operator} paused it")),
            is_by_hand: true,
        }
    }

    pub fn after(self, stop: &Stop, status: Status, is_retry: bool) -> Self {
        let is_failure = matches!(
            stop,
            Stop::Failed(_) | Stop::Halted(Halt::EngineFailed { .. })
        );
        match status {
            _ if self.is_by_hand => self,
            Status::Dead if is_failure && self.paused.is_none() => {
                let failures = self.failures + 1;
                Self {
                    failures,
                    paused: (failures >= FAILURES_TO_PAUSE).then(|| stop.to_string()),
                    is_by_hand: false,
                }
            }
            // A run that was already in flight may have got past the fault before it began, and proves nothing.
            Status::Passed | Status::Done | Status::Unmet if is_retry || self.paused.is_none() => {
                Self::default()
            }
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::Diagnosis;

    fn fail(health: Health, times: usize) -> Health {
        let failed = Stop::Failed(Diagnosis {
            cause: "no credit".into(),
            cure: String::new(),
        });
        (0..times).fold(health, |health, _| {
            health.after(&failed, Status::Dead, false)
        })
    }

    #[test]
    fn only_failures_in_a_row_pause_and_only_a_retry_lifts_it() {
        let recovered = fail(Health::default(), 4).after(&Stop::Passed, Status::Passed, false);
        assert_eq!(fail(recovered.clone(), 4).paused, None);
        let paused = fail(recovered, 5).after(&Stop::Passed, Status::Passed, false);
        assert_eq!(paused.paused.as_deref(), Some("no credit"));
        assert_eq!(
            paused.after(&Stop::Passed, Status::Passed, true),
            Health::default()
        );
    }
}
