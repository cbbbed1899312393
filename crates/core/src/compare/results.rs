//! What one run of a check showed, and what several runs of the same files show together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::redact::Redactor;

/// Stands for a test where the command fails and names none.
pub const WHOLE: &str = "the whole command";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub exit_code: Option<i32>,
    /// By name.
    pub cases: BTreeMap<String, Case>,
    /// What is wrong that no failing case explains.
    pub problem: Option<Problem>,
    /// Some of the tests did not compile, or could not be imported.
    pub did_not_load: bool,
    /// The runner stopped early, so there may be failures that it never reached.
    pub is_cut_short: bool,
    /// Only some tests were asked for.
    pub is_selection: bool,
    /// It complained of coverage, which old tests cannot give to new code.
    pub lacks_coverage: bool,
    /// Its tests failed for want of something to import or to call, and no assertion failed.
    pub only_lacks_names: bool,
    /// From a runner that counts its passes and does not name them.
    pub passes_counted: Option<u64>,
    /// The output, unless the cases say all. `None` too if there was too much of it.
    pub lines: Option<Vec<String>>,
    /// The end of the output, for the agent.
    #[serde(skip)]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// What the test is called in its source: with no file, class or parameters.
    pub function: String,
    pub status: Status,
    /// Whether the runner names it when it passes. If not, its absence is all that a pass looks like.
    pub is_listed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Passed,
    Skipped,
    Failed,
    /// It is a file or a suite that could not be loaded, and not one test.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Problem {
    /// It failed, and did not say how badly.
    Failed,
    Counted(u64),
    OutOfBounds {
        value: f64,
        bound: f64,
    },
    /// It succeeded, and ran no test.
    NoTests,
    /// It shows nothing about the code. This says why.
    Void(String),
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
            problem: Some(Problem::Void(why)),
            ..Self::default()
        }
    }

    /// Output is redacted as it is read. The names in a report are not.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let masked = |(name, mut case): (String, Case)| {
            case.function = redactor.mask(&case.function).into_owned();
            (redactor.mask(&name).into_owned(), case)
        };
        self.cases = self.cases.into_iter().map(masked).collect();
        self
    }

    pub fn is_void(&self) -> bool {
        matches!(self.problem, Some(Problem::Void(_) | Problem::CannotRun(_)))
    }

    pub fn cannot_run(&self) -> bool {
        matches!(self.problem, Some(Problem::CannotRun(_)))
    }

    /// Whether a test that is absent from it was really not there to run.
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

    pub fn status(&self, name: &str) -> Option<Status> {
        self.cases.get(name).map(|case| case.status)
    }

    pub fn count(&self, status: Status) -> usize {
        let cases = self.cases.values();
        cases.filter(|case| case.status == status).count()
    }

    /// The failing cases, and [`WHOLE`] if it fails as a whole.
    pub fn failing(&self) -> impl Iterator<Item = Test> {
        let cases = self.cases.iter();
        let cases = cases.filter(|(_, case)| case.status.is_failure());
        cases
            .map(|(name, case)| Test::of(name, case))
            .chain(self.fails_as_a_whole().then(Test::whole))
    }

    /// The named tests that passed or failed.
    pub fn ran(&self) -> impl Iterator<Item = Test> {
        let has_run = |case: &Case| matches!(case.status, Status::Passed | Status::Failed);
        let cases = self.cases.iter();
        cases
            .filter(move |(_, case)| case.is_listed && has_run(case))
            .map(|(name, case)| Test::of(name, case))
    }

    /// `None` if this run does not show whether `test` passes.
    pub fn passes(&self, test: &Test) -> Option<bool> {
        if test.name == WHOLE {
            let passes = self.is_clean().then_some(true);
            let fails = self.fails_as_a_whole().then_some(false);
            return passes.or(fails).filter(|_| !self.is_selection);
        }
        match self.status(&test.name) {
            Some(Status::Passed) => Some(true),
            Some(Status::Failed | Status::Broken) => Some(false),
            Some(Status::Skipped) => None,
            None if test.is_listed || self.is_selection => None,
            None => (self.is_complete() && self.problem.is_none()).then_some(true),
        }
    }

    /// The names of its cases, by their functions.
    pub fn by_function(&self) -> BTreeMap<&str, Vec<&String>> {
        let mut names: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
        for (name, case) in &self.cases {
            names.entry(&case.function).or_default().push(name);
        }
        names
    }
}

/// One test, apart from any one run of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Test {
    pub name: String,
    pub function: String,
    pub is_listed: bool,
}

impl Test {
    pub fn of(name: &str, case: &Case) -> Self {
        Self {
            name: name.to_owned(),
            function: case.function.clone(),
            is_listed: case.is_listed,
        }
    }

    pub fn whole() -> Self {
        Self {
            name: WHOLE.to_owned(),
            function: String::new(),
            is_listed: false,
        }
    }
}

/// Runs of the same files. The first is the one that the others look into.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs(pub Vec<Results>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
}

impl Tally {
    pub fn wavers(self) -> bool {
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

    /// Those that ran every test.
    pub fn whole(&self) -> impl Iterator<Item = &Results> {
        self.0.iter().filter(|run| !run.is_selection)
    }

    pub fn tally(&self, test: &Test) -> Tally {
        let mut tally = Tally::default();
        for passes in self.0.iter().filter_map(|run| run.passes(test)) {
            match passes {
                true => tally.passed += 1,
                false => tally.failed += 1,
            }
        }
        tally
    }
}
