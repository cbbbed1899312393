//! Sets each repository up and runs its checks on the default branch, as a run would.

use std::collections::BTreeMap;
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
use crate::config::Agent;
use crate::grade::{CommandCheck, no_such_check};
use crate::integrations::{self, Doctor as _};
use crate::ports::Services;
use crate::workspace::{Commits, Repositories, Shell, Shells, Source, Workspace};

const OUTPUT_BYTES: usize = 1_200;

/// One agent's work in one repository.
struct Visit<'a> {
    agent: &'a Agent,
    /// `None` for a local one.
    repo: Option<RepoName>,
    source: Source<'a>,
}

fn seconds_since(began: Instant) -> String {
    format!("{:.1} s", began.elapsed().as_secs_f64())
}

impl Doctor<'_> {
    pub(super) async fn repositories(&mut self) {
        let config = self.config;
        let shells = Shells::new(config, Arc::new(config.redactor()));
        let repositories = Repositories::new(&config.settings.data_dir);
        let mut services = Services::default();
        for integration in integrations::ALL {
            // A service that cannot be reached has been reported already.
            integration
                .connect(
                    &config.settings,
                    integrations::Purpose::Daemon,
                    &mut services,
                )
                .ok();
        }
        for agent in config.agents.values().filter(|it| it.runs_on_files()) {
            for visit in visits(agent, &repositories, &services).await {
                let subject = match &visit.repo {
                    Some(repo) => format!("{} in {repo}", agent.name),
                    None => format!("{} in its repository", agent.name),
                };
                if let Err(fault) = self.visit(&subject, visit, &shells, &repositories).await {
                    self.report(&subject, Err(fault.into()));
                }
            }
        }
    }

    async fn visit(
        &mut self,
        subject: &str,
        visit: Visit<'_>,
        shells: &Shells,
        repositories: &Repositories,
    ) -> Result<(), Fault> {
        let rules = &visit.agent.workspace_config;
        let head = repositories
            .head(&visit.source, rules.base.as_deref())
            .await?;
        let commits = Commits {
            own: &head,
            trusted: &head,
            is_fork: false,
            is_whole: false,
        };
        let unchanged = Changes::new();
        let workspace = repositories.workspace(visit.source, commits, rules, &unchanged);
        let workspace = workspace.await?;
        let criteria = visit.agent.rubric.iter().flat_map(|it| &it.criteria);
        let shell = shells.open(rules, Criterion::check_names(criteria.clone()));
        let shell = shell.for_checks();
        let recipe = shell.recipe(&workspace).await?;

        let began = Instant::now();
        let prepared = shell.prepare(&workspace).await?;
        for missing in &prepared.missing {
            self.report(subject, Err(anyhow!("{missing}")));
        }
        let finding = match prepared.failures.first() {
            Some(failure) => Err(failure.as_fault().into()),
            None if prepared.records.is_empty() && !recipe.steps.is_empty() => Ok(format!(
                "{}; it had run already, and took {} to restore",
                describe_setup(&recipe),
                seconds_since(began)
            )),
            None => Ok(format!(
                "{}, in {}",
                describe_setup(&recipe),
                seconds_since(began)
            )),
        };
        self.report(&format!("{subject}: setup"), finding);

        let named = Criterion::check_names(criteria.clone());
        for (name, checks) in recipe.checks.iter().filter(|_| !named.is_empty()) {
            if !named.contains(name) && checks.iter().any(|it| it.detected.is_none()) {
                let note =
                    format!("no criterion names the check `{name}`, so this agent does not run it");
                self.report(subject, Ok(note));
            }
        }

        for criterion in criteria.filter(|it| it.applies_in(visit.repo.as_ref())) {
            let subject = format!("{subject}: {}", criterion.id);
            self.criterion(&subject, criterion, &recipe, &shell, &workspace)
                .await;
        }
        shell.close().await;
        Ok(())
    }

    async fn criterion(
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
        } else if let Check::Repository { name, .. } = &criterion.check {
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
                let files = || workspace.files(&Default::default());
                if !paths.is_empty() && !files().iter().any(|it| paths.matches(it.as_str())) {
                    let why =
                        anyhow!("its `paths` match no file, so it would never run; correct them");
                    self.report(subject, Err(why));
                }
                let command = project.command_for(&criterion.check);
                let check = CommandCheck::of_project(&criterion.id, name, &command, project);
                self.report(subject, try_check(&check, shell, workspace).await);
            }
        }
    }
}

async fn visits<'a>(
    agent: &'a Agent,
    repositories: &'a Repositories,
    services: &'a Services,
) -> Vec<Visit<'a>> {
    if let Some(Repo::Path(path)) = &agent.workspace_config.repo {
        return vec![Visit {
            agent,
            repo: None,
            source: Source::Local(path),
        }];
    }
    let mut remotes = BTreeMap::new();
    for pattern in agent.github_repos() {
        let Ok(forge) = services.forge(pattern.forge()) else {
            continue;
        };
        for name in forge.repositories(&pattern).await.unwrap_or_default() {
            let remote = repositories.remote(forge, Repository::named(&name));
            remotes.insert(name, remote);
        }
    }
    let visit = |(name, remote)| Visit {
        agent,
        repo: Some(name),
        source: Source::Forge(remote),
    };
    remotes.into_iter().map(visit).collect()
}

fn describe_setup(recipe: &Recipe) -> String {
    let installs = recipe
        .steps
        .iter()
        .filter(|it| it.purpose == Purpose::Install);
    let installs = installs.map(|step| project::describe(&step.argv, &step.folder));
    match join(installs, ", ") {
        steps if steps.is_empty() => "there is nothing to install".to_owned(),
        steps => format!("{steps}, {}", recipe.origin.describe()),
    }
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
    let (check, time) = (check.as_compared(), seconds_since(began));
    let Some(complaint) = checked.results.failure_summary() else {
        return Ok(format!("{} passes, in {time}", check.describe()));
    };
    let complaint = format!(
        "{}: {}",
        check.describe(),
        join([&complaint].into_iter().chain(&checked.notes), "; ")
    );
    if check.command.new_only
        && checked.results.is_complete()
        && checked.results.failing().next().is_some()
    {
        return Ok(format!(
            "red on the default branch after {time}, and only new failures will count: {complaint}"
        ));
    }
    Err(anyhow!(
        "red on the default branch after {time}: {complaint}\n{}",
        tail(&checked.results.output, OUTPUT_BYTES)
    ))
}
