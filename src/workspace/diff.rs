//! Renders a run's changes as a patch, and reads facts back from one. `git apply` takes the patch, unless a binary file changed.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Changes, Edit, Edits, File, Mode};
use similar::TextDiff;

use super::{Base, Workspace};

/// After this long the diff stops looking for the shortest patch. The patch is still correct.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

impl Workspace<'_> {
    /// Returns each file in which this workspace differs from `before`, which may be at an earlier commit.
    pub async fn edits_since(&self, before: &Workspace<'_>) -> Result<Edits, Fault> {
        let changed = self.changes.keys().chain(before.changes.keys());
        let mut paths: BTreeSet<&str> = changed.map(String::as_str).collect();
        if self.commit() != before.commit() {
            for (one, other) in [(self, before), (before, self)] {
                let files = one.base().into_iter().flat_map(Base::files);
                let differing = files.filter(|(path, node, _)| {
                    other.node(path).is_none_or(|(_, other_node)| {
                        other_node.id != node.id || other_node.mode != node.mode
                    })
                });
                paths.extend(differing.map(|(path, ..)| path));
            }
        }
        let mut old = before.files_at(paths.iter().copied()).await?;
        let mut new = self.files_at(paths.iter().copied()).await?;
        let edits = paths.into_iter().map(|path| {
            let edit = Edit {
                before: old.remove(path),
                after: new.remove(path),
            };
            (path.to_owned(), edit)
        });
        Ok(edits
            .filter(|(_, edit)| edit.before != edit.after)
            .collect())
    }

    /// Returns the patch that turns `before` into this workspace.
    pub async fn diff_since(&self, before: &Workspace<'_>) -> Result<String, Fault> {
        let edits = self.edits_since(before).await?.into_iter();
        let patches =
            edits.map(|(path, edit)| patch_of(&path, edit.before.as_ref(), edit.after.as_ref()));
        Ok(patches.collect())
    }

    /// Returns the patch of the run's changes against the commit.
    pub async fn diff(&self) -> Result<String, Fault> {
        let committed: Vec<_> = self
            .changes
            .keys()
            .map(|path| {
                let (_, node) = self.node(path)?;
                Some((node, node.mode?))
            })
            .collect();
        let nodes: Vec<_> = committed.iter().flatten().map(|(node, _)| *node).collect();
        let mut blobs = match self.base() {
            Some(base) => Some(base.read_many(nodes)?),
            None => None,
        };
        let mut patch = String::new();
        for ((path, after), committed) in self.changes.iter().zip(committed) {
            let before = match (committed, &mut blobs) {
                (Some((_, mode)), Some(blobs)) => Some(File {
                    mode,
                    content: blobs.next().await?,
                }),
                _ => None,
            };
            patch += &patch_of(path, before.as_ref(), after.as_ref());
        }
        Ok(patch)
    }
}

pub fn changed_files(patch: &str) -> impl Iterator<Item = &str> {
    // The rest of the line is the path twice, with ` b/` between.
    patch
        .lines()
        .filter_map(|line| line.strip_prefix("diff --git a/"))
        .filter_map(|paths| paths.get(..paths.len().saturating_sub(3) / 2))
}

/// Returns the lines of the hunks, each with its sign.
fn hunk_lines(patch: &str) -> impl Iterator<Item = &str> {
    let mut in_hunk = false;
    patch.lines().filter(move |line| {
        in_hunk = (in_hunk && !line.starts_with("diff --git ")) || line.starts_with("@@");
        in_hunk
    })
}

/// Counts the lines that `patch` adds or removes.
pub fn changed_lines(patch: &str) -> usize {
    hunk_lines(patch)
        .filter(|line| line.starts_with(['+', '-']))
        .count()
}

/// Whether a change would put a configured secret where it was not before.
pub fn adds_secret(patch: &str, changes: &Changes, redactor: &Redactor) -> bool {
    let holds_secret = |text: &str| redactor.mask(text) != text;
    let mut binaries = changes
        .values()
        .flatten()
        .filter(|file| file.text().is_none());
    // An encoded secret can be wrapped over several lines.
    let added: Vec<&str> = hunk_lines(patch)
        .filter_map(|line| line.strip_prefix('+'))
        .collect();
    holds_secret(&added.join("\n"))
        || changed_files(patch).any(holds_secret)
        || binaries.any(|file| holds_secret(&String::from_utf8_lossy(&file.content)))
}

fn patch_of(path: &str, before: Option<&File>, after: Option<&File>) -> String {
    match (before, after) {
        _ if before == after => String::new(),
        // Git shows a change between a link and a file as a deletion and an addition.
        (Some(old), Some(new)) if (old.mode == Mode::Link) != (new.mode == Mode::Link) => {
            file_patch(path, before, None) + &file_patch(path, None, after)
        }
        _ => file_patch(path, before, after),
    }
}

fn file_patch(path: &str, before: Option<&File>, after: Option<&File>) -> String {
    let mut patch = format!("diff --git a/{path} b/{path}\n");
    patch += &match (
        before.map(|file| file.mode.in_git()),
        after.map(|file| file.mode.in_git()),
    ) {
        (None, Some(mode)) => format!("new file mode {mode}\n"),
        (Some(mode), None) => format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let name = |side: &str, file: Option<&File>| match file {
        Some(_) => format!("{side}/{path}"),
        None => "/dev/null".to_owned(),
    };
    let old_name = name("a", before);
    let new_name = name("b", after);
    // A missing file has an empty text, and a binary file has none.
    match [before, after].map(|file| file.map_or(Some(""), File::text)) {
        [Some(old), Some(new)] if old == new => patch,
        [Some(old), Some(new)] => {
            // A tab ends a name that has spaces in it.
            let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
            format!(
                "{patch}--- {old_name}{}\n+++ {new_name}{}\n{}",
                end(&old_name),
                end(&new_name),
                hunks(old, new)
            )
        }
        _ => format!("{patch}Binary files {old_name} and {new_name} differ\n"),
    }
}

fn hunks(before: &str, after: &str) -> String {
    // Lines are split as git splits them: a lone carriage return does not end one.
    let before: Vec<_> = before.split_inclusive('\n').collect();
    let after: Vec<_> = after.split_inclusive('\n').collect();
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&before, &after);
    let mut hunks = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        writeln!(hunks, "{}", hunk.header()).ok();
        for change in hunk.iter_changes() {
            let newline_note = if change.value().ends_with('\n') {
                ""
            } else {
                "\n\\ No newline at end of file\n"
            };
            write!(hunks, "{}{}{newline_note}", change.tag(), change.value()).ok();
        }
    }
    hunks
}
