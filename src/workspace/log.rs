//! Reads a branch's history, and measures a commit without reading its files.

use std::collections::BTreeSet;
use std::path::Path;

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;

use super::{Source, Workspace, git};

const MAX_MERGED_COMMITS: usize = 30;

pub struct LoggedCommit {
    pub id: String,
    /// A root commit has none, and nor has the oldest commit of a shallow clone.
    pub parents: Vec<String>,
    pub committed_at: Timestamp,
    pub message: String,
}

/// How much two commits differ.
#[derive(Default)]
pub struct ChangeSize {
    pub files: usize,
    /// The size of those files, each in its larger version.
    pub bytes: usize,
    /// The path of a submodule that was added, moved or removed.
    pub submodule: Option<String>,
}

impl Source<'_> {
    /// Lists the `last` commits that lead to `head` by first parents, newest first.
    pub async fn first_parents(&self, head: &str, last: usize) -> Result<Vec<LoggedCommit>, Fault> {
        self.log("--first-parent", head, last).await
    }

    /// Lists the commits that `merge` brings in, oldest first. There are none if it is no merge.
    pub async fn merged_by(&self, merge: &LoggedCommit) -> Result<Vec<LoggedCommit>, Fault> {
        let [first, _, ..] = merge.parents.as_slice() else {
            return Ok(Vec::new());
        };
        let range = format!("{first}..{}", merge.id);
        let mut commits = self.log("--no-merges", &range, MAX_MERGED_COMMITS).await?;
        commits.reverse();
        Ok(commits)
    }

    pub async fn is_shallow(&self) -> Result<bool, Fault> {
        let answer = git::run(self.git_folder(), &["rev-parse", "--is-shallow-repository"]).await?;
        Ok(answer.trim() == "true")
    }

    async fn log(
        &self,
        filter: &str,
        range: &str,
        most: usize,
    ) -> Result<Vec<LoggedCommit>, Fault> {
        // Git reads the limit as a 32-bit number.
        let limit = format!("--max-count={}", most.min(i32::MAX as usize));
        let arguments = [
            "log",
            "-z",
            "--no-show-signature",
            "--encoding=UTF-8",
            "--format=%H %ct %P%n%B",
            &limit,
            filter,
            range,
            "--",
        ];
        let log = git::run(self.git_folder(), &arguments).await?;
        Ok(log.split('\0').filter_map(parse_commit).collect())
    }

    fn git_folder(&self) -> &Path {
        match self {
            Self::Local(path) => path,
            Self::Forge(remote) => &remote.mirror,
        }
    }
}

fn parse_commit(entry: &str) -> Option<LoggedCommit> {
    let (heading, message) = entry.split_once('\n')?;
    let mut words = heading.split_whitespace();
    let id = words.next()?.to_owned();
    let seconds = words.next()?.parse().ok()?;
    Some(LoggedCommit {
        id,
        committed_at: Timestamp::from_timestamp(seconds, 0)?,
        parents: words.map(str::to_owned).collect(),
        message: message.to_owned(),
    })
}

impl Workspace<'_> {
    /// Compares this workspace's commit with that of `before`. Changes on top of them are ignored.
    pub fn size_of_change(&self, before: &Workspace<'_>) -> ChangeSize {
        let mut size = ChangeSize::default();
        let Some((new, old)) = self.base().zip(before.base()) else {
            return size;
        };
        let (new, old) = (&new.tree.files, &old.tree.files);
        for path in BTreeSet::from_iter(new.keys().chain(old.keys())) {
            let versions = [old.get(path), new.get(path)];
            let [old_id, new_id] = versions.map(|node| node.map(|node| &node.id));
            if old_id == new_id {
                continue;
            }
            let nodes = || versions.iter().flatten();
            size.files += 1;
            size.bytes += nodes().map(|node| node.size).max().unwrap_or_default();
            if nodes().any(|node| node.mode.is_none()) {
                size.submodule = Some(path.clone());
            }
        }
        size
    }
}
