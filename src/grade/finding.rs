//! What one criterion found.

use ratchetd_core::event::{Answer, Verdict};
use ratchetd_core::run::Proof;
use ratchetd_core::text::{clip, count, join};

const FAULTS_SHOWN: usize = 30;

#[derive(Default)]
pub struct Finding {
    /// How many things are wrong. None is a pass.
    pub faults: f64,
    pub reason: String,
    pub output: String,
    pub base_was_red: bool,
    pub is_uncounted: bool,
    /// It turned out not to apply.
    pub is_skipped: bool,
    /// Its faults are doubts: nothing was shown to be wrong, and nothing to be right.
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

    pub fn of_person(answer: &Answer) -> Self {
        Self {
            faults: f64::from(answer.verdict != Verdict::Approved),
            ..Self::one(answer.story())
        }
    }

    pub fn of_each(faults: Vec<String>, noun: &str) -> Self {
        let shown = join(
            faults
                .iter()
                .take(FAULTS_SHOWN)
                .map(|fault| clip(fault, 400)),
            "\n",
        );
        let reason = if faults.is_empty() {
            shown
        } else {
            format!("{}:\n{shown}", count(faults.len(), noun))
        };
        Self {
            faults: faults.len() as f64,
            reason,
            ..Self::none()
        }
    }
}
