//! A run that merges the base into a pull request of ours, and resolves the conflicts.
//!
//! The run is pinned to the base, and starts with the pull request's changes on top, as git merged them. So it is
//! graded against the new base like any other change, and the journal holds only the pull request's own files.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Changes, Run};
use crate::event::{ForgeEvent, ForgeEventKind, Origin};
use crate::text::join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseMerge {
    /// The pull request's head, which becomes the first parent. It also labels the markers that git wrote.
    pub head: String,
    /// The base's head, which becomes the second parent.
    pub base: String,
    /// How git's merge differs from the base. A file that conflicts has markers in it.
    pub changes: Changes,
    /// What git said of each conflict.
    pub conflicts: Vec<String>,
}

impl BaseMerge {
    /// Lists the files of `changes` that still have a conflict marker.
    pub fn unresolved<'a>(&self, changes: &'a Changes) -> Vec<&'a str> {
        let paths = changes.keys().map(String::as_str);
        paths
            .filter(|path| self.has_markers(&text_at(&self.changes, path), &text_at(changes, path)))
            .collect()
    }

    /// Whether git wrote conflict markers in the file at `path`.
    pub fn marks_conflict_in(&self, path: &str) -> bool {
        text_at(&self.changes, path).contains(&self.opening_marker())
    }

    fn opening_marker(&self) -> String {
        format!("<<<<<<< {}", self.head)
    }

    /// A file may have lines of its own that look like markers, so only those beyond them count.
    fn has_markers(&self, merged: &str, now: &str) -> bool {
        let opening = self.opening_marker();
        let closing = format!(">>>>>>> {}", self.base);
        if now.contains(&opening) || now.contains(&closing) {
            return true;
        }
        let conflicts = merged.matches(&opening).count();
        conflicts > 0 && count_markers(now) + 3 * conflicts > count_markers(merged)
    }

    /// Tells the model what it starts with.
    pub(super) fn describe(&self) -> String {
        let conflicts = self.conflicts.iter().map(|line| format!("- {line}"));
        format!(
            "The merge has been started in your files. {} is the pull request, and {} is its base. Git says:\n{}",
            self.head,
            self.base,
            join(conflicts, "\n")
        )
    }
}

/// Git also writes markers in text that is not UTF-8.
fn text_at<'a>(changes: &'a Changes, path: &str) -> Cow<'a, str> {
    let file = changes.get(path).and_then(Option::as_ref);
    file.map(|file| String::from_utf8_lossy(&file.content))
        .unwrap_or_default()
}

fn count_markers(text: &str) -> usize {
    let is_marker = |line: &&str| {
        line.starts_with("<<<<<<<") || line.starts_with(">>>>>>>") || line.trim_end() == "======="
    };
    text.lines().filter(is_marker).count()
}

impl Run {
    /// Whether the run's job is to merge the base in. A sub-agent only helps with that.
    pub fn merges_base(&self) -> bool {
        let is_for_conflict = matches!(
            self.request.origin,
            Origin::Forge(ForgeEvent {
                kind: ForgeEventKind::Conflict { .. },
                ..
            })
        );
        is_for_conflict && !self.role.is_subagent
    }

    pub fn base_merge(&self) -> Option<&BaseMerge> {
        let merge = self.pinned_remote()?.merge.as_deref();
        merge.filter(|_| self.merges_base())
    }

    /// Gives a run that has just been pinned the files of its merge, if it has one.
    pub(super) fn begin_merge(&mut self) {
        if let Some(merge) = self.base_merge().cloned() {
            self.context.background.push(merge.describe());
            self.changes = merge.changes;
            self.begin_attempt();
        }
    }

    /// Says why the last attempt fails, if it has left conflict markers.
    pub(super) fn unresolved_conflicts(&self) -> Option<String> {
        let paths = self
            .base_merge()?
            .unresolved(&self.attempts.last()?.changes);
        (!paths.is_empty()).then(|| format!("conflict markers are left in {}", paths.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{File, Mode};

    fn page(text: impl AsRef<[u8]>) -> Changes {
        let file = File {
            mode: Mode::Regular,
            content: text.as_ref().to_vec().into(),
        };
        Changes::from([("a.md".to_owned(), Some(file))])
    }

    #[test]
    fn any_marker_of_the_merge_counts_and_the_files_own_do_not() {
        let merged = "Title\n=======\n<<<<<<< aaa\nours\n=======\ntheirs\n>>>>>>> bbb\n";
        let merge = BaseMerge {
            head: "aaa".into(),
            base: "bbb".into(),
            changes: page(merged),
            conflicts: Vec::new(),
        };
        for left in [
            merged,
            "Title\n=======\nours\n=======\ntheirs\n",
            "Title\n=======\n<<<<<<< HEAD\nours\n",
            "ours\n>>>>>>> bbb\n",
        ] {
            assert_eq!(merge.unresolved(&page(left)), ["a.md"], "{left}");
        }
        assert!(merge.unresolved(&page("Title\n=======\nboth\n")).is_empty());
    }

    #[test]
    fn markers_are_found_in_text_that_is_not_utf_8() {
        let merge = BaseMerge {
            head: "aaa".into(),
            base: "bbb".into(),
            changes: page(b"<<<<<<< aaa\ncaf\xe9\n=======\nth\xe9\n>>>>>>> bbb\n"),
            conflicts: Vec::new(),
        };
        assert!(merge.marks_conflict_in("a.md"));
        assert!(!merge.marks_conflict_in("b.md"));
        assert_eq!(merge.unresolved(&merge.changes), ["a.md"]);
        assert!(merge.unresolved(&page(b"caf\xe9\n")).is_empty());
    }
}
