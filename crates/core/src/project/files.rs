//! What detection knows of a commit: every path, and the content of a few files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use bytes::Bytes;
use serde_json::Value;

use super::python;
use super::sources::CARGO_SETTINGS;
use crate::harness::{Pattern, REPOSITORY_FILE};

const MANIFESTS: &str = "pyproject.toml setup.py setup.cfg tox.ini conf.py mkdocs.yml mkdocs.yaml package.json \
    .npmrc .yarnrc.yml pnpm-workspace.yaml \
    Cargo.toml go.mod go.sum Makefile makefile GNUmakefile .readthedocs.yml .readthedocs.yaml";
/// Manifests in these folders are samples or other people's code.
const NOT_PROJECTS: &str = "example examples sample samples demo demos fixture fixtures __fixtures__ testdata test \
    tests __tests__ vendor third_party node_modules template templates fuzz bench benches benchmark benchmarks";
const MOST_TEXTS: usize = 1_000;
const SAMPLED_PYTHON_TESTS: usize = 50;

pub struct Files {
    pub paths: BTreeSet<String>,
    /// Of the files that [`texts_wanted`] named.
    pub contents: BTreeMap<String, Bytes>,
    /// Whether the machine has a program of this name.
    pub has_program: fn(&str) -> bool,
}

pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The top folder is empty.
pub fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn inside(folder: &str, name: &str) -> String {
    match folder {
        "" => name.to_owned(),
        folder => format!("{folder}/{name}"),
    }
}

/// Whether `path` is `folder`, or lies under it.
pub fn is_within(path: &str, folder: &str) -> bool {
    let is_whole_name = |rest: &str| rest.is_empty() || rest.starts_with('/');
    folder.is_empty() || path.strip_prefix(folder).is_some_and(is_whole_name)
}

/// `path` as seen from `folder`, which holds it.
pub fn relative<'a>(path: &'a str, folder: &str) -> &'a str {
    let rest = path.strip_prefix(folder).unwrap_or(path);
    rest.trim_start_matches('/')
}

/// `folder` and each folder above it, nearest first.
pub fn upward(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| {
        (!folder.is_empty()).then(|| parent_of(folder))
    })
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

fn may_be_project(folder: &str) -> bool {
    let is_excluded =
        |name: &str| name.starts_with('.') || NOT_PROJECTS.split_whitespace().any(|it| it == name);
    !folder.split('/').any(is_excluded)
}

/// A workspace can list a member in any folder.
pub fn may_be_member(path: &str) -> bool {
    name_of(path) == "package.json" && !path.contains("node_modules/")
}

/// Those of `paths` that detection reads, the shallowest first.
pub fn texts_wanted(paths: &BTreeSet<String>) -> Vec<&str> {
    let manifests: BTreeSet<&str> = MANIFESTS.split_whitespace().collect();
    let is_manifest = |path: &&str| {
        let is_named = manifests.contains(name_of(path)) || python::is_requirements(path);
        [REPOSITORY_FILE, CARGO_SETTINGS].contains(path)
            || (is_named && may_be_project(parent_of(path)))
            || may_be_member(path)
    };
    let all = || paths.iter().map(String::as_str);
    let mut wanted: Vec<&str> = all().filter(is_manifest).collect();
    wanted.sort_by_key(|path| path.matches('/').count());
    wanted.truncate(MOST_TEXTS);
    let mut tests: Vec<&str> = all().filter(|path| python::is_test(path)).collect();
    tests.sort_by_key(|path| !python::has_unusual_name(path));
    wanted.extend(tests.into_iter().take(SAMPLED_PYTHON_TESTS));
    wanted
}

impl Files {
    pub fn has(&self, path: &str) -> bool {
        self.paths.contains(path)
    }

    pub(super) fn has_in(&self, folder: &str, name: &str) -> bool {
        self.has(&inside(folder, name))
    }

    pub fn bytes(&self, path: &str) -> Option<&[u8]> {
        self.contents.get(path).map(|content| &content[..])
    }

    /// It is empty if there is no such file.
    pub(super) fn text(&self, folder: &str, name: &str) -> String {
        let bytes = self.bytes(&inside(folder, name)).unwrap_or_default();
        encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
    }

    /// It is null if the file is missing or invalid. The package manager will say why.
    pub(super) fn toml(&self, folder: &str, name: &str) -> Value {
        toml::from_str(&self.text(folder, name)).unwrap_or_default()
    }

    pub(super) fn json(&self, folder: &str, name: &str) -> Value {
        serde_json::from_str(&self.text(folder, name)).unwrap_or_default()
    }

    pub(super) fn under<'a>(&'a self, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let start = inside(folder, "");
        let paths = self.paths.range(start.clone()..).map(String::as_str);
        paths.take_while(move |path| path.starts_with(&start))
    }

    /// The folders that may be projects and hold a file of one of these `names`, outermost first.
    pub(super) fn folders_with(&self, names: &[&str]) -> BTreeSet<&str> {
        let found = self.paths.iter().filter(|it| names.contains(&name_of(it)));
        found
            .map(|path| parent_of(path))
            .filter(|folder| may_be_project(folder))
            .collect()
    }
}

/// `path`, which is written from `folder` and may climb, as seen from the top.
pub fn resolve(folder: &str, path: &str) -> String {
    let mut parts: Vec<&str> = folder.split('/').filter(|it| !it.is_empty()).collect();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// The other projects that `manifest` names by a path such as `../shared`, or `..`.
pub fn neighbours(folder: &str, manifest: &str) -> Vec<String> {
    static PATH: LazyLock<Pattern> =
        LazyLock::new(|| super::pattern(r#"[\s"':=](\.\.(?:/[\w./-]*)?)(?:[\s"'\[]|$)"#));
    let found = PATH.0.captures_iter(manifest);
    found.map(|it| resolve(folder, &it[1])).collect()
}

/// The folders of the projects that the one at `folder` uses, directly or not. Each comes after those that it uses.
pub fn all_used(folder: &str, directly: &dyn Fn(&str) -> Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::from([folder.to_owned()]);
    let mut used = Vec::new();
    // Each project on the way down, with those of its own that are still to be visited.
    let mut path = vec![(folder.to_owned(), directly(folder))];
    while let Some((_, waiting)) = path.last_mut() {
        match waiting.pop() {
            Some(next) if seen.insert(next.clone()) => path.push((next.clone(), directly(&next))),
            Some(_) => {}
            None => used.extend(path.pop().map(|(done, _)| done)),
        }
    }
    used.pop();
    used
}
