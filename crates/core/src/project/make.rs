//! A Makefile at the top of the repository.

use super::{Detected, Files, Project, ProjectCheck, pattern};
use crate::harness::Measure;

/// The first of `targets` that it has.
pub fn target(files: &Files, targets: &[&str]) -> Option<Project> {
    let names = ["GNUmakefile", "makefile", "Makefile"];
    let makefile = files.text("", names.into_iter().find(|name| files.has(name))?);
    let is_defined = |target: &&&str| {
        let rule = format!(r"^(?:[\w.-]+ +)*{target}(?: +[\w.-]+)* *::?(?:[^=:]|$)");
        pattern(&rule).0.is_match(&makefile)
    };
    let argv = ["make", targets.iter().find(is_defined)?];
    let how = Detected {
        needs_packages: true,
        ..Detected::default()
    };
    Some(Project {
        steps: Vec::new(),
        check: Some(ProjectCheck::detected("", &argv, Measure::ExitCode, how)),
    })
}
