//! The strongest proof that any test gives for a change.

use std::fmt;

use regex::regex;

use crate::run::{Decider, Grade, GradeOutcome, Proof};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strength {
    Proven,
    WeaklyProven,
    /// Tests ran, and none of them depends on the change.
    Unproven,
    /// A command ran that names no test, and does not look like a test runner.
    NoTestSeen,
    NoTest,
}

impl Strength {
    pub fn of(grades: &[Grade]) -> Self {
        let proofs = grades.iter().flat_map(|grade| &grade.proof);
        let proofs: Vec<&Proof> = proofs.filter(|proof| proof.runs_tests).collect();
        let any = |holds: fn(&Proof) -> bool| proofs.iter().copied().any(holds);
        let has_passed_ci = grades
            .iter()
            .any(|grade| grade.by == Some(Decider::Ci) && grade.outcome == GradeOutcome::Passed);
        if any(|proof| proof.proven.count > 0 || (proof.fixed.count > 0 && seems_to_test(proof))) {
            Self::Proven
        } else if any(|proof| proof.weakly_proven.count > 0) {
            Self::WeaklyProven
        } else if has_passed_ci || any(seems_to_test) {
            Self::Unproven
        } else if any(|proof| proof.passed.is_none()) {
            Self::NoTestSeen
        } else {
            Self::NoTest
        }
    }

    pub fn has_run_tests(self) -> bool {
        !matches!(self, Self::NoTestSeen | Self::NoTest)
    }
}

/// A command that names no test may be anything, such as a `grep`.
fn seems_to_test(proof: &Proof) -> bool {
    match proof.passed {
        Some(passed) => passed + proof.failed > 0,
        None => regex!("(?i)test|spec|check|verify|tox|jest|mocha").is_match(&proof.command),
    }
}

impl fmt::Display for Strength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Proven => "A test proves it.",
            Self::WeaklyProven => "A test proves it, weakly.",
            Self::Unproven => "No test proves it.",
            Self::NoTestSeen => "No test ran, as far as the commands show.",
            Self::NoTest => "No test ran.",
        })
    }
}
