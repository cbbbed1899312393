//! What a run sees of a repository: one commit, under the run's own copy of each file that it wrote.
//!
//! The commit is read from git's objects and the copies live in the journal. No path ever reaches the file
//! system, so none can leave the workspace, and any machine can take a run over.

mod diff;
mod git;
mod repositories;

use std::collections::VecDeque;

use bytes::Bytes;
pub use diff::changed_files;
pub use repositories::{Base, Repositories, Source};
use repositories::{Kind, Node};

use crate::fault::Fault;
use crate::run::Changes;

pub const LARGEST_FILE: usize = 8 << 20;
const LONGEST_PATH: usize = 4096;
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
    /// `None` for an agent with no repository, which starts empty.
    pub base: Option<Base>,
    pub changes: &'a Changes,
}

/// A path inside the workspace, with no `..` and no link left in it. The top folder is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Inside(String);

impl Inside {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Inside {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Workspace<'_> {
    fn node(&self, path: &str) -> Option<&Node> {
        self.base.as_ref()?.tree.get(path)
    }

    pub async fn resolve(&self, path: &str) -> Result<Inside, Error> {
        if path.len() > LONGEST_PATH || path.contains(char::is_control) {
            return refuse("that is not a valid path");
        }
        let outside =
            || refuse(format!("{path} is outside the workspace; paths are relative to its top folder"));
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
                _ if part.eq_ignore_ascii_case(".git") => return refuse(".git is not part of the workspace"),
                _ => resolved.push(part),
            }
            if let (Some(base), Some(link @ Node { kind: Kind::Link, .. })) =
                (&self.base, self.node(&resolved.join("/")))
            {
                let target = String::from_utf8_lossy(&base.read(link).await?).into_owned();
                links += 1;
                if target.starts_with('/') {
                    return outside();
                } else if links > MOST_LINKS {
                    return refuse(format!("{path} leads into a loop of links"));
                }
                resolved.pop();
                rest = parts(&target).into_iter().chain(rest).collect();
            }
        }
        Ok(Inside(resolved.join("/")))
    }

    /// The file at `path`, or every file under it, in order.
    pub fn files(&self, path: &Inside) -> Vec<Inside> {
        if self.is_file(path.as_str()) {
            return vec![path.clone()];
        }
        let mut files: Vec<Inside> = self.under(path).map(|file| Inside(file.clone())).collect();
        files.sort();
        files.dedup();
        files
    }

    fn under(&self, folder: &Inside) -> impl Iterator<Item = &String> {
        let prefix = if folder.0.is_empty() { String::new() } else { format!("{folder}/") };
        let committed =
            self.base.as_ref().map(|base| base.tree.range(prefix.clone()..).map(|(path, _)| path));
        let written = self.changes.range(prefix.clone()..).map(|(path, _)| path);
        let is_under = move |path: &&String| path.starts_with(&prefix);
        committed.into_iter().flatten().take_while(is_under.clone()).chain(written.take_while(is_under))
    }

    fn is_file(&self, path: &str) -> bool {
        self.changes.contains_key(path) || self.node(path).is_some()
    }

    fn refuse_folder(&self, path: &Inside) -> Result<(), Error> {
        if path.0.is_empty() || self.under(path).next().is_some() {
            return refuse(format!("{path}/ is a folder, not a file"));
        }
        Ok(())
    }

    /// The file's text, or `None` if there is no such file.
    pub async fn read(&self, path: &Inside) -> Result<Option<String>, Error> {
        if let Some(content) = self.changes.get(&path.0) {
            return Ok(Some(content.to_string()));
        }
        let (Some(base), Some(node)) = (&self.base, self.node(&path.0)) else {
            return self.refuse_folder(path).map(|()| None);
        };
        if node.kind == Kind::Submodule {
            return refuse(format!("{path} is a submodule, whose files are not in the workspace"));
        } else if node.size > LARGEST_FILE {
            return refuse(format!("{path} is larger than the limit of {} MiB", LARGEST_FILE >> 20));
        }
        match as_text(&base.read(node).await?) {
            Some(text) => Ok(Some(text.to_owned())),
            None => refuse(format!("{path} is not UTF-8 text")),
        }
    }

    /// Calls `visit` with each of `paths` that is a text file, until it returns false.
    pub async fn read_each(
        &self,
        paths: &[Inside],
        mut visit: impl FnMut(&Inside, &str) -> bool,
    ) -> Result<(), Fault> {
        let committed = |path: &Inside| {
            let node = self.node(&path.0).filter(|_| !self.changes.contains_key(&path.0))?;
            (node.kind == Kind::File && node.size <= LARGEST_FILE).then_some(node)
        };
        let mut blobs =
            self.base.as_ref().map(|base| base.read_many(paths.iter().filter_map(committed))).transpose()?;
        for path in paths {
            let blob: Bytes = match (self.changes.get(&path.0), &mut blobs) {
                (Some(content), _) => Bytes::copy_from_slice(content.as_bytes()),
                (None, Some(blobs)) if committed(path).is_some() => blobs.next().await?,
                (None, _) => continue,
            };
            if as_text(&blob).is_some_and(|text| !visit(path, text)) {
                break;
            }
        }
        Ok(())
    }

    /// Refuses a path at which no file can be put.
    pub fn check_writable(&self, path: &Inside) -> Result<(), Error> {
        let mut folders = path.0.match_indices('/').map(|(end, _)| &path.0[..end]);
        match folders.find(|folder| self.is_file(folder)) {
            Some(file) => refuse(format!("{file} is not a folder")),
            None => self.refuse_folder(path),
        }
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}
