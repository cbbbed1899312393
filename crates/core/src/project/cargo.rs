//! Detects Cargo's packages and workspaces.

use super::check::{Detected, Project, ProjectCheck};
use super::dependencies::{path_dependencies, transitive_dependencies};
use super::files::Files;
use super::paths::{ancestors, is_within, relative};
use super::step::Step;
use crate::harness::Measure;

const MANIFEST: &str = "Cargo.toml";

pub fn projects(files: &Files) -> Vec<Project> {
    let folders = files.folders_with(&[MANIFEST]).into_iter();
    folders
        .filter(|folder| !is_member(files, folder))
        .map(|folder| project(files, folder))
        .collect()
}

/// A workspace is tested as a whole, since its members use each other.
fn is_member(files: &Files, folder: &str) -> bool {
    let workspace_at = |root: &str| files.toml(root, MANIFEST)["workspace"].take();
    let Some(root) = ancestors(folder).find(|root| workspace_at(root).is_object()) else {
        return false;
    };
    let workspace = workspace_at(root);
    let excluded = workspace["exclude"].as_array().into_iter().flatten();
    let is_excluded = excluded
        .filter_map(|path| path.as_str())
        .any(|path| is_within(relative(folder, root), path));
    root != folder && !is_excluded
}

/// Returns the projects that the package at `folder`, or any member under it, names by a path.
fn direct_dependencies(files: &Files, folder: &str) -> Vec<String> {
    let packages = files.folders_with(&[MANIFEST]).into_iter();
    let packages = packages.filter(|package| {
        *package == folder || (is_within(package, folder) && is_member(files, package))
    });
    packages
        .flat_map(|package| path_dependencies(package, &files.text(package, MANIFEST)))
        .collect()
}

fn project(files: &Files, folder: &str) -> Project {
    let detected = Detected {
        depends_on: transitive_dependencies(folder, &|other| direct_dependencies(files, other)),
        ..Detected::default()
    };
    let argv = ["cargo", "test", "--workspace", "--no-fail-fast"];
    Project {
        steps: vec![
            Step::install(folder, &["cargo", "fetch"]),
            Step::warm_up(folder, &["cargo", "test", "--workspace", "--no-run"]),
        ],
        check: Some(ProjectCheck::detected(
            folder,
            &argv,
            Measure::ExitCode,
            detected,
        )),
    }
}
