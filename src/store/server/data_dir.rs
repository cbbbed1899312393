//! The store's files in a `data_dir`: the locks, the live streams, and a restored store that waits to replace them.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::Role;

const SERVER_FOLDER: &str = "nats";
/// The server keeps its streams here, within its own folder. It chooses this name itself.
pub const LIVE_FOLDER: &str = "jetstream";
const STAGED_FOLDER: &str = "restored";

pub struct DataDir {
    path: PathBuf,
    _daemon_lock: Option<File>,
}

impl DataDir {
    /// Creates the folder if it is missing. For a daemon, it fails if another daemon is using the folder.
    pub fn open(path: &Path, role: Role) -> anyhow::Result<Self> {
        let mut data_dir = Self {
            path: path.to_owned(),
            _daemon_lock: None,
        };
        let created = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(data_dir.server_folder());
        created.with_context(|| {
            format!(
                "cannot create the data_dir {}; choose one that this user can write",
                path.display()
            )
        })?;
        if role == Role::Daemon {
            let lock = data_dir.open_lock_file("daemon.lock")?;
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

    /// Moves the store out of the data folder `other`, whose server must be stopped, to replace ours at the next start.
    pub fn stage(&self, other: &Path) -> anyhow::Result<()> {
        let staged = self.server_folder().join(STAGED_FOLDER);
        if staged.exists() {
            std::fs::remove_dir_all(&staged)?;
        }
        let source = other.join(SERVER_FOLDER).join(LIVE_FOLDER);
        Ok(std::fs::rename(source, staged)?)
    }

    /// Makes a staged store the live one, and keeps the old one beside it. After a crash between the two renames, the
    /// next call makes the second.
    pub(super) fn swap_in_staged(&self) -> std::io::Result<()> {
        let folder = self.server_folder();
        let live = folder.join(LIVE_FOLDER);
        let staged = folder.join(STAGED_FOLDER);
        if !staged.exists() {
            return Ok(());
        }
        if live.exists() {
            let now = chrono::Utc::now().format("%FT%H-%M-%S%.3f");
            std::fs::rename(&live, folder.join(format!("replaced-{now}")))?;
        }
        std::fs::rename(staged, live)
    }

    pub(super) fn server_folder(&self) -> PathBuf {
        self.path.join(SERVER_FOLDER)
    }

    pub(super) fn open_lock_file(&self, name: &str) -> anyhow::Result<File> {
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

/// The high-water marks are inside the live folder, so that they are moved and deleted along with their streams.
pub fn high_water_folder(data_dir: &Path) -> PathBuf {
    data_dir
        .join(SERVER_FOLDER)
        .join(LIVE_FOLDER)
        .join("ratchetd-written")
}

pub fn has_staged_store(data_dir: &Path) -> bool {
    data_dir.join(SERVER_FOLDER).join(STAGED_FOLDER).exists()
}

/// Takes an exclusive lock. Returns false if another process holds a lock on `file`.
pub fn try_lock(file: &File) -> std::io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
