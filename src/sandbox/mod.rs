//! Runs the commands of agents and operators, and records what happened.
//!
//! Use [`Runner`] for a command that an agent, a repository or the configuration chose. It is confined, limited and
//! redacted. Use [`Unconfined`] for a command that a person gave on their own command line. For a fixed program that
//! ratchetd itself needs, such as `tar`, use [`crate::os::process`].
//!
//! Both runners describe the command in a [`protocol::CommandSpec`], and pass that to [`execution::execute`]. That
//! starts a [`supervisor`], which is this same program in a new process. The supervisor confines the command, enforces
//! its limits, and kills its whole process tree when the command ends or the daemon goes away.
//!
//! A confined command's only way out is the [`proxy`], which passes requests to the hosts that it was granted, and
//! hands requests for [`packages`] to a gateway. A caller can also give a command an [`Endpoint`], which
//! is an HTTP server in the daemon.

mod capture;
mod copies;
mod endpoint;
mod environment;
mod execution;
mod folders;
#[cfg(test)]
mod fuzz;
mod gap;
mod network;
mod packages;
mod past;
mod protocol;
mod proxy;
mod runner;
mod supervisor;
mod traffic;
mod unconfined;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use capture::MAX_FULL_OUTPUT_BYTES;
pub use copies::Copies;
pub use endpoint::Endpoint;
pub use environment::{find_program, folder_entries, own_program, toolchain_fingerprint};
pub use execution::{Connections, Finished, Pipes, new_record};
pub use folders::{CommandFolders, FOLDERS};
pub use gap::Gap;
pub use packages::{DownloadQuota, Mirrors};
pub use past::Past;
pub use protocol::HELPER_ARGUMENT;
pub use runner::{Job, Runner};
pub use supervisor::helper_main;
pub use traffic::TrafficLog;
pub use unconfined::Unconfined;

/// Locks `mutex`, even if a thread panicked while holding it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
