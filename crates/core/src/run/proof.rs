//! What comparing a check before and after a change showed. These types are stored, and are public in a run's JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A broken build can fail thousands of tests, and nobody reads that many names.
const MOST_NAMES: usize = 100;

/// For one command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    /// Such as "`go test ./...` in server".
    pub command: String,
    /// False for a linter, or the build of a site.
    pub runs_tests: bool,
    /// `None` if the runner does not say which tests passed.
    pub passed: Option<usize>,
    pub failed: usize,
    pub skipped: usize,
    /// What keeps it from passing, apart from `altered`.
    pub problem: Option<String>,
    /// They fail on the base too, and `new_only` forgives them.
    pub still_failing: Names,
    /// They fail on the base, and pass with the change.
    pub fixed: Names,
    pub added: Names,
    pub changed: Names,
    /// New and changed tests that fail without the rest of the change.
    pub proven: Names,
    /// Tests that cannot be loaded or compiled without the rest of the change.
    pub weakly_proven: Names,
    /// They both pass and fail without the change.
    pub flaky: Names,
    pub altered: Vec<Altered>,
    pub not_checked: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub count: usize,
    /// The first of them.
    pub names: Vec<String>,
}

/// An old test that the change did not keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Altered {
    pub test: String,
    pub how: Alteration,
    /// More than one for a test with parameters.
    pub cases: usize,
    /// `None` until someone has been asked.
    pub ruling: Option<Ruling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alteration {
    Removed,
    Skipped,
    Rewritten,
    /// What selects and runs the tests was changed, and may check less.
    Weakened,
    /// It is a new file among the tests, without which the old ones fail.
    Added,
}

/// Whether the request called for an alteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub allowed: bool,
    /// `None` for the judge.
    pub person: Option<String>,
    pub reason: String,
}

impl Proof {
    pub fn is_proven(&self) -> bool {
        self.fixed.count + self.proven.count + self.weakly_proven.count > 0
    }

    pub fn unallowed(&self) -> impl Iterator<Item = &Altered> {
        self.altered.iter().filter(|it| !it.is_allowed())
    }
}

impl FromIterator<String> for Names {
    fn from_iter<T: IntoIterator<Item = String>>(all: T) -> Self {
        let mut names: Vec<String> = all.into_iter().collect();
        let count = names.len();
        names.truncate(MOST_NAMES);
        Self { count, names }
    }
}

impl Altered {
    pub fn is_allowed(&self) -> bool {
        self.ruling.as_ref().is_some_and(|ruling| ruling.allowed)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.test == other.test && self.how == other.how
    }
}

/// It completes a sentence that begins with the test's name.
impl fmt::Display for Alteration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Removed => "was removed",
            Self::Skipped => "is skipped, or no longer run",
            Self::Rewritten => "passes only as rewritten",
            Self::Added => "is new, and the check passes only with it",
            Self::Weakened => "was changed, and may check less than it did",
        })
    }
}
