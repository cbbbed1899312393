//! How far a run has come, in the few figures that a list shows.

use serde::{Deserialize, Serialize};

use super::Head;
use crate::conversation::Usage;
use crate::id::RunId;
use crate::run::{Run, Status};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub run: RunId,
    pub status: Status,
    pub usage: Usage,
    /// The error of each graded attempt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_index: Option<usize>,
}

impl Standing {
    pub fn of(run: &Run) -> Self {
        Self {
            run: run.id.clone(),
            status: run.status(),
            usage: run.usage,
            errors: run.errors(),
            best_index: run.best_index(),
        }
    }
}

impl Head {
    /// Keeps `standing` true of `run`, which has just recorded a fact.
    pub fn note_standing(&mut self, run: &Run) {
        self.standing.take_if(|standing| standing.run == run.id);
        if self.is_current(&run.id) && run.ending.is_none() {
            self.standing = Some(Standing::of(run));
        }
    }

    /// The standing of `run`, if it is the current run and has recorded anything since it became that.
    pub fn standing_of(&self, run: &RunId) -> Option<&Standing> {
        let standing = self.standing.as_ref()?;
        (standing.run == *run && self.is_current(run)).then_some(standing)
    }

    /// Whether no worker has looked at `run`, whose request has the sequence `request` in the inbox.
    pub fn has_not_reached(&self, run: &RunId, request: u64) -> bool {
        request > self.cursor
            && !self.withdrawn.contains(&request)
            && !self.orphans.contains_key(run)
    }
}
