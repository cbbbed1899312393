//! Detects books that mdBook builds.

use super::check::{Detected, Project, ProjectCheck};
use super::files::Files;
use super::step::Step;
use crate::harness::Measure;

/// By default mdBook would make up an empty page for a chapter whose file is gone.
const BUILD: &str = r#"MDBOOK_BUILD__CREATE_MISSING=false mdbook build --dest-dir "$TMPDIR/site""#;

pub fn sites(files: &Files) -> Vec<Project> {
    let site = |folder: &str| {
        let install = "command -v mdbook || cargo install --locked --root \"$tools\" mdbook";
        let lacks_mdbook = !(files.has_program)("mdbook");
        let argv = ["sh", "-c", BUILD];
        let check = ProjectCheck::detected(folder, &argv, Measure::ExitCode, Detected::default());
        Project {
            steps: Vec::from_iter(lacks_mdbook.then(|| Step::tool(folder, install))),
            check: Some(check),
        }
    };
    let folders = files.folders_with(&["book.toml"]).into_iter();
    folders.map(site).collect()
}
