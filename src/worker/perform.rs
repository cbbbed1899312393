//! Performs one action of a run. Any of them may happen twice, since none changes anything outside.

use std::time::Duration;

use super::Worker;
use crate::config::Repo;
use crate::event::{Origin, Repository, Request, SlackMessage};
use crate::fault::Fault;
use crate::run::{Action, Fact, Halt, Harness, Run, Stop};
use crate::services::Access;
use crate::workspace::{Source, Workspace};
use crate::{agent, grade, model, tools};

const REACTION_TIMEOUT: Duration = Duration::from_secs(5);

/// Why an action gave no fact.
pub enum Interruption {
    Fault(Fault),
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

impl Worker {
    pub(super) async fn perform(
        &self,
        action: &Action<'_>,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Interruption> {
        Ok(match action {
            Action::Authorize => match self.vet(&run.request).await? {
                Access::Granted => Fact::Authorized,
                Access::Refused(reason) => return Err(Interruption::Stop(Stop::Refused { reason })),
            },
            Action::Screen => {
                agent::intent::decision(&self.models.ask(&harness.model, &agent::intent::prompt(run)).await?)
            }
            Action::Pin => {
                let source = self
                    .source(run, harness)?
                    .ok_or_else(|| Fault::permanent("the run has no repository", "Set the agent's repo."))?;
                Fact::Pinned { commit: self.repositories.head(&source).await? }
            }
            Action::Ask { within } => {
                let reply = tokio::time::timeout(
                    *within,
                    self.models.ask(&harness.model, &agent::prompt(run, harness)),
                )
                .await;
                Fact::Replied(reply.map_err(|_| Interruption::Stop(Stop::Halted(Halt::TimeLimit)))??)
            }
            Action::Call(call) => {
                let context = tools::Context {
                    workspace: self.workspace(run, harness).await?,
                    redactor: &self.redactor,
                };
                let (result, change) = tools::call(call, &harness.tools, &context).await?;
                Fact::ToolReturned { result, change }
            }
            Action::Reject(call) => {
                Fact::ToolReturned { result: tools::error(call, agent::NOT_RUN), change: None }
            }
            Action::Tell(notice) => Fact::Told { text: agent::wording(notice, run, harness) },
            Action::Snapshot if run.changes.is_empty() => Fact::Attempted { diff: String::new() },
            Action::Snapshot => Fact::Attempted { diff: self.workspace(run, harness).await?.diff().await? },
            Action::Grade { judge, last_problem } => {
                let prompt = grade::prompt(run, judge, last_problem.as_deref(), &self.redactor);
                match self.models.ask(&judge.model, &prompt).await {
                    Ok(reply) => grade::outcome(judge, reply),
                    Err(model::Error::Fault(fault)) => return Err(fault.into()),
                    Err(full @ model::Error::ContextFull) => {
                        return Err(Interruption::Stop(Stop::GraderFailed { problem: full.to_string() }));
                    }
                }
            }
        })
    }

    async fn vet(&self, request: &Request) -> Result<Access, Fault> {
        match &request.origin {
            Origin::Slack(SlackMessage { author: Some(author), .. }) => {
                self.services.slack()?.vet(author).await
            }
            Origin::Github(comment) => self.services.github()?.vet(comment).await,
            Origin::Slack(SlackMessage { author: None, .. }) | Origin::Schedule { .. } | Origin::Terminal => {
                Ok(Access::Granted)
            }
        }
    }

    /// Shows that a request was taken. It is a courtesy, so the run does not wait for it and it is not retried.
    pub(super) fn react(&self, request: &Request) {
        let (services, origin) = (self.services.clone(), request.origin.clone());
        let reaction = async move {
            match &origin {
                Origin::Slack(message) => services.slack()?.react(message).await,
                Origin::Github(comment) => services.github()?.react(comment).await,
                Origin::Schedule { .. } | Origin::Terminal => Ok(()),
            }
        };
        self.shutdown.tasks.spawn(async move {
            if let Ok(Err(fault)) = tokio::time::timeout(REACTION_TIMEOUT, reaction).await {
                tracing::warn!(%fault, "cannot add a reaction");
            }
        });
    }

    /// A local `repo` always wins. Otherwise a request made on GitHub brings its own repository.
    fn source<'a>(&'a self, run: &Run, harness: &'a Harness) -> Result<Option<Source<'a>>, Fault> {
        let (repo, pull_request) = match (&harness.repo, &run.request.origin) {
            (Some(Repo::Path(path)), _) => return Ok(Some(Source::Local(path))),
            (_, Origin::Github(comment)) => {
                (comment.repo.clone(), comment.on_pull_request.then_some(comment.number))
            }
            (Some(Repo::Github(name)), _) => (Repository { name: name.clone(), installation: None }, None),
            (None, _) => return Ok(None),
        };
        // A fork's branch is not in the repository, but its pull request's head is.
        let reference =
            pull_request.map_or_else(|| "HEAD".to_owned(), |number| format!("refs/pull/{number}/head"));
        Ok(Some(Source::Github { client: self.services.github()?, repo, reference }))
    }

    async fn workspace<'a>(&self, run: &'a Run, harness: &Harness) -> Result<Workspace<'a>, Fault> {
        let base = match (&run.commit, self.source(run, harness)?) {
            (Some(commit), Some(source)) => Some(self.repositories.open(&source, commit).await?),
            _ => None,
        };
        Ok(Workspace { base, changes: &run.changes })
    }
}
