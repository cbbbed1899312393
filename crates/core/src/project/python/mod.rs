//! Python projects, tested with pytest or unittest.

mod install;

use std::collections::BTreeSet;

pub use install::{Need, install, is_requirements};

use super::files::{all_used, inside, is_within, name_of, neighbours, parent_of, relative, upward};
use super::{Detected, Files, Project, ProjectCheck, pattern, words};
use crate::harness::{Measure, RepoPath};

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "requirements.txt"];
const REPORT: &str = ".ratchetd-junit.xml";

pub fn is_test(path: &str) -> bool {
    let name = name_of(path);
    let is_usual = name.starts_with("test_") || name.ends_with("_test.py");
    name.ends_with(".py") && (is_usual || has_unusual_name(path))
}

/// pytest does not find these by itself.
pub fn has_unusual_name(path: &str) -> bool {
    matches!(name_of(path), "test.py" | "tests.py")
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
            projects.push(project(files, folder, &tests, &folders));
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

/// By a path, or as a member of a uv workspace.
fn directly_used(files: &Files, folder: &str, projects: &BTreeSet<&str>) -> Vec<String> {
    let plain = |text: &str| text.to_lowercase().replace(['_', '.'], "-");
    let declarations = install::declarations(files, folder);
    let mut used = neighbours(folder, &declarations);
    let declarations = plain(&declarations);
    let words: BTreeSet<&str> = declarations
        .split(|c: char| !c.is_alphanumeric() && c != '-')
        .collect();
    for other in projects {
        let manifest = files.toml(other, "pyproject.toml");
        let name = manifest["project"]["name"].as_str();
        if name.is_some_and(|name| words.contains(plain(name).as_str())) {
            used.push((*other).to_owned());
        }
    }
    used
}

fn project(files: &Files, folder: &str, tests: &[&str], projects: &BTreeSet<&str>) -> Project {
    let how = Detected {
        depends_on: all_used(folder, &|it| directly_used(files, it, projects)),
        ..Detected::default()
    };
    let declarations = install::declarations(files, folder) + &files.text(folder, "pytest.ini");
    if files.has_in(folder, "manage.py") && !declarations.contains("pytest") {
        let argv = ["python3", "manage.py", "test"];
        return Project {
            steps: install(files, folder, Need::Tests, &[]),
            check: Some(ProjectCheck::detected(
                folder,
                &argv,
                Measure::ExitCode,
                how,
            )),
        };
    }
    if let Some(start) = unittest_start(files, folder, tests) {
        let argv = ["python3", "-m", "unittest", "discover", "-s", start];
        return Project {
            steps: install(files, folder, Need::Tests, &[]),
            check: Some(ProjectCheck::detected(
                folder,
                &argv,
                Measure::ExitCode,
                how,
            )),
        };
    }
    let mut argv = words(&["python3", "-m", "pytest", &format!("--junitxml={REPORT}")]);
    // A module with such a name can also be a library's helpers for other people's tests.
    let has_cases = |path: &&str| has_unusual_name(path) && files.text("", path).contains("assert");
    let chooses_files = declarations.contains("python_files") || declarations.contains("testpaths");
    if tests.iter().all(|path| has_unusual_name(path))
        || (tests.iter().any(has_cases) && !chooses_files)
    {
        argv.extend(words(&[
            "-o",
            "python_files=test_*.py *_test.py test.py tests.py",
        ]));
    }
    // Each of these has an environment and a check of its own.
    for inner in projects
        .iter()
        .filter(|it| **it != folder && is_within(it, folder))
    {
        if !own_tests(files, inner, projects).is_empty() {
            argv.push(format!("--ignore={}", relative(inner, folder)));
        }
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
