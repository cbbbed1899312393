//! The checkpoints of one loop, and how they rank. There is no I/O here.

use ratchetd_core::attempts;
use ratchetd_core::controller::{Outcome, Policy};

use super::checker::Checkpoint;

/// The checkpoint at index 0 is the start, so each attempt's index is its number.
#[derive(Default)]
pub struct Progress {
    checkpoints: Vec<Checkpoint>,
}

impl Progress {
    pub fn push(&mut self, checkpoint: Checkpoint) {
        self.checkpoints.push(checkpoint);
    }

    pub fn attempts(&self) -> &[Checkpoint] {
        self.checkpoints.get(1..).unwrap_or_default()
    }

    pub fn attempt_errors(&self) -> Vec<f64> {
        self.attempts()
            .iter()
            .map(|attempt| self.error(attempt))
            .collect()
    }

    pub fn repeats(&self, policy: Policy) -> usize {
        attempts::count_repeats(policy, self.attempts(), |earlier, later| {
            earlier.files.tree == later.files.tree && earlier.failures == later.failures
        })
    }

    /// Returns the index of the best attempt, or of the start if every attempt was worse than that.
    pub fn best_index(&self) -> usize {
        let errors = self.attempt_errors();
        match attempts::best_index(&errors) {
            Some(best) if errors[best] <= self.error(&self.checkpoints[0]) => best + 1,
            Some(_) | None => 0,
        }
    }

    /// Returns `None` if not even the start has been checked.
    pub fn best(&self) -> Option<&Checkpoint> {
        self.checkpoints.get(self.best_index())
    }

    pub fn is_latest_best(&self) -> bool {
        self.best_index() + 1 == self.checkpoints.len()
    }

    /// Returns the best checkpoint, if its error is lower than the latest one's.
    pub fn better_than_latest(&self) -> Option<&Checkpoint> {
        let best = self.best()?;
        let latest = self.checkpoints.last()?;
        if self.error(best) < self.error(latest) {
            Some(best)
        } else {
            None
        }
    }

    /// Says why the loop stopped. It shows no number that the check did not give.
    pub fn explain(&self, outcome: Outcome) -> String {
        let labels = self
            .attempts()
            .iter()
            .map(|attempt| match attempt.failures {
                Some(failures) => failures.to_string(),
                None => "?".to_owned(),
            });
        attempts::explain(outcome, &self.attempt_errors(), labels.collect(), "failing")
    }

    /// A check that failed with no count, as a broken build does, scores worse than every one that gave a count.
    fn error(&self, checkpoint: &Checkpoint) -> f64 {
        let failures = checkpoint.failures.unwrap_or_else(|| {
            let counts = self.checkpoints.iter().filter_map(|other| other.failures);
            counts.max().unwrap_or(0) + 1
        });
        failures as f64
    }
}

pub fn checkpoint_name(index: usize) -> String {
    match index {
        0 => "the start".to_owned(),
        number => format!("attempt {number}"),
    }
}
