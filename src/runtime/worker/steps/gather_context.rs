//! Gathers what a run is told before it starts: the repository's conventions, `STATE.md`, and its memory.

use chrono::Utc;
use ratchetd_core::event::{ChatMessage, Origin, Permission};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, ToolName};
use ratchetd_core::project;
use ratchetd_core::run::{Audience, Changes, Fact, Memory, MemoryView, Run};
use ratchetd_core::text::{join, name_of};

use super::RunResources;
use super::conventions::Found;
use crate::runtime::worker::Worker;

const MAX_CHECKS_LISTED: usize = 20;

impl Worker {
    pub(super) async fn gather_context(
        &self,
        run: &Run,
        harness: &Harness,
        resources: &RunResources<'_>,
    ) -> Result<Fact, Fault> {
        let mut notes = Vec::new();
        let mut is_tainted = false;
        // What the agent has noted since then may give the answer away.
        let may_recall = run.request.as_of().is_none();
        if may_recall
            && harness.has_tool(ToolName::UpdateState)
            && let Some(state) = self.store.memory().notes(&run.request).await?
        {
            notes.push(format!(
                "Your STATE.md, from the last run. Read it first:\n{}",
                state.text
            ));
            is_tainted = state.is_tainted;
        }
        let has_memory = harness.shares_memory() || !harness.memory.is_empty();
        let is_from_outside =
            harness.shares_memory() && self.is_from_outside(&run.request.origin).await?;
        let mut audience = None;
        if has_memory {
            let readers = Audience {
                repository: Box::pin(self.publishing_audience(run, harness)).await?,
                ..Box::pin(self.audience(&run.request, is_from_outside)).await?
            };
            if may_recall {
                notes.extend(self.recall(run, harness, &readers).await?);
            }
            audience = Some(readers);
        }
        let mut conventions = Found::default();
        let mut repository = Vec::new();
        // A failure is only logged, so that a question that needs no file is answered while the repository is unreachable.
        if harness.works_on_files() {
            match Box::pin(self.find_conventions(run, harness)).await {
                Ok(found) => conventions = found,
                Err(fault) => {
                    tracing::warn!(run = %run.id, %fault, "cannot read the repository's conventions")
                }
            }
            repository.extend(conventions.note);
            match Box::pin(self.describe_checks(run, harness, resources)).await {
                Ok(note) => repository.extend(note),
                Err(fault) => {
                    tracing::warn!(run = %run.id, %fault, "cannot tell how the repository is checked")
                }
            }
        }
        Ok(Fact::ContextGathered {
            notes: notes.join("\n\n"),
            tools: resources.mcp.specs(harness).await?,
            is_tainted: is_tainted || is_from_outside,
            audience,
            repository: repository.join("\n\n"),
            folder_conventions: conventions.in_folders,
            outside_tools: harness.outside_tools(self.shells.is_confining()),
        })
    }

    /// Writes a note for each scope, with the entries that may be repeated to `audience`.
    async fn recall(
        &self,
        run: &Run,
        harness: &Harness,
        audience: &Audience,
    ) -> Result<Vec<String>, Fault> {
        let view = MemoryView {
            request: &run.request,
            audience: Some(audience),
        };
        let mut notes = Vec::new();
        for kind in &harness.memory {
            let Some(scope) = Memory::scope_of(*kind, run, harness) else {
                continue;
            };
            let scopes = view.readable_scopes(&scope);
            let writes = self
                .store
                .memory()
                .writes_in(&harness.agent, &scopes)
                .await?;
            let entries = view.shown(&writes, &scope, Utc::now());
            if entries.is_empty() {
                continue;
            }
            let lines = entries.iter().map(|entry| {
                format!(
                    "- {}: {}",
                    entry.key,
                    entry.text.as_deref().unwrap_or_default()
                )
            });
            notes.push(format!(
                "You noted this about the {}. It may be out of date:\n{}",
                name_of(kind),
                join(lines, "\n")
            ));
        }
        Ok(notes)
    }

    /// Lists the repository's own checks that the rubric names, so that the agent can run them too.
    async fn describe_checks(
        &self,
        run: &Run,
        harness: &Harness,
        resources: &RunResources<'_>,
    ) -> Result<Option<String>, Fault> {
        let names = harness.check_names();
        let config = &harness.workspace_config;
        if names.is_empty() {
            return Ok(None);
        }
        let Some(commit) = self.trusted_commit(run, config).await? else {
            return Ok(None);
        };
        let unchanged = Changes::new();
        let trusted = self.workspace_at(run, &commit, config, &unchanged, false);
        let recipe = resources.checks.recipe(&trusted.await?).await?;
        let checks = names.iter().flat_map(|name| {
            let checks = recipe.checks_for(name, &[]).into_iter();
            checks.map(move |found| (name, found))
        });
        let lines = checks.take(MAX_CHECKS_LISTED).map(|(name, found)| {
            let command = project::describe(&found.check.command.argv.0, &found.check.cwd.0);
            format!("\n- {name}: {command}")
        });
        let lines = join(lines, "");
        Ok((!lines.is_empty()).then(|| format!("A change is checked with:{lines}")))
    }

    /// Whether the request holds text by somebody who does not belong to the team.
    async fn is_from_outside(&self, origin: &Origin) -> Result<bool, Fault> {
        Ok(match origin {
            Origin::Chat(ChatMessage {
                author: Some(author),
                ..
            })
            | Origin::ChatCommand { author, .. } => {
                !self.services.chat()?.is_full_member(author).await?
            }
            Origin::Forge(comment) if comment.permission < Permission::Write => true,
            Origin::Forge(comment) if comment.on_pull_request => {
                let forge = self.services.forge(comment.repo.forge())?;
                forge
                    .pull(&comment.repo, comment.number)
                    .await?
                    .pull
                    .is_fork
            }
            Origin::Forge(comment) => !comment.is_subject_ours,
            Origin::Merge(merge) => merge.is_from_outside,
            Origin::Chat(ChatMessage { author: None, .. })
            | Origin::Mail(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. } => true,
            Origin::RedBranch(_)
            | Origin::Schedule(_)
            | Origin::Terminal
            | Origin::Trial { .. } => false,
        })
    }
}
