//! Detects Go modules.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::check::{Detected, Project, ProjectCheck};
use super::dependencies::{path_dependencies, transitive_dependencies};
use super::files::Files;
use super::paths::ancestors;
use super::step::Step;
use crate::harness::Measure;

pub fn projects(files: &Files) -> Vec<Project> {
    let folders = files.folders_with(&["go.mod"]);
    let declaration = regex!(r"(?mR)^module +(\S+)");
    let mut folders_by_module = BTreeMap::new();
    for folder in &folders {
        if let Some(found) = declaration.captures(&files.text(folder, "go.mod")) {
            folders_by_module.insert(found[1].to_owned(), (*folder).to_owned());
        }
    }
    let direct_dependencies = |folder: &str| {
        let manifest = files.text(folder, "go.mod");
        let mut used = path_dependencies(folder, &manifest);
        used.extend(
            manifest
                .split_whitespace()
                .filter_map(|word| folders_by_module.get(word).cloned()),
        );
        // In a workspace, a module can import another without naming it.
        if ancestors(folder).any(|above| files.has_in(above, "go.work")) {
            used.extend(folders_by_module.values().cloned());
        }
        used
    };
    let project = |folder: &&str| {
        project(
            files,
            folder,
            transitive_dependencies(folder, &direct_dependencies),
        )
    };
    folders.iter().map(project).collect()
}

fn project(files: &Files, folder: &str, depends_on: Vec<String>) -> Project {
    let mut steps = Vec::new();
    if !files.has_in(folder, "vendor/modules.txt") {
        steps.push(Step::install(folder, &["go", "mod", "download"]));
    }
    steps.push(Step::warm_up(folder, &["go", "test", "-run=^$", "./..."]));
    let detected = Detected {
        depends_on,
        ..Detected::default()
    };
    // Without `-count`, Go would repeat a cached result.
    let argv = ["go", "test", "-count=1", "./..."];
    let has_tests = files.under(folder).any(|path| path.ends_with("_test.go"));
    Project {
        steps,
        check: has_tests
            .then(|| ProjectCheck::detected(folder, &argv, Measure::ExitCode, detected)),
    }
}

/// Returns every module that the repository already depends on.
pub fn modules(files: &Files) -> BTreeSet<String> {
    let module = regex!(r"(?mR)^(?:require)?\s*([a-z0-9][\w./~-]+) v[0-9]");
    let mut modules = BTreeSet::new();
    for folder in files.folders_with(&["go.mod"]) {
        let text = files.text(folder, "go.mod") + "\n" + &files.text(folder, "go.sum");
        modules.extend(module.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    modules
}
