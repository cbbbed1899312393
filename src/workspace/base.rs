//! One commit's files, which are read from git's objects and never checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use moka::future::Cache;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::RepoPath;
use ratchetd_core::run::Mode;

use super::attributes::is_attributes_file;
use super::git::Blobs;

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
    pub(super) blobs: Cache<String, Bytes>,
}

/// The submodules of a commit, and theirs in turn.
#[derive(Clone, Default)]
pub struct Submodules {
    pub bases: Vec<Base>,
    /// A sentence for each submodule that could not be opened.
    pub missing: Vec<String>,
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

impl Tree {
    /// Reads the output of `git ls-tree -r -l -z`.
    pub fn parse(listing: &str, view: &View<'_>) -> Self {
        let mut tree = Self::default();
        for (path, node) in listing.split('\0').filter_map(parse_node) {
            if !is_in_view(view.paths, path) {
                let top_folder = path.split('/').next();
                tree.partly_hidden.extend(top_folder.map(str::to_owned));
                continue;
            }
            let path = format!("{}{path}", view.prefix);
            if node.mode.is_none() {
                tree.submodules.insert(path.clone(), node.id.clone());
            } else if is_attributes_file(&path) {
                tree.attribute_files.push(path.clone());
            }
            tree.files.insert(path, node);
        }
        tree
    }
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
    let node = Node {
        mode,
        size: size.parse().unwrap_or(0),
        id: id.to_owned(),
    };
    is_plain.then_some((path, node))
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
