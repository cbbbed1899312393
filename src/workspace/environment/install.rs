//! Runs a recipe's set-up: on the default branch with the set-up's own rights, and on other files with the agent's.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Grants, Privilege};
use ratchetd_core::project::{self, Purpose, SetupOrigin, Step, StepGroup, TOOLS};
use ratchetd_core::run::CommandRecord;
use ratchetd_core::text::clip;
use secrecy::ExposeSecret;

use super::context::{Context, put_project_on_path};
use super::failure::{Blame, SetupFailure};
use super::secrets::remove_files_with;
use super::{Environment, Installed};
use crate::sandbox::{Mirrors, folder_entries, new_record};
use crate::workspace::Workspace;
use crate::workspace::folders::{on_disk, remove};

/// What stays in the home folder when an environment is cleaned. Each is looked up by name and version or by content,
/// so none can stand in for a file that has changed.
const DOWNLOAD_CACHES: &str = ".cache/pip .cache/uv .local/share/uv/python .cache/pypoetry/cache .cache/pypoetry/artifacts \
    .npm/_cacache .cache/pnpm .local/share/pnpm/store .cache/yarn .yarn/berry .cache/node .cache/node-gyp \
    .cache/ms-playwright .cache/puppeteer .cache/Cypress .cargo/registry .cargo/git go/pkg .cache/go-build";
/// uv builds a local project again only if one of these has been touched.
const PYTHON_MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const WITHHELD_FROM_FORK: &str = "a fork gets no environment that a secret went into; add \"setup\" or \"cache\" to \
    commands.forks to change that";

impl Environment {
    /// Runs the set-up on the default branch, with its own grants, and records which files it depends on.
    pub(super) async fn install_trusted(
        &mut self,
        context: &Context<'_>,
        trusted: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let recipe = self.recipe.clone();
        self.failures.clear();
        if recipe.steps.is_empty() {
            return Ok(());
        }
        let limits = &context.config.commands;
        let grants = limits.grants_for_trusted(recipe.grants.as_ref());
        let files = self.worktree.checkout.hashes();
        let tree = self.place().tree();
        // A detected set-up installs from the files in place, and asks git only for a version or a list of names.
        let counts_git = recipe.origin != SetupOrigin::Detected;
        let mut inputs = std::mem::take(&mut self.inputs);

        self.run_steps(context, Purpose::Tool, &grants).await?;
        let installs = self.run_steps(context, Purpose::Install, &grants);
        inputs.watch(&tree, &files, counts_git, installs).await?;
        self.run_steps(context, Purpose::WarmUp, &grants).await?;
        inputs.add(self.worktree.checkout.touched_files());
        // The kernel reports the file that a link leads to, and not the link.
        inputs.add(trusted.links());
        self.inputs = inputs;

        self.remove_secrets(context, &grants)?;
        self.rewritten = self.worktree.absorb_setup(trusted).await?;
        self.hide_from_git(context).await
    }

    /// Runs the set-up again on changed files, with only the agent's grants, and finds the cause of each failure.
    pub(super) async fn install_untrusted(
        &mut self,
        context: &Context<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let limits = &context.config.commands;
        let is_withheld = matches!(self.installed, Installed::Withheld);
        if is_withheld && !limits.allows(Privilege::Setup, workspace.is_fork) {
            self.failures = self.fail_every_group(WITHHELD_FROM_FORK, Blame::Fork);
            return Ok(());
        }
        let has_same_dependencies = !self
            .differences()
            .iter()
            .any(|difference| self.is_manifest(difference));
        let grants = limits.grants(workspace.is_fork);
        let mut earlier = std::mem::take(&mut self.failures);
        earlier.retain(|failure| failure.blame == Blame::DefaultBranch);
        self.clean(context)?;
        if is_withheld || !earlier.is_empty() || self.recipe.has_new_projects {
            self.run_steps(context, Purpose::Tool, &grants).await?;
        }
        self.run_steps(context, Purpose::Install, &grants).await?;
        for failure in &mut self.failures {
            if let Some(old) = earlier.iter().find(|old| old.group == failure.group) {
                failure.detail.clone_from(&old.detail);
            } else if !grants.packages {
                failure.blame = Blame::Fork;
            } else if failure.was_refused_a_host && has_same_dependencies {
                failure.blame = Blame::NeedsGrant;
            } else {
                failure.blame = Blame::Change;
            }
        }
        let rewritten = self.worktree.absorb_setup(workspace).await?;
        self.refuse_stale_locks(&rewritten);
        self.installed = Installed::From(self.worktree.checkout.hashes());
        Ok(())
    }

    /// uv and Cargo quietly update a lock file that the change has left behind. The repository's CI may well not.
    fn refuse_stale_locks(&mut self, rewritten: &[String]) {
        let is_stale = |path: &&String| path.ends_with(".lock") && !self.rewritten.contains(path);
        if self.recipe.origin == SetupOrigin::Detected
            && let Some(lock) = rewritten.iter().find(is_stale)
        {
            let reason = format!("{lock} is out of date; update it with the package manager");
            self.failures
                .extend(self.fail_every_group(&reason, Blame::Change));
        }
    }

    /// Returns a failure for every group of steps, for a cause that lies in no single step.
    fn fail_every_group(&self, reason: &str, blame: Blame) -> Vec<SetupFailure> {
        let groups: BTreeSet<StepGroup> = self.recipe.steps.iter().map(Step::group).collect();
        let failure = |group| SetupFailure {
            group,
            detail: format!("because {reason}"),
            blame,
            was_refused_a_host: false,
        };
        groups.into_iter().map(failure).collect()
    }

    /// Runs the steps that have this `purpose`. After a failure, the other steps of the same group are skipped.
    async fn run_steps(
        &mut self,
        context: &Context<'_>,
        purpose: Purpose,
        grants: &Grants,
    ) -> Result<(), Fault> {
        let recipe = self.recipe.clone();
        for step in recipe.steps.iter().filter(|step| step.purpose == purpose) {
            let has_failed = self
                .failures
                .iter()
                .any(|failure| failure.group == step.group());
            // A change may have removed a whole project.
            if has_failed || !self.place().tree().join(&step.folder).is_dir() {
                continue;
            }
            let note = Some("setup".to_owned());
            let record = new_record(step.argv.clone(), step.folder.clone(), note, &[]);
            let mut job = context.job(record, self.place(), grants.clone());
            if recipe.origin == SetupOrigin::Detected {
                put_project_on_path(&mut job);
            }
            let record = context.runner.run(job).await?.record;
            if !record.succeeded() && purpose != Purpose::WarmUp {
                self.failures.push(SetupFailure {
                    group: step.group(),
                    was_refused_a_host: !record.refused.is_empty(),
                    detail: describe_failure(step, &record, recipe.origin),
                    blame: Blame::DefaultBranch,
                });
            }
            self.records.push(record);
        }
        Ok(())
    }

    /// Removes all that earlier set-ups made, except for downloads and for build caches that invalidate themselves.
    pub(super) fn clean(&mut self, context: &Context<'_>) -> Result<(), Fault> {
        let place = self.place().clone();
        let checkout = &mut self.worktree.checkout;
        on_disk(|| {
            let untracked = checkout.untracked()?.into_iter();
            let untracked = untracked.map(|path| place.tree().join(path));
            let mut unwanted: Vec<PathBuf> =
                untracked.filter(|path| !is_build_cache(path)).collect();
            let kept = DOWNLOAD_CACHES
                .split_whitespace()
                .chain([TOOLS, ".yarnrc", ".yarnrc.yml"]);
            let kept: Vec<PathBuf> = kept.map(|path| place.home().join(path)).collect();
            unwanted.extend(paths_except(&place.home(), &kept));
            remove(&unwanted);
            checkout.touch(&PYTHON_MANIFESTS)?;
            write_mirror_settings(&place.home(), &Mirrors::read(&context.config.commands.env))
        })
    }

    /// Removes the files that hold a secret which the set-up has and the agent does not.
    fn remove_secrets(&self, context: &Context<'_>, grants: &Grants) -> Result<(), Fault> {
        let agent_secrets = context.config.commands.grants(false).secrets;
        let mut secrets = Vec::new();
        for name in grants
            .secrets
            .iter()
            .filter(|name| !agent_secrets.contains(name))
        {
            secrets.push(context.runner.secret(name)?.expose_secret());
        }
        let folders = [self.place().tree(), self.place().home()];
        on_disk(|| remove_files_with(&secrets, &folders))
    }
}

fn describe_failure(step: &Step, record: &CommandRecord, origin: SetupOrigin) -> String {
    let mut detail = format!("with {}", record.failure_summary());
    // Package managers often end with general advice, well after the cause.
    let is_error =
        |line: &&str| line.to_lowercase().contains("error:") && !line.contains("subprocess");
    let errors = record.stderr_tail.lines().map(str::trim).filter(is_error);
    let errors: Vec<_> = errors
        .filter(|line| !detail.contains(line))
        .take(3)
        .collect();
    if !errors.is_empty() {
        detail += &format!(". Earlier it said: {}", clip(&errors.join("; "), 600));
    }
    if origin != SetupOrigin::Agent {
        let command = project::describe(&step.argv, &step.folder);
        detail += &format!(" (it is {command}, {})", origin.describe());
    }
    if let Some(refusals) = record.refusals() {
        detail += &format!(". The sandbox refused {refusals}");
    }
    detail
}

/// Recognises Cargo's `target`, the lock file that it makes for a library that has none, and pnpm's store.
fn is_build_cache(path: &Path) -> bool {
    path.join(".rustc_info.json").is_file()
        || path.ends_with("Cargo.lock")
        || path.ends_with(".pnpm-store")
}

/// Returns the outermost paths under `folder` that are neither `kept` nor on the way to one that is.
fn paths_except(folder: &Path, kept: &[PathBuf]) -> Vec<PathBuf> {
    let mut others = Vec::new();
    for child in folder_entries(folder).filter(|child| !kept.contains(child)) {
        if !child.is_symlink() && kept.iter().any(|path| path.starts_with(&child)) {
            others.extend(paths_except(&child, kept));
        } else {
            others.push(child);
        }
    }
    others
}

fn write_mirror_settings(home: &Path, mirrors: &Mirrors) -> io::Result<()> {
    let home = cap_std::fs::Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    for (path, text) in &mirrors.files {
        if let Some((folder, _)) = path.rsplit_once('/') {
            home.create_dir_all(folder)?;
        }
        home.write(path, text)?;
    }
    Ok(())
}
