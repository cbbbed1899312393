//! How one repository is set up and checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Command, Globs, RepoPath, Setup};

pub const REPOSITORY_FILE: &str = ".ratchetd.toml";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepoSettings {
    pub setup: Option<Setup>,
    /// By name.
    pub checks: BTreeMap<String, RepoCheck>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepoCheck {
    pub command: Command,
    pub cwd: RepoPath,
    /// It applies only if one of these changed.
    pub paths: Globs,
}
