//! What an environment needs from the run that it serves: its settings, its recipe, and a way to run commands.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Grants, REPOSITORY_FILE, WorkspaceConfig};
use ratchetd_core::project::{Recipe, TOOLS};
use ratchetd_core::run::{Changes, CommandRecord};
use tokio::task::block_in_place;

use super::cache::Cache;
use crate::config::read_repo_settings;
use crate::sandbox::{CommandFolders, DownloadQuota, Job, Runner};
use crate::workspace::{Workspace, past};

const MAX_CACHED_RECIPES: u64 = 200;
const RECIPE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Context<'a> {
    pub runner: &'a Runner,
    pub cache: &'a Cache,
    pub recipes: &'a RecipeCache,
    pub config: &'a WorkspaceConfig,
    pub role: Role,
    /// When the run opened its shell.
    pub opened_at: Timestamp,
    /// This is set for a run that works in the past.
    pub as_of: Option<Timestamp>,
    /// The names of the repository's checks that the run may need.
    pub checks: BTreeSet<String>,
    pub allowance: Arc<DownloadQuota>,
}

/// Whose commands an environment is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Files that one of the agent's commands leaves behind are still there for the next.
    Agent,
    /// Checks see only what would be published, and nothing that git ignores.
    Checks,
}

/// The recipes that were recently read from a default branch.
pub struct RecipeCache(moka::future::Cache<String, Arc<Recipe>>);

impl Default for RecipeCache {
    fn default() -> Self {
        let builder = moka::future::Cache::builder()
            .max_capacity(MAX_CACHED_RECIPES)
            .time_to_live(RECIPE_LIFETIME);
        Self(builder.build())
    }
}

impl Context<'_> {
    /// Reads from the default branch how the repository is set up and checked.
    pub async fn recipe(&self, workspace: &Workspace<'_>) -> Result<Arc<Recipe>, Fault> {
        let unchanged = Changes::new();
        let trusted = workspace.trusted(&unchanged);
        let settings = self.config.settings_for(trusted.repo_name());
        let key = serde_json::json!([trusted.commit(), trusted.rules.paths, settings, self.checks]);
        let read = async {
            let files = trusted.project_files().await?;
            let repo_settings = read_repo_settings(&files).map_err(|cause| {
                Fault::permanent(
                    cause,
                    format!("Correct {REPOSITORY_FILE} on the default branch."),
                )
            })?;
            let recipe =
                block_in_place(|| Recipe::of(&files, repo_settings, settings, &self.checks));
            Ok::<_, Fault>(Arc::new(recipe))
        };
        let cached = self.recipes.0.try_get_with(key.to_string(), Box::pin(read));
        let recipe = cached.await.map_err(Arc::unwrap_or_clone)?;
        self.allowance.admit(recipe.sources.clone());
        Ok(recipe)
    }

    /// Does as [`Self::recipe`], and adds the projects that are not on the default branch yet.
    pub async fn recipe_for_change(&self, workspace: &Workspace<'_>) -> Result<Arc<Recipe>, Fault> {
        let recipe = self.recipe(workspace).await?;
        if !workspace.adds_manifest() {
            return Ok(recipe);
        }
        let files = workspace.project_files().await?;
        Ok(block_in_place(|| recipe.with_new_projects(&files)).into())
    }

    /// Describes a command that runs in `place` under the agent's limits.
    pub fn job<'a>(
        &'a self,
        record: CommandRecord,
        place: &'a CommandFolders,
        grants: Grants,
    ) -> Job<'a> {
        let limits = &self.config.commands;
        let grants = match self.as_of {
            Some(_) => past::only_packages(grants),
            None => grants,
        };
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
}

/// Starts the job's `PATH` with each virtual environment from its folder upward, and then the installed package managers.
pub fn put_project_on_path(job: &mut Job<'_>) {
    let place = job.place.as_seen();
    let mut path: Vec<_> = Path::new(&job.record.cwd)
        .ancestors()
        .filter(|folder| *folder != Path::new("."))
        .map(|folder| place.tree().join(folder).join(".venv/bin"))
        .collect();
    path.push(place.home().join(TOOLS).join("bin"));
    let inherited = match job.limits.env.get("PATH") {
        Some(configured) => configured.clone(),
        None => std::env::var("PATH").unwrap_or_default(),
    };
    path.extend(std::env::split_paths(&inherited));
    if let Ok(path) = std::env::join_paths(path) {
        let path = path.to_string_lossy().into_owned();
        job.grants.env.insert("PATH".to_owned(), path);
    }
}
