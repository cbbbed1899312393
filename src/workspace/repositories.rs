//! Finds commits, in a local repository or in the mirror of a remote one, and caches what was read from them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use moka::future::Cache;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::RepoPath;
use ratchetd_core::id::digest;
use ratchetd_core::run::Mode;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Remote;
use super::attributes::is_attributes_file;
use super::git::{self, Blobs};
use super::submodules::Submodules;
use crate::ports::Forge;

const CACHED_FILE_NAMES: u64 = 500_000;
const CACHED_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub enum Source<'a> {
    Local(&'a Path),
    Forge(Remote<'a>),
}

/// Which of a commit's files are seen, and where.
#[derive(Debug, Default)]
pub struct View<'a> {
    pub prefix: String,
    /// If this lists any folders, only those and the files at the top are seen.
    pub paths: &'a [RepoPath],
}

pub fn is_in_view(paths: &[RepoPath], path: &str) -> bool {
    paths.is_empty()
        || !path.contains('/')
        || paths.iter().any(|folder| folder.relative(path).is_some())
}

pub struct Repositories {
    mirrors: PathBuf,
    turns: Cache<PathBuf, Arc<Mutex<()>>>,
    trees: Cache<String, Arc<Tree>>,
    blobs: Cache<String, Bytes>,
    /// These expire, so that one that was missing is asked for again.
    pub(super) submodules: Cache<String, Submodules>,
}

#[derive(Default)]
pub(super) struct Tree {
    pub files: BTreeMap<String, Node>,
    /// The folders at the top that hold files outside the view.
    pub partly_hidden: BTreeSet<String>,
    /// This maps each submodule's path to its commit.
    pub submodules: BTreeMap<String, String>,
    pub attribute_files: Vec<String>,
}

pub(super) struct Node {
    /// A submodule has no mode.
    pub mode: Option<Mode>,
    pub size: usize,
    pub id: String,
}

/// One commit's files.
#[derive(Clone)]
pub struct Base {
    pub(super) repository: PathBuf,
    /// This is set if the repository is on a forge.
    pub(super) remote: Option<Repository>,
    pub(super) commit: String,
    pub(super) prefix: String,
    pub(super) is_submodule: bool,
    pub(super) tree: Arc<Tree>,
    blobs: Cache<String, Bytes>,
}

impl Repositories {
    pub fn new(data_dir: &Path) -> Self {
        let weight = |size: usize| u32::try_from(size).unwrap_or(u32::MAX).saturating_add(100);
        Self {
            mirrors: data_dir.join("mirrors"),
            turns: Cache::builder().build(),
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
        Remote {
            client,
            mirror: self
                .mirrors
                .join(format!("{}.git", repo.name).to_lowercase()),
            repo,
            repositories: self,
        }
    }

    /// Names the mirror of a repository that is not on the forge. It cannot collide, because no owner's name starts with a dot.
    pub(super) fn mirror_of(&self, url: &str) -> PathBuf {
        self.mirrors.join(format!(".others/{}.git", digest(&[url])))
    }

    pub(super) async fn create_mirror(&self, mirror: &Path) -> Result<(), Fault> {
        let _turn = self.turn(mirror).await;
        if !mirror.join("objects/pack").exists() {
            tokio::fs::create_dir_all(mirror)
                .await
                .map_err(|error| Fault::transient(format!("cannot create a mirror: {error}")))?;
            git::run(mirror, &["init", "--quiet", "--bare", "--template="]).await?;
        }
        Ok(())
    }

    /// Locks a mirror, so that only one command changes its references at a time.
    pub(super) async fn turn(&self, mirror: &Path) -> OwnedMutexGuard<()> {
        self.turns
            .get_with_by_ref(mirror, async { Arc::default() })
            .await
            .lock_owned()
            .await
    }

    /// Returns the commit at the head of `branch` now, or of the default one.
    pub async fn head(&self, source: &Source<'_>, branch: Option<&str>) -> Result<String, Fault> {
        let reference = branch.map_or_else(
            || "HEAD".to_owned(),
            |branch| format!("refs/heads/{branch}"),
        );
        match source {
            Source::Forge(remote) => Ok(remote.tip(&reference).await?.require(&reference)?.0),
            Source::Local(path) => match loose_head(path).filter(|_| branch.is_none()) {
                Some(commit) => Ok(commit),
                None => Ok(git::run(
                    path,
                    &["rev-parse", "--verify", &format!("{reference}^{{commit}}")],
                )
                .await?
                .trim()
                .to_owned()),
            },
        }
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
            let mut tree = Tree::default();
            for (path, node) in listing.split('\0').filter_map(parse_node) {
                if is_in_view(view.paths, path) {
                    let path = format!("{}{path}", view.prefix);
                    if node.mode.is_none() {
                        tree.submodules.insert(path.clone(), node.id.clone());
                    } else if is_attributes_file(&path) {
                        tree.attribute_files.push(path.clone());
                    }
                    tree.files.insert(path, node);
                } else {
                    tree.partly_hidden
                        .extend(path.split('/').next().map(str::to_owned));
                }
            }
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

/// Parses one line of `ls-tree -l`: mode, type, ID and size, then a tab and the path. A crafted tree can hold paths
/// that git itself would refuse to check out, and those are left out.
fn parse_node(line: &str) -> Option<(&str, Node)> {
    let (fields, path) = line.split_once('\t')?;
    let [mode, _, id, size] = fields
        .split_whitespace()
        .collect::<Vec<_>>()
        .try_into()
        .ok()?;
    let mode = [Mode::Regular, Mode::Executable, Mode::Link]
        .into_iter()
        .find(|known| known.in_git() == mode);
    let is_plain = !path.contains(char::is_control)
        && !path
            .split('/')
            .any(|part| matches!(part, "" | "." | "..") || part.eq_ignore_ascii_case(".git"));
    is_plain.then(|| {
        (
            path,
            Node {
                mode,
                size: size.parse().unwrap_or(0),
                id: id.to_owned(),
            },
        )
    })
}

impl Base {
    /// Lists the files, without submodules.
    pub(super) fn files(&self) -> impl Iterator<Item = (&str, &Node, Mode)> {
        self.tree.files.iter().filter_map(file_of)
    }

    pub(super) fn file(&self, path: &str) -> Option<(&str, &Node, Mode)> {
        file_of(self.tree.files.get_key_value(path)?)
    }

    pub(super) async fn read(&self, node: &Node) -> Result<Bytes, Fault> {
        let read = async { self.read_many([node])?.next().await };
        self.blobs
            .try_get_with_by_ref(&node.id, Box::pin(read))
            .await
            .map_err(Arc::unwrap_or_clone)
    }

    pub(super) fn read_many<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a Node>,
    ) -> Result<Blobs, Fault> {
        Blobs::read(
            &self.repository,
            nodes.into_iter().map(|node| node.id.as_str()),
        )
    }
}

fn file_of<'a>((path, node): (&'a String, &'a Node)) -> Option<(&'a str, &'a Node, Mode)> {
    Some((path, node, node.mode?))
}
