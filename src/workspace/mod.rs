//! What a run sees of a repository: one commit, overlaid with the run's own copy of each file that it changed.
//!
//! The commit is read from git's objects and the copies live in the journal, so the file tools never touch the
//! file system, and any machine can take a run over. Only commands get real files, from a [`Shell`].
//!
//! | Modules | Job |
//! |---|---|
//! | `path`, `files`, `access` | Resolve a path, read files, and decide what an agent may change |
//! | `normalize`, `attributes`, `line_endings`, `diff` | Turn what was written into what git stores, and into a patch |
//! | `upstream`, `repositories`, `base`, `remote`, `mirrors`, `submodules`, `lfs`, `git` | Get commits and their content |
//! | `shell`, `environment`, `checkout`, `folders`, `skills` | Put the files on disk, install the project and run commands |
//! | `past` | Keep the future from a backtest's runs |
//! | `standalone` | Run hooks and MCP servers, which get no repository |
//! | `publish` | Push the best attempt and open its pull request |

mod access;
mod attributes;
mod base;
mod checkout;
mod diff;
mod environment;
mod files;
mod folders;
mod git;
mod lfs;
mod line_endings;
mod live;
mod log;
mod mirrors;
mod normalize;
mod past;
mod path;
pub mod publish;
mod remote;
mod repositories;
mod shell;
mod skills;
mod standalone;
mod submodules;
mod upstream;

pub use base::{Base, View};
pub use diff::{adds_secret, changed_files, changed_lines};
pub use environment::{Blame, Cache, CacheEntry};
pub use live::LiveCommand;
pub use log::LoggedCommit;
pub use normalize::{IN_LFS, Writer};
pub use past::{future_warnings, vendor_hosts};
pub use path::WorkspacePath;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::WorkspaceConfig;
use ratchetd_core::run::Changes;
pub use remote::signing::check_signing_key;
pub use remote::{Commit, Merged, Pushed, Remote};
pub use repositories::{Repositories, Source};
pub use shell::{Shell, ShellRequest, ShellResult, Shells};
pub use standalone::{Program, Served};
pub use upstream::Commits;
use upstream::Upstream;

/// The size of the largest file that a tool reads or writes, or that is read back after a command.
pub const MAX_FILE_BYTES: usize = 8 << 20;

pub struct Workspace<'a> {
    /// The run's repository, then its submodules, and then each repository that the run may only read. The list is
    /// empty for an agent that has no repository.
    pub bases: Vec<Base>,
    pub changes: &'a Changes,
    pub rules: &'a WorkspaceConfig,
    /// Whether the commit comes from a fork, whose code is not trusted.
    pub is_fork: bool,
    upstream: Option<Upstream<'a>>,
}

impl<'a> Workspace<'a> {
    /// Creates a workspace that has no repository.
    pub fn empty(rules: &'a WorkspaceConfig, changes: &'a Changes) -> Self {
        Self {
            bases: Vec::new(),
            changes,
            rules,
            is_fork: false,
            upstream: None,
        }
    }

    /// Returns the same commit with other changes.
    pub fn with<'b>(&self, changes: &'b Changes) -> Workspace<'b>
    where
        'a: 'b,
    {
        Workspace {
            bases: self.bases.clone(),
            changes,
            upstream: self.upstream.clone(),
            ..*self
        }
    }

    /// Returns the same changes on another commit.
    pub fn on(&self, base: Base) -> Self {
        Self {
            bases: vec![base],
            upstream: self.upstream.clone(),
            ..*self
        }
    }

    pub fn commit(&self) -> Option<&str> {
        self.base().map(|base| base.commit.as_str())
    }

    /// Returns the commit of the run's own repository.
    fn base(&self) -> Option<&Base> {
        self.bases.first()
    }

    fn submodule_bases(&self) -> impl Iterator<Item = &Base> {
        self.bases.iter().filter(|base| base.is_submodule)
    }

    /// Returns the commits whose files are written to disk for commands.
    fn checked_out(&self) -> impl Iterator<Item = &Base> {
        self.base().into_iter().chain(self.submodule_bases())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The model asked for something that cannot be done, and is told why.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Fault(#[from] Fault),
}

pub fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(reason.into()))
}
