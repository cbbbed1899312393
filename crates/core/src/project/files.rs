//! What detection knows of a commit: every path, and the content of a few files.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde_json::Value;

use super::paths::{inside, name_of, parent_of};

/// Manifests in these folders are samples or other people's code.
const IGNORED_FOLDERS: &str = "example examples sample samples demo demos fixture fixtures __fixtures__ testdata test \
    tests __tests__ vendor third_party node_modules template templates fuzz bench benches benchmark benchmarks";

pub struct Files {
    pub paths: BTreeSet<String>,
    /// The content of each file that [`files_to_read`](super::texts_wanted) named.
    pub contents: BTreeMap<String, Bytes>,
    /// Whether the machine has a program of this name.
    pub has_program: fn(&str) -> bool,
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

    /// Returns an empty text if there is no such file.
    pub(super) fn text(&self, folder: &str, name: &str) -> String {
        let bytes = self.bytes(&inside(folder, name)).unwrap_or_default();
        encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
    }

    /// Returns null if the file is missing or invalid. The package manager will say why.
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

    /// Returns the folders that may be projects and hold a file of one of these `names`, outermost first.
    pub(super) fn folders_with(&self, names: &[&str]) -> BTreeSet<&str> {
        let found = self
            .paths
            .iter()
            .filter(|path| names.contains(&name_of(path)));
        found
            .map(|path| parent_of(path))
            .filter(|folder| may_be_project(folder))
            .collect()
    }
}

pub fn may_be_project(folder: &str) -> bool {
    let is_excluded = |name: &str| {
        name.starts_with('.')
            || IGNORED_FOLDERS
                .split_whitespace()
                .any(|ignored| ignored == name)
    };
    !folder.split('/').any(is_excluded)
}
