//! A change that has won its trial, and waits for a person. These fields are public.

use serde::{Deserialize, Serialize};

use super::{Comparison, Finding, Kind, Tried};
use crate::event::Timestamp;
use crate::id::ThreadId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: String,
    pub agent: String,
    pub made_at: Timestamp,
    pub state: State,
    pub finding: Finding,
    /// Those of the finding's runs, which retention keeps.
    pub threads: Vec<ThreadId>,
    /// The proposer's.
    pub reason: String,
    pub change: Change,
    /// On the cases that confirmed it.
    pub trial: Comparison,
    pub tried: Vec<Tried>,
    /// The hash of the files that it was tried against.
    pub against: String,
    pub pull_request: Option<String>,
    pub decided_by: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    /// The files have changed since. It is stored as open.
    Stale,
    Accepted,
    Rejected,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// A file that does not exist is empty.
    Edit {
        file: String,
        before: String,
        after: String,
    },
    Memory {
        scope: String,
        text: String,
    },
}

impl Change {
    pub fn diff(&self) -> String {
        match self {
            Self::Edit {
                file,
                before,
                after,
            } => {
                let diff = similar::TextDiff::from_lines(before, after);
                diff.unified_diff()
                    .header(&format!("a/{file}"), &format!("b/{file}"))
                    .to_string()
            }
            Self::Memory { scope, text } => {
                format!("--- /dev/null\n+++ memory of {scope}\n@@ -0,0 +1 @@\n+{text}\n")
            }
        }
    }
}

impl Proposal {
    /// It is measured by agreement with people, and never by passes.
    pub fn is_for_rubric(&self) -> bool {
        self.finding.kind == Kind::JudgeDisagrees
    }

    /// Whether the runs that it cites are still wanted.
    pub fn pins_runs(&self) -> bool {
        matches!(self.state, State::Open | State::Accepted)
    }
}
