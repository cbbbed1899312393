//! A run's files on disk, with the project installed among them.
//!
//! Each repository has a snapshot of its default branch after set-up. A run leases a slot, which is first made the
//! same as the snapshot, so nothing that one run wrote reaches another. If the run's files differ in anything that
//! the set-up depends on, the set-up is run again from clean, with only the agent's rights.

mod cache;
mod history;
mod inputs;
mod install;
mod secrets;
mod snapshot;
mod worktree;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cache::Slot;
pub use cache::{Cache, CacheEntry};
use chrono::Utc;
use inputs::Inputs;
pub use install::{Blame, SetupFailure};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Globs, Privilege, Setup};
use ratchetd_core::id::digest;
use ratchetd_core::project::{Recipe, SetupOrigin};
use ratchetd_core::run::{Changes, CommandRecord};
use snapshot::{Snapshot, Stamps};
pub use worktree::Worktree;

use super::Workspace;
use super::shell::{Role, Shell, disk};
use crate::sandbox::{Mirrors, Place, toolchain_fingerprint};

/// After this long the set-up is run again, so that dependencies with no fixed version do not fall far behind.
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

pub struct Environment {
    slot: Slot,
    pub worktree: Worktree,
    pub recipe: Arc<Recipe>,
    installed: Installed,
    /// Names the snapshot that it is a copy of.
    pub generation: String,
    inputs: Inputs,
    /// The committed files that the set-up changes even on the default branch.
    rewritten: Vec<String>,
    pub failures: Vec<SetupFailure>,
    /// The commit that `.git` is at.
    head: Option<String>,
    /// The commit and the changes that it was opened for.
    opened_for: (Option<String>, Changes),
    /// The set-up's commands that nobody has been told of yet.
    pub records: Vec<CommandRecord>,
}

enum Installed {
    /// The hash of each file, as the last set-up saw it.
    From(BTreeMap<String, u64>),
    /// It is a fork's, and may not have what the set-up made.
    Withheld,
}

/// Whether a new file in a folder that the set-up listed has it run again.
#[derive(Clone, Copy, PartialEq)]
enum NewFiles {
    Count,
    /// A new file rarely matters to what is installed, and an agent adds many. Its checks make sure.
    Ignore,
}

/// A path at which the files are not those that the last set-up saw.
struct Difference {
    path: String,
    is_new: bool,
    is_gone: bool,
}

impl Environment {
    pub async fn open(shell: &Shell<'_>, workspace: &Workspace<'_>) -> Result<Self, Fault> {
        let recipe = shell.recipe(workspace).await?;
        let is_withheld = workspace.is_fork && !may_forks_copy(shell, &recipe);
        let unchanged = Changes::new();
        let trusted = workspace.trusted(&unchanged);
        let can_move = shell.shells.runner.can_move_folders().await;
        let key = cache_key(shell, &trusted, &recipe, is_withheld);
        let slot = disk(|| shell.shells.cache.lease(&key, &trusted.name(), can_move))?;

        // Runs that need the same snapshot at once make it once.
        let turn = slot.turn_at_snapshot().await?;
        let fingerprint = fingerprint(shell);
        let snapshot = disk(|| Snapshot::restore(&slot, &fingerprint))?;
        let is_fresh = snapshot.as_ref().is_some_and(|(it, _)| is_fresh(it, shell));
        let mut environment = Self::of(slot, snapshot, recipe, workspace)?;
        environment.worktree.write(&trusted).await?;
        if !is_fresh || environment.needs_install(NewFiles::Count) {
            environment.move_head(shell, &trusted).await?;
            environment.clean(shell)?;
            if !is_withheld {
                environment.install_trusted(shell, &trusted).await?;
            }
            environment.save(fingerprint);
        }
        drop(turn);

        if is_withheld {
            environment.installed = Installed::Withheld;
        }
        environment.recipe = shell.recipe_for_change(workspace).await?;
        environment.worktree.write(workspace).await?;
        environment.move_head(shell, workspace).await?;
        if shell.role == Role::Checks {
            environment.commit_changes(shell, workspace).await?;
        }
        if environment.needs_install(NewFiles::Count) {
            environment.install_untrusted(shell, workspace).await?;
        }
        Ok(environment)
    }

    fn of(
        slot: Slot,
        snapshot: Option<(Snapshot, Stamps)>,
        recipe: Arc<Recipe>,
        workspace: &Workspace<'_>,
    ) -> Result<Self, Fault> {
        let (snapshot, stamps) = snapshot.unwrap_or_default();
        let worktree = disk(|| Worktree::open(&slot, snapshot.files, &stamps))?;
        Ok(Self {
            slot,
            installed: Installed::From(worktree.checkout.hashes()),
            generation: snapshot.generation,
            worktree,
            recipe,
            inputs: snapshot.inputs,
            rewritten: snapshot.rewritten,
            failures: snapshot.failures,
            head: snapshot.head,
            opened_for: (
                workspace.commit().map(str::to_owned),
                workspace.changes.clone(),
            ),
            records: Vec::new(),
        })
    }

    /// Each attempt is checked in a new one, so that an earlier attempt's code cannot have touched it.
    pub fn serves(&self, workspace: &Workspace<'_>, role: Role) -> bool {
        let (commit, changes) = &self.opened_for;
        commit.as_deref() == workspace.commit()
            && (role == Role::Agent || changes == workspace.changes)
    }

    /// Brings the files, and what is installed from them, up to date with `workspace`.
    pub async fn update(
        &mut self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        self.worktree.write(workspace).await?;
        let is_installed = matches!(self.installed, Installed::From(_));
        if shell.role == Role::Agent && is_installed && self.needs_install(NewFiles::Ignore) {
            self.recipe = shell.recipe_for_change(workspace).await?;
            self.install_untrusted(shell, workspace).await?;
        }
        Ok(())
    }

    pub fn place(&self) -> &Place {
        &self.slot.place
    }

    /// Gives the slot back, and keeps the cache within its limit.
    pub fn close(self, cache: &Cache) {
        cache.release(self.slot);
    }

    fn needs_install(&self, new_files: NewFiles) -> bool {
        if self.recipe.steps.is_empty() {
            return false;
        }
        let Installed::From(installed) = &self.installed else {
            return true;
        };
        self.differences().any(|difference| {
            let changes_a_list =
                difference.is_gone || (difference.is_new && new_files == NewFiles::Count);
            self.is_manifest(&difference)
                || self.inputs.has_opened(&difference.path)
                || (changes_a_list && self.inputs.has_listed(&difference.path, installed))
        })
    }

    fn differences(&self) -> impl Iterator<Item = Difference> {
        let mut differences = Vec::new();
        if let Installed::From(installed) = &self.installed {
            let now = self.worktree.checkout.hashes();
            let new_paths = now.keys().filter(|path| !installed.contains_key(*path));
            for path in installed.keys().chain(new_paths) {
                if installed.get(path) != now.get(path) {
                    differences.push(Difference {
                        path: path.clone(),
                        is_new: !installed.contains_key(path),
                        is_gone: !now.contains_key(path),
                    });
                }
            }
        }
        differences.into_iter()
    }

    fn is_manifest(&self, difference: &Difference) -> bool {
        static USUAL: LazyLock<Globs> = LazyLock::new(Setup::manifests);
        let manifests = self.recipe.grants.as_ref().map_or(&*USUAL, |it| &it.key);
        manifests.matches(&difference.path)
    }

    fn save(&mut self, fingerprint: String) {
        self.installed = Installed::From(self.worktree.checkout.hashes());
        self.generation = crate::os::nonce();
        let snapshot = Snapshot {
            generation: self.generation.clone(),
            fingerprint,
            made_at: Utc::now(),
            head: self.head.clone(),
            files: self.worktree.state(),
            inputs: self.inputs.clone(),
            rewritten: self.rewritten.clone(),
            failures: self.failures.clone(),
        };
        if let Err(fault) = disk(|| snapshot.save(&self.slot)) {
            tracing::warn!(%fault, "cannot keep the result of setup");
        }
    }
}

/// A set-up that failed is tried again by the next run, since somebody may have fixed the machine.
fn is_fresh(snapshot: &Snapshot, shell: &Shell<'_>) -> bool {
    match snapshot.failures.is_empty() {
        true => snapshot.made_at + LONGEST_USE > Utc::now(),
        false => snapshot.made_at >= shell.opened_at,
    }
}

fn may_forks_copy(shell: &Shell<'_>, recipe: &Recipe) -> bool {
    let limits = &shell.workplace.commands;
    let grants = limits.grants_for_trusted(recipe.grants.as_ref());
    grants.secrets.is_empty()
        || limits.allows(Privilege::Cache, true)
        || limits.allows(Privilege::Secrets, true)
}

/// Runs share a snapshot only if all of this is the same for them.
fn cache_key(
    shell: &Shell<'_>,
    trusted: &Workspace<'_>,
    recipe: &Recipe,
    is_withheld: bool,
) -> String {
    let rules = shell.workplace;
    let sources: Vec<_> = trusted.checked_out().map(|it| &it.repository).collect();
    let is_detected = recipe.origin == SetupOrigin::Detected;
    let parts = serde_json::json!([
        sources,
        rules.base,
        trusted.rules.paths,
        rules.commands,
        recipe.steps,
        recipe.grants,
        is_detected,
        is_withheld,
    ]);
    digest(&[&parts.to_string()])[..16].to_owned()
}

/// A snapshot is thrown away if any of this has changed. Its files are not synced, so it does not outlive a boot.
fn fingerprint(shell: &Shell<'_>) -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let mirrors = Mirrors::read(&shell.workplace.commands.env);
    let mirrors = format!("{:?} {:?}", mirrors.variables, mirrors.files);
    let version = env!("CARGO_PKG_VERSION");
    digest(&[version, &boot, &toolchain_fingerprint(), &mirrors])
}
