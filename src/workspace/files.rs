//! Lists and reads a workspace's files. The run's changes take precedence over the commit.

use std::collections::BTreeMap;

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{File, Mode, as_text};

use super::base::Node;
use super::git::Blobs;
use super::{Base, Error, MAX_FILE_BYTES, Workspace, WorkspacePath, refuse};

impl Workspace<'_> {
    /// Returns the file's text, or `None` if there is no such file.
    pub async fn read(&self, path: &WorkspacePath) -> Result<Option<String>, Error> {
        if !self.changes.contains_key(path.as_str())
            && let Some((_, node)) = self.node(path.as_str())
            && node.size > MAX_FILE_BYTES
        {
            return refuse(format!(
                "{path} is larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            ));
        }
        match self.file(path.as_str()).await? {
            Some(file) => match file.text() {
                Some(text) => Ok(Some(text.to_owned())),
                None => refuse(format!("{path} is not UTF-8 text")),
            },
            None if self.is_file(path.as_str()) => refuse(format!(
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
            .filter(|path| {
                self.mode(path.as_str())
                    .is_some_and(|mode| mode != Mode::Link)
            })
            .collect();
        // One git process for each repository yields its files, in the order of `paths`.
        let mut nodes_by_base: BTreeMap<usize, Vec<&Node>> = BTreeMap::new();
        for (index, node) in paths.iter().filter_map(|path| self.readable_node(path)) {
            nodes_by_base.entry(index).or_default().push(node);
        }
        let mut readers: BTreeMap<usize, Blobs> = BTreeMap::new();
        for (index, nodes) in nodes_by_base {
            readers.insert(index, self.bases[index].read_many(nodes)?);
        }
        for path in paths {
            let content = if let Some(Some(file)) = self.changes.get(path.as_str()) {
                file.content.clone()
            } else if let Some((index, _)) = self.readable_node(path)
                && let Some(blobs) = readers.get_mut(&index)
            {
                blobs.next().await?
            } else {
                continue;
            };
            if as_text(&content).is_some_and(|text| !visit(path, text)) {
                break;
            }
        }
        Ok(())
    }

    /// Returns the committed file at `path` and the index of its base, unless the file was changed or is too large.
    fn readable_node(&self, path: &WorkspacePath) -> Option<(usize, &Node)> {
        if self.changes.contains_key(path.as_str()) {
            return None;
        }
        let mut bases = self.bases.iter().enumerate();
        let (index, node) =
            bases.find_map(|(index, base)| Some((index, base.tree.files.get(path.as_str())?)))?;
        (node.size <= MAX_FILE_BYTES).then_some((index, node))
    }

    /// Returns the file at exactly `path`. A link is not followed.
    pub async fn file(&self, path: &str) -> Result<Option<File>, Fault> {
        if let Some(changed) = self.changes.get(path) {
            return Ok(changed.clone());
        }
        let Some((base, node)) = self.node(path) else {
            return Ok(None);
        };
        let Some(mode) = node.mode else {
            return Ok(None);
        };
        let content = base.read(node).await?;
        Ok(Some(File { mode, content }))
    }

    /// Returns `None` if the file at `path` is missing, or is not text.
    pub async fn text(&self, path: &str) -> Result<Option<String>, Fault> {
        let file = self.file(path).await?;
        Ok(file.and_then(|file| file.text().map(str::to_owned)))
    }

    /// Does as [`Self::file`] for many paths, with one git process for each repository. Missing files are left out.
    pub async fn files_at<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p str>,
    ) -> Result<BTreeMap<String, File>, Fault> {
        let mut files = BTreeMap::new();
        let mut unchanged = Vec::new();
        for path in paths {
            match self.changes.get(path) {
                Some(Some(file)) => {
                    files.insert(path.to_owned(), file.clone());
                }
                Some(None) => {}
                None => unchanged.push(path),
            }
        }
        for base in &self.bases {
            let found: Vec<_> = unchanged
                .iter()
                .filter_map(|path| base.file(path))
                .collect();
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

    /// Lists the file at `path`, or every file under it, in order.
    pub fn files(&self, path: &WorkspacePath) -> Vec<WorkspacePath> {
        if self.is_file(path.as_str()) {
            return vec![path.clone()];
        }
        let mut files: Vec<WorkspacePath> = self
            .files_under(path.as_str())
            .map(|file| WorkspacePath(file.clone()))
            .collect();
        files.sort();
        files.dedup();
        files
    }

    /// Lists the files under `folder` in no order. A committed file that was changed is listed twice.
    fn files_under(&self, folder: &str) -> impl Iterator<Item = &String> {
        let prefix = if folder.is_empty() {
            String::new()
        } else {
            format!("{folder}/")
        };
        let changed = keys_with_prefix(self.changes, prefix.clone());
        let committed = self
            .bases
            .iter()
            .flat_map(move |base| keys_with_prefix(&base.tree.files, prefix.clone()));
        committed
            .chain(changed)
            .filter(|path| !self.is_deleted(path) && !self.is_open_submodule(path))
    }

    /// Returns the size of the file at `path` in bytes, without reading it. A missing file has the size 0.
    pub fn size(&self, path: &WorkspacePath) -> usize {
        match self.changes.get(path.as_str()) {
            Some(changed) => changed.as_ref().map_or(0, |file| file.content.len()),
            None => self.node(path.as_str()).map_or(0, |(_, node)| node.size),
        }
    }

    /// Returns the mode of the file at `path`. A folder, a submodule and a missing file have none.
    pub fn mode(&self, path: &str) -> Option<Mode> {
        match self.changes.get(path) {
            Some(changed) => changed.as_ref().map(|file| file.mode),
            None => {
                let (_, node) = self.node(path)?;
                node.mode
            }
        }
    }

    /// A submodule whose files are missing counts as a file, as it does to git.
    pub fn is_file(&self, path: &str) -> bool {
        match self.changes.get(path) {
            Some(changed) => changed.is_some(),
            None => self.node(path).is_some() && !self.is_open_submodule(path),
        }
    }

    pub fn is_folder(&self, path: &WorkspacePath) -> bool {
        self.has_folder(path.as_str())
    }

    /// Does as [`Self::is_folder`], for a path that is known to have no link in it.
    pub fn has_folder(&self, path: &str) -> bool {
        path.is_empty() || self.files_under(path).next().is_some()
    }

    pub(super) fn is_deleted(&self, path: &str) -> bool {
        matches!(self.changes.get(path), Some(None))
    }

    /// Returns what is committed at `path`, whatever the run has changed.
    pub(super) fn node(&self, path: &str) -> Option<(&Base, &Node)> {
        self.bases
            .iter()
            .find_map(|base| Some((base, base.tree.files.get(path)?)))
    }

    fn is_open_submodule(&self, path: &str) -> bool {
        self.submodule_bases()
            .any(|base| base.prefix.strip_suffix('/') == Some(path))
    }
}

fn keys_with_prefix<T>(map: &BTreeMap<String, T>, prefix: String) -> impl Iterator<Item = &String> {
    map.range(prefix.clone()..)
        .map(|(path, _)| path)
        .take_while(move |path| path.starts_with(&prefix))
}
