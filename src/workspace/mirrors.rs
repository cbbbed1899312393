//! The bare copies of remote repositories that this machine keeps in `data_dir`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use moka::future::Cache;
use ratchetd_core::event::RepoName;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::git;

pub struct Mirrors {
    folder: PathBuf,
    locks: Cache<PathBuf, Arc<Mutex<()>>>,
}

impl Mirrors {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("mirrors"),
            locks: Cache::builder().build(),
        }
    }

    pub fn path_of(&self, repo: &RepoName) -> PathBuf {
        self.folder.join(format!("{repo}.git").to_lowercase())
    }

    /// Names the mirror of a repository that is not on the forge. It cannot collide, because no owner's name starts with a dot.
    pub fn path_of_url(&self, url: &str) -> PathBuf {
        self.folder.join(format!(".others/{}.git", digest(&[url])))
    }

    /// Creates an empty mirror, unless there is one.
    pub async fn create(&self, mirror: &Path) -> Result<(), Fault> {
        let _lock = self.lock(mirror).await;
        if !mirror.join("objects/pack").exists() {
            tokio::fs::create_dir_all(mirror)
                .await
                .map_err(|error| Fault::transient(format!("cannot create a mirror: {error}")))?;
            git::run(mirror, &["init", "--quiet", "--bare", "--template="]).await?;
        }
        Ok(())
    }

    /// Locks a mirror, so that only one command changes its references at a time.
    pub async fn lock(&self, mirror: &Path) -> OwnedMutexGuard<()> {
        let lock = self
            .locks
            .get_with_by_ref(mirror, async { Arc::default() })
            .await;
        lock.lock_owned().await
    }
}
