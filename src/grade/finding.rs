//! What the check of one criterion found, before the criterion's weight turns it into a grade.

use ratchetd_core::event::{Answer, Verdict};
use ratchetd_core::run::{GradeOutcome, Proof};
use ratchetd_core::text::{clip, count, join};

const MAX_FAULTS_SHOWN: usize = 30;
const MAX_FAULT_BYTES: usize = 400;

#[derive(Default)]
pub struct Finding {
    /// How many things are wrong. Zero is a pass.
    pub faults: f64,
    pub reason: String,
    /// The output of a failed command, for the agent.
    pub output: String,
    /// Some tests failed before the change too.
    pub base_was_red: bool,
    /// The check failed without showing how badly, as a broken build does.
    pub is_uncounted: bool,
    /// The criterion turned out not to apply.
    pub is_skipped: bool,
    /// The faults are only doubts: nothing was shown to be wrong, and nothing to be right.
    pub is_unverified: bool,
    pub proof: Vec<Proof>,
}

impl Finding {
    pub fn none() -> Self {
        Self::default()
    }

    pub fn skipped(reason: &str) -> Self {
        Self {
            reason: reason.to_owned(),
            is_skipped: true,
            ..Self::none()
        }
    }

    pub fn unverified(reason: String) -> Self {
        Self {
            is_unverified: true,
            ..Self::one(reason)
        }
    }

    pub fn one(reason: String) -> Self {
        Self {
            faults: 1.0,
            reason,
            ..Self::none()
        }
    }

    /// The finding of a judge or a person, who gives a reason for a pass too.
    pub fn from_verdict(passes: bool, reason: String) -> Self {
        Self {
            faults: f64::from(!passes),
            reason,
            ..Self::none()
        }
    }

    pub fn of_person(answer: &Answer) -> Self {
        Self::from_verdict(answer.verdict == Verdict::Approved, answer.describe())
    }

    /// Counts one fault for each of `faults`, and lists the first of them. `noun` says what one of them is.
    pub fn from_faults(faults: Vec<String>, noun: &str) -> Self {
        if faults.is_empty() {
            return Self::none();
        }
        let shown = faults
            .iter()
            .take(MAX_FAULTS_SHOWN)
            .map(|fault| clip(fault, MAX_FAULT_BYTES));
        Self {
            faults: faults.len() as f64,
            reason: format!("{}:\n{}", count(faults.len(), noun), join(shown, "\n")),
            ..Self::none()
        }
    }

    pub fn has_faults(&self) -> bool {
        self.faults > 0.0
    }

    pub fn outcome(&self) -> GradeOutcome {
        if self.is_skipped {
            GradeOutcome::Skipped
        } else if !self.has_faults() {
            GradeOutcome::Passed
        } else if self.is_unverified {
            GradeOutcome::Unverified
        } else {
            GradeOutcome::Failed
        }
    }
}
