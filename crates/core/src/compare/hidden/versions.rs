//! Puts the real commit's tests, and what runs them, on another version of the code.

use std::sync::LazyLock;

use regex::regex;

use crate::compare::expanded::ExpandedCommand;
use crate::compare::split::Split;
use crate::harness::{Globs, Setup};
use crate::merge::three_way;
use crate::run::{Changes, Edit, Edits, File};

/// One version of the code with the real commit's tests, as changes to the real commit.
///
/// The tests may need a dependency that the commit adds, and the code may need one that it removes. So where the commit
/// changes its dependencies, the version is tried both ways.
pub(super) struct Version {
    pub with_real_dependencies: Changes,
    /// This is `None` if it would be the same.
    pub with_own_dependencies: Option<Changes>,
}

impl Version {
    /// `to_real` leads from the version to the real commit, and `commit` leads there from the parent.
    pub fn new(to_real: &Edits, commit: &Edits, command: &ExpandedCommand) -> Self {
        let mut merged = to_real.clone();
        for (path, edit) in merged.iter_mut() {
            if let Some(real) = commit.get(path).filter(|_| is_dependency_file(path)) {
                edit.before = merge(real, edit.before.as_ref()).or_else(|| real.after.clone());
            }
        }
        let with_real_dependencies = with_real_tests(&merged, command);
        let own = with_real_tests(to_real, command);
        Self {
            with_own_dependencies: (own != with_real_dependencies).then_some(own),
            with_real_dependencies,
        }
    }
}

/// Whether the file is a manifest, a lock file or a list of requirements.
pub fn is_dependency_file(path: &str) -> bool {
    static MANIFESTS: LazyLock<Globs> = LazyLock::new(Setup::manifests);
    MANIFESTS.matches(path) || regex!(r"requirements[\w./-]*\.(?:txt|in)$").is_match(path)
}

/// Makes the `real` edit to a version's `own` file. Returns `None` if the two conflict.
fn merge(real: &Edit, own: Option<&File>) -> Option<File> {
    let before = real.before.as_ref()?.text()?;
    let after = real.after.as_ref()?;
    let merged = three_way(before, own?.text()?, after.text()?)?;
    Some(File {
        mode: after.mode,
        content: merged.into(),
    })
}

/// This also removes the tests and the runner's settings that only the version has.
fn with_real_tests(to_real: &Edits, command: &ExpandedCommand) -> Changes {
    let mut real_tests = Split::new(to_real, command).new_tests;
    let mut changes = Changes::new();
    for (path, edit) in to_real {
        let file = real_tests
            .remove(path)
            .unwrap_or_else(|| edit.before.clone());
        if file != edit.after {
            changes.insert(path.clone(), file);
        }
    }
    changes
}
