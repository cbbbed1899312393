//! GitHub as the origin of a request.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Repository, Timestamp};
use crate::message::Destination;

/// Stands for the author when a check has failed. No login can be this.
pub const CHECKS: &str = "(checks)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForgeEvent {
    pub repo: Repository,
    pub number: u64,
    pub on_pull_request: bool,
    pub id: u64,
    pub kind: ForgeEventKind,
    pub author: String,
    /// The least that the author must have.
    pub permission: Permission,
    /// The issue or the pull request was opened by somebody who belongs to the repository.
    pub is_subject_ours: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForgeEventKind {
    Conversation,
    /// On a line of a diff. Replies go under `root`, the first comment on that line.
    Line {
        root: u64,
    },
    Review,
    /// No comment, but a push to the pull request. It counts if `head` is still the head at `settled_at`.
    Push {
        head: String,
        settled_at: Timestamp,
    },
    /// No comment, but the issue was opened, or was given this label.
    Issue {
        label: Option<String>,
    },
    /// No comment, but a check failed. It counts if `head` is still the head.
    FailedCheck {
        head: String,
    },
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Read,
    #[default]
    Write,
    Admin,
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

/// A branch whose head failed a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RedBranch {
    pub repo: Repository,
    pub name: String,
    pub head: String,
    pub to: Option<Destination>,
}
