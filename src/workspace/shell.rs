//! Runs a run's commands on its files: writes the workspace out, runs one, and reads back what it changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Grants, REPOSITORY_FILE, WorkspaceConfig};
use ratchetd_core::project::{Recipe, SetupOrigin, TOOLS};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Changes, CommandRecord, File};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::Workspace;
use super::conventions::{Conformed, Writer};
use super::environment::{Blame, Cache, Environment, SetupFailure};
use super::folders::Folders;
use crate::config::{Config, read_repo_settings};
use crate::sandbox::{Allowance, Finished, Job, Place, Runner};

/// What all of a daemon's runs share.
pub struct Shells {
    pub(super) runner: Arc<Runner>,
    pub(super) folders: Folders,
    pub(super) cache: Cache,
    recipes: moka::future::Cache<String, Arc<Recipe>>,
}

/// One run's. It has no files on disk until a command needs them.
pub struct Shell<'a> {
    pub(super) shells: &'a Shells,
    pub(super) workplace: &'a WorkspaceConfig,
    pub(super) role: Role,
    pub(super) opened_at: Timestamp,
    /// The names of the repository's checks that the run may need.
    checks: BTreeSet<String>,
    allowance: Arc<Allowance>,
    environment: Mutex<Option<Environment>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// What its commands leave stays for the next.
    Agent,
    /// It sees only what would be published, and nothing that git ignores.
    Checks,
}

pub struct Order<'a> {
    pub record: CommandRecord,
    pub timeout: Option<Duration>,
    pub keeps_transcript: bool,
    /// Added to its environment.
    pub variables: BTreeMap<String, String>,
    /// A file to read afterwards. It is removed first, so that an old or a planted one cannot count.
    pub report: Option<&'a str>,
    /// For a program of the operator's: its own grants, and its input.
    pub program: Option<(Grants, String)>,
    /// Whether the project's own programs, such as those in `.venv`, come first on `PATH`.
    pub prefers_project: bool,
    pub needs_packages: bool,
}

/// How the environment stands.
pub struct Prepared {
    /// The set-up's commands, if it has just run.
    pub records: Vec<CommandRecord>,
    pub failures: Vec<SetupFailure>,
    /// A sentence for each part of the repository that is not there.
    pub missing: Vec<String>,
    /// It differs once the default branch has been set up again.
    pub generation: String,
}

pub struct Ran {
    pub record: CommandRecord,
    pub prepared: Prepared,
    /// All of its output, with paths from the top of the workspace, so that any two runs can be compared.
    pub transcript: Option<[String; 2]>,
    /// What an engine printed, unless that was too much.
    pub answer: Option<String>,
    pub report: Option<File>,
    /// What it changed, or why that cannot be kept. What the caller does not keep is undone before the next command.
    pub changes: Result<Changes, String>,
    /// What it wrote that is left out of `changes`, since it belongs in LFS.
    pub in_lfs: Vec<String>,
}

impl Shells {
    pub fn new(config: &Config, redactor: Arc<Redactor>) -> Self {
        let folders = Folders::new(&config.settings.data_dir);
        let cache = Cache::new(&config.settings);
        let leftovers = (folders.clone(), cache.clone());
        tokio::task::spawn_blocking(move || {
            let (folders, cache) = leftovers;
            folders.sweep();
            cache.trim();
        });
        Self {
            runner: Runner::new(config, redactor).into(),
            folders,
            cache,
            recipes: moka::future::Cache::builder()
                .max_capacity(200)
                .time_to_live(Duration::from_secs(600))
                .build(),
        }
    }

    /// The agent's shell. `checks` names the repository's checks that the run may need.
    pub fn open<'a>(
        &'a self,
        workplace: &'a WorkspaceConfig,
        checks: BTreeSet<String>,
    ) -> Shell<'a> {
        Shell {
            shells: self,
            workplace,
            role: Role::Agent,
            opened_at: Utc::now(),
            checks,
            allowance: Arc::default(),
            environment: Mutex::new(None),
        }
    }
}

impl Order<'_> {
    pub fn plain(record: CommandRecord) -> Self {
        Self {
            record,
            timeout: None,
            keeps_transcript: false,
            variables: BTreeMap::new(),
            report: None,
            program: None,
            prefers_project: false,
            needs_packages: true,
        }
    }
}

impl Ran {
    pub fn records(&self) -> Vec<CommandRecord> {
        let setup = self.prepared.records.iter();
        setup.chain([&self.record]).cloned().collect()
    }
}

impl SetupFailure {
    pub fn as_fault(&self) -> Fault {
        match self.blame {
            Blame::DefaultBranch | Blame::Change => Fault::permanent(
                self.story(),
                format!(
                    "Fix the repository or the machine, or say how it is set up in {REPOSITORY_FILE} or in the \
                     agent's `setup`."
                ),
            ),
            Blame::Rights => Fault::permanent(
                format!(
                    "the checks are unverified, since on the changed files {}",
                    self.story()
                ),
                "Only the default branch's setup reaches other hosts. Add that one to commands.hosts.",
            ),
            Blame::Fork => Fault::permanent(
                format!("this fork's checks are unverified, since {}", self.story()),
                "Name what a fork may have in commands.forks.",
            ),
        }
    }

    pub fn story(&self) -> String {
        format!("the setup command failed, {}", self.complaint)
    }
}

pub(super) fn disk<T>(work: impl FnOnce() -> io::Result<T>) -> Result<T, Fault> {
    block_in_place(work).map_err(|error| {
        Fault::transient(format!("cannot work on the files under data_dir: {error}"))
    })
}

impl Shell<'_> {
    /// Another for the same run's checks, with nothing of this one's in it.
    pub fn for_checks(&self) -> Self {
        Self {
            role: Role::Checks,
            checks: self.checks.clone(),
            allowance: self.allowance.clone(),
            environment: Mutex::new(None),
            ..*self
        }
    }

    /// How the repository is set up and checked.
    pub async fn recipe(&self, workspace: &Workspace<'_>) -> Result<Arc<Recipe>, Fault> {
        let unchanged = Changes::new();
        let trusted = workspace.trusted(&unchanged);
        let repo = trusted.repo_name();
        let settings = self.workplace.settings_for(repo);
        let key = serde_json::json!([trusted.commit(), trusted.rules.paths, settings, self.checks]);
        let read = async {
            let files = trusted.project_files().await?;
            let recipe = read_repo_settings(&files)
                .map(|own| block_in_place(|| Recipe::of(&files, own, settings, &self.checks)));
            let cure = format!("Correct {REPOSITORY_FILE} on the default branch.");
            recipe
                .map(Arc::new)
                .map_err(|why| Fault::permanent(why, cure))
        };
        let recipe = self
            .shells
            .recipes
            .try_get_with(key.to_string(), Box::pin(read));
        let recipe = recipe.await.map_err(Arc::unwrap_or_clone)?;
        self.allowance.admit(recipe.sources.clone());
        Ok(recipe)
    }

    /// As [`Self::recipe`], with the projects that are not on the default branch yet.
    pub async fn recipe_for_change(&self, workspace: &Workspace<'_>) -> Result<Arc<Recipe>, Fault> {
        let recipe = self.recipe(workspace).await?;
        if !workspace.adds_manifest() {
            return Ok(recipe);
        }
        let files = workspace.project_files().await?;
        Ok(block_in_place(|| recipe.with_new_projects(&files)).into())
    }

    /// Writes the files out and installs the project, as [`Self::run`] does before its command.
    pub async fn prepare(&self, workspace: &Workspace<'_>) -> Result<Prepared, Fault> {
        let mut kept = self.environment.lock().await;
        let (environment, prepared) = self.bring_up_to_date(kept.take(), workspace).await?;
        *kept = Some(environment);
        Ok(prepared)
    }

    async fn bring_up_to_date(
        &self,
        earlier: Option<Environment>,
        workspace: &Workspace<'_>,
    ) -> Result<(Environment, Prepared), Fault> {
        let mut environment = match earlier.filter(|it| it.serves(workspace, self.role)) {
            Some(mut environment) => {
                Box::pin(environment.update(self, workspace)).await?;
                environment
            }
            None => Box::pin(Environment::open(self, workspace)).await?,
        };
        let prepared = Prepared {
            records: std::mem::take(&mut environment.records),
            failures: environment.failures.clone(),
            generation: environment.generation.clone(),
            missing: [
                workspace.missing_submodules(),
                &environment.worktree.missing(),
            ]
            .concat(),
        };
        // The operator counts on a set-up of their own, so nothing runs without it.
        if environment.recipe.origin == SetupOrigin::Agent
            && let Some(failure) = prepared.failures.first()
            && failure.blame == Blame::DefaultBranch
        {
            return Err(failure.as_fault());
        }
        Ok((environment, prepared))
    }

    pub async fn run(&self, workspace: &Workspace<'_>, order: Order<'_>) -> Result<Ran, Fault> {
        let mut kept = self.environment.lock().await;
        // It is taken out, so that a fault or a cancel part of the way through leaves nothing half done to build on.
        let (mut environment, prepared) = self.bring_up_to_date(kept.take(), workspace).await?;
        if let Some(report) = order.report {
            environment.worktree.remove(report)?;
        }
        let limits = &self.workplace.commands;
        let (mut grants, input) = match order.program {
            Some((grants, input)) => (limits.narrow(grants, workspace.is_fork), Some(input)),
            None => (limits.grants(workspace.is_fork), None),
        };
        grants.packages &= order.needs_packages;
        let mut job = self.job(order.record, environment.place(), grants);
        job.timeout = order.timeout.unwrap_or(job.timeout);
        job.keeps_transcript = order.keeps_transcript;
        job.grants.env.extend(order.variables);
        job.input = input;
        if order.prefers_project {
            self.put_project_on_path(&mut job);
        }
        let Finished {
            record,
            transcript,
            answer,
            ..
        } = self.shells.runner.run(job).await?;
        let seen = environment.place().as_seen();
        let [tree, root] = [seen.tree(), seen.root].map(|it| it.display().to_string());
        let from_the_top = |text: String| {
            let text = text.replace(&format!("{tree}/"), "");
            text.replace(&tree, ".").replace(&root, "..")
        };
        let transcript = transcript.map(|streams| streams.map(from_the_top));

        let written = environment.worktree.scan(workspace)?;
        let checkout = &environment.worktree.checkout;
        let report = order
            .report
            .and_then(|it| block_in_place(|| checkout.read(it)));
        let (changes, in_lfs) = match written {
            Ok(written) if self.role == Role::Agent => {
                let Conformed { changes, in_lfs } =
                    workspace.conform(written, Writer::Command).await?;
                (Ok(changes), in_lfs)
            }
            unused => (unused, Vec::new()),
        };
        *kept = Some(environment);
        Ok(Ran {
            record,
            prepared,
            transcript,
            answer,
            report,
            changes,
            in_lfs,
        })
    }

    pub(super) fn job<'a>(
        &'a self,
        record: CommandRecord,
        place: &'a Place,
        grants: Grants,
    ) -> Job<'a> {
        let limits = &self.workplace.commands;
        Job {
            record,
            place,
            limits,
            timeout: limits.timeout,
            grants,
            allowance: &self.allowance,
            keeps_transcript: false,
            input: None,
        }
    }

    /// Puts each virtual environment from the job's folder upward first on `PATH`, and the installed package managers.
    pub(super) fn put_project_on_path(&self, job: &mut Job<'_>) {
        let seen = job.place.as_seen();
        let folders = Path::new(&job.record.cwd).ancestors();
        let folders = folders.filter(|folder| *folder != Path::new("."));
        let mut path: Vec<_> = folders
            .map(|it| seen.tree().join(it).join(".venv/bin"))
            .collect();
        path.push(seen.home().join(TOOLS).join("bin"));
        let inherited = job.limits.env.get("PATH").cloned();
        let inherited = inherited.or_else(|| std::env::var("PATH").ok());
        path.extend(std::env::split_paths(&inherited.unwrap_or_default()));
        if let Ok(path) = std::env::join_paths(path) {
            let path = path.to_string_lossy().into_owned();
            job.grants.env.insert("PATH".to_owned(), path);
        }
    }

    pub async fn close(self) {
        let cache = self.shells.cache.clone();
        if let Some(environment) = self.environment.into_inner() {
            let close = move || environment.close(&cache);
            tokio::task::spawn_blocking(close).await.ok();
        }
    }
}
