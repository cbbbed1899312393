//! What the journal records about a run. These types are the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Status, Stop};
use crate::conversation::{Reply, ToolResult, Turn, Usage};
use crate::event::Timestamp;
use crate::id::{HarnessId, RunId};

/// The version of everything stored. A build refuses a higher one.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub v: u32,
    pub run: RunId,
    /// Where the step stands in the run: its attempt, then its model call, counted from 1.
    pub path: Vec<u32>,
    pub at: Timestamp,
    pub took_ms: u64,
    pub fact: Fact,
}

impl Entry {
    pub fn took(&self) -> Duration {
        Duration::from_millis(self.took_ms)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Started {
        harness: HarnessId,
        earlier: Vec<Turn>,
    },
    /// The author may ask this agent for work.
    Authorized,
    Screened {
        is_request: bool,
        reason: String,
        usage: Usage,
    },
    /// The thread is under its hourly cap.
    Admitted,
    Pinned {
        commit: String,
    },
    Replied(Reply),
    ToolReturned {
        result: ToolResult,
        change: Option<Change>,
    },
    /// The daemon spoke to the model: feedback on an attempt, or a warning.
    Told {
        text: String,
    },
    /// The model's last reply is an attempt, and this is what it changed.
    Attempted {
        diff: String,
    },
    Graded {
        grades: Vec<Grade>,
        usage: Usage,
    },
    /// The judge's reply was no verdict.
    Misgraded {
        reply: String,
        problem: String,
        usage: Usage,
    },
    Faulted {
        cause: String,
        retry_at: Timestamp,
    },
    Ended(Ending),
    /// A dead run was retried. Its generation rises, and its limits start again.
    Reopened {
        by: String,
    },
}

impl Fact {
    /// What a model was paid for this. Such a fact is stored before anything slow begins.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied(Reply { usage, .. })
            | Self::Screened { usage, .. }
            | Self::Graded { usage, .. }
            | Self::Misgraded { usage, .. } => Some(*usage),
            Self::Started { .. }
            | Self::Authorized
            | Self::Admitted
            | Self::Pinned { .. }
            | Self::ToolReturned { .. }
            | Self::Told { .. }
            | Self::Attempted { .. }
            | Self::Faulted { .. }
            | Self::Ended(_)
            | Self::Reopened { .. } => None,
        }
    }
}

/// A file's whole content after a tool wrote to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub content: Arc<str>,
}

/// A run's own copy of each file that it wrote, by path.
pub type Changes = BTreeMap<String, Arc<str>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    pub id: String,
    pub pass: bool,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub stop: Stop,
    /// What the requester is told. `None` is silence.
    pub reply: Option<String>,
}
