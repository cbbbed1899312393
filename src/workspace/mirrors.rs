//! The bare copies of remote repositories that this machine keeps in `data_dir`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use moka::future::Cache;
use ratchetd_core::event::{RepoName, Service};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::git;

/// The worker, the outbox and the watcher of pull requests use the same mirrors, so the whole process shares the locks.
static LOCKS: LazyLock<Cache<PathBuf, Arc<Mutex<()>>>> = LazyLock::new(|| Cache::builder().build());

pub struct Mirrors {
    folder: PathBuf,
}

impl Mirrors {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.join("mirrors"),
        }
    }

    /// Each further forge has a folder that starts with a dot, which no owner's name on the default forge does. A colon
    /// would not do, because it separates the paths in some of git's variables.
    pub fn path_of(&self, repo: &RepoName) -> PathBuf {
        let path = match repo.forge() {
            Service::DEFAULT_FORGE => format!("{repo}.git"),
            forge => format!(".{}/{repo}.git", forge.id),
        };
        self.folder.join(path.to_lowercase())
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
        let lock = LOCKS
            .get_with_by_ref(mirror, async { Arc::default() })
            .await;
        lock.lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_forge_has_mirrors_of_its_own() {
        let mirrors = Mirrors::new(Path::new("data"));
        let path = |name: &str| mirrors.path_of(&name.to_owned().try_into().unwrap());
        assert_eq!(path("Acme/docs"), Path::new("data/mirrors/acme/docs.git"));
        assert_eq!(
            path("gitea:Acme/docs"),
            Path::new("data/mirrors/.gitea/acme/docs.git")
        );
    }
}
