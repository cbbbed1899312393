//! A criterion as a harness keeps it.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Argv, Globs, HostRule, Pattern, RepoPath};
use crate::event::{RepoName, RepoPattern};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    pub id: String,
    pub check: Check,
    pub weight: f64,
    pub when: When,
    /// The folder that its command runs in, and that its files and globs start from.
    pub cwd: RepoPath,
    /// It applies only if one of these changed.
    pub paths: Globs,
    pub repos: Vec<RepoPattern>,
    pub category: Option<Category>,
    /// For a judge.
    pub passing: Vec<String>,
    pub failing: Vec<String>,
}

impl Criterion {
    /// The start of the IDs of those that a requester added.
    pub const GOAL: &str = "goal-";
    pub const REVIEW: &str = "review";
    /// Why a sampled review was skipped, when the run was among those to be reviewed.
    pub const UNREVIEWED: &str = "nobody reviewed it in time";
    pub const HOOK: &str = "hook";
    /// It fails an answer that holds a tool call as text, and is graded only then.
    pub const WRITTEN_CALL: &str = "tool-call-as-text";

    /// One that always applies.
    pub fn plain(id: String, check: Check) -> Self {
        let (cwd, paths, repos, passing, failing) = Default::default();
        Self {
            id,
            check,
            weight: 1.0,
            when: When::Always,
            cwd,
            paths,
            repos,
            category: None,
            passing,
            failing,
        }
    }

    /// The repository's checks that `criteria` name.
    pub fn check_names<'a>(criteria: impl IntoIterator<Item = &'a Self>) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for criterion in criteria {
            if let Check::Repository { name, .. } = &criterion.check {
                names.insert(name.clone());
            }
        }
        names
    }

    /// `repo` is `None` for a local one.
    pub fn applies_in(&self, repo: Option<&RepoName>) -> bool {
        let is_listed = |repo| self.repos.iter().any(|it| it.matches(repo));
        self.repos.is_empty() || repo.is_some_and(is_listed)
    }

    pub fn is_goal(&self) -> bool {
        self.id.starts_with(Self::GOAL)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Structure,
    Fact,
    Style,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    #[default]
    Always,
    Changed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Scope {
        allowed: Globs,
        max_lines: Option<usize>,
    },
    /// On the answer, unless a file is named.
    Matches {
        pattern: Pattern,
        absent: bool,
        file: Option<RepoPath>,
    },
    Schema {
        schema: Value,
        file: Option<RepoPath>,
    },
    Links(Links),
    Command(Command),
    /// The repository's own check of this name. The other fields win over that check's.
    Repository {
        name: String,
        new_only: Option<bool>,
        timeout: Option<Duration>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prove: Option<bool>,
    },
    Judge(String),
    #[serde(rename = "github_checks")]
    Ci {
        required: Vec<String>,
        timeout: Duration,
    },
    Human(String),
    /// A person checks the judge, on this share of the runs that pass.
    Review(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Links {
    pub pages: Globs,
    pub ignore: Vec<Pattern>,
    pub site_roots: Vec<RepoPath>,
    pub external: bool,
    pub hosts: Vec<HostRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub argv: Argv,
    pub measure: Measure,
    pub new_only: bool,
    pub timeout: Option<Duration>,
    /// Some test must fail without the change, and pass with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prove: bool,
}

impl Command {
    /// One that passes on exit code 0.
    pub fn plain(argv: Argv) -> Self {
        Self {
            argv,
            measure: Measure::ExitCode,
            new_only: false,
            timeout: None,
            prove: false,
        }
    }
}

/// How much is wrong when a command fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    ExitCode,
    Junit(RepoPath),
    /// Each match is one failure.
    Failures(Pattern),
    /// Each match is a number of failures.
    FailureCount(Pattern),
    Threshold {
        number: Pattern,
        at_least: Option<f64>,
        at_most: Option<f64>,
    },
}

impl Check {
    /// What a judge or a person is asked.
    pub fn statement(&self) -> Option<&str> {
        if let Self::Judge(statement) | Self::Human(statement) = self {
            Some(statement)
        } else {
            None
        }
    }

    pub fn runs_commands(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Repository { .. })
    }

    /// Whether the answer counts in it, and not only the files.
    pub fn reads_answer(&self) -> bool {
        match self {
            Self::Judge(_) | Self::Human(_) | Self::Review(_) => true,
            Self::Matches { file, .. } | Self::Schema { file, .. } => file.is_none(),
            Self::Scope { .. }
            | Self::Links(_)
            | Self::Command(_)
            | Self::Repository { .. }
            | Self::Ci { .. } => false,
        }
    }

    /// A trial pushes nothing and asks nobody.
    pub fn applies_in_trials(&self) -> bool {
        match self {
            Self::Ci { .. } | Self::Human(_) | Self::Review(_) => false,
            Self::Scope { .. }
            | Self::Matches { .. }
            | Self::Schema { .. }
            | Self::Links(_)
            | Self::Command(_)
            | Self::Repository { .. }
            | Self::Judge(_) => true,
        }
    }

    /// What its error counts.
    pub fn unit(&self) -> &'static str {
        match self {
            Self::Links(_) => "links broken",
            Self::Command(Command {
                measure: Measure::ExitCode | Measure::Threshold { .. },
                ..
            })
            | Self::Judge(_)
            | Self::Human(_)
            | Self::Review(_)
            | Self::Matches { .. } => "failing",
            Self::Command(_)
            | Self::Repository { .. }
            | Self::Scope { .. }
            | Self::Schema { .. }
            | Self::Ci { .. } => "failures",
        }
    }

    /// Checks run in this order, from cheap to dear.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Scope { .. } | Self::Matches { .. } | Self::Schema { .. } => 0,
            Self::Links(_) => 1,
            Self::Command(_) | Self::Repository { .. } => 2,
            Self::Judge(_) => 3,
            Self::Ci { .. } => 4,
            Self::Human(_) => 5,
            Self::Review(_) => 6,
        }
    }
}
