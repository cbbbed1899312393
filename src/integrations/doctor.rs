//! What the integrations' `doctor` checks share.

use anyhow::anyhow;
use chrono::{TimeDelta, Utc};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;

/// Shows the result of each check as it is made.
pub trait Doctor: Send {
    fn report(&mut self, subject: &str, finding: anyhow::Result<String>);

    /// Reports something that works less well than it could, or was not checked. It does not count as a failure.
    fn warn(&self, subject: &str, doubt: &str);
}

/// Only a permanent fault comes with a cure, so this adds one to the others.
pub(super) fn with_cure(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Permanent { .. } => fault.into(),
        Fault::Transient { .. } | Fault::Throttled { .. } => {
            anyhow!("{fault}. Check its URL and the network, and try again.")
        }
    }
}

/// Returns how far a service's clock is from ours, if the service gave its time.
pub(super) fn clock_drift(their_time: Option<Timestamp>) -> Option<TimeDelta> {
    their_time.map(|time| (Utc::now() - time).abs())
}
