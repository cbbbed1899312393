//! Keeps the harnesses that a worker starts its runs with, and finds the one that a run began with.

mod build;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use build::{AgentVersions, model};
use chrono::Utc;
use ratchetd_core::harness::{Check, Criterion, Harness, Limits, Rubric, ToolName};
use ratchetd_core::id::HarnessId;
use ratchetd_core::run::Run;
use ratchetd_core::trial::{Promotions, Version};
use tokio::sync::Mutex;

use crate::config::Config;
use crate::store::{Error, Store};
use crate::{grade, tools};

pub struct Harnesses {
    pub config: Arc<Config>,
    pub agents: Vec<String>,
    cache: Mutex<Option<Arc<Snapshot>>>,
}

/// Every agent's harness, as of one state of the promotions.
struct Snapshot {
    promotions_sequence: u64,
    by_agent: BTreeMap<String, (HarnessId, Arc<Harness>)>,
}

impl Harnesses {
    pub fn new(config: Arc<Config>, agents: Vec<String>) -> Self {
        Self {
            config,
            agents,
            cache: Mutex::default(),
        }
    }

    /// Returns the limits in the agent's folder. No promotion changes them.
    pub fn limits(&self, agent: &str) -> Option<&Limits> {
        self.config.agents.get(agent).map(|agent| &agent.limits)
    }

    pub async fn current_id(&self, store: &Store, agent: &str) -> Result<HarnessId, Error> {
        match self.current(store).await?.by_agent.get(agent) {
            Some((id, _)) => Ok(id.clone()),
            None => Err(Error::Damaged(format!(
                "a request for {agent} is in another agent's queue"
            ))),
        }
    }

    /// Returns the harness that `run` began with.
    pub async fn of_run(&self, store: &Store, run: &Run) -> Result<Arc<Harness>, Error> {
        let Some(id) = &run.harness else {
            return Err(Error::Damaged(format!(
                "run {} has no start in its journal",
                run.id
            )));
        };
        let cached = self.cache.lock().await.clone();
        if let Some(snapshot) = cached
            && let Some((current_id, harness)) = snapshot.by_agent.get(run.request.agent())
            && current_id == id
        {
            return Ok(harness.clone());
        }
        store.harnesses().get(id).await.map(Arc::new)
    }

    /// Logs the versions that a daemon starts with, and ends the promotions that its folders now contain.
    pub async fn announce(&self, store: &Store) -> Result<(), Error> {
        let mark_landed = |promotions: &mut Promotions| {
            for agent in self.config.agents.values() {
                promotions.mark_landed(&agent.name, &agent.texts, self.config.read_at);
            }
        };
        store.proposals().update_promotions(mark_landed).await?;
        let snapshot = self.current(store).await?;
        for (agent, (id, _)) in &snapshot.by_agent {
            let version = Version {
                harness: id.clone(),
                at: Utc::now(),
                cause: Version::FOLDER.to_owned(),
                proposal: None,
                by: None,
            };
            store.harnesses().log_version(agent, &version).await?;
        }
        Ok(())
    }

    /// Returns the harnesses with every promotion that is stored by now. Each is in the store before a run can name it.
    async fn current(&self, store: &Store) -> Result<Arc<Snapshot>, Error> {
        let newest = store.proposals().promotions_sequence().await?;
        let mut cache = self.cache.lock().await;
        if let Some(snapshot) = &*cache
            && snapshot.promotions_sequence >= newest
        {
            return Ok(snapshot.clone());
        }
        let promotions = store.proposals().promotions().await?;
        let versions = AgentVersions::new(&self.config, &promotions.value);
        let mut by_agent = BTreeMap::new();
        for name in &self.agents {
            let harness = versions
                .agent(name)
                .and_then(|agent| versions.harness(agent));
            let harness = harness.map_err(|error| Error::Damaged(format!("{error:#}")))?;
            let id = store.harnesses().save(&harness).await?;
            by_agent.insert(name.clone(), (id, Arc::new(harness)));
        }
        let snapshot = Arc::new(Snapshot {
            promotions_sequence: promotions.sequence,
            by_agent,
        });
        *cache = Some(snapshot.clone());
        Ok(snapshot)
    }
}

/// Returns the harness with what this one run adds to it.
pub fn for_run(harness: &Arc<Harness>, run: &Run) -> Arc<Harness> {
    let mut harness = with_goal(harness, run);
    let is_shortened = run
        .context
        .discussion
        .iter()
        .any(|discussion| discussion.is_shortened());
    if is_shortened && harness.engine.is_none() {
        let tool = ToolName::ReadDiscussion;
        let harness = Arc::make_mut(&mut harness);
        harness.tools.push(tools::spec(tool));
        harness.reaches.insert(tool.name(), tool.reach());
    }
    harness
}

/// Adds the criteria that people have set for the run's thread. They cannot remove any of the agent's own.
fn with_goal(harness: &Arc<Harness>, run: &Run) -> Arc<Harness> {
    if run.thread_goal.criteria.is_empty() {
        return harness.clone();
    }
    let mut harness = Harness::clone(harness);
    let rubric = harness.rubric.get_or_insert_with(|| Rubric {
        judge_prompt: grade::system_prompt(None),
        ..Rubric::default()
    });
    for (index, text) in run.thread_goal.criteria.iter().enumerate() {
        let id = format!("{}{}", Criterion::GOAL, index + 1);
        rubric
            .criteria
            .push(Criterion::plain(id, Check::Judge(text.clone())));
    }
    Arc::new(harness)
}
