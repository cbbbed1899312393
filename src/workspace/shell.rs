//! Runs commands on a run's files: writes the workspace to disk, runs one command, and reads back what it changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Engine, Grants, HostRule, Skill, WorkspaceConfig};
use ratchetd_core::project::{Recipe, SetupOrigin};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Changes, CommandRecord, File};
use tokio::sync::Mutex;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::environment::{
    Blame, Cache, Context, Environment, RecipeCache, Role, SetupFailure, put_project_on_path,
};
use super::folders::{Folders, on_disk};
use super::live::{LiveCommand, LiveGuard, Started};
use super::normalize::Writer;
use super::skills::SkillsOnDisk;
use crate::config::Config;
use crate::sandbox::{CommandFolders, Connections, Copies, Endpoint, Job, Past, Pipes, Runner};

/// Opens a [`Shell`] for each run, and holds what all of a daemon's shells share.
pub struct Shells {
    pub(super) runner: Arc<Runner>,
    pub(super) folders: Folders,
    cache: Cache,
    recipes: RecipeCache,
}

/// Runs the commands of one run, one at a time. It has no files on disk until a command needs them.
pub struct Shell<'a> {
    context: Context<'a>,
    /// The context's runner, in the form that a live command's task can own.
    runner: &'a Arc<Runner>,
    environment: Mutex<Option<Environment>>,
}

/// A command to run, and how to run it.
pub struct ShellRequest<'a> {
    pub record: CommandRecord,
    /// Replaces the agent's time limit for commands.
    pub timeout: Option<Duration>,
    pub keeps_transcript: bool,
    /// Environment variables to add.
    pub variables: BTreeMap<String, String>,
    /// A file to read afterwards. It is removed first, so that an old or a planted one cannot count.
    pub report: Option<&'a str>,
    /// The grants and the standard input of a program that the operator configured, such as an engine.
    pub program: Option<(Grants, String)>,
    /// Whether the project's own programs, such as those in `.venv`, come first on `PATH`.
    pub prefers_project: bool,
    pub needs_packages: bool,
    /// Whether the transcript has its paths as they were printed.
    pub keeps_absolute_paths: bool,
    /// The skills whose files the command finds under `$SKILLS`.
    pub skills: Option<&'a BTreeMap<String, Skill>>,
    /// A server in the daemon that the command can reach for as long as it runs.
    pub endpoint: Option<Endpoint>,
    /// The hosts that the command keeps even in the past, where it loses all others.
    pub vendor_hosts: Vec<HostRule>,
}

/// What a command printed and changed.
pub struct ShellResult {
    pub record: CommandRecord,
    pub prepared: EnvironmentStatus,
    /// All of standard output and standard error. By default, paths are made relative, so that any two runs can be compared.
    pub transcript: Option<[String; 2]>,
    /// What an operator's program printed, unless that was too much.
    pub answer: Option<String>,
    pub report: Option<File>,
    /// The changed files, or why they cannot be kept. What the caller does not keep is undone before the next command.
    pub changes: Result<Changes, String>,
    /// The written paths that are left out of `changes`, because they belong in LFS.
    pub in_lfs: Vec<String>,
}

/// The state of the environment just before a command runs in it.
pub struct EnvironmentStatus {
    /// The set-up's commands, if it has just run.
    pub records: Vec<CommandRecord>,
    pub failures: Vec<SetupFailure>,
    /// A sentence for each part of the repository that is not on disk.
    pub missing: Vec<String>,
    /// An ID that changes whenever the default branch is set up again.
    pub generation: String,
}

impl Shells {
    /// Also starts to remove, in the background, what earlier daemons left on disk.
    pub fn new(config: &Config, redactor: Arc<Redactor>) -> Self {
        let folders = Folders::new(&config.settings.data_dir);
        let cache = Cache::new(&config.settings);
        tokio::task::spawn_blocking({
            let folders = folders.clone();
            let cache = cache.clone();
            move || {
                folders.remove_abandoned();
                cache.trim();
            }
        });
        Self {
            runner: Runner::new(config, redactor).into(),
            folders,
            cache,
            recipes: RecipeCache::default(),
        }
    }

    /// Opens the agent's shell. `checks` names the repository's checks that the run may need.
    pub fn open<'a>(&'a self, config: &'a WorkspaceConfig, checks: BTreeSet<String>) -> Shell<'a> {
        Shell {
            context: Context {
                runner: &self.runner,
                cache: &self.cache,
                recipes: &self.recipes,
                config,
                role: Role::Agent,
                opened_at: Utc::now(),
                as_of: None,
                checks,
                allowance: Arc::default(),
            },
            runner: &self.runner,
            environment: Mutex::new(None),
        }
    }
}

impl Shell<'_> {
    pub async fn run(
        &self,
        workspace: &Workspace<'_>,
        mut request: ShellRequest<'_>,
    ) -> Result<ShellResult, Fault> {
        let mut current = self.environment.lock().await;
        // The environment is taken out, so that a fault or a cancel midway leaves nothing half done to build on.
        let (mut environment, status) = self.bring_up_to_date(current.take(), workspace).await?;
        let report_path = request.report;
        if let Some(path) = report_path {
            environment.worktree.remove(path)?;
        }
        let skills_on_disk = request.write_skills(environment.place())?;
        let connections = Connections {
            endpoint: request.endpoint.take(),
            ..Connections::default()
        };
        let keeps_absolute_paths = request.keeps_absolute_paths;
        let job = self.job(request, environment.place(), workspace.is_fork);
        let finished = self.runner.run_connected(job, connections).await?;
        drop(skills_on_disk);
        let transcript = match finished.transcript {
            Some(streams) if !keeps_absolute_paths => {
                Some(streams.map(|text| with_relative_paths(&text, environment.place())))
            }
            transcript => transcript,
        };

        let written = environment.worktree.scan(workspace)?;
        let checkout = &environment.worktree.checkout;
        let report = report_path.and_then(|path| block_in_place(|| checkout.read(path)));
        let (changes, in_lfs) = match written {
            Ok(written) if self.context.role == Role::Agent => {
                let normalized = workspace.normalize(written, Writer::Command).await?;
                (Ok(normalized.changes), normalized.in_lfs)
            }
            // What a check writes is never kept, so it needs no normalizing.
            written => (written, Vec::new()),
        };
        *current = Some(environment);
        Ok(ShellResult {
            record: finished.record,
            prepared: status,
            transcript,
            answer: finished.answer,
            report,
            changes,
            in_lfs,
        })
    }

    /// Starts a command as [`Self::run`] does, and leaves it running, with pipes to its standard input and output.
    ///
    /// The request's timeout is for its whole life. It is killed when the shell is closed, when another is started, and
    /// when the workspace moves to another commit.
    pub async fn start(
        &self,
        workspace: &Workspace<'_>,
        mut request: ShellRequest<'_>,
    ) -> Result<Started, Fault> {
        let mut current = self.environment.lock().await;
        if let Some(live) = current.as_ref().and_then(|earlier| earlier.live.as_ref()) {
            live.stop.cancel();
        }
        let (mut environment, prepared) = self.bring_up_to_date(current.take(), workspace).await?;
        let place = environment.place();
        let skills = request.write_skills(place)?;
        let (pipes, input, output) = on_disk(|| Pipes::open(place))?;
        let stop = CancellationToken::new();
        let connections = Connections {
            pipes: Some(pipes),
            endpoint: request.endpoint.take(),
            stop: stop.clone(),
            ..Connections::default()
        };
        let job = self.job(request, place, workspace.is_fork);
        let allowance = self.context.allowance.clone();
        let command = LiveCommand::spawn(self.runner.clone(), job, allowance, connections);
        let cwd = place.as_seen().tree();
        environment.live = Some(LiveGuard {
            stop,
            _skills: skills,
        });
        *current = Some(environment);
        Ok(Started {
            input,
            output,
            command,
            cwd,
            prepared,
        })
    }

    /// Returns what a live command has changed since the files were last written or read, or why that cannot be kept.
    ///
    /// What the caller does not keep is undone by the next [`Self::prepare`].
    pub async fn changes(
        &self,
        workspace: &Workspace<'_>,
    ) -> Result<Result<Changes, String>, Fault> {
        let mut current = self.environment.lock().await;
        let Some(environment) = current.as_mut() else {
            return Err(Fault::transient(
                "the files that a command was working on are gone",
            ));
        };
        // A folder can vanish during a scan, because the command is still running.
        let worktree = &mut environment.worktree;
        let written = worktree
            .scan(workspace)
            .or_else(|_| worktree.scan(workspace))?;
        Ok(match written {
            Ok(written) => Ok(workspace.normalize(written, Writer::Command).await?.changes),
            Err(why) => Err(why),
        })
    }

    /// Writes the files out and installs the project, as [`Self::run`] does before its command.
    ///
    /// While a command from [`Self::start`] lives, the files are written and nothing is installed.
    pub async fn prepare(&self, workspace: &Workspace<'_>) -> Result<EnvironmentStatus, Fault> {
        let mut current = self.environment.lock().await;
        let (environment, status) = self.bring_up_to_date(current.take(), workspace).await?;
        *current = Some(environment);
        Ok(status)
    }

    /// Returns the command that runs `script`.
    pub fn command_for(&self, script: String) -> Vec<String> {
        let program = self.context.runner.shell_program();
        vec![program.to_owned(), "-c".to_owned(), script]
    }

    /// Turns an absolute path that a command printed into one from the top of the workspace. Any other stays as it is.
    pub fn relative<'p>(&self, path: &'p str) -> &'p str {
        if !path.starts_with('/') {
            return path;
        }
        self.context.cache.path_in_tree(path).unwrap_or(path)
    }

    /// With a time, this keeps from commands all that is later than that, or than a workspace's trusted commit.
    pub fn in_the_past(mut self, as_of: Option<Timestamp>) -> Self {
        self.context.as_of = as_of;
        self
    }

    /// Opens a shell for the same run's checks. It shares no files with this one.
    pub fn for_checks(&self) -> Self {
        Self {
            context: Context {
                role: Role::Checks,
                ..self.context.clone()
            },
            runner: self.runner,
            environment: Mutex::new(None),
        }
    }

    /// Reads from the default branch how the repository is set up and checked.
    pub async fn recipe(&self, workspace: &Workspace<'_>) -> Result<Arc<Recipe>, Fault> {
        self.context.recipe(workspace).await
    }

    /// Does as [`Self::recipe`], and adds the projects that are not on the default branch yet.
    pub async fn recipe_for_change(&self, workspace: &Workspace<'_>) -> Result<Arc<Recipe>, Fault> {
        self.context.recipe_for_change(workspace).await
    }

    /// Finds the machine's copies of the project that commands in the past, or `engine`, could read.
    pub async fn copies(
        &self,
        workspace: &Workspace<'_>,
        engine: Option<&Engine>,
    ) -> Result<Copies, Fault> {
        let recipe = self.recipe(workspace).await?;
        let past = Past {
            own_packages: recipe.sources.own_packages.clone(),
            checkouts: workspace.local_checkouts().await?,
            ..Past::default()
        };
        let files = engine.map_or_else(Vec::new, |engine| engine.grants().files);
        let program = engine.map(|engine| (engine.command.0.as_slice(), files.as_slice()));
        let limits = &self.context.config.commands;
        self.runner.copies(&past, limits, program).await
    }

    /// Gives the environment back to the cache.
    pub async fn close(self) {
        let cache = self.context.cache.clone();
        if let Some(environment) = self.environment.into_inner() {
            let close = move || environment.close(&cache);
            tokio::task::spawn_blocking(close).await.ok();
        }
    }

    async fn bring_up_to_date(
        &self,
        earlier: Option<Environment>,
        workspace: &Workspace<'_>,
    ) -> Result<(Environment, EnvironmentStatus), Fault> {
        let context = &self.context;
        let reusable = earlier.filter(|earlier| earlier.is_reusable_for(workspace, context.role));
        let mut environment = match reusable {
            Some(mut environment) => {
                Box::pin(environment.update(context, workspace)).await?;
                environment
            }
            None => Box::pin(Environment::open(context, workspace)).await?,
        };
        let mut missing = workspace.missing_submodules().to_vec();
        missing.extend(environment.worktree.describe_missing_lfs());
        let status = EnvironmentStatus {
            records: std::mem::take(&mut environment.records),
            failures: environment.failures.clone(),
            generation: environment.generation.clone(),
            missing,
        };
        // An operator who wrote the agent's set-up counts on it, so nothing runs without it.
        if environment.recipe.origin == SetupOrigin::Agent
            && let Some(failure) = status.failures.first()
            && failure.blame == Blame::DefaultBranch
        {
            return Err(failure.as_fault());
        }
        Ok((environment, status))
    }

    fn job<'a>(
        &'a self,
        request: ShellRequest<'_>,
        place: &'a CommandFolders,
        is_fork: bool,
    ) -> Job<'a> {
        let limits = &self.context.config.commands;
        let (mut grants, input) = match request.program {
            Some((grants, input)) => (limits.narrow(grants, is_fork), Some(input)),
            None => (limits.grants(is_fork), None),
        };
        grants.packages &= request.needs_packages;
        let mut job = self.context.job(request.record, place, grants);
        if self.context.as_of.is_some() {
            job.grants.hosts = request.vendor_hosts;
        }
        job.timeout = request.timeout.unwrap_or(job.timeout);
        job.keeps_transcript = request.keeps_transcript;
        job.grants.env.extend(request.variables);
        job.input = input;
        if request.prefers_project {
            put_project_on_path(&mut job);
        }
        job
    }
}

/// Rewrites the absolute paths of `place` in a command's output as paths from the top of the workspace.
fn with_relative_paths(output: &str, place: &CommandFolders) -> String {
    let place = place.as_seen();
    let tree = place.tree().display().to_string();
    let root = place.root.display().to_string();
    output
        .replace(&format!("{tree}/"), "")
        .replace(&tree, ".")
        .replace(&root, "..")
}

impl ShellRequest<'_> {
    /// Asks for `record` to be run with the agent's own limits and grants.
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
            keeps_absolute_paths: false,
            skills: None,
            endpoint: None,
            vendor_hosts: Vec::new(),
        }
    }

    /// Writes the skills to disk, if there are any, and names their folder in the command's variables.
    fn write_skills(&mut self, place: &CommandFolders) -> Result<Option<SkillsOnDisk>, Fault> {
        let Some(skills) = self.skills.filter(|skills| !skills.is_empty()) else {
            return Ok(None);
        };
        let written = on_disk(|| SkillsOnDisk::write(skills, place))?;
        let folder = written.folder.display().to_string();
        self.variables.insert("SKILLS".to_owned(), folder);
        Ok(Some(written))
    }
}

impl ShellResult {
    /// Returns the set-up's commands, if any ran, and then this one.
    pub fn records(&self) -> Vec<CommandRecord> {
        let setup = self.prepared.records.iter();
        setup.chain([&self.record]).cloned().collect()
    }
}
