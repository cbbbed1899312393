//! A change that has won its trial, and waits for a person. The fields are part of the JSON output.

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
    /// The threads of the finding's runs, which retention keeps.
    pub threads: Vec<ThreadId>,
    /// Why the proposer expects the change to help.
    pub reason: String,
    pub change: Change,
    /// The result on the cases that confirmed the change.
    pub trial: Comparison,
    /// The other candidates of the same search.
    pub tried: Vec<Tried>,
    /// The hash of the files that the change was tried against.
    pub against: String,
    pub pull_request: Option<String>,
    pub decided_by: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    /// The agent's files have changed since the trial. This state is derived: such a proposal is stored as open.
    Stale,
    Accepted,
    Rejected,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// An edit of a file in the agent's folder. A file that does not exist counts as empty.
    Edit {
        file: String,
        before: String,
        after: String,
    },
    /// A new entry in the agent's memory.
    Memory { scope: String, text: String },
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
    /// Whether it changes the rubric. Such a change is measured by the judge's agreement with people, never by passes.
    pub fn is_for_rubric(&self) -> bool {
        self.finding.kind == Kind::JudgeDisagrees
    }

    /// Whether the runs that it cites must still be kept.
    pub fn pins_runs(&self) -> bool {
        matches!(self.state, State::Open | State::Accepted)
    }
}
