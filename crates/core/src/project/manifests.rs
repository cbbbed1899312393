//! Names the files whose content detection needs, so that the caller can read them beforehand.

use std::collections::BTreeSet;

use super::files::may_be_project;
use super::paths::{name_of, parent_of};
use super::sources::CARGO_SETTINGS;
use super::{node, python};
use crate::harness::REPOSITORY_FILE;

const MANIFESTS: &str = "pyproject.toml setup.py setup.cfg tox.ini conf.py mkdocs.yml mkdocs.yaml package.json \
    .npmrc .yarnrc.yml pnpm-workspace.yaml \
    Cargo.toml go.mod go.sum Makefile makefile GNUmakefile .readthedocs.yml .readthedocs.yaml";
const MAX_MANIFESTS: usize = 1_000;
/// Some Python tests are read too, to tell whether they are written for pytest or for unittest.
const MAX_PYTHON_TESTS: usize = 50;

/// Returns those of `paths` that detection reads: the manifests, shallowest first, and then some Python tests.
pub fn files_to_read(paths: &BTreeSet<String>) -> Vec<&str> {
    let manifest_names: BTreeSet<&str> = MANIFESTS.split_whitespace().collect();
    let is_manifest = |path: &&str| {
        let has_manifest_name =
            manifest_names.contains(name_of(path)) || python::is_requirements(path);
        [REPOSITORY_FILE, CARGO_SETTINGS].contains(path)
            || (has_manifest_name && may_be_project(parent_of(path)))
            || node::may_be_member(path)
    };
    let all = || paths.iter().map(String::as_str);
    let mut wanted: Vec<&str> = all().filter(is_manifest).collect();
    wanted.sort_by_key(|path| path.matches('/').count());
    wanted.truncate(MAX_MANIFESTS);
    let mut tests: Vec<&str> = all().filter(|path| python::is_test(path)).collect();
    tests.sort_by_key(|path| !python::has_unusual_name(path));
    wanted.extend(tests.into_iter().take(MAX_PYTHON_TESTS));
    wanted
}

/// Whether a file of this name can make its folder a project.
pub fn starts_project(path: &str) -> bool {
    let names = [
        "pyproject.toml",
        "setup.py",
        "requirements.txt",
        "package.json",
        "Cargo.toml",
        "go.mod",
    ];
    names.contains(&name_of(path))
}
