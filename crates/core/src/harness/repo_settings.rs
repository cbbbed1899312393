//! How one repository is set up and checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Command, Globs, RepoPath, Setup};

/// The file at the top of a repository in which it describes itself.
pub const REPOSITORY_FILE: &str = ".ratchetd.toml";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepoSettings {
    pub setup: Option<Setup>,
    /// The checks, by the name with which a criterion refers to them.
    pub checks: BTreeMap<String, RepoCheck>,
}

impl RepoSettings {
    pub fn has_grants(&self) -> bool {
        self.setup.as_ref().is_some_and(Setup::has_grants)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepoCheck {
    pub command: Command,
    pub cwd: RepoPath,
    /// If there are any globs, the check applies only when a matching file changed.
    pub paths: Globs,
}
