//! What one run of a check showed, and what several runs of the same files show together.
//!
//! The runs of a base are stored, so the serialized names of these types must not change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::MAX_NAMES_SHOWN;
use crate::redact::Redactor;
use crate::text::{count, join};

/// This stands in for a test's name where the command fails and names no test.
pub const WHOLE_COMMAND: &str = "the whole command";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub exit_code: Option<i32>,
    /// The cases by their full names.
    pub cases: BTreeMap<String, Case>,
    /// What is wrong that no failing case explains.
    pub problem: Option<Problem>,
    /// Whether some of the tests did not compile, or could not be imported.
    pub did_not_load: bool,
    /// Whether the runner stopped early, so there may be failures that it never reached.
    pub is_cut_short: bool,
    /// Whether only some tests were asked for.
    pub is_selection: bool,
    /// Whether the command complained of coverage, which old tests cannot give to new code.
    pub lacks_coverage: bool,
    /// Whether tests failed because something that they import or call is missing, and no assertion failed.
    pub only_lacks_names: bool,
    /// The number of passes that the output states, for a runner that does not name them.
    pub passes_counted: Option<u64>,
    /// The normalized output. It is `None` if the run is clean and lists its passes, or printed too much.
    pub lines: Option<Vec<String>>,
    /// The end of the output, for the agent.
    #[serde(skip)]
    pub output: String,
}

/// The result of one test in one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// What the test is called in its source: with no file, class or parameters.
    pub function: String,
    pub status: Status,
    /// Whether the runner names it when it passes. If not, its absence is all that a pass looks like.
    pub is_listed: bool,
}

/// The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Passed,
    Skipped,
    Failed,
    /// The case is a file or a suite that could not be loaded, and not one test.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Problem {
    /// The command failed, and did not say how many things are wrong.
    Failed,
    /// The command counted this many failures that it did not name.
    Counted(u64),
    /// The number that the command measures has crossed its threshold.
    OutOfBounds { value: f64, bound: f64 },
    /// The command succeeded, and ran no test.
    NoTests,
    /// The run shows nothing about the code, as after a time-out. The text says why.
    #[serde(rename = "Void")]
    Unusable(String),
    /// The program, target or script is not there.
    CannotRun(String),
}

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Broken)
    }
}

impl Results {
    pub fn void(why: String) -> Self {
        Self {
            problem: Some(Problem::Unusable(why)),
            ..Self::default()
        }
    }

    /// Masks secrets in the cases' names. Output is redacted as it is read, but a report file is not.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let masked = |(name, mut case): (String, Case)| {
            case.function = redactor.mask(&case.function).into_owned();
            (redactor.mask(&name).into_owned(), case)
        };
        self.cases = self.cases.into_iter().map(masked).collect();
        self
    }

    pub fn is_void(&self) -> bool {
        matches!(
            self.problem,
            Some(Problem::Unusable(_) | Problem::CannotRun(_))
        )
    }

    pub fn cannot_run(&self) -> bool {
        matches!(self.problem, Some(Problem::CannotRun(_)))
    }

    /// Whether a test that is absent from this run was really not there to run.
    pub fn is_complete(&self) -> bool {
        !self.is_void() && !self.did_not_load && !self.is_cut_short
    }

    pub fn is_clean(&self) -> bool {
        self.problem.is_none() && self.failing().next().is_none()
    }

    pub fn fails_as_a_whole(&self) -> bool {
        matches!(
            self.problem,
            Some(Problem::Failed | Problem::Counted(_) | Problem::OutOfBounds { .. })
        )
    }

    pub fn lists_passes(&self) -> bool {
        self.cases.values().any(|case| case.is_listed)
    }

    pub fn has(&self, name: &str) -> bool {
        self.cases.contains_key(name)
    }

    pub fn status(&self, name: &str) -> Option<Status> {
        self.cases.get(name).map(|case| case.status)
    }

    pub fn count(&self, status: Status) -> usize {
        let cases = self.cases.values();
        cases.filter(|case| case.status == status).count()
    }

    /// Returns the failing cases, and then [`WHOLE_COMMAND`] if the command fails as a whole.
    pub fn failing(&self) -> impl Iterator<Item = Test> {
        let cases = self.cases.iter();
        let cases = cases.filter(|(_, case)| case.status.is_failure());
        cases
            .map(|(name, case)| Test::new(name, case))
            .chain(self.fails_as_a_whole().then(Test::whole_command))
    }

    /// Returns the listed tests that passed or failed.
    pub fn ran(&self) -> impl Iterator<Item = Test> {
        let has_run = |case: &Case| matches!(case.status, Status::Passed | Status::Failed);
        let cases = self.cases.iter();
        cases
            .filter(move |(_, case)| case.is_listed && has_run(case))
            .map(|(name, case)| Test::new(name, case))
    }

    /// Returns `None` if this run does not show whether `test` passes.
    pub fn passes(&self, test: &Test) -> Option<bool> {
        if test.is_whole_command() {
            return self.passes_as_a_whole();
        }
        match self.status(&test.name) {
            Some(Status::Passed) => Some(true),
            Some(Status::Failed | Status::Broken) => Some(false),
            Some(Status::Skipped) => None,
            None if test.is_listed || self.is_selection => None,
            // The runner names this test only when it fails, so its absence from a sound run is a pass.
            None if self.is_complete() && self.problem.is_none() => Some(true),
            None => None,
        }
    }

    fn passes_as_a_whole(&self) -> Option<bool> {
        if self.is_selection {
            None
        } else if self.is_clean() {
            Some(true)
        } else if self.fails_as_a_whole() {
            Some(false)
        } else {
            None
        }
    }

    /// Returns the cases' names, grouped by function.
    pub fn by_function(&self) -> BTreeMap<&str, Vec<&String>> {
        let mut names: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
        for (name, case) in &self.cases {
            names.entry(&case.function).or_default().push(name);
        }
        names
    }

    /// Says what is wrong in a few words. Returns `None` if nothing is.
    pub fn failure_summary(&self) -> Option<String> {
        let named = self.failing().filter(|test| !test.is_whole_command());
        let names: Vec<String> = named.map(|test| test.name).collect();
        let mut reasons = Vec::new();
        if !names.is_empty() {
            reasons.push(describe_failures(&names));
        }
        reasons.extend(self.describe_problem());
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    pub(super) fn describe_problem(&self) -> Option<String> {
        Some(match self.problem.as_ref()? {
            Problem::Failed => format!("exit code {}", self.exit_code.unwrap_or_default()),
            Problem::Counted(number) => count(*number as usize, "failure"),
            Problem::OutOfBounds { value, bound } => {
                let side = if value < bound { "below" } else { "above" };
                format!("{value} is {side} {bound}")
            }
            Problem::NoTests if self.cases.is_empty() => "it found no test".to_owned(),
            Problem::NoTests => "every test was skipped".to_owned(),
            Problem::Unusable(why) => why.clone(),
            Problem::CannotRun(why) => format!("it cannot be run, with {why}"),
        })
    }
}

/// Returns a text such as "2 failures: a, b".
pub fn describe_failures(names: &[String]) -> String {
    let shown = join(names.iter().take(MAX_NAMES_SHOWN), ", ");
    format!("{}: {shown}", count(names.len(), "failure"))
}

/// The identity of a test, by which it is looked up in any run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    pub function: String,
    pub is_listed: bool,
}

impl Test {
    pub fn new(name: &str, case: &Case) -> Self {
        Self {
            name: name.to_owned(),
            function: case.function.clone(),
            is_listed: case.is_listed,
        }
    }

    pub fn whole_command() -> Self {
        Self {
            name: WHOLE_COMMAND.to_owned(),
            function: String::new(),
            is_listed: false,
        }
    }

    pub fn is_whole_command(&self) -> bool {
        self.name == WHOLE_COMMAND
    }
}

/// Runs of the same files. The later ones repeat tests to check what the first showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs(pub Vec<Results>);

/// How often one test passed and failed over several runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
}

impl Tally {
    pub fn is_flaky(self) -> bool {
        self.passed > 0 && self.failed > 0
    }

    pub fn always_failed(self, at_least: usize) -> bool {
        self.passed == 0 && self.failed >= at_least
    }
}

impl Runs {
    pub fn first(&self) -> &Results {
        &self.0[0]
    }

    /// Returns the runs that were not limited to a selection of tests.
    pub fn full_runs(&self) -> impl Iterator<Item = &Results> {
        self.0.iter().filter(|run| !run.is_selection)
    }

    pub fn tally(&self, test: &Test) -> Tally {
        let mut tally = Tally::default();
        for passes in self.0.iter().filter_map(|run| run.passes(test)) {
            if passes {
                tally.passed += 1;
            } else {
                tally.failed += 1;
            }
        }
        tally
    }

    /// Returns those of `tests` that have both passed and failed.
    pub fn flaky_among(&self, tests: &[Test]) -> Vec<Test> {
        tests
            .iter()
            .filter(|test| self.tally(test).is_flaky())
            .cloned()
            .collect()
    }
}
