//! A run's limits on steps, time, tokens and dollars.

use std::time::Duration;

use super::{Entry, Halt, Run, Spent};
use crate::harness::Harness;

/// What the current generation has used of the run's limits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Consumption {
    /// The turns of the agent itself, without those of its sub-agents. `fold_model` counts them.
    pub steps: u32,
    spent: Spent,
    time: Duration,
}

impl Consumption {
    pub fn add(&mut self, entry: &Entry) {
        if let Some(usage) = entry.fact.usage() {
            self.spent.add(&usage);
        }
        self.time += entry.took();
    }
}

impl Run {
    /// The time that the run has spent at work, without its waits.
    pub fn time_used(&self) -> Duration {
        self.consumed.time
    }

    /// How long the agent's next turn may take. The limits on steps and time stop the agent, but never the grading.
    pub(super) fn time_left(&self, harness: &Harness) -> Result<Duration, Halt> {
        if self.consumed.steps >= harness.limits.steps.get() {
            return Err(Halt::StepLimit);
        }
        let left = harness.limits.time.saturating_sub(self.consumed.time);
        if left.is_zero() {
            return Err(Halt::TimeLimit);
        }
        Ok(left)
    }

    /// Why the run may call no model any more, the judge included.
    pub fn over_budget(&self, harness: &Harness) -> Option<Halt> {
        let spent = self.consumed.spent;
        let budget = harness.limits.for_run();
        if budget.tokens.is_some_and(|max| spent.tokens >= max) {
            Some(Halt::TokenLimit)
        } else if budget.usd.is_some_and(|max| spent.usd >= max) {
            Some(Halt::CostLimit)
        } else {
            None
        }
    }
}
