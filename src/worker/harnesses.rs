//! Builds each agent's harness from its folder, and finds the one that a run began with.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use crate::config::{Agent, Settings};
use crate::id::HarnessId;
use crate::run::{Harness, Rubric, Run};
use crate::store::{Error, Store};
use crate::tools::Reach;
use crate::{agent, grade, tools};

pub struct Harnesses {
    pub current: BTreeMap<String, (HarnessId, Arc<Harness>)>,
}

impl Harnesses {
    /// Each is in the store before any run can name it.
    pub async fn store(store: &Store, settings: &Settings, agents: &[&Agent]) -> anyhow::Result<Self> {
        let mut current = BTreeMap::new();
        for agent in agents {
            let harness = build(agent, settings)?;
            let id = harness.id()?;
            store.save_harness(&id, &harness).await?;
            current.insert(agent.name.clone(), (id, Arc::new(harness)));
        }
        Ok(Self { current })
    }

    pub fn current_id(&self, agent: &str) -> Result<HarnessId, Error> {
        let (id, _) = self
            .current
            .get(agent)
            .ok_or_else(|| Error::Damaged(format!("a request for {agent} is in another agent's queue")))?;
        Ok(id.clone())
    }

    pub async fn of(&self, store: &Store, run: &Run) -> Result<Arc<Harness>, Error> {
        let id = run
            .harness
            .as_ref()
            .ok_or_else(|| Error::Damaged(format!("run {} has no start in its journal", run.id)))?;
        match self.current.get(run.request.agent()) {
            Some((current, harness)) if current == id => Ok(harness.clone()),
            _ => store.harness(id).await.map(Arc::new),
        }
    }
}

fn build(agent: &Agent, settings: &Settings) -> anyhow::Result<Harness> {
    let model = |alias: &str| {
        settings
            .models
            .get(alias)
            .map(|model| model.settings(alias))
            .with_context(|| format!("there is no [models.{alias}]"))
    };
    let rubric = match &agent.rubric {
        Some(rubric) => Some(Rubric {
            skip_judge_on_failure: rubric.judge.skip_on_failure,
            judge_model: agent.judge().map(model).transpose()?,
            judge_prompt: grade::system_prompt(rubric.judge.instructions.as_deref()),
            criteria: rubric.criteria.clone(),
        }),
        None => None,
    };
    let named = |reach| {
        agent
            .tools
            .iter()
            .filter(|tool| tools::reach(**tool) == reach)
            .map(|tool| tools::spec(*tool).name)
            .collect()
    };
    Ok(Harness {
        agent: agent.name.clone(),
        engine: agent.engine.clone(),
        model: agent.model.as_deref().map(model).transpose()?,
        fallback: agent.fallback.as_deref().map(model).transpose()?,
        system: agent::system_prompt(agent),
        tools: agent.tools.iter().copied().map(tools::spec).collect(),
        effectful_tools: named(Reach::Anywhere),
        outside_tools: named(Reach::Sources),
        sources: agent.sources.clone(),
        workplace: agent.workplace.clone(),
        rubric,
        policy: agent.policy,
        max_attempts: agent.max_attempts,
        limits: agent.limits,
    })
}
