//! Performs one action of a run. Any but a command may happen twice: see `publish` for why a push can.

use std::time::Duration;

use ratchetd_core::conversation::{ToolCall, ToolResult, Usage};
use ratchetd_core::event::{Origin, Request};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Reach, Rubric};
use ratchetd_core::run::{Action, Changes, Fact, Halt, Push, Run, Stop, Subject};

use super::Worker;
use crate::grade::{self, Grader, GradingStep, Plan};
use crate::tools::mcp::Sessions;
use crate::workspace::publish::Publisher;
use crate::workspace::{Shell, Workspace};
use crate::{agent, model, tools};

const REACTION_TIMEOUT: Duration = Duration::from_secs(5);

/// What a run holds while a worker has it.
pub struct RunResources<'a> {
    pub agent: Shell<'a>,
    /// Criteria have files of their own, so that they see what would be published and nothing that git ignores.
    pub checks: Shell<'a>,
    pub mcp: Sessions<'a>,
}

/// Why an action gave no fact.
pub enum Interruption {
    Fault(Fault),
    /// One that came after money was spent.
    PaidFault(Fault, Usage),
    Stop(Stop),
    Ask(Subject),
}

impl From<Fault> for Interruption {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<model::Error> for Interruption {
    fn from(error: model::Error) -> Self {
        match error {
            model::Error::ContextFull => Self::Stop(Stop::Halted(Halt::ContextFull)),
            model::Error::Fault(fault) => Self::Fault(fault),
        }
    }
}

fn out_of_place() -> Fault {
    Fault::permanent(
        "the run's journal does not support its next step",
        "Make the request again.",
    )
}

impl Worker {
    pub(super) async fn perform(
        &self,
        action: &Action<'_>,
        run: &Run,
        harness: &Harness,
        kit: &RunResources<'_>,
    ) -> Result<Fact, Interruption> {
        let (workplace, out_of_time) = (&harness.workplace, |_| {
            Interruption::Stop(Stop::Halted(Halt::TimeLimit))
        });
        if let Action::Screen | Action::Draft | Action::Ask { .. } | Action::Delegate { .. } =
            action
        {
            self.afford(run, harness).await?;
        }
        Ok(match action {
            Action::Authorize => self.authorize(run).await?,
            Action::Screen => {
                let model = run.screener(harness).ok_or_else(out_of_place)?;
                agent::intent::decision(&self.models.ask(model, agent::intent::prompt(run)).await?)
            }
            Action::Attach(files) => {
                let sees_images =
                    harness.engine.is_none() && harness.model.iter().any(|model| model.images);
                Fact::Attached(
                    self.services
                        .chat()?
                        .attachments(files, sees_images, &self.redactor)
                        .await,
                )
            }
            Action::Choose => Box::pin(self.choose(run, &workplace.choices)).await?,
            Action::Pin => Fact::Pinned(self.pin(run, workplace).await?.into()),
            Action::Ask { within } => {
                let model = run.model(harness).ok_or_else(out_of_place)?;
                tokio::time::timeout(*within, self.converse(model, run, harness))
                    .await
                    .map_err(out_of_time)??
            }
            Action::Draft => {
                let model = run.screener(harness).ok_or_else(out_of_place)?;
                agent::goal::draft(
                    &self
                        .models
                        .ask(model, agent::goal::prompt(run, &harness.system))
                        .await?,
                )
            }
            Action::Orient => Box::pin(self.orient(run, harness, kit)).await?,
            Action::Hook(point) => Box::pin(self.hook(*point, run, harness)).await,
            Action::Settle(failure) => grade::by_hooks(failure.as_deref(), harness.rubric.as_ref()),
            Action::Delegate { engine, within } => {
                Box::pin(self.delegate(engine, *within, run, harness, &kit.agent)).await?
            }
            Action::Weigh => run.weigh(
                harness,
                &self
                    .store
                    .experience(&harness.agent)
                    .await
                    .map_err(Fault::from)?
                    .history,
            ),
            Action::Call(call) | Action::Read(call) | Action::Run(call) => {
                self.call(call, run, harness, kit).await?
            }
            Action::Collect(call) => tools::collect(
                call,
                run,
                run.open_children().next().ok_or_else(out_of_place)?.1,
            ),
            Action::Deny(call, why) => tools::error(call, why),
            Action::Tell(notice) => agent::tell(notice, run, harness),
            Action::Snapshot if run.changes.is_empty() => Fact::Attempted {
                diff: String::new(),
            },
            Action::Snapshot => {
                let after = self.workspace(run, workplace, &run.changes, false).await?;
                let diff = after.diff_since(&after.with(&run.inherited)).await?;
                Fact::Attempted { diff }
            }
            Action::Grade {
                rubric,
                last_problem,
            } => {
                self.grade(run, harness, rubric, &kit.checks, last_problem.as_deref())
                    .await?
            }
            Action::Push(stop) => {
                self.publisher(run, harness, stop, &Changes::new())
                    .await?
                    .push()
                    .await?
            }
            Action::Propose(stop, push) => self.propose(run, harness, stop, push).await?,
        })
    }

    async fn call(
        &self,
        call: &ToolCall,
        run: &Run,
        harness: &Harness,
        kit: &RunResources<'_>,
    ) -> Result<Fact, Fault> {
        if let Some(setting) = run
            .request
            .origin
            .setting()
            .filter(|_| harness.is_recorded(&call.name))
        {
            return Ok(match setting.answer_to(call) {
                Some((result, is_error)) => {
                    tools::returned(ToolResult::new(call, result, is_error))
                }
                None => tools::error(call, "this tool cannot be used here. Go on without it"),
            });
        }
        if let Some(tool) = harness.extensions.mcp_tool(&call.name) {
            return Box::pin(kit.mcp.call(&tool, call, harness)).await;
        }
        let config = &harness.workplace;
        let mut context = tools::Context {
            run,
            harness,
            workspace: Workspace::empty(config, &run.changes),
            remote: None,
            shell: &kit.agent,
            store: &self.store,
            services: &self.services,
            redactor: &self.redactor,
        };
        let needs_files = match harness.reaches.get(&call.name) {
            _ if harness.extensions.custom_tool(&call.name).is_some() => true,
            Some(Reach::Workspace | Reach::Anywhere) => true,
            Some(Reach::Run | Reach::Sources) | None => false,
        };
        if needs_files {
            context.workspace = self.workspace(run, config, &run.changes, false).await?;
            context.remote = self.remote(run, config)?;
        }
        tools::call(call, &context).await
    }

    async fn grade(
        &self,
        run: &Run,
        harness: &Harness,
        rubric: &Rubric,
        shell: &Shell<'_>,
        last_problem: Option<&str>,
    ) -> Result<Fact, Interruption> {
        let (attempt, rules) = (
            run.attempts.last().ok_or_else(out_of_place)?,
            &harness.workplace,
        );
        let unchanged = Changes::new();
        let remote = run.pin.as_ref().and_then(|pin| pin.remote.as_ref());
        let branch_point = remote
            .filter(|_| !run.is_subagent)
            .and_then(|it| it.branch_point.as_deref());
        // What is added to our own pull request is graded with all that is in it already.
        let diff = match branch_point.filter(|_| !attempt.diff.is_empty()) {
            Some(commit) => {
                let before = self
                    .workspace_at(run, commit, rules, &unchanged, true)
                    .await?;
                let after = self.workspace(run, rules, &attempt.changes, true).await?;
                after.diff_since(&before).await?
            }
            None => attempt.diff.clone(),
        };
        let plan = Plan::new(run, attempt, &diff, harness, rubric);
        if plan.asks_judge() {
            self.afford(run, harness).await?;
        }
        let (workspace, remote) = match plan.needs_workspace() {
            Some(_) if run.needs_pin(harness) => {
                return Ok(Fact::Pinned(self.pin(run, rules).await?.into()));
            }
            Some(is_whole) => (
                self.workspace(run, rules, &attempt.changes, is_whole)
                    .await?,
                self.remote(run, rules)?,
            ),
            None => (Workspace::empty(rules, &attempt.changes), None),
        };
        let mut before = workspace.with(&run.inherited);
        if let Some((commit, is_whole)) = branch_point.zip(plan.needs_workspace()) {
            before = self
                .workspace_at(run, commit, rules, &unchanged, is_whole)
                .await?;
        }
        let grader = Grader {
            judge_model: run.judge(harness),
            before,
            diff: &diff,
            run,
            harness,
            rubric,
            models: &self.models,
            shell,
            remote,
            store: &self.store,
            redactor: &self.redactor,
        };
        match grader.step(plan, attempt, &workspace, last_problem).await {
            Ok(GradingStep::Made(fact)) => Ok(fact),
            Ok(GradingStep::NeedsPerson(subject)) => Err(Interruption::Ask(subject)),
            Err(model::Error::Fault(fault)) => Err(fault.into()),
            Err(full @ model::Error::ContextFull) => Err(Interruption::Stop(Stop::GraderFailed {
                problem: full.to_string(),
            })),
        }
    }

    async fn publisher<'a>(
        &'a self,
        run: &'a Run,
        harness: &'a Harness,
        stop: &'a Stop,
        unchanged: &'a Changes,
    ) -> Result<Publisher<'a>, Fault> {
        Ok(Publisher {
            run,
            stop,
            harness,
            attempt: run.best().ok_or_else(out_of_place)?,
            target: run
                .pin
                .as_ref()
                .and_then(|pin| pin.remote.as_ref())
                .ok_or_else(out_of_place)?,
            remote: self
                .remote(run, &harness.workplace)?
                .ok_or_else(out_of_place)?,
            base: self
                .workspace(run, &harness.workplace, unchanged, true)
                .await?,
            redactor: &self.redactor,
        })
    }

    async fn propose(
        &self,
        run: &Run,
        harness: &Harness,
        stop: &Stop,
        push: &Push,
    ) -> Result<Fact, Fault> {
        let pull = self
            .publisher(run, harness, stop, &Changes::new())
            .await?
            .propose(push)
            .await?;
        self.store.follow_fate(&pull.repo, pull.number).await?;
        Ok(Fact::Proposed(pull))
    }

    /// Shows that a request was taken. It is a courtesy, so the run does not wait for it and it is not retried.
    pub(super) fn react(&self, request: &Request) {
        if request.is_dry {
            return;
        }
        let (services, origin) = (self.services.clone(), request.origin.clone());
        let reaction = async move {
            match &origin {
                Origin::Chat(message) => services.chat()?.react(message).await,
                Origin::Forge(comment) => {
                    services.forge(comment.repo.forge())?.react(comment).await
                }
                Origin::ChatCommand { .. }
                | Origin::RedBranch(_)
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
