//! A backtest makes cases from a repository's commits, and grades each run by the tests of the real commit.
//!
//! These types are stored, and their fields are part of the JSON output.

pub mod report;
pub mod request;
mod test_criteria;

use std::fmt;

use serde::{Deserialize, Serialize};
pub use test_criteria::test_criteria;

use crate::compare::Expected;
use crate::event::Timestamp;
use crate::harness::{Criterion, Repo};

/// The part of a case that its trials never see: the real commit, and which of its tests must pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HiddenTests {
    pub repo: Repo,
    pub commit: String,
    pub subject: String,
    pub committed_at: Timestamp,
    pub request_from: RequestSource,
    /// The commit's patch, for people to read. A long one is cut short.
    pub diff: String,
    pub suites: Vec<Suite>,
}

/// One command that runs tests, and what it showed on the real commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    /// It is kept so that a later change to the rubric does not change what solves the case.
    pub criterion: Criterion,
    /// The folder of the project, since one criterion can check several.
    pub folder: String,
    pub expected: Expected,
}

/// Where a case's request was taken from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestSource {
    Issue,
    PullRequest,
    Message,
}

/// A commit that is not a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub commit: String,
    pub subject: String,
    pub reason: Reason,
    /// What a person needs to know beyond the reason. It may be empty.
    pub detail: String,
}

/// Why a commit is not a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NoParent,
    Revert,
    TooLarge,
    Submodule,
    NoCode,
    NoTests,
    NoRequest,
    NoTestCommand,
    CannotRun,
    NoFailingTest,
    Flaky,
}

/// A [`Reason`] with its detail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub reason: Reason,
    pub detail: String,
}

/// What the hidden tests say of an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub solved: bool,
    /// Why it is not solved, with the names of the tests. It is empty if it is solved.
    pub why: String,
}

impl HiddenTests {
    /// Names the tests that fail before the commit and pass with it.
    pub fn must_pass(&self) -> impl Iterator<Item = &str> {
        let suites = self.suites.iter();
        suites.flat_map(|suite| suite.expected.must_pass())
    }
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoParent => "it has no parent",
            Self::Revert => "it reverts another commit",
            Self::TooLarge => "it is too large",
            Self::Submodule => "it changes a submodule",
            Self::NoCode => "it changes no code",
            Self::NoTests => "it changes no test",
            Self::NoRequest => "nothing says what it is for",
            Self::NoTestCommand => "no test command is known",
            Self::CannotRun => "its tests do not run",
            Self::NoFailingTest => "no test fails before it and passes after it",
            Self::Flaky => "the tests that it fixes are flaky",
        }
    }

    pub fn with(self, detail: impl Into<String>) -> Rejection {
        Rejection {
            reason: self,
            detail: detail.into(),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.describe())
    }
}

impl Verdict {
    pub fn solved() -> Self {
        Self {
            solved: true,
            why: String::new(),
        }
    }

    pub fn unsolved(why: impl Into<String>) -> Self {
        Self {
            solved: false,
            why: why.into(),
        }
    }
}
