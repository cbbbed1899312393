//! Cargo's packages and workspaces.

use super::files::{all_used, is_within, neighbours, relative, upward};
use super::{Detected, Files, Project, ProjectCheck, Step};
use crate::harness::Measure;

const MANIFEST: &str = "Cargo.toml";

pub fn tests(files: &Files) -> Vec<Project> {
    let folders = files.folders_with(&[MANIFEST]).into_iter();
    folders
        .filter(|folder| !is_member(files, folder))
        .map(|folder| project(files, folder))
        .collect()
}

/// A workspace is tested as a whole, since its members use each other.
fn is_member(files: &Files, folder: &str) -> bool {
    let workspace_at = |root: &str| files.toml(root, MANIFEST)["workspace"].take();
    let Some(root) = upward(folder).find(|root| workspace_at(root).is_object()) else {
        return false;
    };
    let workspace = workspace_at(root);
    let mut excluded = workspace["exclude"].as_array().into_iter().flatten();
    let is_excluded = excluded.any(|it| {
        it.as_str()
            .is_some_and(|it| is_within(relative(folder, root), it))
    });
    root != folder && !is_excluded
}

/// By the package at `folder`, or by any under it.
fn directly_used(files: &Files, folder: &str) -> Vec<String> {
    let packages = files.folders_with(&[MANIFEST]).into_iter();
    let packages =
        packages.filter(|it| *it == folder || (is_within(it, folder) && is_member(files, it)));
    packages
        .flat_map(|it| neighbours(it, &files.text(it, MANIFEST)))
        .collect()
}

fn project(files: &Files, folder: &str) -> Project {
    let how = Detected {
        depends_on: all_used(folder, &|it| directly_used(files, it)),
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
            how,
        )),
    }
}
