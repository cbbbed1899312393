//! Where in a repository a run works, and where its change went.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::RepoName;
use crate::run::BaseMerge;

/// Every branch that the daemon creates starts with this.
pub const BRANCH_PREFIX: &str = "ratchetd/";

/// The commits that a run sees. They stay the same when their branches move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub commit: String,
    /// The head of the default branch, or of the agent's `base`. Set-up and checks are read from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<String>,
    /// This is `None` for a local repository, to which nothing is published.
    pub remote: Option<Remote>,
    /// The commit of each of `read_repos`, by name.
    pub read: BTreeMap<String, String>,
}

/// Where on a forge a run's change can be published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub repo: RepoName,
    pub default_branch: String,
    /// What a new pull request would be merged into.
    pub base: String,
    /// The open pull request whose head the commit is.
    pub pull: Option<Pull>,
    /// Where our own pull request left its base. Its earlier commits are ours, so their faults are not old ones.
    pub branch_point: Option<String>,
    /// This is set if the run merges the base into the pull request. The commit is then the base's head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<Box<BaseMerge>>,
}

/// A pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    pub repo: RepoName,
    pub number: u64,
    pub url: String,
    pub branch: String,
    pub base: String,
    pub is_fork: bool,
    pub is_draft: bool,
}

impl Pull {
    pub fn is_ours(&self) -> bool {
        !self.is_fork && self.branch.starts_with(BRANCH_PREFIX)
    }
}

/// What people did with a pull request, which is the best evidence on the runs behind it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    pub commit: String,
    pub branch: String,
}

/// Why a change was not pushed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    /// The pull request is a person's, and nobody asked for a change.
    Unasked,
    Fork,
    DefaultBranch,
    /// It fell short, and a commit on a pull request cannot be marked as a draft.
    Unmet,
    /// It fell short, and `on_unmet` says to keep it back.
    ByPolicy,
    HoldsSecret,
    Closed,
    Conflict {
        path: String,
    },
    /// The branch moved again after every rebase.
    KeepsMoving,
    Refused {
        reason: String,
    },
}
