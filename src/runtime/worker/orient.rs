//! What a run is told before it starts: the repository's conventions, `STATE.md`, and its memory.

use chrono::Utc;
use ratchetd_core::event::{AuthorRule, ChatAuthor, ChatMessage, Origin, Permission};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, ToolName};
use ratchetd_core::project;
use ratchetd_core::run::{Audience, Changes, Fact, Memory, MemoryView, Run};
use ratchetd_core::text::{clip, join, name_of};

use super::Worker;
use super::perform::RunResources;
use crate::ports::Access;
use crate::workspace::{Error, Workspace};

const CONVENTIONS: &str = "AGENTS.md";
const LONGEST_CONVENTIONS: usize = 32_000;
const MOST_CHECKS_TOLD: usize = 20;

impl Worker {
    pub(super) async fn orient(
        &self,
        run: &Run,
        harness: &Harness,
        kit: &RunResources<'_>,
    ) -> Result<Fact, Fault> {
        let (mut notes, mut is_tainted) = (Vec::new(), false);
        if harness.has_tool(ToolName::UpdateState)
            && let Some(state) = self.store.notes(&run.request).await?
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
        let audience = match has_memory {
            true => Some(Audience {
                repository: Box::pin(self.publishing_audience(run, harness)).await?,
                ..Box::pin(self.audience(&run.request, is_from_outside)).await?
            }),
            false => None,
        };
        if let Some(audience) = &audience {
            notes.extend(self.recall(run, harness, audience).await?);
        }
        if harness.works_on_files() {
            // A question that needs no file can still be answered while the repository cannot be reached.
            let longest = run
                .context_limit(harness)
                .map_or(LONGEST_CONVENTIONS, |tokens| {
                    LONGEST_CONVENTIONS.min(tokens / 2)
                });
            match self.conventions(run, harness).await {
                Ok(text) => notes.extend(text.map(|text| {
                    format!(
                        "The repository's {CONVENTIONS}, from its base branch:\n{}",
                        clip(&self.redactor.mask(&text), longest)
                    )
                })),
                Err(error) => tracing::warn!(run = %run.id, %error, "cannot read {CONVENTIONS}"),
            }
        }
        if harness.has_tool(ToolName::RunCmd) || harness.engine.is_some() {
            match Box::pin(self.how_it_is_checked(run, harness, kit)).await {
                Ok(note) => notes.extend(note),
                Err(fault) => {
                    tracing::warn!(run = %run.id, %fault, "cannot tell how the repository is checked")
                }
            }
        }
        Ok(Fact::Oriented {
            notes: notes.join("\n\n"),
            tools: kit.mcp.specs(harness).await?,
            is_tainted: is_tainted || is_from_outside,
            audience,
            outside_tools: harness.outside_tools(self.shells.is_confining()),
        })
    }

    /// A note for each scope, with the entries that may be repeated to `audience`.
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
            let writes = self.store.memories_in(&harness.agent, &scopes).await?;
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

    /// The repository's own checks that the rubric names, so that the agent can run them too.
    async fn how_it_is_checked(
        &self,
        run: &Run,
        harness: &Harness,
        kit: &RunResources<'_>,
    ) -> Result<Option<String>, Fault> {
        let names = harness.check_names();
        let rules = &harness.workplace;
        if names.is_empty() {
            return Ok(None);
        }
        let Some(commit) = self.trusted_commit(run, rules).await? else {
            return Ok(None);
        };
        let unchanged = Changes::new();
        let trusted = self.workspace_at(run, &commit, rules, &unchanged, false);
        let recipe = kit.checks.recipe(&trusted.await?).await?;
        let checks = names.iter().flat_map(|name| recipe.checks_for(name, &[]));
        let lines = checks.take(MOST_CHECKS_TOLD).map(|found| {
            let command = project::describe(&found.check.command.argv.0, &found.check.cwd.0);
            format!("\n- {command}")
        });
        let lines = join(lines, "");
        Ok((!lines.is_empty()).then(|| format!("A change is checked with:{lines}")))
    }

    /// Never from a pull request's head, whose author could otherwise instruct the agent.
    async fn conventions(&self, run: &Run, harness: &Harness) -> Result<Option<String>, Error> {
        let (rules, unchanged) = (&harness.workplace, Changes::new());
        let Some(commit) = self.base_commit(run, rules).await? else {
            return Ok(None);
        };
        let mut base = Workspace::empty(rules, &unchanged);
        base.bases.extend(self.open(run, rules, &commit).await?);
        base.read(&base.resolve(CONVENTIONS).await?).await
    }

    /// Whether the request holds text by somebody who does not belong to the team.
    async fn is_from_outside(&self, origin: &Origin) -> Result<bool, Fault> {
        Ok(match origin {
            Origin::Chat(ChatMessage {
                author: Some(author),
                ..
            })
            | Origin::ChatCommand { author, .. } => {
                let members_only = AuthorRule {
                    allow_guests: false,
                    allow_external: false,
                    groups: Vec::new(),
                };
                self.services
                    .chat()?
                    .authorize(&ChatAuthor {
                        rules: vec![members_only],
                        ..author.clone()
                    })
                    .await?
                    != Access::Granted
            }
            Origin::Forge(comment) if comment.permission < Permission::Write => true,
            Origin::Forge(comment) if comment.on_pull_request => {
                self.services
                    .forge(comment.repo.forge())?
                    .pull(&comment.repo, comment.number)
                    .await?
                    .pull
                    .is_fork
            }
            Origin::Forge(comment) => !comment.is_subject_ours,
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
