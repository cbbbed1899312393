//! What the journal records about a run. These types are the stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Changes, CommandRecord, Pin, Pull, Push, Status, Stop, Withheld};
use crate::controller::Weighing;
use crate::conversation::{Attachment, Reply, ToolResult, Turn, Usage};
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
    /// `pull` is the pull request that the thread's earlier runs made or added to.
    Started {
        harness: HarnessId,
        earlier: Vec<Turn>,
        pull: Option<Pull>,
    },
    /// The author may ask this agent for work.
    Authorized,
    /// As `Authorized`, with more for the model to know. The thread's requests up to `merged` share this run.
    Framed {
        context: String,
        merged: Option<u64>,
    },
    /// The thread is under its hourly cap.
    Admitted,
    Screened {
        is_request: bool,
        reason: String,
        usage: Usage,
    },
    Attached(Vec<Attachment>),
    Pinned(Pin),
    Replied(Reply),
    /// An engine made a whole attempt, or this is how it failed.
    EngineRan {
        answer: Result<String, String>,
        changes: Changes,
        commands: Vec<CommandRecord>,
        usage: Usage,
    },
    /// The next call is about to run. With no result after this, its outcome is unknown.
    Began,
    ToolReturned {
        result: ToolResult,
        changes: Changes,
        commands: Vec<CommandRecord>,
    },
    /// The daemon spoke to the model: a warning, or feedback. With that, the files may go back to an attempt's.
    Told {
        text: String,
        restored: Option<usize>,
    },
    /// The model's last reply is an attempt, and this is what it changed.
    Attempted {
        diff: String,
    },
    /// Some of the attempt's grades, or the last of them.
    Graded {
        grades: Vec<Grade>,
        commands: Vec<CommandRecord>,
        usage: Usage,
        is_last: bool,
    },
    /// The judge's reply was no verdict.
    Misgraded {
        reply: String,
        problem: String,
        usage: Usage,
    },
    /// The controller's decision on an attempt that fell short, with attempts left.
    Weighed(Weighing),
    /// The attempt is on a scratch branch, for GitHub's checks.
    Submitted(Push),
    Waiting {
        until: Timestamp,
        why: String,
    },
    Faulted {
        cause: String,
        retry_at: Timestamp,
        /// What an engine had used when it asked for a later try.
        usage: Usage,
    },
    /// The fallback model takes over, from the start of the current attempt.
    FellBack {
        cause: String,
    },
    /// There will be no more attempts, and the best is about to be pushed.
    Decided(Stop),
    /// The branch had moved. This is the best attempt carried over, as a new one on a new commit.
    Rebased {
        commit: String,
        changes: Changes,
        diff: String,
    },
    Pushed(Push),
    Withheld(Withheld),
    Proposed(Pull),
    Ended(Ending),
    /// A dead run was retried. Its generation rises, and its limits start again.
    Reopened {
        by: String,
    },
}

impl Fact {
    /// What a model was paid for this.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied(Reply { usage, .. })
            | Self::Faulted { usage, .. }
            | Self::EngineRan { usage, .. }
            | Self::Screened { usage, .. }
            | Self::Graded { usage, .. }
            | Self::Misgraded { usage, .. } => Some(*usage),
            _ => None,
        }
    }

    /// Whether it must be stored before anything slow begins: it was dear, or it announces an effect outside.
    pub fn is_precious(&self) -> bool {
        match self {
            Self::Screened { .. }
            | Self::Replied(_)
            | Self::EngineRan { .. }
            | Self::Weighed(_)
            | Self::Began
            | Self::FellBack { .. }
            | Self::Graded { .. }
            | Self::Misgraded { .. }
            | Self::Submitted(_)
            | Self::Decided(_)
            | Self::Rebased { .. }
            | Self::Pushed(_) => true,
            Self::ToolReturned { commands, .. } => !commands.is_empty(),
            Self::Started { .. }
            | Self::Authorized
            | Self::Framed { .. }
            | Self::Admitted
            | Self::Attached(_)
            | Self::Pinned(_)
            | Self::Told { .. }
            | Self::Attempted { .. }
            | Self::Waiting { .. }
            | Self::Faulted { .. }
            | Self::Withheld(_)
            | Self::Proposed(_)
            | Self::Ended(_)
            | Self::Reopened { .. } => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    pub id: String,
    pub outcome: Outcome,
    /// What it adds to the attempt's error.
    pub error: f64,
    pub reason: String,
    /// The end of a failed command's or check's output, for the agent.
    pub output: String,
    pub base_was_red: bool,
    /// It failed without showing how badly, as a broken build does. The criterion's worst count in any attempt
    /// is then added to its error, so that it never looks better than one that was counted.
    pub is_uncounted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// It does not apply to this attempt.
    Skipped,
    /// It applies, and was not worth its cost. It counts as failed.
    NotReached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub stop: Stop,
    /// What the requester is told. `None` is silence.
    pub reply: Option<String>,
}
