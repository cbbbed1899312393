//! Performs one action of a run. Any but a command may happen twice: see `publish` for why a push can.

use std::time::Duration;

use super::Worker;
use crate::config::Repo;
use crate::conversation::Usage;
use crate::event::{Origin, Request};
use crate::fault::Fault;
use crate::grade::{Grader, Plan};
use crate::publish::Publisher;
use crate::run::{Action, Changes, Fact, Halt, Harness, Push, Rubric, Run, Stop};
use crate::workspace::{Shell, Workspace};
use crate::{agent, model, tools};

const REACTION_TIMEOUT: Duration = Duration::from_secs(5);

/// Criteria have files of their own, so that they see what would be published and nothing that git ignores.
pub struct RunShells<'a> {
    pub agent: Shell<'a>,
    pub checks: Shell<'a>,
}

/// Why an action gave no fact.
pub enum Interruption {
    Fault(Fault),
    /// One that came after money was spent.
    PaidFault(Fault, Usage),
    Stop(Stop),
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
    Fault::permanent("the run's journal does not support its next step", "Make the request again.")
}

impl Worker {
    pub(super) async fn perform(
        &self,
        action: &Action<'_>,
        run: &Run,
        harness: &Harness,
        shells: &RunShells<'_>,
    ) -> Result<Fact, Interruption> {
        let (workplace, out_of_time) =
            (&harness.workplace, |_| Interruption::Stop(Stop::Halted(Halt::TimeLimit)));
        if let Action::Screen | Action::Ask { .. } | Action::Delegate { .. } = action {
            self.afford(run, harness).await?;
        }
        Ok(match action {
            Action::Authorize => self.authorize(run).await?,
            Action::Screen => {
                let model = run.screener(harness).ok_or_else(out_of_place)?;
                agent::intent::decision(&self.models.ask(model, &agent::intent::prompt(run)).await?)
            }
            Action::Attach(files) => {
                let sees_images = harness.engine.is_none() && harness.model.iter().any(|model| model.images);
                Fact::Attached(self.services.slack()?.attachments(files, sees_images, &self.redactor).await)
            }
            Action::Pin => Fact::Pinned(self.pin(run, workplace).await?),
            Action::Ask { within } => {
                let (model, prompt) =
                    (run.model(harness).ok_or_else(out_of_place)?, agent::prompt(run, harness));
                let reply = tokio::time::timeout(*within, self.models.ask(model, &prompt)).await;
                Fact::Replied(reply.map_err(out_of_time)??)
            }
            Action::Delegate { engine, within } => {
                Box::pin(self.delegate(engine, *within, run, harness, &shells.agent)).await?
            }
            Action::Weigh => {
                run.weigh(harness, &self.store.experience(&harness.agent).await.map_err(Fault::from)?.history)
            }
            Action::Read(call) => {
                let reader = tools::Reader {
                    sources: &harness.sources,
                    services: &self.services,
                    redactor: &self.redactor,
                };
                Box::pin(tools::read(call, &reader)).await
            }
            Action::Call(call) | Action::Run(call) => {
                let workspace = self.workspace(run, workplace, &run.changes, false).await?;
                let context = tools::Context {
                    run,
                    workspace,
                    shell: &shells.agent,
                    remote: self.remote(run, workplace)?,
                    redactor: &self.redactor,
                };
                tools::call(call, &harness.tools, &context).await?
            }
            Action::Reject(call) => tools::error(call, agent::NOT_RUN),
            Action::GiveUp(call) => tools::error(call, agent::OUTCOME_UNKNOWN),
            Action::Tell(notice) => agent::tell(notice, run, harness),
            Action::Snapshot if run.changes.is_empty() => Fact::Attempted { diff: String::new() },
            Action::Snapshot => Fact::Attempted {
                diff: self.workspace(run, workplace, &run.changes, false).await?.diff().await?,
            },
            Action::Grade { rubric, last_problem } => {
                self.grade(run, harness, rubric, &shells.checks, last_problem.as_deref()).await?
            }
            Action::Push(stop) => self.publisher(run, harness, stop, &Changes::new()).await?.push().await?,
            Action::Propose(stop, push) => self.propose(run, harness, stop, push).await?,
        })
    }

    async fn grade(
        &self,
        run: &Run,
        harness: &Harness,
        rubric: &Rubric,
        shell: &Shell<'_>,
        last_problem: Option<&str>,
    ) -> Result<Fact, Interruption> {
        let (attempt, rules) = (run.attempts.last().ok_or_else(out_of_place)?, &harness.workplace);
        let plan = Plan::new(run, attempt, rubric, rules.repo.as_ref().and_then(Repo::on_github));
        if plan.asks_judge() {
            self.afford(run, harness).await?;
        }
        let (workspace, remote) = match plan.needs_workspace() {
            Some(_) if run.needs_pin(harness) => return Ok(Fact::Pinned(self.pin(run, rules).await?)),
            Some(is_whole) => {
                (self.workspace(run, rules, &attempt.changes, is_whole).await?, self.remote(run, rules)?)
            }
            None => (Workspace { bases: Vec::new(), changes: &attempt.changes, rules, is_fork: false }, None),
        };
        let unchanged = Changes::new();
        let mut before = workspace.with(&unchanged);
        let branch_point = run.pin.as_ref().and_then(|pin| pin.remote.as_ref()?.branch_point.as_deref());
        if let Some((commit, is_whole)) = branch_point.zip(plan.needs_workspace()) {
            before.bases = self.open(run, rules, commit, is_whole).await?.into_iter().collect();
        }
        let grader = Grader {
            judge_model: run.judge(harness),
            before,
            run,
            rubric,
            models: &self.models,
            shell,
            remote,
            store: &self.store,
            redactor: &self.redactor,
        };
        grader.step(plan, attempt, &workspace, last_problem).await.map_err(|error| match error {
            model::Error::Fault(fault) => fault.into(),
            full @ model::Error::ContextFull => {
                Interruption::Stop(Stop::GraderFailed { problem: full.to_string() })
            }
        })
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
            target: run.pin.as_ref().and_then(|pin| pin.remote.as_ref()).ok_or_else(out_of_place)?,
            remote: self.remote(run, &harness.workplace)?.ok_or_else(out_of_place)?,
            base: self.workspace(run, &harness.workplace, unchanged, true).await?,
            redactor: &self.redactor,
        })
    }

    async fn propose(&self, run: &Run, harness: &Harness, stop: &Stop, push: &Push) -> Result<Fact, Fault> {
        let pull = self.publisher(run, harness, stop, &Changes::new()).await?.propose(push).await?;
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
                Origin::Slack(message) => services.slack()?.react(message).await,
                Origin::Github(comment) => services.github()?.react(comment).await,
                Origin::SlackCommand { .. }
                | Origin::RedBranch(_)
                | Origin::Mail(_)
                | Origin::Schedule(_)
                | Origin::Calendar { .. }
                | Origin::Webhook { .. }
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
