//! A forge as the origin of a request.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conversation, Destination, Repository, Timestamp};

/// This stands for the author when a check has failed. It is not a valid login, so no person can have it.
pub const CHECKS: &str = "(checks)";

/// Something that happened on an issue or a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForgeEvent {
    pub repo: Repository,
    pub number: u64,
    pub on_pull_request: bool,
    pub id: u64,
    pub kind: ForgeEventKind,
    pub author: String,
    /// The author must have at least this permission.
    pub permission: Permission,
    /// The issue or the pull request was opened by somebody who belongs to the repository.
    pub is_subject_ours: bool,
}

impl ForgeEvent {
    pub fn conversation(&self) -> Conversation {
        let line_comment = match self.kind {
            ForgeEventKind::Line { root } => Some(root),
            ForgeEventKind::Conversation
            | ForgeEventKind::Review
            | ForgeEventKind::Push { .. }
            | ForgeEventKind::Issue { .. }
            | ForgeEventKind::FailedCheck { .. }
            | ForgeEventKind::Conflict { .. } => None,
        };
        Conversation {
            repo: self.repo.clone(),
            number: self.number,
            line_comment,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForgeEventKind {
    Conversation,
    /// A comment on a line of a diff. Replies go under `root`, the first comment on that line.
    Line {
        root: u64,
    },
    Review,
    /// The pull request was pushed to. It counts if `head` is still the head at `settled_at`.
    Push {
        head: String,
        settled_at: Timestamp,
    },
    /// The issue was opened, or was given this label.
    Issue {
        label: Option<String>,
    },
    /// A check failed. It counts if `head` is still the head.
    FailedCheck {
        head: String,
    },
    /// Our own pull request conflicts with its base. It counts if `head` is still the head.
    Conflict {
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

/// A pull request that was merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergedPull {
    pub repo: Repository,
    pub number: u64,
    /// The branch that it was merged into.
    pub base: String,
    /// The agent has no repository of its own, so the run works on `base`.
    pub is_workspace: bool,
    /// It came from a fork, or from somebody who does not belong to the repository.
    pub is_from_outside: bool,
    pub to: Option<Destination>,
}
