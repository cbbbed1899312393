//! Go modules.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{all_used, neighbours, upward};
use super::{Detected, Files, Project, ProjectCheck, Step, pattern};
use crate::harness::Measure;

pub fn tests(files: &Files) -> Vec<Project> {
    let folders = files.folders_with(&["go.mod"]);
    let declaration = pattern(r"^module +(\S+)");
    let mut by_name = BTreeMap::new();
    for folder in &folders {
        if let Some(found) = declaration.0.captures(&files.text(folder, "go.mod")) {
            by_name.insert(found[1].to_owned(), (*folder).to_owned());
        }
    }
    let directly_used = |folder: &str| {
        let manifest = files.text(folder, "go.mod");
        let mut used = neighbours(folder, &manifest);
        used.extend(
            manifest
                .split_whitespace()
                .filter_map(|it| by_name.get(it).cloned()),
        );
        // In a workspace, a module can import another without naming it.
        if upward(folder).any(|it| files.has_in(it, "go.work")) {
            used.extend(by_name.values().cloned());
        }
        used
    };
    let project = |folder: &&str| project(files, folder, all_used(folder, &directly_used));
    folders.iter().map(project).collect()
}

fn project(files: &Files, folder: &str, depends_on: Vec<String>) -> Project {
    let mut steps = Vec::new();
    if !files.has_in(folder, "vendor/modules.txt") {
        steps.push(Step::install(folder, &["go", "mod", "download"]));
    }
    steps.push(Step::warm_up(folder, &["go", "test", "-run=^$", "./..."]));
    let how = Detected {
        depends_on,
        ..Detected::default()
    };
    // Without `-count`, Go would repeat a cached result.
    let argv = ["go", "test", "-count=1", "./..."];
    let has_tests = files.under(folder).any(|path| path.ends_with("_test.go"));
    Project {
        steps,
        check: has_tests.then(|| ProjectCheck::detected(folder, &argv, Measure::ExitCode, how)),
    }
}

/// Every module that the repository already depends on.
pub fn modules(files: &Files) -> BTreeSet<String> {
    let module = pattern(r"^(?:require)?\s*([a-z0-9][\w./~-]+) v[0-9]");
    let mut modules = BTreeSet::new();
    for folder in files.folders_with(&["go.mod"]) {
        let text = files.text(folder, "go.mod") + "\n" + &files.text(folder, "go.sum");
        modules.extend(module.0.captures_iter(&text).map(|it| it[1].to_owned()));
    }
    modules
}
