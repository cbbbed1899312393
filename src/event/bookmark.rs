//! How far a source of events has been read.

use serde::{Deserialize, Serialize};

use super::Timestamp;

/// How far a channel's or a repository's history has been searched for events that never arrived.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// When the agent first listened there. Nothing earlier is ever replayed.
    pub began: Timestamp,
    pub read_to: Timestamp,
}

/// How far a mail folder has been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailCursor {
    /// The folder's `UIDVALIDITY`, without which `next_uid` means nothing.
    pub validity: u32,
    pub next_uid: u32,
    pub times: Bookmark,
}
