//! Runs one agent's cases as trials, on a budget that is apart from that of its live runs.
//!
//! All that is paid for is stored under a job's salt, so a job that was cut short costs nothing twice.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Origin, Request};
use ratchetd_core::harness::{Harness, ModelSettings, Repo, Rubric};
use ratchetd_core::id::{HarnessId, TRIAL, digest};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Run;
use ratchetd_core::trial::{Case, Score};
use serde_json::json;

use super::backtest::hidden;
use crate::config::Secret;
use crate::config::{Agent, Config, Settings};
use crate::integrations::{self, Purpose};
use crate::model::Models;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::runtime::worker::{AgentVersions, Worker};
use crate::store::{Error, Scope, Store};

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// All that is needed to evaluate and improve one agent.
pub struct Improver<'a> {
    pub store: &'a Store,
    pub versions: &'a AgentVersions<'a>,
    pub agent: &'a Agent,
    pub services: Arc<Services>,
    pub redactor: Redactor,
    /// If this is set, no case starts and no model is called while live requests wait.
    pub yields_to_live_runs: bool,
    pub(super) models: Models,
    on_progress: &'a dyn Fn(String),
    pub(super) worker: Worker,
}

/// One side of a comparison: the incumbent, or a candidate.
pub struct Variant {
    pub harness: HarnessId,
    pub memory: Option<MemoryEntry>,
}

/// An entry that a candidate adds to the agent's memory.
#[derive(Clone)]
pub struct MemoryEntry {
    pub scope: String,
    pub text: String,
}

/// A job that fails with this cannot be resumed, since it would only meet the same faults in the journals.
#[derive(Debug, thiserror::Error)]
#[error("too many cases ended in a fault; fix it, and start again. The last was {0}")]
pub struct TooManyFaults(String);

impl<'a> Improver<'a> {
    pub fn new(
        config: &Arc<Config>,
        store: &'a Store,
        versions: &'a AgentVersions<'a>,
        agent: &str,
        on_progress: &'a dyn Fn(String),
    ) -> anyhow::Result<Self> {
        let improver = Self::for_backtest(config, store, versions, agent, on_progress)?;
        // An agent with no repository of its own may have only a checkout's cases, which need no forge.
        let agent = improver.agent;
        if agent.workspace_config.repo.is_some() || agent.improve.repo.is_some() {
            improver.require_forges()?;
        }
        Ok(improver)
    }

    /// Connects to each service whose secrets can be read, and insists on none.
    pub fn for_backtest(
        config: &Arc<Config>,
        store: &'a Store,
        versions: &'a AgentVersions<'a>,
        agent: &str,
        on_progress: &'a dyn Fn(String),
    ) -> anyhow::Result<Self> {
        let agent = versions.agent(agent)?;
        let settings = &config.settings;
        let services = integrations::connect(settings, Purpose::Trials(&[]))?;
        let worker = Worker::new(
            config,
            Vec::new(),
            store.clone(),
            services.clone(),
            Shutdown::default(),
            models_with_keys(settings)?,
            Arc::default(),
        );
        Ok(Self {
            store,
            versions,
            agent,
            services,
            redactor: config.redactor(),
            yields_to_live_runs: false,
            models: models_with_keys(settings)?,
            on_progress,
            worker: worker.for_trials(),
        })
    }

    /// Fails if a secret is missing for a forge that the agent works on.
    fn require_forges(&self) -> anyhow::Result<()> {
        let config = self.versions.config;
        let family = self.agent.family(&config.agents);
        integrations::connect(&config.settings, Purpose::Trials(&family))?;
        Ok(())
    }

    fn require_forges_for(&self, cases: &[Case]) -> anyhow::Result<()> {
        let is_of_checkout = |case: &Case| {
            let real = case.hidden.as_ref();
            real.is_some_and(|real| real.repo.on_forge().is_none())
        };
        if !cases.iter().all(is_of_checkout) {
            self.require_forges()?;
        }
        Ok(())
    }

    pub(super) fn report(&self, progress: String) {
        (self.on_progress)(progress);
    }

    /// Stores `harness` as it is tried: graded by `rubric`, and with no secret or hook by which to act on the world.
    pub async fn variant(
        &self,
        mut harness: Harness,
        rubric: Option<&Rubric>,
    ) -> anyhow::Result<Variant> {
        isolate(&mut harness);
        harness.rubric = rubric.cloned();
        let judge = rubric.and_then(|rubric| rubric.judge_model.as_ref());
        for model in harness
            .model
            .iter()
            .chain(&harness.engine_model)
            .chain(judge)
        {
            self.require_key(model)?;
        }
        Ok(Variant {
            harness: self.store.harnesses().save(&harness).await?,
            memory: None,
        })
    }

    /// Gives each case that names no commit the current one, so that both sides of a comparison see the same.
    pub async fn pin_commits(&self, cases: &mut [Case], harness: &Harness) -> anyhow::Result<()> {
        self.require_forges_for(cases)?;
        let variant = Variant {
            harness: harness.id()?,
            memory: None,
        };
        let mut heads = BTreeMap::new();
        for case in cases {
            if case.setting.commit.is_some() {
                continue;
            }
            let repo = case.setting.repo.as_ref().map(|repo| repo.name.clone());
            if !heads.contains_key(&repo) {
                let request = self.request("", &variant, case);
                let head = self.worker.head_for(request, harness).await?;
                heads.insert(repo.clone(), head);
            }
            case.setting.commit.clone_from(&heads[&repo]);
        }
        Ok(())
    }

    pub async fn run_cases(
        &self,
        salt: &str,
        label: &str,
        variant: &Variant,
        cases: &[Case],
    ) -> anyhow::Result<Vec<Option<Score>>> {
        self.require_forges_for(cases)?;
        let score = async |case: &Case| {
            let request = self.request_for(salt, variant, case).await?;
            let thread = request.thread.key();
            let has_begun = self.store.journal().last_record(&thread).await?.is_some();
            if !has_begun {
                self.check_budget_and_yield().await?;
            }
            let (run, has_worked) = self.worker.try_case(&request).await?;
            if has_worked {
                self.charge(&run.usage).await?;
            }
            let score = Box::pin(self.score(case, &run)).await;
            Ok(score.map_err(|cause| format!("case {} (run {}): {cause}", case.id, run.id)))
        };
        self.score_each(label, cases, score).await
    }

    /// Scores a run by its rubric, and by its case's hidden tests if it has any. The error is the cause of a fault.
    async fn score(&self, case: &Case, run: &Run) -> Result<Score, String> {
        let mut score = Score::of(run)?;
        let verdict = hidden::grade(self, case, run).await;
        let verdict =
            verdict.map_err(|error| format!("the hidden tests could not be run: {error:#}"))?;
        score.solved = verdict.map(|verdict| verdict.solved);
        Ok(score)
    }

    /// An item that a fault leaves without a score is `None`. If over a fifth of them are, the rest mean little, and
    /// this fails with [`TooManyFaults`].
    pub async fn score_each<T>(
        &self,
        label: &str,
        items: &[T],
        score: impl AsyncFn(&T) -> anyhow::Result<Result<Score, String>>,
    ) -> anyhow::Result<Vec<Option<Score>>> {
        let total = items.len();
        let done = Cell::new(0);
        let passed = Cell::new(0);
        let faults = Cell::new(0);
        let score_and_count = async |item| {
            let score = score(item).await?;
            done.update(|done| done + 1);
            match &score {
                Ok(score) => passed.update(|passed| passed + usize::from(score.is_right())),
                Err(cause) => {
                    faults.update(|faults| faults + 1);
                    ensure!(faults.get() * 5 <= total, TooManyFaults(cause.clone()));
                    self.report(format!("left out: {cause}"));
                }
            }
            let done = done.get();
            if done == total || done.is_multiple_of(total.div_ceil(4)) {
                let passed = passed.get();
                self.report(format!("{label}: {done} of {total} done, {passed} right"));
            }
            Ok(score.ok())
        };
        stream::iter(items)
            .map(score_and_count)
            .buffered(self.agent.improve.concurrency.get().into())
            .try_collect()
            .await
    }

    /// A case that was made from a commit runs in that commit's repository, whichever the agent has.
    pub(super) async fn request_for(
        &self,
        salt: &str,
        variant: &Variant,
        case: &Case,
    ) -> anyhow::Result<Request> {
        let Some(real) = &case.hidden else {
            return Ok(self.request(salt, variant, case));
        };
        let harnesses = self.store.harnesses();
        let mut harness = harnesses.get(&variant.harness).await?;
        use_repo(&mut harness, &real.repo);
        let variant = Variant {
            harness: harnesses.save(&harness).await?,
            memory: variant.memory.clone(),
        };
        Ok(self.request(salt, &variant, case))
    }

    fn request(&self, salt: &str, variant: &Variant, case: &Case) -> Request {
        let memory = match &variant.memory {
            Some(MemoryEntry { scope, text }) if case.setting.scopes.contains(scope) => {
                Some(format!("You noted this. It may be out of date:\n- {text}"))
            }
            Some(_) | None => None,
        };
        let origin = Origin::Trial {
            fixture: case.setting.clone().into(),
            harness: variant.harness.clone(),
            memory,
        };
        let content = json!([origin, case.request, case.context]).to_string();
        let key = digest(&[salt, &case.id, &content]);
        let text = case.request.clone();
        Request {
            origin,
            context: case.context.clone(),
            ..Request::direct(&self.account(), "trial", &key, text, true, Utc::now())
        }
    }

    pub(super) fn require_key(&self, model: &ModelSettings) -> anyhow::Result<()> {
        Models::new(&self.versions.config.settings, |alias| alias == model.alias)?;
        Ok(())
    }

    /// Fails if today's budget is spent. Otherwise it returns once there are no live requests to yield to.
    pub(super) async fn check_budget_and_yield(&self) -> anyhow::Result<()> {
        let name = &self.agent.name;
        let today = self.store.agents().spent_today(&self.account()).await?;
        if let Some(limit) = today.total.reached(self.agent.improve.budget()) {
            bail!(
                "today's {limit} for improving {name} are spent; raise the limit under [improve], or go on tomorrow"
            );
        }
        let queue = self.store.inbox().queue(&Scope::Agent(name.clone()));
        while self.yields_to_live_runs
            && queue.backlog().await?.waiting > 0
            && self.store.agents().health(name).await?.paused.is_none()
        {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    pub(super) async fn charge(&self, usage: &Usage) -> Result<(), Error> {
        self.store
            .agents()
            .charge(&self.account(), "trial", usage)
            .await
    }

    /// Returns the name under which the agent's trials run and are charged.
    fn account(&self) -> String {
        format!("{}{TRIAL}", self.agent.name)
    }
}

/// Findings by rule need no model, so a missing key is reported only when it is needed.
fn models_with_keys(settings: &Settings) -> anyhow::Result<Models> {
    Models::new(settings, |alias| {
        let key = settings.models[alias].api_key.as_ref();
        // A command is run only when its key is needed.
        key.is_none_or(|key| matches!(key, Secret::Command(_)) || key.read().is_ok())
    })
}

/// Makes `repo` the only one that the agent works in.
pub(super) fn use_repo(harness: &mut Harness, repo: &Repo) {
    harness.workspace_config.repo = Some(repo.clone());
    harness.workspace_config.repo_choices.clear();
    for subagent in harness.subagents.values_mut() {
        if subagent.shares_files {
            use_repo(&mut subagent.harness, repo);
        }
    }
}

fn isolate(harness: &mut Harness) {
    harness.workspace_config.commands.withhold_secrets();
    let hooks = &mut harness.extensions.hooks;
    hooks.retain(|hook| hook.in_trials || !hook.grants().reach_outside());
    for subagent in harness.subagents.values_mut() {
        isolate(&mut subagent.harness);
    }
}
