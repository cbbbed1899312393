//! A backtest makes cases from a repository's commits, and grades each run by the tests of the real commit.
//!
//! These types are stored, and their fields are part of the JSON output.

pub mod report;
pub mod request;
mod test_criteria;

use serde::{Deserialize, Serialize};
pub use test_criteria::test_criteria;

pub use crate::compare::hidden::{Reason, Rejection, Verdict};
pub use crate::trial::{HiddenTests, RequestSource, Suite};

/// A commit that is not a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub commit: String,
    pub subject: String,
    pub reason: Reason,
    /// What a person needs to know beyond the reason. It may be empty.
    pub detail: String,
}
