//! Go modules.

use std::collections::BTreeSet;

use super::files::neighbours;
use super::{Detected, Files, Project, ProjectCheck, Step, pattern};
use crate::config::Measure;

pub fn tests(files: &Files) -> Vec<Project> {
    let modules = files.folders_with(&["go.mod"]).into_iter();
    modules.map(|folder| project(files, folder)).collect()
}

fn project(files: &Files, folder: &str) -> Project {
    let mut steps = Vec::new();
    if !files.has_in(folder, "vendor/modules.txt") {
        steps.push(Step::install(folder, &["go", "mod", "download"]));
    }
    steps.push(Step::warm_up(folder, &["go", "test", "-run=^$", "./..."]));
    let how = Detected {
        depends_on: neighbours(folder, &files.text(folder, "go.mod")),
        ..Detected::default()
    };
    // Without `-count`, Go would repeat a cached result.
    let argv = ["go", "test", "-count=1", "./..."];
    let failures = Measure::Failures(pattern(r"^\s*--- FAIL: (\S+)"));
    let has_tests = files.under(folder).any(|path| path.ends_with("_test.go"));
    Project {
        steps,
        check: has_tests.then(|| ProjectCheck::detected(folder, &argv, failures, how)),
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
