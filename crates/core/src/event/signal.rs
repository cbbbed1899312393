//! Signals, which are addressed to a run that exists already and skip the queue.

use serde::{Deserialize, Serialize};

use super::{Request, Timestamp};
use crate::command::ThreadCommand;
use crate::id::{QuestionId, RunId};

/// A signal is about one generation of one run. It does nothing once that generation is past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub run: RunId,
    /// The request's sequence in the inbox.
    pub request: u64,
    pub generation: u32,
    pub kind: SignalKind,
    pub by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    Cancel,
    /// Cancels without a message, because another run's reply tells of it.
    Withdraw,
    Answer(Answer),
    /// Reopens a dead run as its next generation.
    Retry,
}

/// A command as it is stored, for a worker to authorize and carry out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredCommand {
    #[serde(rename = "order")]
    pub command: ThreadCommand,
    /// The message, as the request that it would have been.
    pub message: Request,
    /// The thread's last request at the time. A later one is not stopped.
    pub newest: u64,
}

/// What a person said to a run's question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub question: QuestionId,
    pub verdict: Verdict,
    pub note: String,
    pub by: String,
    pub at: Timestamp,
    /// The inbox sequence of the message that it came in, which then makes no run of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Rejected,
    /// The person answered in words, which are the note.
    Said,
    /// Nobody answered in time.
    Expired,
}

impl Answer {
    /// This stands for the person when the time ran out.
    pub const CLOCK: &str = "the time-out";

    /// Completes a sentence that begins "It was".
    pub fn describe(&self) -> String {
        let note = if self.note.is_empty() {
            String::new()
        } else {
            format!(": {}", self.note)
        };
        match self.verdict {
            Verdict::Approved => format!("approved by {}{note}", self.by),
            Verdict::Rejected => format!("rejected by {}{note}", self.by),
            Verdict::Said => format!("answered by {}{note}", self.by),
            Verdict::Expired => "not answered in time".to_owned(),
        }
    }
}
