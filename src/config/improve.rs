//! `[improve]`: when and how far an agent is improved.

use std::num::{NonZeroU16, NonZeroU64};

use ratchetd_core::event::RepoName;
use ratchetd_core::harness::{Budget, Dollars, Pattern, RepoPath};
use ratchetd_core::schedule::Cron;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checker, Settings, check_model, check_name};

/// With fewer, even a win on every case that confirms could be chance.
const FEWEST_CASES: u16 = 10;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Improve {
    /// It proposes, and labels traces. The agent's own unless set.
    pub model: Option<String>,
    /// Improve at these times, by UTC.
    pub cron: Option<Cron>,
    /// Improve each time that this many more runs have fallen short.
    pub after_failures: Option<NonZeroU16>,
    /// Which live runs become cases by themselves.
    pub add_cases: AddCases,
    /// An answer without a call of each is a fault.
    pub required_tools: Vec<String>,
    pub detectors: Vec<Detector>,
    /// Candidates for one finding.
    pub rounds: NonZeroU16,
    pub max_lines: NonZeroU16,
    /// A candidate may cost this many times what the incumbent does.
    pub max_cost_ratio: f64,
    /// Unseen ones.
    pub min_cases: u16,
    pub max_cases: u16,
    /// Proposals that wait for review.
    pub max_open: NonZeroU16,
    /// Cases at once.
    pub concurrency: NonZeroU16,
    daily_tokens: NonZeroU64,
    daily_usd: Option<Dollars>,
    /// Undo a promotion after which live runs are clearly worse.
    pub auto_rollback: bool,
    /// Where the agents' folders live. Each proposal is then a pull request too.
    pub repo: Option<RepoName>,
    /// This agent's folder there. `agents/<name>` unless set.
    pub path: Option<RepoPath>,
    /// File a finding that no candidate cures as an issue in `repo`.
    pub file_issues: bool,
}

impl Default for Improve {
    fn default() -> Self {
        const {
            Self {
                model: None,
                cron: None,
                after_failures: None,
                add_cases: AddCases::None,
                required_tools: Vec::new(),
                detectors: Vec::new(),
                rounds: NonZeroU16::new(4).unwrap(),
                max_lines: NonZeroU16::new(40).unwrap(),
                max_cost_ratio: 1.5,
                min_cases: 20,
                max_cases: 200,
                max_open: NonZeroU16::new(3).unwrap(),
                concurrency: NonZeroU16::new(2).unwrap(),
                daily_tokens: NonZeroU64::new(10_000_000).unwrap(),
                daily_usd: None,
                auto_rollback: false,
                repo: None,
                path: None,
                file_issues: false,
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AddCases {
    None,
    /// Those that did not pass on their first attempt.
    Failures,
    All,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Detector {
    pub id: String,
    /// It fires where this matches.
    pub pattern: Option<Pattern>,
    #[serde(default, rename = "in")]
    pub place: Place,
    /// Or where a model answers this with yes.
    pub question: Option<String>,
    /// The file to change. The prompt unless set.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    #[default]
    Answer,
    Diff,
    /// Their names, arguments and results.
    Calls,
}

impl Improve {
    pub fn budget(&self) -> Budget {
        Budget::of(Some(self.daily_tokens), self.daily_usd)
    }

    pub fn is_automatic(&self) -> bool {
        self.cron.is_some() || self.after_failures.is_some()
    }

    pub(super) fn check(&mut self, settings: &Settings, checker: &mut Checker<'_>) {
        self.model
            .iter()
            .for_each(|model| checker.accept("improve.model", check_model(model, settings)));
        checker.require(
            self.max_cost_ratio >= 1.0,
            "improve.max_cost_ratio",
            "write 1 or more, such as 1.5",
        );
        checker.require(
            self.min_cases >= FEWEST_CASES,
            "improve.min_cases",
            "no trial can tell with fewer than 10",
        );
        checker.require(
            self.max_cases >= self.min_cases,
            "improve.max_cases",
            "is below min_cases; raise it",
        );
        checker.require(
            self.repo.is_none() || settings.github.is_some(),
            "improve.repo",
            "needs a [github] table in the main configuration",
        );
        checker.require(
            self.repo.is_some() || !self.file_issues,
            "improve.file_issues",
            "needs `repo`, to file them in",
        );
        checker.each(
            "improve.detectors",
            &mut self.detectors,
            |detector, checker| {
                checker.accept("id", check_name(&detector.id));
                checker.require(
                    detector.pattern.is_some() != detector.question.is_some(),
                    "pattern",
                    "set either this or `question`",
                );
                checker.none_blank("question", &detector.question);
            },
        );
    }
}
