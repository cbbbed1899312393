//! A run's changes as a patch that `git apply` takes.

use std::fmt::Write;
use std::time::Duration;

use similar::TextDiff;

use super::Workspace;
use crate::fault::Fault;

/// Past this, the patch is still right but may be longer than it need be.
const PATIENCE: Duration = Duration::from_secs(1);

impl Workspace<'_> {
    pub async fn diff(&self) -> Result<String, Fault> {
        let mut patch = String::new();
        for (path, after) in self.changes {
            let before = match (&self.base, self.node(path)) {
                (Some(base), Some(node)) => {
                    Some(String::from_utf8_lossy(&base.read(node).await?).into_owned())
                }
                _ => None,
            };
            if before.as_deref() != Some(after) {
                patch += &file_patch(path, before.as_deref(), after);
            }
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

fn file_patch(path: &str, before: Option<&str>, after: &str) -> String {
    let mut patch = format!("diff --git a/{path} b/{path}\n");
    // A tab ends a name that has spaces in it.
    let end = if path.contains(' ') { "\t" } else { "" };
    match before {
        Some(_) => patch += &format!("--- a/{path}{end}\n+++ b/{path}{end}\n"),
        None if after.is_empty() => patch += "new file mode 100644\n",
        None => patch += &format!("new file mode 100644\n--- /dev/null\n+++ b/{path}{end}\n"),
    }
    // Split as git does: a lone carriage return does not end a line.
    let [before, after] =
        [before.unwrap_or_default(), after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_slices(&before, &after);
    for hunk in diff.unified_diff().iter_hunks() {
        writeln!(patch, "{}", hunk.header()).ok();
        for change in hunk.iter_changes() {
            let unended =
                if change.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            write!(patch, "{}{}{unended}", change.tag(), change.value()).ok();
        }
    }
    patch
}
