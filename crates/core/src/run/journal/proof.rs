//! What comparing a check before and after a change showed. These types are stored, and are public in a run's JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A broken build can fail thousands of tests, and nobody reads that many names.
const MAX_NAMES: usize = 100;

/// What one command showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    /// An example is "`go test ./...` in server".
    pub command: String,
    /// This is false for a linter, or the build of a site.
    pub runs_tests: bool,
    /// This is `None` if the runner does not say which tests passed.
    pub passed: Option<usize>,
    pub failed: usize,
    pub skipped: usize,
    /// What keeps it from passing, apart from `altered`.
    pub problem: Option<String>,
    /// Tests that fail on the base too, and that `new_only` therefore ignores.
    pub still_failing: Names,
    /// Tests that fail on the base, and pass with the change.
    pub fixed: Names,
    pub added: Names,
    pub changed: Names,
    /// New and changed tests that fail without the rest of the change.
    pub proven: Names,
    /// Tests that cannot be loaded or compiled without the rest of the change.
    pub weakly_proven: Names,
    /// Tests that both pass and fail without the change.
    pub flaky: Names,
    pub altered: Vec<Altered>,
    pub not_checked: Vec<String>,
}

/// A number of tests, and the names of the first few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    pub count: usize,
    pub names: Vec<String>,
}

/// An old test that the change did not keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Altered {
    pub test: String,
    pub how: Alteration,
    /// A test with parameters can have several, and its name then ends in `[…]`.
    pub cases: usize,
    /// This is `None` until someone has been asked.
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
    /// This is `None` if the judge decided.
    pub person: Option<String>,
    pub reason: String,
}

impl Proof {
    pub fn is_proven(&self) -> bool {
        self.fixed.count + self.proven.count + self.weakly_proven.count > 0
    }

    pub fn unallowed(&self) -> impl Iterator<Item = &Altered> {
        self.altered.iter().filter(|test| !test.is_allowed())
    }

    /// Counts the cases of the altered tests that nobody has allowed. Each is one fault.
    pub fn unallowed_cases(&self) -> usize {
        self.unallowed().map(|test| test.cases).sum()
    }
}

impl FromIterator<String> for Names {
    fn from_iter<T: IntoIterator<Item = String>>(all: T) -> Self {
        let mut names: Vec<String> = all.into_iter().collect();
        let count = names.len();
        names.truncate(MAX_NAMES);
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

    /// Counts `test` as one more case of this test, if it is one and was altered in the same way.
    ///
    /// The cases of a test with parameters are shown, and asked about, as one.
    pub fn try_add_case(&mut self, test: &str, how: Alteration) -> bool {
        let function = function_of(test);
        let is_case = self.how == how && test.ends_with(']') && function_of(&self.test) == function;
        if is_case {
            self.test = format!("{function}[…]");
            self.cases += 1;
        }
        is_case
    }

    /// Whether `test` is this test, one of its cases, or a test within it.
    pub fn covers(&self, test: &str) -> bool {
        if self.cases > 1 {
            test.contains('[') && function_of(test) == function_of(&self.test)
        } else {
            test.starts_with(&self.test)
        }
    }
}

/// The name of a test without its parameters.
fn function_of(test: &str) -> &str {
    test.split_once('[').map_or(test, |(function, _)| function)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cases_of_one_test_are_grouped_and_stay_covered() {
        let mut altered = Altered {
            test: "adds[1]".to_owned(),
            how: Alteration::Removed,
            cases: 1,
            ruling: None,
        };
        assert!(!altered.covers("adds[2]"));
        assert!(!altered.try_add_case("adds[2]", Alteration::Skipped));
        assert!(!altered.try_add_case("adds_twice[2]", Alteration::Removed));
        assert!(altered.try_add_case("adds[2]", Alteration::Removed));
        assert_eq!((altered.test.as_str(), altered.cases), ("adds[…]", 2));
        assert!(altered.covers("adds[3]") && !altered.covers("adds_twice[1]"));
    }
}
