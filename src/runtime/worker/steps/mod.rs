//! Performs one action of a run, and returns the facts to record.
//!
//! After a crash, any action but a command may be performed again. `workspace::publish` says why that is safe for a push.

mod audience;
mod authorize;
mod authorize_merge;
mod authorize_review;
mod budget;
mod choose_repository;
mod conventions;
mod discussion;
mod engine;
mod gather_context;
mod grading;
mod hooks;
mod interruption;
mod model_calls;
mod past;
mod publishing;
mod repository;
mod review;
mod upkeep;

use std::time::Duration;

pub use engine::{JobEvent, KeptSession, Link, Permission};
use futures_util::future::join_all;
pub use interruption::Interruption;
use interruption::inconsistent_journal;
use ratchetd_core::conversation::{ToolCall, ToolResult};
use ratchetd_core::event::{ChatFile, Origin, Request};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Reach, ToolName};
use ratchetd_core::run::{Action, Fact, Run};

use super::Worker;

use crate::model::Meter;
use crate::tools::mcp::Sessions;
use crate::workspace::{Shell, Workspace};
use crate::{agent, grade, tools};

const REACTION_TIMEOUT: Duration = Duration::from_secs(5);

/// What a run holds while a worker has it.
pub struct RunResources<'a> {
    pub agent: Shell<'a>,
    /// Checks run in a checkout of their own, so that they see what would be published and nothing that git ignores.
    pub checks: Shell<'a>,
    pub mcp: Sessions<'a>,
    pub engine: KeptSession,
}

impl Worker {
    /// The large futures of rare actions are boxed, because every run that waits for its model holds this one.
    pub(super) async fn perform(
        &self,
        action: &Action<'_>,
        run: &Run,
        harness: &Harness,
        resources: &RunResources<'_>,
        meter: &Meter,
        link: Option<&Link>,
    ) -> Result<Vec<Fact>, Interruption> {
        if let Action::CheckIntent
        | Action::DraftGoal
        | Action::CallModel { .. }
        | Action::RunEngine { .. } = action
        {
            self.check_budget(run, harness).await?;
        }
        let config = &harness.workspace_config;
        let models = self.models.metered(meter);
        let fact = match action {
            Action::Authorize => self.authorize(run, harness).await?,
            Action::ReadDiscussion => Box::pin(self.read_discussion(run, harness)).await?,
            Action::CheckIntent => model_calls::check_intent(models, run, harness).await?,
            Action::FetchAttachments(files) => self.fetch_attachments(files, harness).await?,
            Action::ChooseRepository => {
                Box::pin(self.choose_repository(run, &config.repo_choices)).await?
            }
            Action::PinCommit => Fact::Pinned(self.pin_commit(run, config).await?.into()),
            Action::CallModel { within } => {
                model_calls::take_turn(models, *within, run, harness).await?
            }
            Action::DraftGoal => model_calls::draft_goal(models, run, harness).await?,
            Action::GatherContext => Box::pin(self.gather_context(run, harness, resources)).await?,
            Action::RunHooks(point) => Box::pin(self.run_hooks_at(*point, run, harness)).await,
            Action::FailForConflicts(why) => grade::by_conflicts(why, harness.rubric.as_ref()),
            Action::GradeByHooks(failure) => {
                grade::by_hooks(failure.as_deref(), harness.rubric.as_ref())
            }
            Action::RunEngine { engine, within } => {
                let link = link.ok_or_else(inconsistent_journal)?;
                Box::pin(self.run_engine(engine, *within, run, harness, resources, link)).await?
            }
            Action::AskController => self.ask_controller(run, harness).await?,
            Action::CallTool(call) | Action::ReadSource(call) | Action::RunCommand(call) => {
                self.call_tool(call, run, harness, resources).await?
            }
            Action::ReadTogether(calls) => {
                return Ok(Box::pin(self.read_together(calls, run, harness, resources)).await?);
            }
            Action::TellConventions => Box::pin(self.tell_conventions(run, harness)).await?,
            Action::CollectSubagent(call) => {
                let (_, child) = run
                    .open_children()
                    .next()
                    .ok_or_else(inconsistent_journal)?;
                tools::collect(call, run, child)
            }
            Action::DenyCall(call, why) => tools::error(call, why),
            Action::TellModel(notice) => agent::tell(notice, run, harness),
            Action::Review(task) => {
                Box::pin(self.review(task, run, harness, &resources.checks, models)).await?
            }
            Action::RecordAttempt => self.record_attempt(run, harness).await?,
            Action::Grade {
                rubric,
                last_problem,
            } => {
                self.grade(
                    run,
                    harness,
                    rubric,
                    &resources.checks,
                    models,
                    last_problem.as_deref(),
                )
                .await?
            }
            Action::Push(stop) => self.push(run, harness, stop).await?,
            Action::Propose(stop, push) => self.propose(run, harness, stop, push).await?,
        };
        Ok(vec![fact])
    }

    async fn fetch_attachments(
        &self,
        files: &[ChatFile],
        harness: &Harness,
    ) -> Result<Fact, Fault> {
        let takes_images = match &harness.engine {
            None => harness.model.iter().any(|model| model.images),
            Some(engine) => {
                engine.speaks_acp() && harness.engine_model.iter().all(|model| model.images)
            }
        };
        let chat = self.services.chat()?;
        Ok(Fact::Attached(
            chat.attachments(files, takes_images, &self.redactor).await,
        ))
    }

    async fn ask_controller(&self, run: &Run, harness: &Harness) -> Result<Fact, Fault> {
        let experience = self.store.agents().experience(&harness.agent).await?;
        Ok(run.weigh(harness, &experience.history))
    }

    /// Records the attempt, with the diff of the changes that this run made itself.
    async fn record_attempt(&self, run: &Run, harness: &Harness) -> Result<Fact, Fault> {
        if run.changes.is_empty() || harness.is_reviewer() {
            return Ok(Fact::Attempted {
                diff: String::new(),
            });
        }
        let after = self
            .workspace(run, &harness.workspace_config, &run.changes, false)
            .await?;
        let diff = after
            .diff_since(&after.with(&run.role.inherited_changes))
            .await?;
        Ok(Fact::Attempted { diff })
    }

    /// Returns the results in the order of the calls, as far as the first fault. The calls from there on are made again.
    async fn read_together(
        &self,
        calls: &[ToolCall],
        run: &Run,
        harness: &Harness,
        resources: &RunResources<'_>,
    ) -> Result<Vec<Fact>, Fault> {
        let mut reads = Vec::new();
        for call in calls {
            reads.push(self.call_tool(call, run, harness, resources));
        }
        let mut facts = Vec::new();
        for outcome in join_all(reads).await {
            let mut fact = match outcome {
                Ok(fact) => fact,
                Err(fault) if facts.is_empty() => return Err(fault),
                Err(_) => break,
            };
            if let Fact::ToolReturned { result, .. } = &mut fact {
                agent::fit_result(result, run, harness, &facts);
            }
            facts.push(fact);
        }
        Ok(facts)
    }

    async fn call_tool(
        &self,
        call: &ToolCall,
        run: &Run,
        harness: &Harness,
        resources: &RunResources<'_>,
    ) -> Result<Fact, Fault> {
        // A trial replays what the tool returned in the live run.
        if let Some(fixture) = run.request.origin.fixture()
            && harness.is_recorded(&call.name)
        {
            return Ok(match fixture.answer_to(call) {
                Some((result, is_error)) => {
                    tools::returned(ToolResult::new(call, result, is_error))
                }
                None => tools::error(call, "this tool cannot be used here. Go on without it"),
            });
        }
        if let Some(tool) = harness.extensions.mcp_tool(&call.name) {
            return Box::pin(resources.mcp.call(&tool, call, harness)).await;
        }
        let config = &harness.workspace_config;
        let mut context = tools::Context {
            run,
            harness,
            workspace: Workspace::empty(config, &run.changes),
            remote: None,
            shell: &resources.agent,
            store: &self.store,
            services: &self.services,
            redactor: &self.redactor,
            visited: Default::default(),
        };
        let needs_files = match harness.reaches.get(&call.name) {
            _ if harness.extensions.custom_tool(&call.name).is_some() => true,
            // A `task` call gets here only to be refused, which must not wait for a repository.
            _ if call.name == ToolName::TASK => false,
            Some(Reach::Workspace | Reach::Anywhere) => true,
            Some(Reach::Run | Reach::Sources) | None => false,
        };
        if needs_files {
            context.workspace = self.workspace(run, config, &run.changes, false).await?;
            context.remote = self.remote(run, config)?;
        }
        tools::call(call, &context).await
    }

    /// Shows that a request was taken. It is a courtesy, so the run does not wait for it and it is not retried.
    pub(super) fn react(&self, request: &Request) {
        if request.is_dry {
            return;
        }
        let services = self.services.clone();
        let origin = request.origin.clone();
        let reaction = async move {
            match &origin {
                Origin::Chat(message) => services.chat()?.react(message).await,
                Origin::Forge(comment) => {
                    services.forge(comment.repo.forge())?.react(comment).await
                }
                Origin::ChatCommand { .. }
                | Origin::RedBranch(_)
                | Origin::Merge(_)
                | Origin::Mail(_)
                | Origin::Schedule(_)
                | Origin::Calendar { .. }
                | Origin::Webhook { .. }
                | Origin::Trial { .. }
                | Origin::Terminal => Ok(()),
            }
        };
        self.shutdown.tasks.spawn(async move {
            if let Ok(Err(fault)) = tokio::time::timeout(REACTION_TIMEOUT, reaction).await {
                tracing::warn!(%fault, "cannot add a reaction");
            }
        });
    }
}
