//! Finds commits, in a local repository or in the mirror of a remote one, and caches what was read from them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use moka::future::Cache;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;

use super::base::{Base, Submodules, Tree, View};
use super::git;
use super::mirrors::Mirrors;
use super::remote::Remote;
use crate::ports::Forge;

const CACHED_FILE_NAMES: u64 = 500_000;
const CACHED_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub enum Source<'a> {
    Local(&'a Path),
    Forge(Remote<'a>),
}

pub struct Repositories {
    pub(super) mirrors: Mirrors,
    trees: Cache<String, Arc<Tree>>,
    blobs: Cache<String, Bytes>,
    /// These expire, so that one that was missing is asked for again.
    pub(super) submodules: Cache<String, Submodules>,
}

impl Repositories {
    pub fn new(data_dir: &Path) -> Self {
        let weight = |size: usize| u32::try_from(size).unwrap_or(u32::MAX).saturating_add(100);
        Self {
            mirrors: Mirrors::new(data_dir),
            trees: Cache::builder()
                .weigher(move |_, tree: &Arc<Tree>| weight(tree.files.len()))
                .max_capacity(CACHED_FILE_NAMES)
                .build(),
            submodules: Cache::builder()
                .max_capacity(100)
                .time_to_live(Duration::from_secs(300))
                .build(),
            blobs: Cache::builder()
                .weigher(move |_, blob: &Bytes| weight(blob.len()))
                .max_capacity(CACHED_BYTES)
                .build(),
        }
    }

    pub fn remote<'a>(&'a self, client: &'a dyn Forge, repo: Repository) -> Remote<'a> {
        Remote::new(client, repo, &self.mirrors)
    }

    /// Returns the commit at the head of `branch` now, or of the default one.
    pub async fn head(&self, source: &Source<'_>, branch: Option<&str>) -> Result<String, Fault> {
        let reference = match branch {
            Some(branch) => format!("refs/heads/{branch}"),
            None => "HEAD".to_owned(),
        };
        let path = match source {
            Source::Forge(remote) => {
                return Ok(remote.tip(&reference).await?.require(&reference)?.0);
            }
            Source::Local(path) => path,
        };
        if branch.is_none()
            && let Some(commit) = loose_head(path)
        {
            return Ok(commit);
        }
        let revision = format!("{reference}^{{commit}}");
        let commit = git::run(path, &["rev-parse", "--verify", &revision]).await?;
        Ok(commit.trim().to_owned())
    }

    /// Opens all the files of a commit on a forge.
    pub async fn open_whole(&self, remote: &Remote<'_>, commit: &str) -> Result<Base, Fault> {
        self.open(&Source::Forge(remote.clone()), commit, View::default())
            .await
    }

    pub async fn open(
        &self,
        source: &Source<'_>,
        commit: &str,
        view: View<'_>,
    ) -> Result<Base, Fault> {
        let (repository, remote) = match source {
            Source::Local(path) => (path.to_path_buf(), None),
            Source::Forge(remote) => (remote.mirror.clone(), Some(remote.repo.clone())),
        };
        let list = async {
            let arguments = ["ls-tree", "-r", "-l", "-z", "--full-tree", commit];
            let listing = match (git::run(&repository, &arguments).await, source) {
                // The run began on another machine.
                (Err(_), Source::Forge(remote)) => {
                    remote.fetch(commit, commit).await?;
                    git::run(&repository, &arguments).await?
                }
                (listing, _) => listing?,
            };
            let tree = Tree::parse(&listing, &view);
            Ok::<_, Fault>(Arc::new(tree))
        };
        let key = format!("{commit} {repository:?} {view:?}");
        let tree = self
            .trees
            .try_get_with(key, Box::pin(list))
            .await
            .map_err(Arc::unwrap_or_clone)?;
        Ok(Base {
            repository,
            remote,
            is_submodule: false,
            commit: commit.to_owned(),
            prefix: view.prefix,
            tree,
            blobs: self.blobs.clone(),
        })
    }
}

/// Reads the head from git's files, if they have the default layout. Starting git would cost more than the rest of a
/// short run.
fn loose_head(repository: &Path) -> Option<String> {
    let read = |name: &str| std::fs::read_to_string(repository.join(".git").join(name)).ok();
    let commit = read(read("HEAD")?.strip_prefix("ref: ")?.trim())?
        .trim()
        .to_owned();
    hex::decode(&commit)
        .is_ok_and(|id| matches!(id.len(), 20 | 32))
        .then_some(commit)
}
