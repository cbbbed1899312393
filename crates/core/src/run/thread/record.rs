//! One append to a thread's journal, with all that has to be done once it is stored.

use serde::{Deserialize, Serialize};

use super::{DeadLetter, Effect, Head, Outline};
use crate::id::ThreadId;
use crate::message::Outgoing;
use crate::run::{Entry, FIRST_FORMAT, Question};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// This is random for each writer, so that one whose append timed out can tell whether it was stored.
    pub writer: u32,
    /// The sequence of the record that it follows, by which one that the store lost is noticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<u64>,
    /// The thread's whole bookkeeping, as of this record.
    pub head: Head,
    pub entries: Vec<Entry>,
    /// These are copied to the outbox once this record is stored, and never before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Outgoing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letter: Option<DeadLetter>,
    /// A question to add to the list of open questions.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "asking")]
    pub new_question: Option<OpenQuestion>,
    /// The outline of a run that this record ends or reopens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<Outline>,
    /// The ID of the dead letter of a run that this record reopens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleared_letter: Option<String>,
    /// What the run that this record ends leaves behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
}

impl Record {
    /// The oldest version of the stored format that can hold this record.
    pub fn format(&self) -> u32 {
        let formats = self.entries.iter().map(|entry| entry.v);
        formats.max().unwrap_or(FIRST_FORMAT)
    }
}

/// An open question, with what it takes to find its run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenQuestion {
    pub question: Question,
    pub thread: ThreadId,
    /// The sequence of the run's request in the inbox.
    pub request: u64,
    pub generation: u32,
    pub requester: String,
}
