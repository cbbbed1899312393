//! Detects sites that Sphinx builds.

use super::check::{Detected, Project, ProjectCheck};
use super::files::Files;
use super::pattern;
use super::python::{self, InstallFor};
use crate::harness::Measure;

const BUILD: &str = r#"sphinx-build -W --keep-going -b html . "$TMPDIR/site""#;
/// A site may list its packages nowhere. Each of these is installed if `conf.py` names it.
const ADD_ONS: [&str; 8] = [
    "myst_parser",
    "furo",
    "sphinx_rtd_theme",
    "pydata_sphinx_theme",
    "sphinx_book_theme",
    "sphinx_copybutton",
    "sphinx_design",
    "sphinx_autodoc_typehints",
];

pub fn sites(files: &Files) -> Vec<Project> {
    let has_index = |folder: &&str| {
        let names = ["index.rst", "index.md", "index.txt", "contents.rst"];
        names.iter().any(|name| files.has_in(folder, name))
    };
    let folders = files.folders_with(&["conf.py"]).into_iter();
    folders
        .filter(has_index)
        .map(|folder| site(files, folder))
        .collect()
}

fn site(files: &Files, folder: &str) -> Project {
    let settings = files.text(folder, "conf.py");
    let is_used = |name: &&str| pattern(&format!("^[^#\n]*{name}")).0.is_match(&settings);
    let mut packages = vec!["sphinx"];
    packages.extend(ADD_ONS.into_iter().filter(is_used));
    let root = python::project_above(files, folder);
    let detected = Detected {
        // The site's pages can be made from the project's docstrings.
        depends_on: vec![root.to_owned()],
        last_words: Some(pattern("^build finished with problems")),
        ..Detected::default()
    };
    // The file and the line are left out, so that an old warning is still known after an edit has moved it.
    let warnings = Measure::Failures(pattern(r"\b(?:WARNING|ERROR|CRITICAL): (.+)$"));
    let check = ProjectCheck::detected(folder, &["sh", "-c", BUILD], warnings, detected);
    Project {
        steps: python::install(files, root, InstallFor::Docs(folder), &packages),
        check: Some(check),
    }
}
