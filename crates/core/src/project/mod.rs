//! Says how a repository is set up and checked: by the agent's settings, else by its own file, else by detection.
//!
//! A [`Recipe`] is worked out from the default branch, and a change can only add the checks of a new project. `detect`
//! lists the ecosystems, each of which has a module of its own.

mod cargo;
mod check;
mod dependencies;
mod detect;
mod files;
mod go;
mod make;
mod manifests;
mod mdbook;
mod mkdocs;
mod node;
mod node_sites;
mod own_packages;
mod paths;
mod python;
mod sources;
mod sphinx;
mod step;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use check::Project;
pub use check::{Detected, ProjectCheck};
pub use files::Files;
pub use manifests::{files_to_read, starts_project};
pub use own_packages::OwnPackages;
pub use paths::{inside, is_within, name_of, resolve};
pub use sources::Sources;
pub use step::{Purpose, Step, StepGroup, TOOLS};

use crate::harness::{Pattern, RepoSettings, Setup};

pub use crate::harness::TESTS;
/// The name of the check that builds a project's documentation.
pub const DOCS: &str = "docs";

/// How a repository is set up, and which checks it has.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub steps: Vec<Step>,
    pub origin: SetupOrigin,
    /// What the agent's settings say of the set-up. Only they can grant it any rights.
    pub grants: Option<Setup>,
    /// The checks by name. Each name has one check for each project that has it.
    pub checks: BTreeMap<String, Vec<ProjectCheck>>,
    pub sources: Arc<Sources>,
    /// Whether this includes projects that a change adds to those of the default branch.
    pub has_new_projects: bool,
}

/// Who chose the steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SetupOrigin {
    Agent,
    Repository,
    #[default]
    Detected,
}

impl Recipe {
    /// Only what the `wanted` checks need is installed. The agent's settings override the repository's.
    pub fn of(
        files: &Files,
        repo_settings: RepoSettings,
        agent_settings: RepoSettings,
        wanted: &BTreeSet<String>,
    ) -> Self {
        let mut recipe = Self {
            grants: agent_settings.setup.clone(),
            sources: Sources::find(files).into(),
            ..Self::default()
        };
        let wants_docs = wanted.contains(DOCS);
        if !wants_docs || wanted.len() > 1 {
            recipe.add(TESTS, detect::tests(files));
        }
        if wants_docs {
            recipe.add(DOCS, detect::docs(files));
        }
        for (name, check) in repo_settings
            .checks
            .into_iter()
            .chain(agent_settings.checks)
        {
            let written = ProjectCheck {
                check,
                detected: None,
            };
            recipe.checks.insert(name, vec![written]);
        }
        for (origin, setup) in [
            (SetupOrigin::Repository, repo_settings.setup),
            (SetupOrigin::Agent, agent_settings.setup),
        ] {
            if let Some(command) = setup.and_then(|setup| setup.command) {
                recipe.origin = origin;
                recipe.steps = vec![Step::install("", &command.0)];
            }
        }
        recipe
    }

    /// Adds what is detected in `changed` for folders that had no project. So a change can add a check, and cannot
    /// replace one.
    pub fn with_new_projects(&self, changed: &Files) -> Self {
        let mut recipe = self.clone();
        for (name, checks) in &self.checks {
            let is_written_by_person = checks.iter().any(|check| check.detected.is_none());
            if is_written_by_person {
                continue;
            }
            let mut projects = match name.as_str() {
                DOCS => detect::docs(changed),
                _ => detect::tests(changed),
            };
            let is_new = |found: &ProjectCheck| {
                checks
                    .iter()
                    .all(|known| known.check.cwd != found.check.cwd)
            };
            projects.retain(|project| project.check.as_ref().is_some_and(is_new));
            recipe.has_new_projects |= !projects.is_empty();
            recipe.add(name, projects);
        }
        if self.origin != SetupOrigin::Detected {
            recipe.steps.clone_from(&self.steps);
        }
        recipe
    }

    fn add(&mut self, name: &str, projects: Vec<Project>) {
        for mut project in projects {
            if let Some(check) = &mut project.check
                && let Some(detected) = &mut check.detected
            {
                detected.needs = project.steps.iter().map(Step::group).collect();
            }
            for step in project.steps {
                if !self.steps.contains(&step) {
                    self.steps.push(step);
                }
            }
            if let Some(check) = project.check {
                self.checks.entry(name.to_owned()).or_default().push(check);
            }
        }
    }

    /// Returns the checks called `name` of the projects that `changed` touches. A file outside them all may affect any.
    pub fn checks_for(&self, name: &str, changed: &[&str]) -> Vec<&ProjectCheck> {
        let all = self.checks.get(name).map_or(&[][..], Vec::as_slice);
        let is_shared =
            |path: &&str| !is_prose(path) && !all.iter().any(|check| check.covers(path));
        let touched: Vec<&ProjectCheck> = all
            .iter()
            .filter(|check| changed.iter().any(|path| check.covers(path)))
            .collect();
        if touched.is_empty() || changed.iter().any(is_shared) {
            all.iter().collect()
        } else {
            touched
        }
    }
}

fn is_prose(path: &str) -> bool {
    [".md", ".rst"].iter().any(|end| path.ends_with(end))
}

/// Compiles a pattern that is written in this module. As in any [`Pattern`], `^` and `$` match at each line.
fn pattern(text: &str) -> Pattern {
    Pattern::try_from(text.to_owned()).expect("the pattern is valid")
}

impl SetupOrigin {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Agent => "from the agent's settings",
            Self::Repository => "from .ratchetd.toml",
            Self::Detected => "as detected",
        }
    }
}

/// Returns a text such as "`go test ./...` in server".
pub fn describe(argv: &[String], folder: &str) -> String {
    let line = match argv {
        [shell, flag, script] if shell == "sh" && flag == "-c" => script.clone(),
        words => crate::text::shell_line(words),
    };
    match folder {
        "" | "." => format!("`{line}`"),
        folder => format!("`{line}` in {folder}"),
    }
}
