//! The `check` criterion: runs the repository's own check of that name, for each project that the change touches.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Command, Criterion, REPOSITORY_FILE};
use ratchetd_core::project::DOCS;
use ratchetd_core::run::CommandRecord;

use super::runner::CommandCheck;
use crate::grade::{Finding, Grader};
use crate::workspace::{Workspace, changed_files};

/// Makes the error for a check that is neither defined nor detected.
pub fn no_such_check(name: &str) -> Fault {
    Fault::permanent(
        format!(
            "the repository has no check `{name}`, and none was detected, so nothing was checked"
        ),
        format!(
            "Add [checks.{name}] to {REPOSITORY_FILE} on the default branch, or leave it out of the criterion's `repos`."
        ),
    )
}

impl Grader<'_> {
    pub(in crate::grade) async fn check_repository(
        &self,
        criterion: &Criterion,
        name: &str,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Finding, Fault> {
        let recipe = self.shell.recipe_for_change(workspace).await?;
        let changed: Vec<&str> = changed_files(self.diff).collect();
        let mut checks = recipe.checks_for(name, &changed);
        if checks.is_empty() {
            // Plain Markdown is documentation too, and has nothing to build.
            return match name {
                DOCS => Ok(Finding::skipped("the repository has no site to build")),
                name => Err(no_such_check(name)),
            };
        }
        checks.retain(|project| {
            let paths = &project.check.paths;
            paths.is_empty() || changed.iter().any(|path| paths.matches(path))
        });
        if checks.is_empty() {
            return Ok(Finding::skipped("none of its paths changed"));
        }
        // A project that has moved is checked in its new folder.
        let detected = checks.iter().filter(|project| project.detected.is_some());
        let folders = detected.map(|project| project.check.cwd.0.as_str());
        let lost_folders: Vec<&str> = folders
            .filter(|folder| !workspace.has_folder(folder))
            .collect();
        checks.retain(|project| {
            workspace.has_folder(&project.check.cwd.0) || project.detected.is_none()
        });
        if checks.is_empty() {
            checks = recipe.checks_for(name, &[]);
            checks.retain(|project| workspace.has_folder(&project.check.cwd.0));
        }
        if checks.is_empty() {
            return Ok(Finding::one(
                "the change removes every project that has such a check".to_owned(),
            ));
        }
        let commands: Vec<Command> = checks
            .iter()
            .map(|project| project.command_for(&criterion.check))
            .collect();
        let mut parts = Vec::new();
        for (project, command) in checks.into_iter().zip(&commands) {
            let mut part = CommandCheck::of_project(&criterion.id, name, command, project);
            part.is_new_project =
                project.detected.is_some() && !self.before.has_folder(&project.check.cwd.0);
            // Only the first check reports the lost folders, so that each lost test is named once.
            if parts.is_empty() {
                part.lost_folders = &lost_folders;
            }
            parts.push(part);
        }
        self.check_commands(&parts, workspace, records).await
    }
}
