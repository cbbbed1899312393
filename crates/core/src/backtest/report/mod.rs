//! What a backtest found. A [`Report`] holds only the results, and every figure is worked out from them.
//!
//! Reports are stored and are part of the JSON output, so the names of their fields must not change.

mod recommendation;
mod summary;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::summary::{Summary, dollars};
use crate::conversation::Usage;
use crate::event::Timestamp;
use crate::id::{HarnessId, RunId};
use crate::run::Status;

/// The two ways in which a backtest misleads. They go wherever its figures are shown.
pub const CAVEATS: [&str; 2] = [
    "A model may have seen a public repository, and these very commits, in its training. It then does better here than on new work.",
    "Hidden tests can demand a name or a wording that the request never gave. A right change then counts as not solved.",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// A backtest that is resumed keeps its ID.
    pub id: String,
    pub agent: String,
    /// The repository's path, or its name on a forge.
    pub repo: String,
    pub ended_at: Timestamp,
    /// How many commits were looked at.
    pub commits: usize,
    /// How many of those became cases.
    pub cases: usize,
    pub left_out: Vec<LeftOut>,
    /// The first is the baseline.
    pub versions: Vec<VersionResults>,
    /// This includes the runs that ended in a fault, and those that the budget stopped.
    pub spent: Usage,
    /// It is false if the budget ran out before every version had tried every case.
    pub is_complete: bool,
    /// The ways in which this set-up may have let the agent see the future.
    pub warnings: Vec<String>,
}

/// A commit that did not become a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub commit: String,
    pub subject: String,
    pub reason: String,
    /// What else is known, such as the output of tests that did not run. It may be empty.
    #[serde(default)]
    pub detail: String,
}

/// How one version of the agent did on the cases that it finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VersionResults {
    /// The version as it was named on the command line.
    pub label: String,
    pub harness: HarnessId,
    pub results: Vec<CaseResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    pub case: String,
    /// The real commit, whose parent the run started from.
    pub commit: String,
    pub subject: String,
    pub run: RunId,
    /// How the run ended, by the agent's own rubric.
    pub status: Status,
    /// Whether the hidden tests accept the attempt that would have been published.
    pub solved: bool,
    pub first_attempt_solved: bool,
    pub attempts: usize,
    pub tokens: u64,
    /// Whether an engine reported no tokens. `tokens` then holds only the size of its task and its answer.
    #[serde(default)]
    pub lacks_engine_tokens: bool,
    /// It is `None` unless the cost of every call is known.
    pub cost_usd: Option<f64>,
    /// How long the run worked, without the hidden tests.
    pub seconds: f64,
    /// Why the case was not solved, with the tests that failed. It is empty if it was.
    pub why: String,
    /// If a fault and not the agent ended the run, this is the cause, and the case is in no rate.
    pub fault: Option<String>,
}

/// A report with all that follows from it, for readers of JSON.
#[derive(Serialize)]
pub struct WithConclusions<'a> {
    #[serde(flatten)]
    report: &'a Report,
    left_out_by_reason: BTreeMap<&'a str, usize>,
    /// There is one for each version, in the same order.
    summaries: Vec<Summary>,
    recommendation: Option<String>,
    caveats: Vec<&'a str>,
}

impl Report {
    /// Counts the commits that were left out, with the most common reason first.
    pub fn left_out_by_reason(&self) -> Vec<(&str, usize)> {
        count_reasons(&self.left_out)
    }

    /// Lists what a reader must know before trusting the figures.
    pub fn caveats(&self) -> Vec<&str> {
        let warnings = self.warnings.iter().map(String::as_str);
        warnings.chain(CAVEATS).collect()
    }

    pub fn with_conclusions(&self) -> WithConclusions<'_> {
        WithConclusions {
            report: self,
            left_out_by_reason: self.left_out_by_reason().into_iter().collect(),
            summaries: self.versions.iter().map(VersionResults::summary).collect(),
            recommendation: self.recommendation(),
            caveats: self.caveats(),
        }
    }
}

/// Counts the commits for each reason, with the most common first.
pub fn count_reasons(left_out: &[LeftOut]) -> Vec<(&str, usize)> {
    let mut counts = BTreeMap::new();
    for commit in left_out {
        *counts.entry(commit.reason.as_str()).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

impl VersionResults {
    /// Lists the results that say something about the agent, which are those without a fault.
    pub fn scored(&self) -> impl Iterator<Item = &CaseResult> {
        self.results.iter().filter(|result| result.fault.is_none())
    }

    pub fn false_passes(&self) -> impl Iterator<Item = &CaseResult> {
        self.results.iter().filter(|result| result.is_false_pass())
    }
}

impl CaseResult {
    /// Whether the rubric passed work that the hidden tests failed.
    pub fn is_false_pass(&self) -> bool {
        self.fault.is_none() && self.status == Status::Passed && !self.solved
    }
}
