//! Searches a folder for installed copies of a project's own packages.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use ratchetd_core::project::OwnPackages;
use regex::regex;

const ARCHIVE_SUFFIXES: [&str; 6] = [".whl", ".egg", ".crate", ".tgz", ".tar.gz", ".zip"];
const METADATA_SUFFIXES: [&str; 2] = [".dist-info", ".egg-info"];

/// The names of a project's packages, in the forms that they take on disk.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Names {
    python: BTreeSet<String>,
    npm: BTreeSet<String>,
    cargo: BTreeSet<String>,
    /// Each module's path, after a slash and without its major version.
    go: BTreeSet<String>,
    /// What the name of an archive starts with, in any ecosystem.
    archives: BTreeSet<String>,
}

impl Names {
    pub fn of(own: &OwnPackages) -> Self {
        let published = own.python.iter().chain(&own.npm).chain(&own.cargo);
        // A module whose path has no host cannot be installed, and could be mistaken for any folder.
        let modules = own.go.iter().filter(|module| module.contains('.'));
        let module_folder = |module: &String| {
            let root = regex!(r"/v[0-9]+$").replace(module, "");
            format!("/{}", root.to_lowercase())
        };
        Self {
            python: own.python.iter().map(|name| normalize(name)).collect(),
            npm: own.npm.clone(),
            cargo: own.cargo.clone(),
            go: modules.map(module_folder).collect(),
            archives: published
                .map(|name| normalize(name.trim_start_matches('@')))
                .collect(),
        }
    }

    /// Returns the files and folders at or under `root` that are copies. No link is followed.
    pub fn search(&self, root: &Path) -> Vec<PathBuf> {
        let mut copies = Vec::new();
        let mut pending = vec![(root.to_owned(), root.is_dir())];
        while let Some((path, is_folder)) = pending.pop() {
            let Some(text) = path.to_str() else { continue };
            let (parent, name) = text.rsplit_once('/').unwrap_or_default();
            if self.is_python_metadata(name) {
                copies.extend(installed_by(&path));
                copies.push(path);
            } else if self.is_archive(name)
                || self.is_python_module(parent, name)
                || (is_folder && self.is_go_module(text))
            {
                copies.push(path);
            } else if is_folder {
                let entries = entries_of(&path);
                if entries.iter().any(|(entry, _)| self.is_manifest(entry)) {
                    copies.push(path);
                } else {
                    pending.extend(entries);
                }
            }
        }
        copies
    }

    fn is_python_metadata(&self, name: &str) -> bool {
        let stem = without_suffix(name, &METADATA_SUFFIXES);
        stem.is_some_and(|stem| {
            self.python.contains(&normalize(stem)) || is_release(stem, &self.python)
        })
    }

    fn is_archive(&self, name: &str) -> bool {
        without_suffix(name, &ARCHIVE_SUFFIXES).is_some_and(|stem| is_release(stem, &self.archives))
    }

    /// A vendored module has no metadata, so it is known by its name and by the kind of folder that holds it.
    fn is_python_module(&self, parent: &str, name: &str) -> bool {
        let module = name.split('.').next().unwrap_or_default();
        let has_length = |own: &String| own.len() == module.len();
        let holder = regex!(
            r"(?i)(packages|vendor|vendored|third.?party|extern|externals?|deps)(/__pycache__)?$"
        );
        // Comparing lengths first saves an allocation for nearly every file on the machine.
        self.python.iter().any(has_length)
            && self.python.contains(&normalize(module))
            && holder.is_match(parent)
    }

    /// The module cache adds `@` and a version to a folder's name, and writes a capital as `!` and a small letter.
    fn is_go_module(&self, folder: &str) -> bool {
        if self.go.is_empty() {
            return false;
        }
        let folder = regex!(r"@v[^/]*$|!").replace_all(folder, "").to_lowercase();
        self.go.iter().any(|module| folder.ends_with(module))
    }

    /// A manifest tells a package even in a folder with another name, as npm's aliases are.
    fn is_manifest(&self, path: &Path) -> bool {
        let read = || fs::read_to_string(path).unwrap_or_default();
        // A named pipe would never finish reading.
        let is_named = |name: &str| path.file_name() == Some(name.as_ref()) && path.is_file();
        if !self.npm.is_empty() && is_named("package.json") {
            let manifest: serde_json::Value = serde_json::from_str(&read()).unwrap_or_default();
            let name = manifest["name"].as_str();
            return name.is_some_and(|name| self.npm.contains(name));
        }
        if !self.cargo.is_empty() && is_named("Cargo.toml") {
            let manifest: serde_json::Value = toml::from_str(&read()).unwrap_or_default();
            let name = manifest["package"]["name"].as_str();
            return name.is_some_and(|name| self.cargo.contains(name));
        }
        false
    }
}

/// Returns each entry of `folder` that is not a link, and whether it is a folder.
fn entries_of(folder: &Path) -> Vec<(PathBuf, bool)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let describe = |entry: fs::DirEntry| {
        let kind = entry.file_type().ok()?;
        (!kind.is_symlink()).then(|| (entry.path(), kind.is_dir()))
    };
    entries.filter_map(describe).collect()
}

/// Returns the modules that a Python distribution's `metadata` lists. They need not be named as it is.
fn installed_by(metadata: &Path) -> BTreeSet<PathBuf> {
    let read = |name: &str| fs::read_to_string(metadata.join(name)).unwrap_or_default();
    let record = read("RECORD");
    let files = record.lines().filter_map(|line| line.split(',').next());
    let files: BTreeSet<PathBuf> = files.map(PathBuf::from).collect();
    let mut modules = BTreeSet::new();
    for file in &files {
        // Other distributions share a namespace package, which has no `__init__.py`.
        let is_package = |folder: &&Path| files.contains(&folder.join("__init__.py"));
        let package = file.ancestors().filter(is_package).last();
        modules.insert(package.unwrap_or(file).to_owned());
    }
    if files.is_empty() {
        for name in read("top_level.txt").lines() {
            modules.extend([name.into(), format!("{name}.py").into()]);
        }
    }
    let is_inside = |module: &PathBuf| {
        let mut parts = module.components();
        module.file_name().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
    };
    let modules = modules.into_iter().filter(is_inside);
    let paths = modules.filter_map(|module| Some(metadata.parent()?.join(module)));
    // A link can lead to the repository's checkout, which may hold the command's own folders.
    let is_real = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path);
    paths.filter(is_real).collect()
}

fn without_suffix<'a>(name: &'a str, suffixes: &[&str]) -> Option<&'a str> {
    suffixes.iter().find_map(|suffix| name.strip_suffix(suffix))
}

/// Whether `stem` is one of `names` and then a version, as `my_widget-1.2` is.
fn is_release(stem: &str, names: &BTreeSet<String>) -> bool {
    let stem = normalize(stem);
    let mut endings = names.iter().filter_map(|name| stem.strip_prefix(name));
    endings.any(|ending| regex!("^-[0-9]").is_match(ending))
}

fn normalize(name: &str) -> String {
    name.to_lowercase().replace(['_', '.', '/'], "-")
}
