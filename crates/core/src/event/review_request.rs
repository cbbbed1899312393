//! A person's review as one request. A forge tells of each part apart, so a worker reads the whole.

use serde::{Deserialize, Serialize};

/// Says which review a request stands for, and which of its parts are meant for the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewRequest {
    pub id: u64,
    /// A part with one of these commands is for the agent.
    pub commands: Vec<String>,
    /// A part with only one of these is for another agent.
    pub other_commands: Vec<String>,
    /// A mention of our account stands for the agent's command.
    pub takes_mentions: bool,
    /// The agent opened the pull request, so a part with no command is for it too.
    pub takes_plain_words: bool,
    /// The part that made the request has no command.
    pub is_unasked: bool,
}

/// A review's summary, or one of its line comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewPart {
    /// It is `None` for the summary.
    pub line: Option<ReviewLine>,
    pub words: Result<String, LeftOut>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewLine {
    /// The comment's ID.
    pub id: u64,
    /// The ID of the first comment of its thread.
    pub root: u64,
    /// Says where it is, as in `src/lib.rs:10`.
    pub place: String,
}

/// Why the agent is not given a part of a review.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOut {
    /// It changed after it was written, perhaps by someone else.
    Edited,
    /// The review is too long for one run.
    NoRoom,
}
