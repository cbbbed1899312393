//! What a run sees of a repository: one commit, under the run's own copy of each file that it changed.
//!
//! The commit is read from git's objects and the copies live in the journal, so the file tools never touch the
//! file system, and any machine can take a run over. Only commands get real files, from a [`Shell`].

mod apart;
mod attributes;
mod checkout;
mod conventions;
mod diff;
mod environment;
mod folders;
mod git;
mod lfs;
pub mod publish;
mod remote;
mod repositories;
mod shell;
mod submodules;
mod upstream;

use std::collections::{BTreeMap, VecDeque};

pub use apart::{Program, Served};
pub use conventions::{IN_LFS, Writer};
pub use diff::{adds_secret, changed_files, changed_lines};
pub use environment::{Blame, Cache, CacheEntry};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::WorkspaceConfig;
use ratchetd_core::run::{Changes, File, Mode, as_text};
pub use remote::{Commit, Pushed, Remote};
pub use repositories::{Base, Repositories, Source, View};
use repositories::{Node, is_in_view};
pub use shell::{Order, Ran, Shell, Shells};
pub use upstream::Commits;
use upstream::Upstream;

pub const LARGEST_FILE: usize = 8 << 20;
const LONGEST_PATH: usize = 2048;
const LONGEST_NAME: usize = 255;
const MOST_LINKS: usize = 40;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The model asked for something that cannot be done, and is told why.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Fault(#[from] Fault),
}

pub fn refuse<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(why.into()))
}

pub struct Workspace<'a> {
    /// The run's repository, then its submodules, and then each that it may only read. Empty for an agent with none.
    pub bases: Vec<Base>,
    pub changes: &'a Changes,
    pub rules: &'a WorkspaceConfig,
    /// Its code is a stranger's.
    pub is_fork: bool,
    upstream: Option<Upstream<'a>>,
}

/// A path inside the workspace, with no `..` and no link left in it. The top folder is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkspacePath(String);

impl WorkspacePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'a> Workspace<'a> {
    /// One that has no repository.
    pub fn empty(rules: &'a WorkspaceConfig, changes: &'a Changes) -> Self {
        Self {
            bases: Vec::new(),
            changes,
            rules,
            is_fork: false,
            upstream: None,
        }
    }

    /// The same commit, with other changes.
    pub fn with<'b>(&self, changes: &'b Changes) -> Workspace<'b>
    where
        'a: 'b,
    {
        Workspace {
            bases: self.bases.clone(),
            changes,
            upstream: self.upstream.clone(),
            ..*self
        }
    }

    /// The same changes, on another commit.
    pub fn on(&self, base: Base) -> Self {
        Self {
            bases: vec![base],
            upstream: self.upstream.clone(),
            ..*self
        }
    }

    fn base(&self) -> Option<&Base> {
        self.bases.first()
    }

    /// Those whose files commands get.
    fn checked_out(&self) -> impl Iterator<Item = &Base> {
        let submodules = self.bases.iter().filter(|base| base.is_submodule);
        self.base().into_iter().chain(submodules)
    }

    fn is_open_submodule(&self, path: &str) -> bool {
        let mut submodules = self.bases.iter().filter(|base| base.is_submodule);
        submodules.any(|base| base.prefix.strip_suffix('/') == Some(path))
    }

    /// As [`Self::file`] for many paths, with one process for each repository. What is not there is left out.
    async fn files_at<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p str>,
    ) -> Result<BTreeMap<String, File>, Fault> {
        let mut files = BTreeMap::new();
        let mut committed = Vec::new();
        for path in paths {
            match self.changes.get(path) {
                Some(changed) => files.extend(changed.clone().map(|it| (path.to_owned(), it))),
                None => committed.push(path),
            }
        }
        for base in &self.bases {
            let found: Vec<_> = committed.iter().filter_map(|it| base.file(it)).collect();
            if found.is_empty() {
                continue;
            }
            let mut blobs = base.read_many(found.iter().map(|(_, node, _)| *node))?;
            for (path, _, mode) in found {
                let content = blobs.next().await?;
                files.insert(path.to_owned(), File { mode, content });
            }
        }
        Ok(files)
    }

    pub fn commit(&self) -> Option<&str> {
        self.base().map(|base| base.commit.as_str())
    }

    fn node(&self, path: &str) -> Option<(&Base, &Node)> {
        self.bases
            .iter()
            .find_map(|base| Some((base, base.tree.files.get(path)?)))
    }

    /// `None` for a folder, a submodule, or nothing.
    pub fn mode(&self, path: &str) -> Option<Mode> {
        match self.changes.get(path) {
            Some(changed) => changed.as_ref().map(|file| file.mode),
            None => self.node(path)?.1.mode,
        }
    }

    /// What is at exactly `path`. A link is not followed.
    pub async fn file(&self, path: &str) -> Result<Option<File>, Fault> {
        match (self.changes.get(path), self.node(path)) {
            (Some(changed), _) => Ok(changed.clone()),
            (
                None,
                Some((
                    base,
                    node @ Node {
                        mode: Some(mode), ..
                    },
                )),
            ) => Ok(Some(File {
                mode: *mode,
                content: base.read(node).await?,
            })),
            (None, _) => Ok(None),
        }
    }

    pub async fn resolve(&self, path: &str) -> Result<WorkspacePath, Error> {
        if path.len() > LONGEST_PATH
            || path.contains(char::is_control)
            || path.split('/').any(|name| name.len() > LONGEST_NAME)
        {
            return refuse("that is not a valid path");
        }
        let outside = || {
            refuse(format!(
                "{path} is outside the workspace; paths are relative to its top folder"
            ))
        };
        let parts = |path: &str| path.split('/').map(str::to_owned).collect::<VecDeque<_>>();
        let (mut resolved, mut rest, mut links) = (Vec::new(), parts(path), 0);
        if path.starts_with('/') {
            return outside();
        }
        while let Some(part) = rest.pop_front() {
            match part.as_str() {
                "" | "." => continue,
                ".." if resolved.pop().is_some() => continue,
                ".." => return outside(),
                _ if part.eq_ignore_ascii_case(".git") => {
                    return refuse(".git is not part of the workspace");
                }
                _ => resolved.push(part),
            }
            let so_far = resolved.join("/");
            if self.mode(&so_far) == Some(Mode::Link) {
                let link = self.file(&so_far).await?;
                let target = link.as_ref().and_then(File::text).filter(|target| {
                    !target.starts_with('/') && !target.contains(char::is_control)
                });
                let Some(target) = target else {
                    return outside();
                };
                links += 1;
                if links > MOST_LINKS {
                    return refuse(format!("{path} leads into a loop of links"));
                }
                resolved.pop();
                rest = parts(target).into_iter().chain(rest).collect();
            }
        }
        Ok(WorkspacePath(resolved.join("/")))
    }

    /// The file at `path`, or every file under it, in order.
    pub fn files(&self, path: &WorkspacePath) -> Vec<WorkspacePath> {
        if self.is_file(path.as_str()) {
            return vec![path.clone()];
        }
        let mut files: Vec<WorkspacePath> = self
            .under(&path.0)
            .map(|file| WorkspacePath(file.clone()))
            .collect();
        files.sort();
        files.dedup();
        files
    }

    fn under(&self, folder: &str) -> impl Iterator<Item = &String> {
        let prefix = if folder.is_empty() {
            String::new()
        } else {
            format!("{folder}/")
        };
        let from = prefix.clone();
        let is_under = move |path: &&String| path.starts_with(&prefix);
        let written = self
            .changes
            .range(from.clone()..)
            .map(|(path, _)| path)
            .take_while(is_under.clone());
        let committed = self.bases.iter().flat_map(move |base| {
            base.tree
                .files
                .range(from.clone()..)
                .map(|(path, _)| path)
                .take_while(is_under.clone())
        });
        committed
            .chain(written)
            .filter(|path| self.changes.get(*path).is_none_or(Option::is_some))
            .filter(|path| !self.is_open_submodule(path))
    }

    /// A submodule whose files are missing counts, as it does to git.
    pub fn is_file(&self, path: &str) -> bool {
        match self.changes.get(path) {
            Some(changed) => changed.is_some(),
            None => self.node(path).is_some() && !self.is_open_submodule(path),
        }
    }

    pub fn is_folder(&self, path: &WorkspacePath) -> bool {
        self.has_folder(&path.0)
    }

    /// As [`Self::is_folder`], for a path with no link in it.
    pub fn has_folder(&self, path: &str) -> bool {
        path.is_empty() || self.under(path).next().is_some()
    }

    /// The file's text, or `None` if there is no such file.
    pub async fn read(&self, path: &WorkspacePath) -> Result<Option<String>, Error> {
        if !self.changes.contains_key(&path.0)
            && self
                .node(&path.0)
                .is_some_and(|(_, node)| node.size > LARGEST_FILE)
        {
            return refuse(format!(
                "{path} is larger than the limit of {} MiB",
                LARGEST_FILE >> 20
            ));
        }
        match self.file(&path.0).await? {
            Some(file) => file.text().map_or_else(
                || refuse(format!("{path} is not UTF-8 text")),
                |text| Ok(Some(text.to_owned())),
            ),
            None if self.is_file(&path.0) => refuse(format!(
                "{path} is a submodule whose files are not there. {}",
                self.missing_submodules().join("; ")
            )),
            None if self.is_folder(path) => refuse(format!("{path}/ is a folder, not a file")),
            None => Ok(None),
        }
    }

    /// Calls `visit` with each of `paths` that is a text file, until it returns false.
    pub async fn read_each(
        &self,
        paths: &[WorkspacePath],
        mut visit: impl FnMut(&WorkspacePath, &str) -> bool,
    ) -> Result<(), Fault> {
        let paths: Vec<&WorkspacePath> = paths
            .iter()
            .filter(|path| self.mode(&path.0).is_some_and(|mode| mode != Mode::Link))
            .collect();
        let committed = |path: &WorkspacePath| {
            let (index, node) = self
                .bases
                .iter()
                .enumerate()
                .find_map(|(index, base)| Some((index, base.tree.files.get(&path.0)?)))?;
            (node.size <= LARGEST_FILE && !self.changes.contains_key(&path.0))
                .then_some((index, node))
        };
        let mut readers = Vec::new();
        for (index, base) in self.bases.iter().enumerate() {
            let nodes: Vec<&Node> = paths
                .iter()
                .filter_map(|path| committed(path))
                .filter(|(of, _)| *of == index)
                .map(|(_, node)| node)
                .collect();
            readers.push(
                (!nodes.is_empty())
                    .then(|| base.read_many(nodes))
                    .transpose()?,
            );
        }
        for path in paths {
            let content = match (
                self.changes.get(&path.0),
                committed(path).and_then(|(index, _)| readers[index].as_mut()),
            ) {
                (Some(Some(file)), _) => file.content.clone(),
                (_, Some(blobs)) => blobs.next().await?,
                _ => continue,
            };
            if as_text(&content).is_some_and(|text| !visit(path, text)) {
                break;
            }
        }
        Ok(())
    }

    /// Refuses a path that is not this agent's to change.
    pub fn may_change(&self, path: &str) -> Result<(), Error> {
        let protected = &self.rules.publish.protected;
        // Putting a link or a file where a protected folder's parent is would change that folder too.
        let displaces_protected = || {
            protected.written.iter().any(|glob| {
                glob.strip_prefix(path)
                    .is_some_and(|rest| rest.starts_with('/'))
            })
        };
        let mut folders = path
            .match_indices('/')
            .map(|(end, _)| &path[..end])
            .chain([path]);
        if protected.matches(path) || displaces_protected() {
            refuse(format!("{path} is protected"))
        } else if self
            .bases
            .iter()
            .skip(1)
            .any(|base| !base.is_submodule && path.starts_with(&base.prefix))
        {
            refuse(format!("{path} is in a repository that you may only read"))
        } else if !is_in_view(&self.rules.paths, path)
            || self
                .base()
                .is_some_and(|base| base.tree.partly_hidden.contains(path))
        {
            refuse(format!("{path} is outside the folders that you work in"))
        } else if folders.any(|folder| {
            self.node(folder)
                .is_some_and(|(_, node)| node.mode.is_none())
        }) {
            refuse(format!("{path} is in a submodule"))
        } else {
            Ok(())
        }
    }

    /// Why no file can be put at `path`.
    pub fn obstacle(&self, path: &str) -> Option<String> {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        let file_above = folders
            .find(|folder| self.is_file(folder))
            .map(|file| format!("{file} is not a folder"));
        file_above.or_else(|| {
            (path.is_empty() || self.under(path).next().is_some())
                .then(|| format!("{path}/ is a folder, not a file"))
        })
    }
}
