//! Finds commits, in a local repository or in a mirror of a remote one, and caches what was read from them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use moka::future::Cache;
use tokio::sync::Mutex;

use super::git::{self, Blobs};
use crate::event::Repository;
use crate::fault::Fault;
use crate::id::digest;
use crate::services::github;

const CACHED_FILE_NAMES: u64 = 500_000;
const CACHED_BYTES: u64 = 32 << 20;

pub enum Source<'a> {
    Local(&'a Path),
    Github { client: &'a github::Client, repo: Repository, reference: String },
}

pub struct Repositories {
    mirrors: PathBuf,
    /// One fetch at a time for each mirror.
    fetches: Cache<PathBuf, Arc<Mutex<()>>>,
    trees: Cache<String, Arc<Tree>>,
    blobs: Cache<String, Bytes>,
}

type Tree = BTreeMap<String, Node>;

pub(super) struct Node {
    pub kind: Kind,
    pub size: usize,
    id: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    Link,
    Submodule,
}

/// One commit's files.
pub struct Base {
    repository: PathBuf,
    pub(super) tree: Arc<Tree>,
    blobs: Cache<String, Bytes>,
}

impl Repositories {
    pub fn new(data_dir: &Path) -> Self {
        let weight = |size: usize| u32::try_from(size).unwrap_or(u32::MAX).saturating_add(100);
        Self {
            mirrors: data_dir.join("mirrors"),
            fetches: Cache::builder().build(),
            trees: Cache::builder()
                .weigher(move |_, tree: &Arc<Tree>| weight(tree.len()))
                .max_capacity(CACHED_FILE_NAMES)
                .build(),
            blobs: Cache::builder()
                .weigher(move |_, blob: &Bytes| weight(blob.len()))
                .max_capacity(CACHED_BYTES)
                .build(),
        }
    }

    /// The commit at the head of `source` now.
    pub async fn head(&self, source: &Source<'_>) -> Result<String, Fault> {
        let name = match source {
            Source::Local(path) => match loose_head(path) {
                Some(commit) => return Ok(commit),
                None => "HEAD".to_owned(),
            },
            Source::Github { reference, .. } => self.fetch(source, reference).await?,
        };
        let commit =
            git::run(&self.location(source), &["rev-parse", "--verify", &format!("{name}^{{commit}}")])
                .await?;
        Ok(commit.trim().to_owned())
    }

    pub async fn open(&self, source: &Source<'_>, commit: &str) -> Result<Base, Fault> {
        let repository = self.location(source);
        let list = async {
            let arguments = ["ls-tree", "-r", "-l", "-z", "--full-tree", commit];
            let listing = match git::run(&repository, &arguments).await {
                // The run began on another machine.
                Err(_) if matches!(source, Source::Github { .. }) => {
                    self.fetch(source, commit).await?;
                    git::run(&repository, &arguments).await?
                }
                listing => listing?,
            };
            Ok::<_, Fault>(Arc::new(listing.split('\0').filter_map(parse_node).collect()))
        };
        let key = format!("{commit} {}", repository.display());
        let tree = self.trees.try_get_with(key, Box::pin(list)).await.map_err(Arc::unwrap_or_clone)?;
        Ok(Base { repository, tree, blobs: self.blobs.clone() })
    }

    fn location(&self, source: &Source<'_>) -> PathBuf {
        match source {
            Source::Local(path) => path.to_path_buf(),
            Source::Github { repo, .. } => self.mirrors.join(format!("{}.git", repo.name).to_lowercase()),
        }
    }

    /// Brings a reference or a commit into the mirror, and returns its name there.
    async fn fetch(&self, source: &Source<'_>, wanted: &str) -> Result<String, Fault> {
        let Source::Github { client, repo, .. } = source else { return Ok(wanted.to_owned()) };
        let (mirror, name) = (self.location(source), format!("refs/ratchetd/{}", digest(&[wanted])));
        let turn = self.fetches.get_with_by_ref(&mirror, async { Arc::default() }).await;
        let _turn = turn.lock().await;
        tokio::fs::create_dir_all(&mirror)
            .await
            .map_err(|error| Fault::passing(format!("cannot create a mirror: {error}")))?;
        git::run(&mirror, &["init", "--quiet", "--bare"]).await?;
        git::fetch(
            &mirror,
            &client.git_url(&repo.name),
            &format!("+{wanted}:{name}"),
            &client.token(repo).await?,
        )
        .await?;
        Ok(name)
    }
}

/// The usual layout, read without starting git, which would cost more than the rest of a short run.
fn loose_head(repository: &Path) -> Option<String> {
    let read = |name: &str| std::fs::read_to_string(repository.join(".git").join(name)).ok();
    let commit = read(read("HEAD")?.strip_prefix("ref: ")?.trim())?.trim().to_owned();
    hex::decode(&commit).is_ok_and(|id| matches!(id.len(), 20 | 32)).then_some(commit)
}

/// One line of `ls-tree -l`: mode, type, ID and size, then a tab and the path.
fn parse_node(line: &str) -> Option<(String, Node)> {
    let (fields, path) = line.split_once('\t')?;
    let [mode, _, id, size] = fields.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
    let kind = match mode {
        "120000" => Kind::Link,
        "160000" => Kind::Submodule,
        _ => Kind::File,
    };
    Some((path.to_owned(), Node { kind, size: size.parse().unwrap_or(0), id: id.to_owned() }))
}

impl Base {
    pub(super) async fn read(&self, node: &Node) -> Result<Bytes, Fault> {
        let read = async { self.read_many(std::iter::once(node))?.next().await };
        self.blobs.try_get_with_by_ref(&node.id, Box::pin(read)).await.map_err(Arc::unwrap_or_clone)
    }

    pub(super) fn read_many<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> Result<Blobs, Fault> {
        Blobs::read(&self.repository, nodes.map(|node| node.id.as_str()))
    }
}
