//! The private `nats-server` of a `data_dir`, and how daemons and commands share it.
//!
//! Four file locks, which the kernel drops however a process ends:
//! - `daemon.lock` keeps a second daemon out.
//! - `server.lock` belongs to whoever runs the server. The server inherits it, so two never share the files.
//! - `guests.lock` is shared by commands on another's server. A command stops its own once they have left.
//! - `wanted.lock` is held by a daemon that waits for `server.lock`. A command then gives way at once.

mod binary;
mod fetch;
mod hang;
mod process;

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
pub use binary::{locate, require_supported};
pub use process::Endpoint;
use process::Server;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::Role;

/// The server names this folder itself.
const LIVE: &str = "jetstream";
const STAGED: &str = "restored";
const POLL: Duration = Duration::from_millis(10);
const SAY_WAITING_AFTER: Duration = Duration::from_secs(2);
/// Covers another process's first fetch of the server.
const GUEST_PATIENCE: Duration = Duration::from_secs(120);

pub struct DataDir {
    path: PathBuf,
    _daemon_lock: Option<File>,
}

impl DataDir {
    pub fn open(path: &Path, role: Role) -> anyhow::Result<Self> {
        let created = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path.join("nats"));
        created.with_context(|| {
            format!(
                "cannot create the data_dir {}; choose one that this user can write",
                path.display()
            )
        })?;
        let mut data_dir = Self {
            path: path.to_owned(),
            _daemon_lock: None,
        };
        if role == Role::Daemon {
            let lock = data_dir.lock_file("daemon.lock")?;
            if !try_lock(&lock)? {
                bail!(
                    "another ratchetd is already using the data_dir {}; stop it, or give this one its own",
                    path.display()
                );
            }
            data_dir._daemon_lock = Some(lock);
        }
        Ok(data_dir)
    }

    /// Takes the store of the stopped server in the data folder `other`.
    pub fn stage(&self, other: &Path) -> anyhow::Result<()> {
        let staged = self.path.join("nats").join(STAGED);
        if staged.exists() {
            std::fs::remove_dir_all(&staged)?;
        }
        Ok(std::fs::rename(other.join("nats").join(LIVE), staged)?)
    }

    fn lock_file(&self, name: &str) -> anyhow::Result<File> {
        let path = self.path.join(name);
        let file = File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(&path);
        file.with_context(|| {
            format!(
                "cannot open {}; run as the user who owns the data_dir",
                path.display()
            )
        })
    }
}

/// It lies within the server's own folder, so that it moves and goes with the streams that it is about.
pub fn witness_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("nats").join(LIVE).join("ratchetd-written")
}

pub fn is_staged(data_dir: &Path) -> bool {
    data_dir.join("nats").join(STAGED).exists()
}

/// The store that was in use is kept. After a crash between the two steps, the second is made next time.
fn swap_in_staged(folder: &Path) -> std::io::Result<()> {
    let (live, staged) = (folder.join(LIVE), folder.join(STAGED));
    if !staged.exists() {
        return Ok(());
    }
    if live.exists() {
        std::fs::rename(
            &live,
            folder.join(format!(
                "replaced-{}",
                chrono::Utc::now().format("%FT%H-%M-%S%.3f")
            )),
        )?;
    }
    std::fs::rename(staged, live)
}

fn try_lock(file: &File) -> std::io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub enum Private {
    Daemon(Server),
    /// A command's own server, kept by a task that stops it for a daemon, or once `leaving` is dropped.
    Host {
        leaving: oneshot::Sender<()>,
        keeper: JoinHandle<()>,
    },
    Guest {
        _seat: File,
    },
}

impl Private {
    pub async fn reach<C, E: std::error::Error + Send + Sync + 'static>(
        data_dir: &DataDir,
        server_bin: Option<&Path>,
        role: Role,
        connect: impl AsyncFn(Endpoint) -> Result<C, E>,
    ) -> anyhow::Result<(C, Self)> {
        let (folder, began) = (data_dir.path.join("nats"), Instant::now());
        let (server_lock, guests) = (
            data_dir.lock_file("server.lock")?,
            data_dir.lock_file("guests.lock")?,
        );
        let (wanted, mut has_said_so) = (data_dir.lock_file("wanted.lock")?, false);
        if role == Role::Daemon {
            wanted.lock()?;
        }
        while (role == Role::Command && is_locked(&wanted)) || !try_lock(&server_lock)? {
            if role == Role::Command && guests.try_lock_shared().is_ok() {
                if let Some(endpoint) = Endpoint::read(&folder)
                    && let Ok(client) = connect(endpoint).await
                {
                    return Ok((client, Self::Guest { _seat: guests }));
                }
                guests.unlock()?;
            }
            if role == Role::Command && began.elapsed() > GUEST_PATIENCE {
                bail!(
                    "the store in {} is in use and does not answer; look at the daemon's log",
                    folder.display()
                );
            }
            if began.elapsed() > SAY_WAITING_AFTER && !std::mem::replace(&mut has_said_so, true) {
                tracing::info!("waiting for another ratchetd process that has the store");
            }
            tokio::time::sleep(POLL).await;
        }
        swap_in_staged(&folder).context("cannot put the restored store in place")?;
        let (server, endpoint) =
            Server::start(binary::locate(server_bin).await?, folder, server_lock).await?;
        let client = connect(endpoint)
            .await
            .context("cannot connect to the private NATS server")?;
        wanted.unlock()?;
        let (leaving, has_left) = oneshot::channel();
        Ok(match role {
            Role::Daemon => (client, Self::Daemon(server)),
            Role::Command => (
                client,
                Self::Host {
                    leaving,
                    keeper: tokio::spawn(keep(server, has_left, guests, wanted)),
                },
            ),
        })
    }

    pub async fn leave(self) {
        match self {
            Self::Daemon(server) => server.stop().await,
            Self::Host { leaving, keeper } => {
                drop(leaving);
                keeper.await.ok();
            }
            Self::Guest { .. } => {}
        }
    }
}

/// The daemon's server takes the same port and token, so whoever was using this one just reconnects.
async fn keep(server: Server, has_left: oneshot::Receiver<()>, guests: File, wanted: File) {
    let unused = async {
        has_left.await.ok();
        while matches!(try_lock(&guests), Ok(false)) {
            tokio::time::sleep(POLL).await;
        }
    };
    let is_wanted = async {
        while !is_locked(&wanted) {
            tokio::time::sleep(10 * POLL).await;
        }
    };
    tokio::select! {
        () = unused => {}
        () = is_wanted => {}
    }
    server.stop().await;
}

fn is_locked(file: &File) -> bool {
    file.try_lock_shared().map(|()| file.unlock()).is_err()
}
