//! `[improve]`: when and how far an agent is improved.

use std::num::{NonZeroU16, NonZeroU64};

use ratchetd_core::event::{RepoName, RepoPattern, Service};
use ratchetd_core::harness::{Budget, Dollars, Pattern, RepoPath};
use ratchetd_core::schedule::Cron;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::read::{Validator, validate_name};
use crate::config::settings::Settings;

/// With fewer cases, even a win on every confirming case could be chance.
const MIN_CASES: u16 = 10;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Improve {
    /// The model that proposes changes and labels traces. The default is the agent's own.
    pub model: Option<String>,
    /// Improve at these times, in UTC.
    pub cron: Option<Cron>,
    /// Improve each time that this many more runs have fallen short.
    pub after_failures: Option<NonZeroU16>,
    /// Which live runs become cases automatically.
    pub add_cases: AddCases,
    /// An answer counts as a failure unless each of these tools was called.
    pub required_tools: Vec<String>,
    pub detectors: Vec<Detector>,
    /// How many candidates are tried for one finding.
    pub rounds: NonZeroU16,
    pub max_lines: NonZeroU16,
    /// A candidate may cost this many times what the incumbent does.
    pub max_cost_ratio: f64,
    /// The fewest unseen cases with which a candidate is tested.
    pub min_cases: u16,
    pub max_cases: u16,
    /// The most proposals that may wait for review.
    pub max_open: NonZeroU16,
    /// How many cases run at once.
    pub concurrency: NonZeroU16,
    daily_tokens: NonZeroU64,
    daily_usd: Option<Dollars>,
    /// Undo a promotion after which live runs are clearly worse.
    pub auto_rollback: bool,
    /// The repository that holds the agents' folders. With this, each proposal is a pull request too.
    #[serde(rename = "repo")]
    #[schemars(with = "Option<RepoName>")]
    written_repo: Option<RepoPattern>,
    /// The same repository, on its forge. Validation fills it in.
    #[serde(skip)]
    pub repo: Option<RepoName>,
    /// This agent's folder in `repo`. The default is `agents/<name>`.
    pub path: Option<RepoPath>,
    /// File an issue in `repo` for a finding that no candidate fixes.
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
                written_repo: None,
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
    /// The runs that did not pass on their first attempt.
    Failures,
    All,
}

/// Finds a known kind of failure in finished runs.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Detector {
    pub id: String,
    /// The detector fires where this matches.
    pub pattern: Option<Pattern>,
    #[serde(default, rename = "in")]
    pub place: Place,
    /// In place of `pattern`, the detector fires where a model answers this with yes.
    pub question: Option<String>,
    /// The file to change. The default is the prompt.
    pub file: Option<String>,
}

/// The part of a run that a detector reads.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    #[default]
    Answer,
    Diff,
    /// The names, arguments and results of the tool calls.
    Calls,
}

impl Improve {
    pub fn budget(&self) -> Budget {
        Budget::of(Some(self.daily_tokens), self.daily_usd)
    }

    /// Whether the daemon starts a round of improvement without being asked.
    pub fn is_automatic(&self) -> bool {
        self.cron.is_some() || self.after_failures.is_some()
    }

    pub(super) fn validate(
        &mut self,
        settings: &Settings,
        agent_forge: Option<Service>,
        validator: &mut Validator<'_>,
    ) {
        if let Some(model) = &self.model {
            settings.require_model("model", model, validator);
        }
        validator.require(
            self.max_cost_ratio >= 1.0,
            "max_cost_ratio",
            "write 1 or more, such as 1.5",
        );
        validator.require(
            self.min_cases >= MIN_CASES,
            "min_cases",
            "a trial cannot tell a gain from chance with fewer than 10",
        );
        validator.require(
            self.max_cases >= self.min_cases,
            "max_cases",
            "is below min_cases; raise it",
        );
        if let Some(written) = &self.written_repo {
            self.repo = written.exact().and_then(|_| {
                let resolved = settings.resolve_forge("repo", written, agent_forge, validator);
                resolved.exact()
            });
            match &self.repo {
                Some(repo) => settings.require_forge("repo", repo.forge(), validator),
                None => {
                    validator.reject("repo", "must be one repository; write it as \"owner/name\"")
                }
            }
        } else if self.file_issues {
            validator.reject("file_issues", "needs `repo`, to file them in");
        }
        validator.each("detectors", &self.detectors, |detector, validator| {
            validator.require_ok("id", validate_name(&detector.id));
            validator.require(
                detector.pattern.is_some() != detector.question.is_some(),
                "pattern",
                "set either this or `question`",
            );
            validator.require_text("question", &detector.question);
        });
    }
}
