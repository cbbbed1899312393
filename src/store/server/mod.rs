//! The private `nats-server` of a `data_dir`, and how daemons and commands share it.
//!
//! They coordinate through four file locks, which the kernel drops however a process ends:
//! - `daemon.lock` keeps a second daemon out.
//! - `server.lock` belongs to whoever runs the server. The server inherits it, so two never share the files.
//! - `guests.lock` is shared by commands on another process's server. A command stops its own once they have left.
//! - `wanted.lock` is held by a daemon that waits for `server.lock`. A command then gives way at once.

mod binary;
mod data_dir;
mod endpoint;
mod fetch;
mod hang;
mod process;
mod version;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
pub use binary::locate;
use data_dir::try_lock;
pub use data_dir::{DataDir, has_staged_store, high_water_folder};
pub use endpoint::Endpoint;
use process::Server;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
pub use version::require_supported;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LOG_WAITING_AFTER: Duration = Duration::from_secs(2);
/// A command waits this long for a server, which allows for another process's first download of the binary.
const COMMAND_WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// What kind of process is connecting.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A daemon has the `data_dir` to itself.
    Daemon,
    /// A command uses a daemon's private server, or starts one for as long as it needs it.
    Command,
}

/// This process's part in the private server.
pub enum PrivateServer {
    /// A daemon runs the server.
    Daemon(Server),
    /// A command runs the server. Its `task` stops the server for a daemon, or once `leaving` is dropped.
    Host {
        leaving: oneshot::Sender<()>,
        task: JoinHandle<()>,
    },
    /// A command uses another process's server.
    Guest { _guests_lock: File },
}

impl PrivateServer {
    /// Connects to the server of `data_dir`, after starting it if no other process has.
    pub async fn join_or_start<C, E: std::error::Error + Send + Sync + 'static>(
        data_dir: &DataDir,
        server_bin: Option<&Path>,
        role: Role,
        connect: impl AsyncFn(Endpoint) -> Result<C, E>,
    ) -> anyhow::Result<(C, Self)> {
        let folder = data_dir.server_folder();
        let started = Instant::now();
        let server_lock = data_dir.open_lock_file("server.lock")?;
        let guests_lock = data_dir.open_lock_file("guests.lock")?;
        let wanted_lock = data_dir.open_lock_file("wanted.lock")?;
        if role == Role::Daemon {
            wanted_lock.lock()?;
        }

        let is_command = role == Role::Command;
        let mut has_logged_waiting = false;
        while (is_command && is_locked(&wanted_lock)) || !try_lock(&server_lock)? {
            if is_command && guests_lock.try_lock_shared().is_ok() {
                if let Some(endpoint) = Endpoint::read(&folder)
                    && let Ok(client) = connect(endpoint).await
                {
                    return Ok((
                        client,
                        Self::Guest {
                            _guests_lock: guests_lock,
                        },
                    ));
                }
                guests_lock.unlock()?;
            }
            if is_command && started.elapsed() > COMMAND_WAIT_TIMEOUT {
                bail!(
                    "the store in {} is in use and does not answer; look at the daemon's log",
                    folder.display()
                );
            }
            if !has_logged_waiting && started.elapsed() > LOG_WAITING_AFTER {
                has_logged_waiting = true;
                tracing::info!("waiting for another ratchetd process that has the store");
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }

        data_dir
            .swap_in_staged()
            .context("cannot put the restored store in place")?;
        let binary = binary::locate(server_bin).await?;
        let (server, endpoint) = Server::start(binary, folder, server_lock).await?;
        let client = connect(endpoint)
            .await
            .context("cannot connect to the private NATS server")?;
        wanted_lock.unlock()?;
        if role == Role::Daemon {
            return Ok((client, Self::Daemon(server)));
        }
        let (leaving, has_left) = oneshot::channel();
        let task = tokio::spawn(host(server, has_left, guests_lock, wanted_lock));
        Ok((client, Self::Host { leaving, task }))
    }

    pub fn is_guest(&self) -> bool {
        matches!(self, Self::Guest { .. })
    }

    /// Stops the server if this process runs it. A command first waits for its guests to leave.
    pub async fn leave(self) {
        match self {
            Self::Daemon(server) => server.stop().await,
            Self::Host { leaving, task } => {
                drop(leaving);
                task.await.ok();
            }
            Self::Guest { .. } => {}
        }
    }
}

/// Keeps a command's server running until nobody uses it or a daemon wants the store. The daemon's server takes the
/// same port and token, so whoever was using this one just reconnects.
async fn host(
    server: Server,
    has_left: oneshot::Receiver<()>,
    guests_lock: File,
    wanted_lock: File,
) {
    let until_unused = async {
        has_left.await.ok();
        while matches!(try_lock(&guests_lock), Ok(false)) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let until_wanted = async {
        while !is_locked(&wanted_lock) {
            tokio::time::sleep(10 * POLL_INTERVAL).await;
        }
    };
    tokio::select! {
        () = until_unused => {}
        () = until_wanted => {}
    }
    server.stop().await;
}

/// Returns whether another process holds an exclusive lock on `file`.
fn is_locked(file: &File) -> bool {
    if file.try_lock_shared().is_err() {
        return true;
    }
    file.unlock().ok();
    false
}
