//! Uses the tests of a real commit as the hidden tests of a backtest.
//!
//! `learn` finds the tests that the commit fixes, and `judge` says whether an attempt fixes them too. For both, the
//! runner's [`Side::Base`](super::Side::Base) is the real commit, so the command and the installation are those of that
//! commit. `versions` writes the parent's code, or an attempt's, as changes on top of it.

mod judge;
mod learn;
mod outcome;
mod versions;

use std::collections::BTreeSet;

pub use judge::judge_attempt;
pub use learn::{Learned, examine_commit, learn_tests};
pub use outcome::{Reason, Rejection, Verdict};
use serde::{Deserialize, Serialize};

use super::results::Test;

/// What one command must show on an attempt. It is stored in a case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    /// These tests fail before the commit, and pass with it.
    must_pass: Vec<Test>,
    /// These other tests pass with the commit, and must neither fail nor go missing.
    must_keep: BTreeSet<String>,
    /// These tests fail with the commit too, or are flaky.
    excused: BTreeSet<String>,
    /// How many tests pass with the commit, if the runner counts them and does not name them.
    passes_counted: Option<u64>,
}

impl Expected {
    pub fn must_pass(&self) -> impl Iterator<Item = &str> {
        self.must_pass.iter().map(|test| test.name.as_str())
    }
}
