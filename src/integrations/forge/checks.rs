//! Decides which of a commit's checks count.

use crate::ports::{CheckState, CiCheck};

/// The name of the status that ratchetd puts on its commits.
pub const OUR_STATUS: &str = "ratchetd";

/// Our own status is a run's result, so it must never start a run or hold one up.
pub fn is_our_status(check: &CiCheck) -> bool {
    check.name.eq_ignore_ascii_case(OUR_STATUS)
}

/// Whether `check` failed in a way that can start an agent.
pub fn is_failure(check: &CiCheck) -> bool {
    check.state == CheckState::Failed && !check.was_cancelled && !is_our_status(check)
}
