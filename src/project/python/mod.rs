//! Python projects, tested with pytest or unittest.

mod install;

use std::collections::BTreeSet;

pub use install::{Need, install, is_requirements};

use super::files::{inside, name_of, neighbours, parent_of, relative, upward};
use super::{Detected, Files, Project, ProjectCheck, pattern};
use crate::config::{Measure, RepoPath};

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "requirements.txt"];
const REPORT: &str = ".ratchetd-junit.xml";

pub fn is_test(path: &str) -> bool {
    let name = name_of(path);
    let is_named = name.starts_with("test_") || name.ends_with("_test.py");
    name.ends_with(".py") && (is_named || matches!(name, "test.py" | "tests.py"))
}

/// The nearest project that holds `folder`, or else the top.
pub fn project_above<'a>(files: &Files, folder: &'a str) -> &'a str {
    let is_project = |folder: &&str| MANIFESTS[..2].iter().any(|it| files.has_in(folder, it));
    upward(folder).find(is_project).unwrap_or_default()
}

pub fn tests(files: &Files) -> Vec<Project> {
    let mut folders = files.folders_with(&MANIFESTS);
    let has_other_manifest = ["Cargo.toml", "package.json", "go.mod", "Makefile"]
        .iter()
        .any(|name| files.has(name));
    if folders.is_empty() && !has_other_manifest {
        folders.insert("");
    }
    let mut projects = Vec::new();
    for folder in &folders {
        let tests = own_tests(files, folder, &folders);
        if !tests.is_empty() {
            projects.push(project(files, folder, &tests));
        } else if folder.is_empty() && MANIFESTS.iter().any(|name| files.has(name)) {
            // A Makefile or a written check may need it.
            projects.push(Project {
                steps: install(files, folder, Need::Tests, &[]),
                check: None,
            });
        }
    }
    projects
}

/// The test files under `folder` that belong to no project further in.
fn own_tests<'a>(files: &'a Files, folder: &str, projects: &BTreeSet<&str>) -> Vec<&'a str> {
    let is_own =
        |path: &&str| upward(parent_of(path)).find(|it| projects.contains(it)) == Some(folder);
    let tests = files.under(folder).filter(|path| is_test(path));
    tests.filter(is_own).collect()
}

fn project(files: &Files, folder: &str, tests: &[&str]) -> Project {
    let how = Detected {
        depends_on: neighbours(folder, &install::declarations(files, folder)),
        ..Detected::default()
    };
    if let Some(start) = unittest_start(files, folder, tests) {
        let argv = ["python3", "-m", "unittest", "discover", "-s", start];
        let failures = Measure::Failures(pattern(r"^(?:FAIL|ERROR): (.+)$"));
        return Project {
            steps: install(files, folder, Need::Tests, &[]),
            check: Some(ProjectCheck::detected(folder, &argv, failures, how)),
        };
    }
    let report = format!("--junitxml={REPORT}");
    let mut argv = vec!["python3", "-m", "pytest", &report];
    // pytest does not find `tests.py` by itself.
    let is_unusual = |path: &&str| matches!(name_of(path), "test.py" | "tests.py");
    if tests.iter().all(is_unusual) {
        argv.extend(tests.iter().map(|path| relative(path, folder)));
    }
    let junit = Measure::Junit(RepoPath(REPORT.to_owned()));
    Project {
        steps: install(files, folder, Need::Tests, &["pytest"]),
        check: Some(ProjectCheck::detected(folder, &argv, junit, how)),
    }
}

/// The folder from which unittest finds every one of `tests`. It passes over what it does not find in silence, so
/// pytest is chosen whenever there is doubt.
fn unittest_start<'a>(files: &Files, folder: &str, tests: &[&'a str]) -> Option<&'a str> {
    let bare_test = pattern(r"^(?:async )?def test|pytest");
    let is_for_unittest = |path: &&str| {
        let text = files.text("", path);
        name_of(path).starts_with("test")
            && text.contains("unittest")
            && !bare_test.0.is_match(&text)
    };
    let names_pytest = install::declarations(files, folder).contains("pytest")
        || files.has_in(folder, "pytest.ini")
        || files.under(folder).any(|it| name_of(it) == "conftest.py");
    if names_pytest || !tests.iter().all(is_for_unittest) {
        return None;
    }
    let finds_all_from = |start: &str| {
        tests.iter().all(|path| {
            let mut between = upward(parent_of(path)).take_while(|it| *it != start);
            path.starts_with(&inside(start, ""))
                && between.all(|package| files.has_in(package, "__init__.py"))
        })
    };
    if finds_all_from(folder) {
        return Some(".");
    }
    let start = parent_of(tests.first()?);
    finds_all_from(start).then(|| relative(start, folder))
}
