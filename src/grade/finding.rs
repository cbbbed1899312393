//! What one criterion found.

use crate::event::{Answer, Verdict};
use crate::text::{clip, count, join};

const FAULTS_SHOWN: usize = 30;

pub struct Finding {
    /// How many things are wrong. None is a pass.
    pub faults: f64,
    pub reason: String,
    pub output: String,
    pub base_was_red: bool,
    pub is_uncounted: bool,
}

impl Finding {
    pub fn none() -> Self {
        Self {
            faults: 0.0,
            reason: String::new(),
            output: String::new(),
            base_was_red: false,
            is_uncounted: false,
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
