//! Detects a check in the Makefile at the top of the repository.

use super::check::{Detected, Project, ProjectCheck};
use super::files::Files;
use super::pattern;
use crate::harness::Measure;

/// Returns a project that is checked by the first of `targets` that the Makefile has.
pub fn project(files: &Files, targets: &[&str]) -> Option<Project> {
    let names = ["GNUmakefile", "makefile", "Makefile"];
    let makefile = files.text("", names.into_iter().find(|name| files.has(name))?);
    let is_defined = |target: &&&str| {
        let rule = format!(r"^(?:[\w.-]+ +)*{target}(?: +[\w.-]+)* *::?(?:[^=:]|$)");
        pattern(&rule).0.is_match(&makefile)
    };
    let argv = ["make", targets.iter().find(is_defined)?];
    let detected = Detected {
        needs_packages: true,
        ..Detected::default()
    };
    Some(Project {
        steps: Vec::new(),
        check: Some(ProjectCheck::detected(
            "",
            &argv,
            Measure::ExitCode,
            detected,
        )),
    })
}
