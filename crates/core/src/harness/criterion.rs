//! A validated criterion, and the kinds of check that it can make.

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
    /// If there are any globs, it applies only when a matching file changed.
    pub paths: Globs,
    /// If any repositories are listed, it applies only in those.
    pub repos: Vec<RepoPattern>,
    pub category: Option<Category>,
    /// Examples that pass, for the judge.
    #[serde(rename = "passing")]
    pub passing_examples: Vec<String>,
    /// Examples that fail, for the judge.
    #[serde(rename = "failing")]
    pub failing_examples: Vec<String>,
}

impl Criterion {
    /// The prefix of the IDs of the criteria that a requester added.
    pub const GOAL: &str = "goal-";
    /// The ID of the criterion that `review_share` adds.
    pub const REVIEW: &str = "review";
    /// The reason that is recorded when a run was sampled for review, and the review was then skipped.
    pub const UNREVIEWED: &str = "nobody reviewed it in time";
    /// The ID under which a hook's failure is reported.
    pub const HOOK: &str = "hook";
    /// The ID of the criterion that fails an answer which holds a tool call as text. It is graded only then.
    pub const TOOL_CALL_IN_TEXT: &str = "tool-call-as-text";

    /// Makes a criterion of weight 1 that always applies.
    pub fn plain(id: String, check: Check) -> Self {
        Self {
            id,
            check,
            weight: 1.0,
            when: When::Always,
            cwd: RepoPath::default(),
            paths: Globs::default(),
            repos: Vec::new(),
            category: None,
            passing_examples: Vec::new(),
            failing_examples: Vec::new(),
        }
    }

    /// Collects the names of the repository's checks that `criteria` refer to.
    pub fn check_names<'a>(criteria: impl IntoIterator<Item = &'a Self>) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for criterion in criteria {
            if let Check::Repository { name, .. } = &criterion.check {
                names.insert(name.clone());
            }
        }
        names
    }

    /// Whether it applies in `repo`, which is `None` for a local repository.
    pub fn applies_in(&self, repo: Option<&RepoName>) -> bool {
        let is_listed = |repo| self.repos.iter().any(|pattern| pattern.selects(repo));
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

/// Whether a criterion applies to every attempt, or only to one that changed files.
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
    /// The change touches only `allowed` files.
    Scope {
        allowed: Globs,
        max_lines: Option<usize>,
    },
    /// The pattern is found, or is `absent`, in `file` or else in the answer.
    Matches {
        pattern: Pattern,
        absent: bool,
        file: Option<RepoPath>,
    },
    /// `file`, or else the answer, is JSON that follows the schema.
    Schema {
        schema: Value,
        file: Option<RepoPath>,
    },
    Links(Links),
    Command(Command),
    /// Runs the repository's own check of this name. The other fields override that check's.
    Repository {
        name: String,
        new_only: Option<bool>,
        timeout: Option<Duration>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prove: Option<bool>,
    },
    /// A model finds the statement true.
    Judge(String),
    /// The checks that the forge runs on the pushed commit pass.
    #[serde(rename = "github_checks")]
    Ci {
        required: Vec<String>,
        timeout: Duration,
    },
    /// A person confirms the statement.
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
    /// Whether only the failures that the base commit does not have count.
    pub new_only: bool,
    pub timeout: Option<Duration>,
    /// Some test must fail without the change, and pass with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prove: bool,
}

impl Command {
    /// Makes a check that passes on exit code 0.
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

/// How a command's result is turned into an amount of error.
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
    /// Returns the statement that a judge or a person is asked to confirm.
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

    /// Whether the result depends on the answer, and not only on the files.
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

    /// A trial pushes nothing and asks nobody, so it leaves out the checks that would.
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

    /// The words that follow the amount of error in a report, as in "3 links broken".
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

    /// Checks run in this order, from the cheapest to the most expensive.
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
