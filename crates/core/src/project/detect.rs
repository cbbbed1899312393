//! Asks each ecosystem for the projects that it finds in a repository.

use super::check::Project;
use super::files::Files;
use super::{cargo, go, make, mdbook, mkdocs, node, node_sites, python, sphinx};

pub fn tests(files: &Files) -> Vec<Project> {
    let mut projects = with_ecosystem("python", python::projects(files));
    projects.extend(with_ecosystem("node", node::projects(files)));
    projects.extend(with_ecosystem("cargo", cargo::projects(files)));
    projects.extend(with_ecosystem("go", go::projects(files)));
    let has_check_at_top = projects
        .iter()
        .filter_map(|project| project.check.as_ref())
        .any(|found| found.check.cwd.0.is_empty());
    if !has_check_at_top {
        projects.extend(make::project(files, &["test", "check"]));
    }
    projects
}

pub fn docs(files: &Files) -> Vec<Project> {
    let mut sites = with_ecosystem("python", mkdocs::sites(files));
    sites.extend(with_ecosystem("python", sphinx::sites(files)));
    sites.extend(with_ecosystem("node", node_sites::sites(files)));
    sites.extend(with_ecosystem("mdbook", mdbook::sites(files)));
    // Where there is no site and no code, a Makefile's `check` is about the documentation.
    if sites.is_empty() && tests(files).iter().all(|project| project.steps.is_empty()) {
        sites.extend(make::project(files, &["docs", "check", "test"]));
    }
    sites
}

fn with_ecosystem(ecosystem: &'static str, mut projects: Vec<Project>) -> Vec<Project> {
    for step in projects.iter_mut().flat_map(|project| &mut project.steps) {
        step.ecosystem = ecosystem;
    }
    projects
}
