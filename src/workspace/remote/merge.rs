//! Merges a pull request's base into its head, in the mirror and with no files on disk.

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{BaseMerge, Changes, File, Mode};
use ratchetd_core::text::excerpt;

use super::Remote;
use crate::workspace::MAX_FILE_BYTES;
use crate::workspace::git::{self, Blobs};

/// The mode of a file that does not exist, in a raw diff.
const NO_FILE: &str = "000000";
const MAX_CONFLICTS_LISTED: usize = 100;
const MAX_MESSAGE_BYTES: usize = 600;

pub enum Merged {
    Clean,
    Conflicts(BaseMerge),
    /// It conflicts in a way that an edit of text cannot resolve, or holds a change that a run cannot.
    Unresolvable,
}

/// What `git merge-tree` made.
struct MergedTree {
    id: String,
    conflicted_paths: Vec<String>,
    conflicts: Vec<String>,
    has_conflict_outside_text: bool,
}

impl Remote<'_> {
    /// Returns the commit at the head of `branch`, which is in the mirror afterwards.
    pub async fn head_of(&self, branch: &str) -> Result<String, Fault> {
        let reference = format!("refs/heads/{branch}");
        Ok(self.tip(&reference).await?.require(&reference)?.0)
    }

    /// Both commits must be in the mirror.
    pub async fn merge(&self, head: &str, base: &str) -> Result<Merged, Fault> {
        if self.contains(head, base).await {
            return Ok(Merged::Clean);
        }
        let Some(tree) = self.conflicted_tree(head, base).await? else {
            return Ok(Merged::Clean);
        };
        if tree.has_conflict_outside_text {
            return Ok(Merged::Unresolvable);
        }
        let Some(changes) = self.changes_between(base, &tree.id).await? else {
            return Ok(Merged::Unresolvable);
        };
        let merge = BaseMerge {
            head: head.to_owned(),
            base: base.to_owned(),
            changes,
            conflicts: tree.conflicts,
        };
        // Git calls a conflict of links or of modes one of content too, but keeps one side and writes no markers.
        let is_marked = |path: &String| merge.marks_conflict_in(path);
        if !tree.conflicted_paths.iter().all(is_marked) {
            return Ok(Merged::Unresolvable);
        }
        Ok(Merged::Conflicts(merge))
    }

    /// Returns `None` if the merge is clean.
    async fn conflicted_tree(&self, head: &str, base: &str) -> Result<Option<MergedTree>, Fault> {
        // The operator's own settings for git could choose other markers.
        let style = ["-c", "merge.conflictStyle=merge"];
        let merge = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "-z",
            head,
            base,
        ];
        let output = git::run_unchecked(&self.mirror, &[&style[..], &merge].concat()).await?;
        if output.has_succeeded() {
            return Ok(None);
        }
        // A conflict and a failure can have the same exit status, but only a conflict prints a tree.
        let mut fields = output.stdout.split('\0');
        let Some(id) = fields.next().filter(|id| id.len() == head.len()) else {
            return Err(Fault::permanent(
                format!(
                    "git cannot merge the base: {}",
                    excerpt(output.errors(), MAX_MESSAGE_BYTES)
                ),
                "Check that git is 2.38 or later.",
            ));
        };
        // The paths that conflict come next, and an empty field ends them.
        let paths = fields.by_ref().take_while(|field| !field.is_empty());
        let conflicted_paths = paths.map(str::to_owned).collect();
        let messages = Vec::from_iter(fields);
        let conflicts = messages
            .iter()
            .filter(|message| message.starts_with("CONFLICT (") && message.contains("): "))
            .map(|message| excerpt(message, MAX_MESSAGE_BYTES));
        Ok(Some(MergedTree {
            id: id.to_owned(),
            conflicted_paths,
            conflicts: conflicts.take(MAX_CONFLICTS_LISTED).collect(),
            has_conflict_outside_text: messages.iter().any(|message| is_outside_text(message)),
        }))
    }

    /// Returns `None` if a submodule, a very large file or a path that a run cannot name differs.
    async fn changes_between(&self, from: &str, to: &str) -> Result<Option<Changes>, Fault> {
        let diff = ["diff-tree", "-r", "-z", "--no-renames", from, to];
        let listing = git::run(&self.mirror, &diff).await?;
        let fields = Vec::from_iter(listing.split_terminator('\0'));
        let mut changes = Changes::new();
        let mut written = Vec::new();
        for [entry, path] in fields.as_chunks().0 {
            // An entry is `:<old mode> <new mode> <old ID> <new ID> <status>`.
            let [_, mode, _, id, _] = Vec::from_iter(entry.split(' '))[..] else {
                return Ok(None);
            };
            if path.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
                return Ok(None);
            }
            match Mode::of_git(mode) {
                Some(mode) => written.push((*path, mode, id)),
                None if mode == NO_FILE => {
                    changes.insert((*path).to_owned(), None);
                }
                None => return Ok(None),
            }
        }
        let mut blobs = Blobs::read(&self.mirror, written.iter().map(|(.., id)| *id))?;
        for (path, mode, _) in written {
            let content = blobs.next().await?;
            if content.len() > MAX_FILE_BYTES {
                return Ok(None);
            }
            changes.insert(path.to_owned(), Some(File { mode, content }));
        }
        Ok(Some(changes))
    }
}

/// Any other kind of conflict leaves no markers, so a run that changed nothing would pass and lose one side.
fn is_outside_text(message: &str) -> bool {
    let Some(kind) = message.strip_prefix("CONFLICT (") else {
        return message.contains("Cannot merge binary files");
    };
    // Git names a conflict twice: as `contents` for programs, and as `content` or `add/add` for people.
    let in_text = ["contents)", "content)", "add/add)"];
    !in_text.iter().any(|name| kind.starts_with(name))
}

#[cfg(test)]
mod tests {
    use super::is_outside_text;

    #[test]
    fn only_conflicts_of_content_are_in_text() {
        for message in [
            "Auto-merging a.md",
            "CONFLICT (contents)",
            "CONFLICT (content): Merge conflict in a.md",
            "CONFLICT (add/add): Merge conflict in a.md",
        ] {
            assert!(!is_outside_text(message), "{message}");
        }
        for kind in ["modify/delete", "rename/rename", "file/directory", "binary"] {
            assert!(is_outside_text(&format!("CONFLICT ({kind})")), "{kind}");
        }
    }
}
