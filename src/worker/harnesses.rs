//! Builds each agent's harness from its folder, and finds the one that a run began with.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use crate::config::{self, Agent, Check, Config, Criterion, ModelSettings, Point, Reach, Settings, ToolName};
use crate::conversation::ToolSpec;
use crate::id::HarnessId;
use crate::run::{Harness, Rubric, Run, Subagent};
use crate::store::{Error, Store};
use crate::{agent, grade, tools};

/// A sub-agent's sub-agent has none.
const DEEPEST: usize = 2;

pub struct Harnesses {
    pub current: BTreeMap<String, (HarnessId, Arc<Harness>)>,
}

impl Harnesses {
    /// Each is in the store before any run can name it.
    pub async fn store(store: &Store, config: &Config, agents: &[&Agent]) -> anyhow::Result<Self> {
        let mut current = BTreeMap::new();
        for agent in agents {
            let harness = build(agent, config, None, 0)?;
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

/// With the criteria that people have set for the run's thread. They can only add.
pub fn with_goal<'h>(harness: &'h Harness, run: &Run) -> Cow<'h, Harness> {
    if run.goal.is_empty() {
        return Cow::Borrowed(harness);
    }
    let mut harness = harness.clone();
    let rubric = harness
        .rubric
        .get_or_insert_with(|| Rubric { judge_prompt: grade::system_prompt(None), ..Rubric::default() });
    let criterion = |(number, text): (u32, &String)| {
        Criterion::plain(format!("{}{number}", Criterion::GOAL), Check::Judge(text.clone()))
    };
    rubric.criteria.extend((1..).zip(&run.goal).map(criterion));
    Cow::Owned(harness)
}

fn model(alias: &str, settings: &Settings) -> anyhow::Result<ModelSettings> {
    settings
        .models
        .get(alias)
        .map(|model| model.settings(alias))
        .with_context(|| format!("there is no [models.{alias}]"))
}

fn rubric(agent: &Agent, settings: &Settings) -> anyhow::Result<Option<Rubric>> {
    let Some(config::Rubric { judge, criteria }) = &agent.rubric else { return Ok(None) };
    Ok(Some(Rubric {
        skip_judge_on_failure: judge.skip_on_failure,
        judge_model: agent.judge().map(|alias| model(alias, settings)).transpose()?,
        judge_prompt: grade::system_prompt(judge.instructions.as_deref()),
        panel: judge.panel.iter().map(|alias| model(alias, settings)).collect::<Result<_, _>>()?,
        convene: judge.convene,
        on_split: judge.on_split,
        criteria: criteria.clone(),
    }))
}

/// `parent` is given for a sub-agent, with whether they share their files. It is at `depth` below the run's agent.
fn build(
    agent: &Agent,
    config: &Config,
    parent: Option<(&Harness, bool)>,
    depth: usize,
) -> anyhow::Result<Harness> {
    let helpers: Vec<_> = agent
        .subagents
        .iter()
        .filter(|_| depth < DEEPEST)
        .map(|name| config.agent(name))
        .collect::<Result<_, _>>()?;
    let mut built_in = agent.tools.clone();
    built_in.retain(|tool| {
        !(*tool == ToolName::Task && helpers.is_empty() || *tool == ToolName::UpdateState && depth > 0)
    });
    let specs = built_in
        .iter()
        .copied()
        .map(tools::spec)
        .chain(agent.extensions.custom_tools.iter().map(tools::custom::spec));
    let described = |spec: ToolSpec| ToolSpec {
        description: agent.descriptions.get(&spec.name).cloned().unwrap_or(spec.description),
        ..spec
    };
    let added = agent
        .extensions
        .tools()
        .map(|(name, has_effects)| (name, if has_effects { Reach::Anywhere } else { Reach::Sources }));
    let mut harness = Harness {
        agent: agent.name.clone(),
        engine: agent.engine.clone(),
        model: agent.model.as_deref().map(|alias| model(alias, &config.settings)).transpose()?,
        fallback: agent.fallback.as_deref().map(|alias| model(alias, &config.settings)).transpose()?,
        system: agent::system_prompt(agent, &helpers, depth > 0),
        tools: specs.map(described).collect(),
        reaches: built_in.iter().map(|tool| (tool.name(), tool.reach())).chain(added).collect(),
        sources: agent.sources.clone(),
        workplace: agent.workplace.clone(),
        rubric: rubric(agent, &config.settings)?,
        policy: agent.policy,
        max_attempts: agent.max_attempts,
        limits: agent.limits,
        extensions: agent.extensions.clone(),
        descriptions: agent.descriptions.clone(),
        skills: agent.skills.clone(),
        subagents: BTreeMap::new(),
        memory: agent.memory.clone(),
        approvals: agent.approvals.clone(),
        follow_up: agent.follow_up,
        progress_after: agent.progress_after,
        github_command: agent.on.github.first().map(|trigger| trigger.command.trim().to_owned()),
    };
    if let Some((parent, shares_files)) = parent {
        inherit(&mut harness, parent, shares_files);
    }
    for helper in helpers {
        let shares_files = agent.shares_files_with(helper);
        let its = build(helper, config, Some((&harness, shares_files)), depth + 1)?;
        harness.subagents.insert(helper.name.clone(), Subagent { harness: its, shares_files });
    }
    Ok(harness)
}

/// Handing a task on must get nothing past the parent's gates and hooks.
fn inherit(child: &mut Harness, parent: &Harness, shares_files: bool) {
    let own = std::mem::replace(&mut child.approvals, parent.approvals.clone());
    child.approvals.tools.extend(own.tools);
    child.approvals.commands.extend(own.commands);
    if child.approvals.approvers.is_empty() {
        (child.approvals.approvers, child.approvals.not_requester) = (own.approvers, own.not_requester);
    }
    let around_calls =
        parent.extensions.hooks.iter().filter(|hook| !matches!(hook.on, Point::BeforeRun | Point::AfterRun));
    child.extensions.hooks.splice(..0, around_calls.cloned());
    child.github_command.clone_from(&parent.github_command);
    if shares_files {
        child.workplace = parent.workplace.clone();
    }
}
