//! Holds the source to the layers of `docs/architecture.md`.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// Reads every Rust file under `folder`. The paths are relative to it.
fn sources(folder: &str) -> BTreeMap<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut sources = BTreeMap::new();
    for entry in ignore::Walk::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            sources.insert(path.strip_prefix(&root).unwrap().to_owned(), text);
        }
    }
    assert!(!sources.is_empty(), "{folder} has no sources");
    sources
}

/// Returns the top-level modules that each top-level module of a crate names.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let path = Regex::new(r"\bcrate::(\w+|\{[^}]*\})").unwrap();
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for (file, text) in sources(folder) {
        let file = file.with_extension("");
        let module = file.iter().next().unwrap().to_str().unwrap();
        let used = imports.entry(module.to_owned()).or_default();
        for found in path.captures_iter(&text) {
            let names = found[1].split(['{', '}', ',']).map(str::trim);
            used.extend(names.filter(|name| !name.is_empty()).map(str::to_owned));
        }
        used.remove(module);
    }
    imports
}

/// `src/lib.rs` declares the modules from the top layer down, with a blank line between layers.
fn layers() -> BTreeMap<String, usize> {
    let declaration = Regex::new(r"(?m)^mod (\w+);").unwrap();
    let mut layers = BTreeMap::new();
    for (depth, paragraph) in include_str!("../src/lib.rs").split("\n\n").enumerate() {
        for found in declaration.captures_iter(paragraph) {
            layers.insert(found[1].to_owned(), depth);
        }
    }
    layers
}

#[test]
fn a_module_imports_only_from_the_layers_below_it() {
    let layers = layers();
    assert!(layers.len() <= 16, "src/ has {} modules", layers.len());
    let imports = imports("src");
    assert!(imports["runtime"].contains("store"));
    for (module, depth) in &layers {
        for used in &imports[module] {
            assert!(layers[used] > *depth, "{module} imports {used}");
        }
    }
}

#[test]
fn the_modules_of_the_core_form_no_circle() {
    let mut left = imports("crates/core/src");
    assert!(left["run"].contains("event"));
    // Take away the modules that import none of the others, until only circles are left.
    while let Some((leaf, _)) = left
        .iter()
        .find(|(_, used)| used.iter().all(|name| !left.contains_key(name)))
    {
        left.remove(&leaf.clone());
    }
    assert_eq!(left, BTreeMap::new());
}

#[test]
fn the_runtime_names_no_service() {
    let service = Regex::new(r"(?i)slack|github|gitea|forgejo|gitlab|\bimap|\bsmtp").unwrap();
    for folder in ["src/runtime", "src/ports"] {
        for (file, text) in sources(folder) {
            let line = text.lines().find(|line| service.is_match(line));
            assert_eq!(line, None, "{folder}/{} names a service", file.display());
        }
    }
}

#[test]
fn only_the_store_speaks_to_nats() {
    for (file, text) in sources("src") {
        let is_allowed = file.starts_with("store");
        assert!(
            is_allowed || !text.contains("async_nats::"),
            "{} uses NATS",
            file.display()
        );
    }
}

#[test]
fn every_source_path_in_the_docs_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = Regex::new(r"`((?:src|crates|tests)/[\w/.-]*)`").unwrap();
    for page in [
        "CONTRIBUTING.md",
        "docs/architecture.md",
        "docs/reliability.md",
    ] {
        let text = std::fs::read_to_string(root.join(page)).unwrap();
        assert!(path.is_match(&text), "{page} names no source");
        for found in path.captures_iter(&text) {
            assert!(root.join(&found[1]).exists(), "{page} names {}", &found[1]);
        }
    }
}
