//! Detects sites that Docusaurus or VitePress builds.

use super::check::{Detected, Project, ProjectCheck};
use super::files::Files;
use super::node::{MANIFEST, Package};
use super::paths::{ancestors, parent_of, relative};
use crate::harness::Measure;

/// Each generator's package, and its program.
const GENERATORS: [(&str, &str); 2] = [
    ("@docusaurus/core", "docusaurus"),
    ("vitepress", "vitepress"),
];

pub fn sites(files: &Files) -> Vec<Project> {
    let folders = files.folders_with(&[MANIFEST]).into_iter();
    folders.filter_map(|folder| site(files, folder)).collect()
}

fn site(files: &Files, folder: &str) -> Option<Project> {
    let package = Package::at(files, folder);
    let (_, program) = GENERATORS
        .into_iter()
        .find(|(name, _)| package.dependencies().any(|dependency| dependency == *name))?;
    let build = format!("{program} build");
    let mut scripts = package.manifest["scripts"]
        .as_object()
        .into_iter()
        .flatten();
    let script = scripts.find(|(_, line)| line.as_str().is_some_and(|line| line.contains(&build)));
    let argv = match script {
        Some((name, _)) => vec![package.manager.name(), "run", name],
        None => vec![
            "npx",
            "--no",
            program,
            "build",
            source_folder(files, folder),
        ],
    };
    let detected = Detected {
        // The site's pages often lie beside its folder, and not in it.
        depends_on: Vec::from_iter(ancestors(folder).nth(1).map(str::to_owned)),
        ..Detected::default()
    };
    let check = ProjectCheck::detected(folder, &argv, Measure::ExitCode, detected);
    Some(Project {
        steps: package.install(),
        check: Some(check),
    })
}

/// VitePress is given the folder that holds its settings.
fn source_folder<'a>(files: &'a Files, folder: &str) -> &'a str {
    let mut paths = files.under(folder);
    let Some(settings) = paths.find(|path| path.contains("/.vitepress/config.")) else {
        return ".";
    };
    match relative(parent_of(parent_of(settings)), folder) {
        "" => ".",
        source => source,
    }
}
