//! What the controller has learned from an agent's runs.

use serde::{Deserialize, Serialize};

use crate::controller::History;
use crate::id::RunId;

/// A run's effects can be applied more than once, but not with this many other runs in between.
const REMEMBERED_RUNS: usize = 64;

/// An agent's history, and the runs that were last added to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Experience {
    pub history: History,
    latest: Vec<RunId>,
}

impl Experience {
    /// Adds the errors of a run's attempts. Returns `None` if the run is in it already, or its errors are invalid.
    pub fn with(mut self, run: &RunId, errors: &[f64]) -> Option<Self> {
        if self.latest.contains(run) {
            return None;
        }
        self.history.learn(errors, Some(0.0)).ok()?;
        self.latest.insert(0, run.clone());
        self.latest.truncate(REMEMBERED_RUNS);
        Some(self)
    }
}
