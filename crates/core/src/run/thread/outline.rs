//! What runs are listed, searched and added up by, so that none of that needs their journals.

use serde::{Deserialize, Serialize};

use super::Standing;
use super::grade_counts::{self, GradeCounts};
use crate::event::Timestamp;
use crate::id::{HarnessId, RunId};
use crate::run::{Charge, Run, Status, Stop};

/// An outline holds no longer a text, since every index reads all the outlines.
const MAX_TEXT_BYTES: usize = 16 * 1024;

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
    /// Earlier releases stored none, and an index keeps none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<OutlineDetails>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlineDetails {
    pub standing: Standing,
    /// This is `None` unless the run has ended.
    pub stop: Option<Stop>,
    pub requester: String,
    pub charges: Vec<Charge>,
    pub grades: GradeCounts,
    /// This is [`Run::searchable_text`], unless that is too long.
    pub text: Option<String>,
}

impl Run {
    /// The request and the reply, which a search looks in.
    pub fn searchable_text(&self) -> String {
        let request = &self.request.text;
        match self
            .ending
            .as_ref()
            .and_then(|ending| ending.reply.as_ref())
        {
            Some(reply) => format!("{request}\n{reply}"),
            None => request.clone(),
        }
    }
}

impl Outline {
    pub fn of(run: &Run) -> Self {
        let text = run.searchable_text();
        let details = OutlineDetails {
            standing: Standing::of(run),
            stop: run.ending.as_ref().map(|ending| ending.stop.clone()),
            requester: run.request.requester(),
            charges: run.charges.clone(),
            grades: grade_counts::count(run),
            text: (text.len() <= MAX_TEXT_BYTES).then_some(text),
        };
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
            details: Some(Box::new(details)),
        }
    }

    pub fn without_details(mut self) -> Self {
        self.details = None;
        self
    }

    /// Whether it takes the place of an outline of the same run that was stored before it. It need not, because a
    /// repair can store an outline after a later one.
    pub fn replaces(&self, stored_before: &Self) -> bool {
        let rank = |outline: &Self| (outline.generation, outline.status.is_ending());
        rank(self) >= rank(stored_before)
    }

    /// Returns `None` if the run says nothing about the agent's quality, as when it was cancelled or called no model.
    pub fn has_passed(&self) -> Option<bool> {
        let is_verdict = matches!(self.status, Status::Passed | Status::Unmet | Status::Dead);
        (is_verdict && self.tokens > 0).then_some(self.status == Status::Passed)
    }
}
