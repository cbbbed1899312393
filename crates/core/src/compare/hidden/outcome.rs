//! Why a commit is not a case, and whether an attempt solves one. These are stored.

use std::fmt;

use serde::{Deserialize, Serialize};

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
