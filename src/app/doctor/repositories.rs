//! Sets each repository up and runs its checks on the default branch, as a run would. An engine is tried there too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::anyhow;
use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Check, Criterion, Repo};
use ratchetd_core::project::{self, DOCS, Purpose, Recipe};
use ratchetd_core::run::Changes;
use ratchetd_core::text::{join, tail};

use super::Doctor;
use crate::config::{Agent, Settings};
use crate::grade::{CommandCheck, no_such_check};
use crate::integrations::{self, Doctor as _};
use crate::ports::Services;
use crate::workspace::{Commits, Repositories, Shell, Shells, Source, Workspace};

const MAX_OUTPUT_BYTES: usize = 1_200;

/// A repository that an agent works in.
struct Target<'a> {
    agent: &'a Agent,
    /// The name on its forge, or `None` for a local repository.
    repo: Option<RepoName>,
    source: Source<'a>,
}

impl Doctor<'_> {
    pub(super) async fn check_repositories(&mut self) {
        let config = self.config;
        let shells = Shells::new(config, Arc::new(config.redactor()));
        let repositories = Repositories::new(&config.settings.data_dir);
        let services = usable_services(&config.settings);
        for agent in config.agents.values().filter(|agent| agent.runs_on_files()) {
            let targets = targets(agent, &repositories, &services).await;
            if targets.is_empty() {
                let no_changes = Changes::new();
                let workspace = Workspace::empty(&agent.workspace_config, &no_changes);
                self.check_engine(agent, &shells, &workspace).await;
            }
            for (index, target) in targets.into_iter().enumerate() {
                let subject = match &target.repo {
                    Some(repo) => format!("{} in {}", agent.name, repo.qualified()),
                    None => format!("{} in its repository", agent.name),
                };
                let checked =
                    self.check_target(&subject, target, index == 0, &shells, &repositories);
                if let Err(fault) = checked.await {
                    self.report(&subject, Err(fault.into()));
                }
            }
        }
    }

    async fn check_target(
        &mut self,
        subject: &str,
        target: Target<'_>,
        is_first: bool,
        shells: &Shells,
        repositories: &Repositories,
    ) -> Result<(), Fault> {
        let workspace_config = &target.agent.workspace_config;
        let base = workspace_config.base.as_deref();
        let head = repositories.head(&target.source, base).await?;
        let commits = Commits {
            own: &head,
            trusted: &head,
            is_fork: false,
            is_whole: false,
        };
        let no_changes = Changes::new();
        let workspace = repositories
            .workspace(target.source, commits, workspace_config, &no_changes)
            .await?;
        let rubric = target.agent.rubric.iter();
        let criteria = rubric.flat_map(|rubric| &rubric.criteria);
        let check_names = Criterion::check_names(criteria.clone());
        let shell = shells
            .open(workspace_config, check_names.clone())
            .for_checks();
        let recipe = shell.recipe(&workspace).await?;

        self.check_setup(subject, &recipe, &shell, &workspace)
            .await?;
        self.report_unused_checks(subject, &recipe, &check_names);
        for criterion in criteria {
            if criterion.applies_in(target.repo.as_ref()) {
                let subject = format!("{subject}: {}", criterion.id);
                self.check_criterion(&subject, criterion, &recipe, &shell, &workspace)
                    .await;
            }
        }
        shell.close().await;
        if is_first {
            self.check_engine(target.agent, shells, &workspace).await;
        }
        Ok(())
    }

    async fn check_setup(
        &mut self,
        subject: &str,
        recipe: &Recipe,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let began = Instant::now();
        let prepared = shell.prepare(workspace).await?;
        for missing in &prepared.missing {
            self.report(subject, Err(anyhow!("{missing}")));
        }
        let setup = describe_setup(recipe);
        let time = seconds_since(began);
        let was_cached = prepared.records.is_empty() && !recipe.steps.is_empty();
        let finding = match prepared.failures.first() {
            Some(failure) => Err(failure.as_fault().into()),
            None if was_cached => Ok(format!(
                "{setup}; it had run already, and took {time} to restore"
            )),
            None => Ok(format!("{setup}, in {time}")),
        };
        self.report(&format!("{subject}: setup"), finding);
        Ok(())
    }

    /// Points out the checks that the repository declares and the agent does not use, if it uses any.
    fn report_unused_checks(&mut self, subject: &str, recipe: &Recipe, used: &BTreeSet<String>) {
        if used.is_empty() {
            return;
        }
        for (name, checks) in &recipe.checks {
            let is_declared = checks.iter().any(|check| check.detected.is_none());
            if is_declared && !used.contains(name) {
                let note =
                    format!("no criterion names the check `{name}`, so this agent does not run it");
                self.report(subject, Ok(note));
            }
        }
    }

    /// Runs the commands of `criterion`, if it has any.
    async fn check_criterion(
        &mut self,
        subject: &str,
        criterion: &Criterion,
        recipe: &Recipe,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) {
        if let Check::Command(command) = &criterion.check {
            let check = CommandCheck::of_criterion(criterion, command);
            self.report(subject, try_check(&check, shell, workspace).await);
            return;
        }
        let Check::Repository { name, .. } = &criterion.check else {
            return;
        };
        let projects = recipe.checks_for(name, &[]);
        if projects.is_empty() {
            let finding = match name.as_str() {
                DOCS => Ok("there is no site to build".to_owned()),
                _ => Err(no_such_check(name).into()),
            };
            self.report(subject, finding);
        }
        for project in projects {
            let paths = &project.check.paths;
            if !paths.is_empty() {
                let files = workspace.files(&Default::default());
                if !files.iter().any(|file| paths.matches(file.as_str())) {
                    let error =
                        anyhow!("its `paths` match no file, so it would never run; correct them");
                    self.report(subject, Err(error));
                }
            }
            let command = project.command_for(&criterion.check);
            let check = CommandCheck::of_project(&criterion.id, name, &command, project);
            self.report(subject, try_check(&check, shell, workspace).await);
        }
    }
}

/// Connects to the services that can be used. The others have been reported already.
fn usable_services(settings: &Settings) -> Services {
    let mut services = Services::default();
    for integration in integrations::ALL {
        integration
            .connect(settings, integrations::Purpose::Daemon, &mut services)
            .ok();
    }
    services
}

async fn targets<'a>(
    agent: &'a Agent,
    repositories: &'a Repositories,
    services: &'a Services,
) -> Vec<Target<'a>> {
    if let Some(Repo::Path(path)) = &agent.workspace_config.repo {
        return vec![Target {
            agent,
            repo: None,
            source: Source::Local(path),
        }];
    }
    let mut remotes = BTreeMap::new();
    for pattern in agent.forge_repos() {
        let Ok(forge) = services.forge(pattern.forge()) else {
            continue;
        };
        for name in forge.repositories(&pattern).await.unwrap_or_default() {
            let remote = repositories.remote(forge, Repository::named(&name));
            remotes.insert(name, remote);
        }
    }
    let to_target = |(name, remote)| Target {
        agent,
        repo: Some(name),
        source: Source::Forge(remote),
    };
    remotes.into_iter().map(to_target).collect()
}

fn describe_setup(recipe: &Recipe) -> String {
    let installs = recipe
        .steps
        .iter()
        .filter(|step| step.purpose == Purpose::Install);
    let installs = installs.map(|step| project::describe(&step.argv, &step.folder));
    let commands = join(installs, ", ");
    if commands.is_empty() {
        return "there is nothing to install".to_owned();
    }
    format!("{commands}, {}", recipe.origin.describe())
}

async fn try_check(
    check: &CommandCheck<'_>,
    shell: &Shell<'_>,
    workspace: &Workspace<'_>,
) -> anyhow::Result<String> {
    let began = Instant::now();
    let mut records = Vec::new();
    let checked = check
        .run(shell, workspace, "doctor", None, &mut records)
        .await?;
    let time = seconds_since(began);
    let check = check.as_compared();
    let command = check.describe();
    let results = &checked.results;
    let Some(summary) = results.failure_summary() else {
        return Ok(format!("{command} passes, in {time}"));
    };
    let details = join([&summary].into_iter().chain(&checked.notes), "; ");
    let names_its_failures = results.is_complete() && results.failing().next().is_some();
    if check.command.new_only && names_its_failures {
        return Ok(format!(
            "red on the default branch after {time}, and only new failures will count: {command}: {details}"
        ));
    }
    let output = tail(&results.output, MAX_OUTPUT_BYTES);
    Err(anyhow!(
        "red on the default branch after {time}: {command}: {details}\n{output}"
    ))
}

fn seconds_since(began: Instant) -> String {
    format!("{:.1} s", began.elapsed().as_secs_f64())
}
