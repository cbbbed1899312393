//! Detects Python projects, which are tested with pytest or unittest.

mod install;

use std::collections::BTreeSet;

pub use install::{InstallFor, install, is_requirements};
use regex::regex;

use super::check::{Detected, Project, ProjectCheck};
use super::dependencies::{path_dependencies, transitive_dependencies};
use super::files::Files;
use super::paths::{ancestors, inside, is_within, name_of, parent_of, relative};
use super::step::to_strings;
use crate::harness::{Measure, RepoPath};

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "requirements.txt"];
const REPORT: &str = ".ratchetd-junit.xml";

pub fn is_test(path: &str) -> bool {
    let name = name_of(path);
    let has_default_name = name.starts_with("test_") || name.ends_with("_test.py");
    name.ends_with(".py") && (has_default_name || has_unusual_name(path))
}

/// pytest does not find these by itself.
pub fn has_unusual_name(path: &str) -> bool {
    matches!(name_of(path), "test.py" | "tests.py")
}

/// Returns the nearest project that holds `folder`, or else the top.
pub fn project_above<'a>(files: &Files, folder: &'a str) -> &'a str {
    let is_project =
        |folder: &&str| files.has_in(folder, "pyproject.toml") || files.has_in(folder, "setup.py");
    ancestors(folder).find(is_project).unwrap_or_default()
}

pub fn projects(files: &Files) -> Vec<Project> {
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
                steps: install(files, folder, InstallFor::Tests, &[]),
                check: None,
            });
        }
    }
    projects
}

/// Returns the test files under `folder` that belong to no project further in.
fn own_tests<'a>(files: &'a Files, folder: &str, projects: &BTreeSet<&str>) -> Vec<&'a str> {
    let is_own = |path: &&str| {
        ancestors(parent_of(path)).find(|above| projects.contains(above)) == Some(folder)
    };
    let tests = files.under(folder).filter(|path| is_test(path));
    tests.filter(is_own).collect()
}

/// Returns the projects that the one at `folder` names by a path, or as members of a uv workspace.
fn direct_dependencies(files: &Files, folder: &str, projects: &BTreeSet<&str>) -> Vec<String> {
    let normalize = |text: &str| text.to_lowercase().replace(['_', '.'], "-");
    let declarations = install::declarations(files, folder);
    let mut used = path_dependencies(folder, &declarations);
    let declarations = normalize(&declarations);
    let words: BTreeSet<&str> = declarations
        .split(|c: char| !c.is_alphanumeric() && c != '-')
        .collect();
    for other in projects {
        let manifest = files.toml(other, "pyproject.toml");
        let name = manifest["project"]["name"].as_str();
        if name.is_some_and(|name| words.contains(normalize(name).as_str())) {
            used.push((*other).to_owned());
        }
    }
    used
}

fn project(files: &Files, folder: &str, tests: &[&str], projects: &BTreeSet<&str>) -> Project {
    let detected = Detected {
        depends_on: transitive_dependencies(folder, &|other| {
            direct_dependencies(files, other, projects)
        }),
        ..Detected::default()
    };
    let declarations = install::declarations(files, folder) + &files.text(folder, "pytest.ini");
    if let Some(argv) = command_without_pytest(files, folder, tests, &declarations) {
        return Project {
            steps: install(files, folder, InstallFor::Tests, &[]),
            check: Some(ProjectCheck::detected(
                folder,
                &argv,
                Measure::ExitCode,
                detected,
            )),
        };
    }
    let mut argv = to_strings(&["python3", "-m", "pytest", &format!("--junitxml={REPORT}")]);
    if needs_unusual_names(files, tests, &declarations) {
        argv.extend(to_strings(&[
            "-o",
            "python_files=test_*.py *_test.py test.py tests.py",
        ]));
    }
    // A project inside this one has an environment and a check of its own.
    for inner in projects {
        if *inner != folder
            && is_within(inner, folder)
            && !own_tests(files, inner, projects).is_empty()
        {
            argv.push(format!("--ignore={}", relative(inner, folder)));
        }
    }
    let junit = Measure::Junit(RepoPath(REPORT.to_owned()));
    Project {
        steps: install(files, folder, InstallFor::Tests, &["pytest"]),
        check: Some(ProjectCheck::detected(folder, &argv, junit, detected)),
    }
}

/// Returns the command of Django's runner or of unittest, if the project's tests are written for one of them.
fn command_without_pytest<'a>(
    files: &Files,
    folder: &str,
    tests: &[&'a str],
    declarations: &str,
) -> Option<Vec<&'a str>> {
    if files.has_in(folder, "manage.py") && !declarations.contains("pytest") {
        return Some(vec!["python3", "manage.py", "test"]);
    }
    let start = unittest_start(files, folder, tests)?;
    Some(vec!["python3", "-m", "unittest", "discover", "-s", start])
}

/// Whether pytest must be told to collect `test.py` and `tests.py` too.
fn needs_unusual_names(files: &Files, tests: &[&str], declarations: &str) -> bool {
    // A module with such a name can also be a library's helpers for other people's tests.
    let has_cases = |path: &&str| has_unusual_name(path) && files.text("", path).contains("assert");
    let chooses_files = declarations.contains("python_files") || declarations.contains("testpaths");
    tests.iter().all(|path| has_unusual_name(path))
        || (tests.iter().any(has_cases) && !chooses_files)
}

/// Returns the folder from which unittest finds every one of `tests`.
///
/// unittest says nothing about tests that it does not find, so pytest is chosen whenever there is doubt.
fn unittest_start<'a>(files: &Files, folder: &str, tests: &[&'a str]) -> Option<&'a str> {
    let bare_test = regex!(r"(?mR)^(?:async )?def test|pytest");
    let is_for_unittest = |path: &&str| {
        let text = files.text("", path);
        name_of(path).starts_with("test") && text.contains("unittest") && !bare_test.is_match(&text)
    };
    let names_pytest = install::declarations(files, folder).contains("pytest")
        || files.has_in(folder, "pytest.ini")
        || files
            .under(folder)
            .any(|path| name_of(path) == "conftest.py");
    if names_pytest || !tests.iter().all(is_for_unittest) {
        return None;
    }
    let finds_all_from = |start: &str| {
        tests.iter().all(|path| {
            let mut between = ancestors(parent_of(path)).take_while(|above| *above != start);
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
