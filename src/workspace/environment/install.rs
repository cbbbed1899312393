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
use serde::{Deserialize, Serialize};

use super::secrets::remove_files_with;
use super::{Environment, Installed};
use crate::sandbox::{Mirrors, children, new_record};
use crate::workspace::Workspace;
use crate::workspace::folders::remove;
use crate::workspace::shell::{Shell, disk};

/// What stays in the home folder when an environment is cleaned. Each is looked up by name and version or by content,
/// so none can stand in for a file that has changed.
const DOWNLOADS: &str = ".cache/pip .cache/uv .local/share/uv/python .cache/pypoetry/cache .cache/pypoetry/artifacts \
    .npm/_cacache .cache/pnpm .local/share/pnpm/store .cache/yarn .yarn/berry .cache/node .cache/node-gyp \
    .cache/ms-playwright .cache/puppeteer .cache/Cypress .cargo/registry .cargo/git go/pkg .cache/go-build";
/// uv builds a local project again only if one of these has been touched.
const PYTHON_MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
const WITHHELD: &str = "a fork gets no environment that a secret went into; add \"setup\" or \"cache\" to \
    commands.forks to change that";

#[derive(Clone, Serialize, Deserialize)]
pub struct SetupFailure {
    pub group: StepGroup,
    /// This completes "the setup command failed,".
    pub complaint: String,
    pub blame: Blame,
    was_refused_a_host: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Blame {
    /// It fails on the default branch too.
    DefaultBranch,
    Change,
    /// It needs a host that it has only on the default branch.
    Rights,
    /// A fork's code lacks what it would need.
    Fork,
}

impl Environment {
    pub(super) async fn install_trusted(
        &mut self,
        shell: &Shell<'_>,
        trusted: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let recipe = self.recipe.clone();
        self.failures.clear();
        if recipe.steps.is_empty() {
            return Ok(());
        }
        let limits = &shell.workplace.commands;
        let grants = limits.grants_for_trusted(recipe.grants.as_ref());
        let files = self.worktree.checkout.hashes();
        let tree = self.place().tree();
        // What is detected installs from the files in place, and asks git only for a version or a list of names.
        let counts_git = recipe.origin != SetupOrigin::Detected;
        let mut inputs = std::mem::take(&mut self.inputs);

        self.run_steps(shell, Purpose::Tool, &grants).await?;
        let installs = self.run_steps(shell, Purpose::Install, &grants);
        inputs.watch(&tree, &files, counts_git, installs).await?;
        self.run_steps(shell, Purpose::WarmUp, &grants).await?;
        inputs.add(self.worktree.checkout.restamped());
        // The kernel tells of the file that a link leads to, and not of the link.
        inputs.add(trusted.links());
        self.inputs = inputs;

        self.remove_secrets(shell, &grants)?;
        self.rewritten = self.worktree.settle(trusted).await?;
        self.hide_from_git(shell).await
    }

    pub(super) async fn install_untrusted(
        &mut self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let limits = &shell.workplace.commands;
        let is_withheld = matches!(self.installed, Installed::Withheld);
        if is_withheld && !limits.allows(Privilege::Setup, workspace.is_fork) {
            self.failures = self.every_group_fails(WITHHELD, Blame::Fork);
            return Ok(());
        }
        let has_same_dependencies = !self.differences().any(|it| self.is_manifest(&it));
        let grants = limits.grants(workspace.is_fork);
        let mut earlier = std::mem::take(&mut self.failures);
        earlier.retain(|failure| failure.blame == Blame::DefaultBranch);
        self.clean(shell)?;
        if is_withheld || !earlier.is_empty() || self.recipe.has_new_projects {
            self.run_steps(shell, Purpose::Tool, &grants).await?;
        }
        self.run_steps(shell, Purpose::Install, &grants).await?;
        for failure in &mut self.failures {
            if let Some(old) = earlier.iter().find(|it| it.group == failure.group) {
                failure.complaint.clone_from(&old.complaint);
            } else if !grants.packages {
                failure.blame = Blame::Fork;
            } else if failure.was_refused_a_host && has_same_dependencies {
                failure.blame = Blame::Rights;
            } else {
                failure.blame = Blame::Change;
            }
        }
        let rewritten = self.worktree.settle(workspace).await?;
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
            let why = format!("{lock} is out of date; update it with the package manager");
            self.failures
                .extend(self.every_group_fails(&why, Blame::Change));
        }
    }

    /// For a cause that is no single step's.
    fn every_group_fails(&self, why: &str, blame: Blame) -> Vec<SetupFailure> {
        let groups: BTreeSet<StepGroup> = self.recipe.steps.iter().map(Step::group).collect();
        let failure = |group| SetupFailure {
            group,
            complaint: format!("because {why}"),
            blame,
            was_refused_a_host: false,
        };
        groups.into_iter().map(failure).collect()
    }

    /// After a failure, the other steps of the same group are left out.
    async fn run_steps(
        &mut self,
        shell: &Shell<'_>,
        purpose: Purpose,
        grants: &Grants,
    ) -> Result<(), Fault> {
        let recipe = self.recipe.clone();
        for step in recipe.steps.iter().filter(|step| step.purpose == purpose) {
            let has_failed = self.failures.iter().any(|it| it.group == step.group());
            // A change may have removed a whole project.
            if has_failed || !self.place().tree().join(&step.folder).is_dir() {
                continue;
            }
            let note = Some("setup".to_owned());
            let record = new_record(step.argv.clone(), step.folder.clone(), note, &[]);
            let mut job = shell.job(record, self.place(), grants.clone());
            if recipe.origin == SetupOrigin::Detected {
                shell.put_project_on_path(&mut job);
            }
            let record = shell.shells.runner.run(job).await?.record;
            if !record.succeeded() && purpose != Purpose::WarmUp {
                self.failures.push(SetupFailure {
                    group: step.group(),
                    was_refused_a_host: !record.refused.is_empty(),
                    complaint: complaint(step, &record, recipe.origin),
                    blame: Blame::DefaultBranch,
                });
            }
            self.records.push(record);
        }
        Ok(())
    }

    /// Removes all that earlier set-ups made, but for downloads and what a compiler keeps true by itself.
    pub(super) fn clean(&mut self, shell: &Shell<'_>) -> Result<(), Fault> {
        let place = self.place().clone();
        let checkout = &mut self.worktree.checkout;
        disk(|| {
            let strangers = checkout.strangers()?.into_iter();
            let strangers = strangers.map(|path| place.tree().join(path));
            let mut unwanted: Vec<PathBuf> = strangers.filter(|it| !is_build_cache(it)).collect();
            let kept = DOWNLOADS
                .split_whitespace()
                .chain([TOOLS, ".yarnrc", ".yarnrc.yml"]);
            let kept: Vec<PathBuf> = kept.map(|path| place.home().join(path)).collect();
            unwanted.extend(all_but(&place.home(), &kept));
            remove(&unwanted);
            checkout.touch(&PYTHON_MANIFESTS)?;
            write_settings(&place.home(), &Mirrors::read(&shell.workplace.commands.env))
        })
    }

    fn remove_secrets(&self, shell: &Shell<'_>, grants: &Grants) -> Result<(), Fault> {
        let agents_own = shell.workplace.commands.grants(false).secrets;
        let mut secrets = Vec::new();
        for name in grants.secrets.iter().filter(|it| !agents_own.contains(it)) {
            secrets.push(shell.shells.runner.secret(name)?.expose_secret());
        }
        let folders = [self.place().tree(), self.place().home()];
        disk(|| remove_files_with(&secrets, &folders))
    }
}

fn complaint(step: &Step, record: &CommandRecord, origin: SetupOrigin) -> String {
    let mut complaint = format!("with {}", record.complaint());
    // Package managers often end with general advice, well after the cause.
    let is_error =
        |line: &&str| line.to_lowercase().contains("error:") && !line.contains("subprocess");
    let errors = record.stderr_tail.lines().map(str::trim).filter(is_error);
    let errors: Vec<_> = errors
        .filter(|line| !complaint.contains(line))
        .take(3)
        .collect();
    if !errors.is_empty() {
        complaint += &format!(". Earlier it said: {}", clip(&errors.join("; "), 600));
    }
    if origin != SetupOrigin::Agent {
        let command = project::describe(&step.argv, &step.folder);
        complaint += &format!(" (it is {command}, {})", origin.story());
    }
    if let Some(refusals) = record.refusals() {
        complaint += &format!(". The sandbox refused {refusals}");
    }
    complaint
}

/// Cargo's `target`, the lock file that it makes for a library that has none, and pnpm's store.
fn is_build_cache(path: &Path) -> bool {
    path.join(".rustc_info.json").is_file()
        || path.ends_with("Cargo.lock")
        || path.ends_with(".pnpm-store")
}

/// The outermost paths under `folder` that are neither `kept` nor on the way to one that is.
fn all_but(folder: &Path, kept: &[PathBuf]) -> Vec<PathBuf> {
    let mut others = Vec::new();
    for child in children(folder).filter(|child| !kept.contains(child)) {
        if !child.is_symlink() && kept.iter().any(|path| path.starts_with(&child)) {
            others.extend(all_but(&child, kept));
        } else {
            others.push(child);
        }
    }
    others
}

fn write_settings(home: &Path, mirrors: &Mirrors) -> io::Result<()> {
    let home = cap_std::fs::Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
    for (path, text) in &mirrors.files {
        if let Some((folder, _)) = path.rsplit_once('/') {
            home.create_dir_all(folder)?;
        }
        home.write(path, text)?;
    }
    Ok(())
}
