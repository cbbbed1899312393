//! A schedule as the origin of a request.

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::{Destination, Timestamp};
use crate::id::ThreadId;

/// One instant of a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub name: String,
    pub due: Timestamp,
    pub zone: Tz,
    pub to: Option<Destination>,
    /// The thread whose run must end first.
    pub after: Option<ThreadId>,
    /// The agent may find nothing to report, and then nothing is posted.
    pub is_quiet: bool,
}

impl Tick {
    /// Writes `time` as people in the schedule's zone say it.
    pub fn local(&self, time: Timestamp) -> String {
        time.with_timezone(&self.zone)
            .format("%A %-d %B %Y at %H:%M")
            .to_string()
    }

    /// Says how late `now` is, if that is enough to mention.
    pub fn lateness(&self, now: Timestamp) -> Option<String> {
        match (now - self.due).num_minutes() {
            ..10 => None,
            minutes @ ..120 => Some(format!("{minutes} minutes")),
            minutes => Some(format!("{} hours", minutes / 60)),
        }
    }
}
