//! Where one agent's cases are run and models are asked about it, on a budget of its own.
//!
//! All that is paid for is stored under a job's salt, so a job that was cut short costs nothing twice.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::event::{Origin, Request};
use ratchetd_core::harness::{Harness, ModelSettings, Rubric};
use ratchetd_core::id::{HarnessId, TRIAL, digest};
use ratchetd_core::redact::Redactor;
use ratchetd_core::trial::{Case, Score};
use serde_json::json;

use super::job::Spoilt;
use crate::config::{Agent, Config};
use crate::integrations::{self, Purpose};
use crate::model::Models;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::runtime::worker::{AgentVersions, Worker};
use crate::store::{Scope, Store};

pub(super) const POLL: Duration = Duration::from_millis(500);

pub struct Lab<'a> {
    pub store: &'a Store,
    pub edition: &'a AgentVersions<'a>,
    pub agent: &'a Agent,
    pub services: Arc<Services>,
    pub redactor: Redactor,
    /// Start no case while live requests wait.
    pub gives_way: bool,
    /// For progress.
    pub say: &'a dyn Fn(String),
    pub(super) models: Models,
    worker: Worker,
}

/// One side of a trial.
#[derive(Clone)]
pub struct Arm {
    pub harness: HarnessId,
    /// An entry's scope and text.
    pub memory: Option<(String, String)>,
}

impl<'a> Lab<'a> {
    pub fn new(
        config: &Arc<Config>,
        store: &'a Store,
        edition: &'a AgentVersions<'a>,
        agent: &str,
        say: &'a dyn Fn(String),
    ) -> anyhow::Result<Self> {
        let (agent, settings) = (edition.agent(agent)?, &config.settings);
        let services =
            integrations::connect(settings, Purpose::Trials(&agent.family(&config.agents)))?;
        // Findings by rule need no key, so one that is missing is reported when it is needed.
        let models = || {
            Models::new(settings, |alias| {
                settings.models[alias]
                    .api_key
                    .iter()
                    .all(|key| key.read().is_ok())
            })
        };
        let worker = Worker::new(
            config,
            Vec::new(),
            store.clone(),
            services.clone(),
            Shutdown::default(),
            models()?,
            Arc::default(),
        );
        Ok(Self {
            store,
            edition,
            agent,
            services,
            redactor: config.redactor(),
            gives_way: false,
            say,
            models: models()?,
            worker: worker.for_trials(),
        })
    }

    pub(super) fn account(&self) -> String {
        format!("{}{TRIAL}", self.agent.name)
    }

    pub(super) fn require_key(&self, model: &ModelSettings) -> anyhow::Result<()> {
        Models::new(&self.edition.config.settings, |alias| alias == model.alias).map(drop)
    }

    pub(super) async fn afford(&self) -> anyhow::Result<()> {
        if let Some(limit) = self
            .store
            .agents()
            .spent_today(&self.account())
            .await?
            .total
            .reached(self.agent.improve.budget())
        {
            bail!(
                "today's {limit} for improving {} are spent; raise the limit under [improve], or go on tomorrow",
                self.agent.name
            );
        }
        let (name, queue) = (
            &self.agent.name,
            self.store
                .inbox()
                .queue(&Scope::Agent(self.agent.name.clone())),
        );
        while self.gives_way
            && queue.backlog().await?.waiting > 0
            && self.store.agents().health(name).await?.paused.is_none()
        {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// `harness` as it is tried: graded by `rubric`, and with no secret or hook to act on the world with.
    pub async fn arm(&self, mut harness: Harness, rubric: Option<&Rubric>) -> anyhow::Result<Arm> {
        fn disarm(harness: &mut Harness) {
            harness.workspace_config.commands.withhold_secrets();
            harness
                .extensions
                .hooks
                .retain(|hook| hook.in_trials || !hook.grants().reach_outside());
            harness
                .subagents
                .values_mut()
                .for_each(|subagent| disarm(&mut subagent.harness));
        }
        disarm(&mut harness);
        harness.rubric = rubric.cloned();
        let judge = rubric.and_then(|rubric| rubric.judge_model.as_ref());
        harness
            .model
            .iter()
            .chain(judge)
            .try_for_each(|model| self.require_key(model))?;
        Ok(Arm {
            harness: self.store.harnesses().save(&harness).await?,
            memory: None,
        })
    }

    fn request(&self, salt: &str, arm: &Arm, case: &Case) -> Request {
        let memory = arm
            .memory
            .as_ref()
            .filter(|(scope, _)| case.setting.scopes.contains(scope));
        let memory =
            memory.map(|(_, text)| format!("You noted this. It may be out of date:\n- {text}"));
        let origin = Origin::Trial {
            fixture: case.setting.clone().into(),
            harness: arm.harness.clone(),
            memory,
        };
        let key = digest(&[
            salt,
            &case.id,
            &json!([origin, case.request, case.context]).to_string(),
        ]);
        Request {
            origin,
            context: case.context.clone(),
            ..Request::direct(
                &self.account(),
                "trial",
                &key,
                case.request.clone(),
                true,
                Utc::now(),
            )
        }
    }

    /// Gives each case that names no commit today's, so that both sides of a trial see the same.
    pub async fn pin(&self, cases: &mut [Case], harness: &Harness) -> anyhow::Result<()> {
        let (arm, mut heads) = (
            Arm {
                harness: harness.id()?,
                memory: None,
            },
            BTreeMap::new(),
        );
        for case in cases
            .iter_mut()
            .filter(|case| case.setting.commit.is_none())
        {
            let repo = case.setting.repo.as_ref().map(|repo| repo.name.clone());
            if !heads.contains_key(&repo) {
                heads.insert(
                    repo.clone(),
                    self.worker
                        .head_for(self.request("", &arm, case), harness)
                        .await?,
                );
            }
            case.setting.commit.clone_from(&heads[&repo]);
        }
        Ok(())
    }

    pub async fn run(
        &self,
        salt: &str,
        label: &str,
        arm: &Arm,
        cases: &[Case],
    ) -> anyhow::Result<Vec<Option<Score>>> {
        let score = async |case: &Case| {
            let request = self.request(salt, arm, case);
            if self
                .store
                .journal()
                .last_record(&request.thread.key())
                .await?
                .is_none()
            {
                self.afford().await?;
            }
            let (run, has_worked) = self.worker.try_case(&request).await?;
            if has_worked {
                self.store
                    .agents()
                    .charge(&self.account(), "trial", &run.usage)
                    .await?;
            }
            Ok(Score::of(&run)
                .map_err(|cause| format!("case {} (run {}): {cause}", case.id, run.id)))
        };
        self.score_each(label, cases, score).await
    }

    /// One that a fault leaves without a score is left out. If that is over a fifth of them, the rest mean little.
    pub async fn score_each<T>(
        &self,
        label: &str,
        items: &[T],
        score: impl AsyncFn(&T) -> anyhow::Result<Result<Score, String>>,
    ) -> anyhow::Result<Vec<Option<Score>>> {
        let (done, passed, faults) = (Cell::new(0), Cell::new(0), Cell::new(0));
        let counted = async |item| {
            let score = score(item).await?;
            done.update(|done| done + 1);
            match &score {
                Ok(score) => passed.update(|passed| passed + usize::from(score.passed)),
                Err(cause) => {
                    faults.update(|faults| faults + 1);
                    ensure!(faults.get() * 5 <= items.len(), Spoilt(cause.clone()));
                    (self.say)(format!("left out: {cause}"));
                }
            }
            if done.get() == items.len() || done.get() % items.len().div_ceil(4) == 0 {
                (self.say)(format!(
                    "{label}: {} of {} done, {} right",
                    done.get(),
                    items.len(),
                    passed.get()
                ));
            }
            Ok(score.ok())
        };
        stream::iter(items)
            .map(counted)
            .buffered(self.agent.improve.concurrency.get().into())
            .try_collect()
            .await
    }
}
