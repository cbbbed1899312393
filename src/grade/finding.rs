//! What one criterion found.

use crate::event::{Answer, Verdict};
use crate::text::{clip, count, join};

const FAULTS_SHOWN: usize = 30;
const OUTPUTS_SHOWN: usize = 3;

pub struct Finding {
    /// How many things are wrong. None is a pass.
    pub faults: f64,
    pub reason: String,
    pub output: String,
    pub base_was_red: bool,
    pub is_uncounted: bool,
    /// It turned out not to apply.
    pub is_skipped: bool,
}

impl Finding {
    pub fn none() -> Self {
        Self {
            faults: 0.0,
            reason: String::new(),
            output: String::new(),
            base_was_red: false,
            is_uncounted: false,
            is_skipped: false,
        }
    }

    pub fn skipped(reason: &str) -> Self {
        Self {
            reason: reason.to_owned(),
            is_skipped: true,
            ..Self::none()
        }
    }

    /// What several projects' checks found.
    pub fn together(parts: Vec<Self>) -> Self {
        let failed = || parts.iter().filter(|part| part.faults > 0.0);
        Self {
            faults: failed().fold(0.0, |sum, part| sum + part.faults),
            reason: join(failed().map(|part| &part.reason), "\n"),
            output: join(
                failed().take(OUTPUTS_SHOWN).map(|part| &part.output),
                "\n\n",
            ),
            base_was_red: parts.iter().any(|part| part.base_was_red),
            is_uncounted: parts.iter().any(|part| part.is_uncounted),
            is_skipped: false,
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
