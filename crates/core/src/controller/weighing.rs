//! Compares the errors of attempts. The daemon uses these items through the `attempts` module, because they are no
//! part of the controller's stable interface.

use serde::{Deserialize, Serialize};

use super::Outcome;

/// A policy's advice on attempts that have not met their target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weighing {
    /// Why the loop should stop, if it should.
    pub stop: Option<Outcome>,
    /// The chance of a new best for each further attempt, if the policy estimates one.
    pub chance: Option<f64>,
    /// The loop goes on only to learn whether stopping would have been right.
    pub is_exploring: bool,
}

/// Finds the best attempt: the one with the lowest error, and the earliest on a tie.
pub fn best_index(errors: &[f64]) -> Option<usize> {
    (0..errors.len()).min_by(|&a, &b| errors[a].total_cmp(&errors[b]))
}

/// Counts the attempts that have followed the best one.
pub(super) fn attempts_since_best(errors: &[f64]) -> usize {
    best_index(errors).map_or(0, |best| errors.len() - 1 - best)
}
