//! A run's files on disk, with the project installed among them.
//!
//! Each repository has a snapshot of its default branch after set-up. A run leases a slot, which is first made the
//! same as the snapshot, so nothing that one run wrote reaches another. If the run's files differ in anything that
//! the set-up depends on, the set-up is run again from clean, with only the agent's rights.

mod cache;
mod context;
mod failure;
mod history;
mod inputs;
mod install;
mod lineage;
mod secrets;
mod snapshot;
mod stat_index;
mod worktree;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cache::Slot;
pub use cache::{Cache, CacheEntry};
use chrono::Utc;
pub use context::{Context, RecipeCache, Role, put_project_on_path};
pub use failure::{Blame, SetupFailure};
use inputs::Inputs;
use lineage::Lineage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Globs, Privilege, Setup};
use ratchetd_core::id::digest;
use ratchetd_core::project::{Recipe, SetupOrigin};
use ratchetd_core::run::{Changes, CommandRecord};
use snapshot::Snapshot;
use stat_index::StatIndex;
use worktree::Worktree;

use super::Workspace;
use super::folders::on_disk;
use super::live::LiveGuard;
use crate::sandbox::{CommandFolders, Mirrors, toolchain_fingerprint};

/// After this long the set-up is run again, so that dependencies with no fixed version do not fall far behind.
const MAX_SNAPSHOT_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Environment {
    /// The command that was started here to be talked to. It comes first, so that it is dropped before the slot.
    pub(super) live: Option<LiveGuard>,
    slot: Slot,
    pub worktree: Worktree,
    pub recipe: Arc<Recipe>,
    installed: Installed,
    /// The ID of the snapshot that this environment is a copy of.
    pub generation: String,
    inputs: Inputs,
    /// The committed files that the set-up changes even on the default branch.
    rewritten: Vec<String>,
    pub failures: Vec<SetupFailure>,
    /// The commit that `.git` is at.
    head: Option<String>,
    /// The commit that the environment was opened for.
    opened_commit: Option<String>,
    /// The changes that the environment was opened for.
    opened_changes: Changes,
    /// The set-up's commands that have not been reported to the caller yet.
    pub records: Vec<CommandRecord>,
}

/// What the installed dependencies were made from.
enum Installed {
    /// The hash of each file, as the last set-up saw it.
    From(BTreeMap<String, u64>),
    /// Nothing is installed, because the code is a fork's and a secret goes into the set-up.
    Withheld,
}

/// Whether a new file in a folder that the set-up listed makes the set-up run again.
#[derive(Clone, Copy, PartialEq)]
enum NewFiles {
    Count,
    /// A new file rarely matters to what is installed, and an agent adds many. The checks do count them.
    Ignore,
}

/// A path at which the files are not those that the last set-up saw.
struct Difference {
    path: String,
    is_new: bool,
    is_deleted: bool,
}

impl Environment {
    /// Leases a slot, restores or makes the default branch's snapshot in it, and then writes the run's files over that.
    pub async fn open(context: &Context<'_>, workspace: &Workspace<'_>) -> Result<Self, Fault> {
        let recipe = context.recipe(workspace).await?;
        let is_withheld = workspace.is_fork && !may_forks_copy(context, &recipe);
        let unchanged = Changes::new();
        let trusted = workspace.trusted(&unchanged);
        let can_move = context.runner.can_move_folders().await;
        let key = cache_key(context, &trusted, &recipe, is_withheld);
        let mut slot = on_disk(|| context.cache.lease(&key, &trusted.display_name(), can_move))?;
        let mut lineage = None;
        if let Some(as_of) = context.as_of {
            let past = Box::pin(trusted.past(as_of, &recipe)).await?;
            context.allowance.confine_to(past);
            lineage = trusted.base().map(|base| Lineage::new(&slot, base, as_of));
        }

        // Runs that need the same snapshot at once make it once.
        let snapshot_lock = slot.lock_snapshot().await?;
        let fingerprint = fingerprint(context);
        if let Some(lineage) = &lineage {
            slot.saved = lineage.nearest(&fingerprint).await;
        }
        let snapshot = on_disk(|| Snapshot::restore(&slot, &fingerprint))?;
        let is_fresh = snapshot
            .as_ref()
            .is_some_and(|(snapshot, _)| is_fresh(snapshot, context));
        let mut environment = Self::from_snapshot(slot, snapshot, recipe, workspace)?;
        environment.worktree.write(&trusted).await?;
        if !is_fresh || environment.needs_install(NewFiles::Count) {
            environment.move_head(context, &trusted).await?;
            environment.clean(context)?;
            if !is_withheld {
                environment.install_trusted(context, &trusted).await?;
            }
            if let Some(lineage) = &lineage {
                environment.slot.saved = lineage.make_room();
            }
            environment.save(fingerprint);
        }
        drop(snapshot_lock);

        if is_withheld {
            environment.installed = Installed::Withheld;
        }
        environment.recipe = context.recipe_for_change(workspace).await?;
        environment.worktree.write(workspace).await?;
        environment.move_head(context, workspace).await?;
        if context.role == Role::Checks {
            environment.commit_changes(context, workspace).await?;
        }
        if environment.needs_install(NewFiles::Count) {
            environment.install_untrusted(context, workspace).await?;
        }
        Ok(environment)
    }

    fn from_snapshot(
        slot: Slot,
        snapshot: Option<(Snapshot, StatIndex)>,
        recipe: Arc<Recipe>,
        workspace: &Workspace<'_>,
    ) -> Result<Self, Fault> {
        let (snapshot, index) = snapshot.unwrap_or_default();
        let worktree = on_disk(|| Worktree::open(&slot, snapshot.files, &index))?;
        Ok(Self {
            live: None,
            slot,
            installed: Installed::From(worktree.checkout.hashes()),
            generation: snapshot.generation,
            worktree,
            recipe,
            inputs: snapshot.inputs,
            rewritten: snapshot.rewritten,
            failures: snapshot.failures,
            head: snapshot.head,
            opened_commit: workspace.commit().map(str::to_owned),
            opened_changes: workspace.changes.clone(),
            records: Vec::new(),
        })
    }

    /// Each attempt is checked in a new environment, so that an earlier attempt's code cannot have touched it.
    pub fn is_reusable_for(&self, workspace: &Workspace<'_>, role: Role) -> bool {
        self.opened_commit.as_deref() == workspace.commit()
            && (role == Role::Agent || self.opened_changes == *workspace.changes)
    }

    /// Brings the files, and what is installed from them, up to date with `workspace`.
    pub async fn update(
        &mut self,
        context: &Context<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        if self.live.is_some() {
            // The write undoes only what a scan has seen, and a live command can change files at any time.
            self.live.take_if(|live| live.has_ended());
            self.worktree.scan(workspace)?.ok();
        }
        self.worktree.write(workspace).await?;
        // An installation starts by emptying the home folder, where a live command keeps its state.
        if self.live.is_some() {
            return Ok(());
        }
        let is_installed = matches!(self.installed, Installed::From(_));
        if context.role == Role::Agent && is_installed && self.needs_install(NewFiles::Ignore) {
            self.recipe = context.recipe_for_change(workspace).await?;
            self.install_untrusted(context, workspace).await?;
        }
        Ok(())
    }

    pub fn place(&self) -> &CommandFolders {
        &self.slot.place
    }

    /// Gives the slot back, and keeps the cache within its limit.
    pub fn close(self, cache: &Cache) {
        drop(self.live);
        cache.release(self.slot);
    }

    fn needs_install(&self, new_files: NewFiles) -> bool {
        if self.recipe.steps.is_empty() {
            return false;
        }
        let Installed::From(installed) = &self.installed else {
            return true;
        };
        self.differences().iter().any(|difference| {
            let changes_listing =
                difference.is_deleted || (difference.is_new && new_files == NewFiles::Count);
            self.is_manifest(difference)
                || self.inputs.has_opened(&difference.path)
                || (changes_listing && self.inputs.has_listed(&difference.path, installed))
        })
    }

    fn differences(&self) -> Vec<Difference> {
        let mut differences = Vec::new();
        if let Installed::From(installed) = &self.installed {
            let now = self.worktree.checkout.hashes();
            let new_paths = now.keys().filter(|path| !installed.contains_key(*path));
            for path in installed.keys().chain(new_paths) {
                if installed.get(path) != now.get(path) {
                    differences.push(Difference {
                        path: path.clone(),
                        is_new: !installed.contains_key(path),
                        is_deleted: !now.contains_key(path),
                    });
                }
            }
        }
        differences
    }

    fn is_manifest(&self, difference: &Difference) -> bool {
        static DEFAULT_MANIFESTS: LazyLock<Globs> = LazyLock::new(Setup::manifests);
        let manifests = self
            .recipe
            .grants
            .as_ref()
            .map_or(&*DEFAULT_MANIFESTS, |setup| &setup.key);
        manifests.matches(&difference.path)
    }

    /// Saves the slot as the new snapshot. A failure only means that the next run does the set-up again.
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
        if let Err(fault) = on_disk(|| snapshot.save(&self.slot)) {
            tracing::warn!(%fault, "cannot keep the result of setup");
        }
    }
}

/// A set-up that failed is tried again by the next run, since somebody may have fixed the machine.
fn is_fresh(snapshot: &Snapshot, context: &Context<'_>) -> bool {
    if snapshot.failures.is_empty() {
        snapshot.made_at + MAX_SNAPSHOT_AGE > Utc::now()
    } else {
        snapshot.made_at >= context.opened_at
    }
}

/// Whether a fork may have a copy of the default branch's environment, which a secret may have gone into.
fn may_forks_copy(context: &Context<'_>, recipe: &Recipe) -> bool {
    let limits = &context.config.commands;
    let grants = limits.grants_for_trusted(recipe.grants.as_ref());
    grants.secrets.is_empty()
        || limits.allows(Privilege::Cache, true)
        || limits.allows(Privilege::Secrets, true)
}

/// Runs share a snapshot only if all of this is the same for them.
fn cache_key(
    context: &Context<'_>,
    trusted: &Workspace<'_>,
    recipe: &Recipe,
    is_withheld: bool,
) -> String {
    let config = context.config;
    let sources: Vec<_> = trusted.checked_out().map(|base| &base.repository).collect();
    let is_detected = recipe.origin == SetupOrigin::Detected;
    let parts = serde_json::json!([
        sources,
        config.base,
        trusted.rules.paths,
        config.commands,
        recipe.steps,
        recipe.grants,
        is_detected,
        is_withheld,
    ]);
    let mut text = parts.to_string();
    if context.as_of.is_some() {
        // A set-up that ran outside our sandbox could have fetched the future.
        text += if context.runner.is_confining() {
            "past"
        } else {
            "past, unconfined"
        };
    }
    digest(&[&text])[..16].to_owned()
}

/// A snapshot is thrown away if any of this has changed. Its files are not synced, so it does not outlive a boot.
fn fingerprint(context: &Context<'_>) -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let mirrors = Mirrors::read(&context.config.commands.env);
    let mirrors = format!("{:?} {:?}", mirrors.variables, mirrors.files);
    let version = env!("CARGO_PKG_VERSION");
    digest(&[version, &boot, &toolchain_fingerprint(), &mirrors])
}
