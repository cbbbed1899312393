//! The result of checking one attempt against one criterion.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Proof;
use crate::harness::{Category, Criterion};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    /// The ID of the criterion.
    pub id: String,
    pub outcome: GradeOutcome,
    /// What it adds to the attempt's error.
    pub error: f64,
    pub reason: String,
    /// The end of a failed command's or check's output, for the agent.
    pub output: String,
    pub base_was_red: bool,
    /// It failed without showing how badly, as a broken build does. The criterion's worst count in any attempt
    /// is then added to its error, so that it never looks better than one that was counted.
    #[serde(rename = "uncounted")]
    pub is_uncounted: bool,
    pub category: Option<Category>,
    /// This is `None` if the criterion was not checked.
    #[serde(default)]
    pub by: Option<Decider>,
    /// There is one for each command that was run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proof: Vec<Proof>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GradeOutcome {
    Passed,
    Failed,
    /// It was checked, and the result settles nothing. It counts as failed.
    Unverified,
    /// It does not apply to this attempt.
    Skipped,
    /// It applies, and was not worth its cost. It counts as failed.
    NotReached,
}

/// Who or what gave a grade.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Code,
    /// The repository's own CI.
    Ci,
    Judge,
    Person,
}

/// The answers of one judge of a panel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub judge: String,
    /// Whether each criterion passed, and why, by the criterion's ID.
    pub answers: BTreeMap<String, (bool, String)>,
}

impl Grade {
    /// Whether this failure is a person's refusal. A question that nobody answered counts as one.
    pub(crate) fn is_rejection(&self) -> bool {
        let altered = self.proof.iter().flat_map(|proof| proof.unallowed());
        let mut rulings = altered.filter_map(|test| test.ruling.as_ref());
        self.by == Some(Decider::Person) || rulings.any(|ruling| ruling.person.is_some())
    }

    /// Whether this is a review that was due, and that nobody did in time.
    ///
    /// In the stored format, only the reason tells it apart from a review that was not due.
    pub(crate) fn is_missed_review(&self) -> bool {
        self.outcome == GradeOutcome::Skipped && self.reason == Criterion::UNREVIEWED
    }
}

impl GradeOutcome {
    /// Whether it was checked, and did not pass.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unverified)
    }
}
