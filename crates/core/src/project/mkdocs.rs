//! Detects sites that MkDocs builds.

use super::check::{Detected, Project, ProjectCheck};
use super::files::Files;
use super::pattern;
use super::python::{self, InstallFor};
use crate::harness::Measure;

const SETTINGS: [&str; 2] = ["mkdocs.yml", "mkdocs.yaml"];
const BUILD: &str = r#"mkdocs build --strict --site-dir "$TMPDIR/site""#;
/// A site may list its packages nowhere. Each entry is a pattern in its settings, and the package that this needs.
const ADD_ONS: [(&str, &str); 9] = [
    (r#"(?:name|theme): *["']?material"#, "mkdocs-material"),
    (r"pymdownx\.", "pymdown-extensions"),
    ("- *redirects", "mkdocs-redirects"),
    ("- *mkdocstrings", "mkdocstrings[python]"),
    ("- *macros", "mkdocs-macros-plugin"),
    ("- *minify", "mkdocs-minify-plugin"),
    ("- *awesome-pages", "mkdocs-awesome-pages-plugin"),
    ("- *include-markdown", "mkdocs-include-markdown-plugin"),
    ("- *glightbox", "mkdocs-glightbox"),
];

pub fn sites(files: &Files) -> Vec<Project> {
    let folders = files.folders_with(&SETTINGS).into_iter();
    folders.map(|folder| site(files, folder)).collect()
}

fn site(files: &Files, folder: &str) -> Project {
    let settings = SETTINGS.map(|name| files.text(folder, name)).concat();
    let is_used = |sign: &str| pattern(&format!("^[^#\n]*{sign}")).0.is_match(&settings);
    let mut packages = vec!["mkdocs"];
    for (sign, package) in ADD_ONS {
        if is_used(sign) {
            packages.push(package);
        }
    }
    let root = python::project_above(files, folder);
    let detected = Detected {
        last_words: Some(pattern(r"Aborted with \d+ warnings in strict mode")),
        ..Detected::default()
    };
    let warnings = Measure::Failures(pattern(r"^(?:WARNING|ERROR) *- +(.+)$"));
    let check = ProjectCheck::detected(folder, &["sh", "-c", BUILD], warnings, detected);
    Project {
        steps: python::install(files, root, InstallFor::Docs(folder), &packages),
        check: Some(check),
    }
}
