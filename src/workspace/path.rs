//! Resolves a path that a model gave into one that is certain to be inside the workspace.

use std::collections::VecDeque;
use std::fmt;

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{File, Mode};

use super::{Error, Workspace, refuse};

pub(super) const MAX_PATH_BYTES: usize = 2048;
const MAX_NAME_BYTES: usize = 255;
const MAX_LINKS_FOLLOWED: usize = 40;

/// A path inside the workspace, with no `..` and no link left in it. The top folder is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkspacePath(pub(super) String);

impl WorkspacePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(PartialEq)]
enum LastLink {
    Follow,
    Keep,
}

impl Workspace<'_> {
    /// Follows `..` and links in `path`. It refuses a path that leads out of the workspace or into `.git`.
    pub async fn resolve(&self, path: &str) -> Result<WorkspacePath, Error> {
        self.walk(path, LastLink::Follow).await
    }

    /// Does as [`Self::resolve`], but a path that ends in a link names the link itself.
    pub async fn resolve_entry(&self, path: &str) -> Result<WorkspacePath, Error> {
        self.walk(path.trim_end_matches('/'), LastLink::Keep).await
    }

    async fn walk(&self, path: &str, last_link: LastLink) -> Result<WorkspacePath, Error> {
        if path.len() > MAX_PATH_BYTES
            || path.contains(char::is_control)
            || path.split('/').any(|name| name.len() > MAX_NAME_BYTES)
        {
            return refuse("that is not a valid path");
        }
        let outside = || {
            refuse(format!(
                "{path} is outside the workspace; paths are relative to its top folder"
            ))
        };
        if path.starts_with('/') {
            return outside();
        }
        let mut resolved = Vec::new();
        let mut remaining = components(path);
        let mut links_followed = 0;
        while let Some(name) = remaining.pop_front() {
            match name.as_str() {
                "" | "." => continue,
                ".." => match resolved.pop() {
                    Some(_) => continue,
                    None => return outside(),
                },
                _ if name.eq_ignore_ascii_case(".git") => {
                    return refuse(".git is not part of the workspace");
                }
                _ => resolved.push(name),
            }
            let so_far = resolved.join("/");
            let is_kept = remaining.is_empty() && last_link == LastLink::Keep;
            if !is_kept && self.mode(&so_far) == Some(Mode::Link) {
                let Some(target) = self.link_target(&so_far).await? else {
                    return outside();
                };
                links_followed += 1;
                if links_followed > MAX_LINKS_FOLLOWED {
                    return refuse(format!("{path} leads into a loop of links"));
                }
                resolved.pop();
                remaining = components(&target).into_iter().chain(remaining).collect();
            }
        }
        Ok(WorkspacePath(resolved.join("/")))
    }

    /// Returns the target of the link at `path`, or `None` if that is absolute or is not plain text.
    async fn link_target(&self, path: &str) -> Result<Option<String>, Fault> {
        let link = self.file(path).await?;
        let Some(target) = link.as_ref().and_then(File::text) else {
            return Ok(None);
        };
        if target.starts_with('/') || target.contains(char::is_control) {
            return Ok(None);
        }
        Ok(Some(target.to_owned()))
    }
}

fn components(path: &str) -> VecDeque<String> {
    path.split('/').map(str::to_owned).collect()
}

/// Returns the folders that hold `path`, outermost first: `a` and `a/b` for `a/b/c`.
pub(super) fn parent_folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}
