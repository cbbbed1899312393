//! The few numbers by which runs are filtered and added up, so that neither needs their journals.

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::id::{HarnessId, RunId};
use crate::run::{Run, Status};

/// A run as it stood when it ended, or was reopened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub run: RunId,
    pub generation: u32,
    pub status: Status,
    pub at: Timestamp,
    pub harness: Option<HarnessId>,
    pub attempts: usize,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Outline {
    pub fn of(run: &Run) -> Self {
        Self {
            run: run.id.clone(),
            generation: run.generation,
            status: run.status(),
            at: run
                .entries
                .last()
                .map_or(run.request.received_at, |entry| entry.at),
            harness: run.harness.clone(),
            attempts: run.attempts.len(),
            tokens: run.usage.tokens(),
            cost_usd: run.usage.cost_usd,
        }
    }

    /// Returns `None` if the run says nothing about the agent's quality, as when it was cancelled or called no model.
    pub fn has_passed(&self) -> Option<bool> {
        let is_verdict = matches!(self.status, Status::Passed | Status::Unmet | Status::Dead);
        (is_verdict && self.tokens > 0).then_some(self.status == Status::Passed)
    }
}
