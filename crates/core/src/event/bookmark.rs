//! How far a source of events has been read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Timestamp;

/// How far a channel's or a repository's history has been searched for events that never arrived.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// When the agent first listened there. Nothing earlier is ever replayed.
    pub began: Timestamp,
    pub read_to: Timestamp,
}

/// An agent's `[on]` table as it was written, now and before its recent edits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TriggerLog {
    pub current: Value,
    /// Each earlier table, with the time at which it was replaced. The oldest comes first.
    pub past: Vec<(Timestamp, Value)>,
}

/// How far a mail folder has been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailCursor {
    /// This is the folder's `UIDVALIDITY`, without which `next_uid` means nothing.
    pub validity: u32,
    pub next_uid: u32,
    pub times: Bookmark,
}
