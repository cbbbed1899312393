//! Builds each agent's harness from its folder, and finds the one that a run began with.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use chrono::Utc;
use ratchetd_core::conversation::ToolSpec;
use ratchetd_core::harness::{
    Check, Criterion, Harness, Limits, ModelSettings, Point, Reach, Rubric, Subagent, ToolName,
};
use ratchetd_core::id::HarnessId;
use ratchetd_core::run::Run;
use ratchetd_core::trial::{Promotions, Version};
use tokio::sync::Mutex;

use crate::config::{self, Agent, Config, Settings};
use crate::store::{Error, Store};
use crate::{agent, grade, tools};

/// A sub-agent's sub-agent has none.
const DEEPEST: usize = 2;

/// The agents as they work: their folders, with the promotions laid over them.
pub struct AgentVersions<'c> {
    pub config: &'c Config,
    agents: BTreeMap<&'c str, Cow<'c, Agent>>,
    /// Each promotion that gives way to a person's edit, in words.
    pub displaced: Vec<String>,
}

impl<'c> AgentVersions<'c> {
    pub fn new(config: &'c Config, promotions: &Promotions) -> Self {
        let mut edition = Self {
            config,
            agents: BTreeMap::new(),
            displaced: Vec::new(),
        };
        for (name, folder) in &config.agents {
            let (mut agent, (texts, mut displaced)) = (
                Cow::Borrowed(folder),
                promotions.over(name, &folder.texts, config.read_at),
            );
            for file in texts
                .keys()
                .chain(folder.texts.keys())
                .filter(|file| texts.get(*file) != folder.texts.get(*file))
            {
                let text = texts.get(file).map_or("", String::as_str);
                match Agent::clone(&agent).reworded(file, text, &config.settings) {
                    Ok(reworded) => agent = Cow::Owned(reworded),
                    Err(_) => displaced.push(file.clone()),
                }
            }
            displaced.dedup();
            edition.displaced.extend(displaced.iter().map(|file| {
                format!("A promotion of {name}'s {file} is not in use, because the folder has changed in the same place. To keep the folder's: `ratchetd harness save {name}`")
            }));
            edition.agents.insert(name, agent);
        }
        edition
    }

    pub async fn read(config: &'c Config, store: &Store) -> Result<Self, Error> {
        Ok(Self::new(
            config,
            &store.proposals().promotions().await?.value,
        ))
    }

    pub fn agent(&self, name: &str) -> anyhow::Result<&Agent> {
        self.config
            .agent(name)
            .map(|agent| &*self.agents[agent.name.as_str()])
    }

    pub fn harness(&self, agent: &Agent) -> anyhow::Result<Harness> {
        build(agent, self, None, 0)
    }
}

type Built = BTreeMap<String, (HarnessId, Arc<Harness>)>;

/// Those that a worker starts its runs with.
pub struct Harnesses {
    config: Arc<Config>,
    pub agents: Vec<String>,
    /// With the sequence of the promotions that they have.
    current: Mutex<Option<(u64, Arc<Built>)>>,
}

impl Harnesses {
    pub fn new(config: Arc<Config>, agents: Vec<String>) -> Self {
        Self {
            config,
            agents,
            current: Mutex::default(),
        }
    }

    /// As the folder has it. No promotion changes limits.
    pub fn limits(&self, agent: &str) -> Option<&Limits> {
        self.config.agents.get(agent).map(|agent| &agent.limits)
    }

    /// With every promotion that is stored by now. Each is in the store before any run can name it.
    pub async fn current(&self, store: &Store) -> Result<Arc<Built>, Error> {
        let newest = store.proposals().promotions_sequence().await?;
        let mut current = self.current.lock().await;
        if let Some((_, built)) = current.as_ref().filter(|(sequence, _)| *sequence >= newest) {
            return Ok(built.clone());
        }
        let (promotions, mut built) = (store.proposals().promotions().await?, Built::new());
        let edition = AgentVersions::new(&self.config, &promotions.value);
        for name in &self.agents {
            let harness = edition.agent(name).and_then(|agent| edition.harness(agent));
            let harness = harness.map_err(|error| Error::Damaged(format!("{error:#}")))?;
            built.insert(
                name.clone(),
                (store.harnesses().save(&harness).await?, Arc::new(harness)),
            );
        }
        Ok(current
            .insert((promotions.sequence, Arc::new(built)))
            .1
            .clone())
    }

    pub async fn current_id(&self, store: &Store, agent: &str) -> Result<HarnessId, Error> {
        let misplaced =
            || Error::Damaged(format!("a request for {agent} is in another agent's queue"));
        self.current(store)
            .await?
            .get(agent)
            .map(|(id, _)| id.clone())
            .ok_or_else(misplaced)
    }

    pub async fn of(&self, store: &Store, run: &Run) -> Result<Arc<Harness>, Error> {
        let id = run
            .harness
            .as_ref()
            .ok_or_else(|| Error::Damaged(format!("run {} has no start in its journal", run.id)))?;
        let known = self
            .current
            .lock()
            .await
            .as_ref()
            .and_then(|(_, built)| built.get(run.request.agent()).cloned());
        match known {
            Some((current, harness)) if current == *id => Ok(harness),
            _ => store.harnesses().get(id).await.map(Arc::new),
        }
    }

    /// Records what a daemon starts with, and ends the promotions that its folders now have.
    pub async fn announce(&self, store: &Store) -> Result<(), Error> {
        let Config {
            agents, read_at, ..
        } = &*self.config;
        store
            .proposals()
            .update_promotions(|all| {
                agents
                    .values()
                    .for_each(|it| all.mark_landed(&it.name, &it.texts, *read_at))
            })
            .await?;
        for (agent, (harness, _)) in self.current(store).await?.iter() {
            let (harness, cause) = (harness.clone(), Version::FOLDER.to_owned());
            store
                .harnesses()
                .log_version(
                    agent,
                    &Version {
                        harness,
                        at: Utc::now(),
                        cause,
                        proposal: None,
                        by: None,
                    },
                )
                .await?;
        }
        Ok(())
    }
}

/// With the criteria that people have set for the run's thread. They can only add.
pub fn with_goal(harness: &Arc<Harness>, run: &Run) -> Arc<Harness> {
    if run.thread_goal.criteria.is_empty() {
        return harness.clone();
    }
    let mut harness = Harness::clone(harness);
    let rubric = harness.rubric.get_or_insert_with(|| Rubric {
        judge_prompt: grade::system_prompt(None),
        ..Rubric::default()
    });
    let criterion = |(number, text): (u32, &String)| {
        Criterion::plain(
            format!("{}{number}", Criterion::GOAL),
            Check::Judge(text.clone()),
        )
    };
    rubric
        .criteria
        .extend((1..).zip(&run.thread_goal.criteria).map(criterion));
    Arc::new(harness)
}

pub fn model(alias: &str, settings: &Settings) -> anyhow::Result<ModelSettings> {
    settings
        .models
        .get(alias)
        .map(|model| model.settings(alias))
        .with_context(|| format!("there is no [models.{alias}]"))
}

fn rubric(agent: &Agent, settings: &Settings) -> anyhow::Result<Option<Rubric>> {
    let Some(config::Rubric { judge, criteria }) = &agent.rubric else {
        return Ok(None);
    };
    Ok(Some(Rubric {
        skip_judge_on_failure: judge.skip_on_failure,
        judge_model: agent
            .judge()
            .map(|alias| model(alias, settings))
            .transpose()?,
        judge_prompt: grade::system_prompt(judge.instructions.as_deref()),
        panel: judge
            .panel
            .iter()
            .map(|alias| model(alias, settings))
            .collect::<Result<_, _>>()?,
        convene: judge.convene,
        on_split: judge.on_split,
        criteria: criteria.clone(),
    }))
}

/// `parent` is given for a sub-agent, with whether they share their files. It is at `depth` below the run's agent.
fn build(
    agent: &Agent,
    edition: &AgentVersions<'_>,
    parent: Option<(&Harness, bool)>,
    depth: usize,
) -> anyhow::Result<Harness> {
    let config = edition.config;
    let helpers: Vec<_> = agent
        .subagents
        .iter()
        .filter(|_| depth < DEEPEST)
        .map(|name| edition.agent(name))
        .collect::<Result<_, _>>()?;
    let mut built_in = agent.tools.clone();
    built_in.retain(|tool| {
        !(*tool == ToolName::Task && helpers.is_empty()
            || *tool == ToolName::UpdateState && depth > 0)
    });
    let specs = built_in.iter().copied().map(tools::spec).chain(
        agent
            .extensions
            .custom_tools
            .iter()
            .map(tools::custom::spec),
    );
    let described = |spec: ToolSpec| ToolSpec {
        description: agent
            .descriptions
            .get(&spec.name)
            .cloned()
            .unwrap_or(spec.description),
        ..spec
    };
    let added = agent.extensions.tools().map(|(name, has_effects)| {
        (
            name,
            if has_effects {
                Reach::Anywhere
            } else {
                Reach::Sources
            },
        )
    });
    let mut harness = Harness {
        agent: agent.name.clone(),
        engine: agent.engine.clone(),
        model: agent
            .model
            .as_deref()
            .map(|alias| model(alias, &config.settings))
            .transpose()?,
        fallback: agent
            .fallback
            .as_deref()
            .map(|alias| model(alias, &config.settings))
            .transpose()?,
        system: agent::system_prompt(agent, &helpers, depth > 0),
        tools: specs.map(described).collect(),
        reaches: built_in
            .iter()
            .map(|tool| (tool.name(), tool.reach()))
            .chain(added)
            .collect(),
        sources: agent.sources.clone(),
        workspace_config: agent.workspace_config.clone(),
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
        forge_command: agent.on.forge_command().map(str::to_owned),
        texts: agent.texts.clone(),
    };
    if let Some((parent, shares_files)) = parent {
        inherit(&mut harness, parent, shares_files);
    }
    for helper in helpers {
        let shares_files = agent.shares_files_with(helper);
        let its = build(helper, edition, Some((&harness, shares_files)), depth + 1)?;
        harness.subagents.insert(
            helper.name.clone(),
            Subagent {
                harness: its,
                shares_files,
            },
        );
    }
    Ok(harness)
}

/// Handing a task on must get nothing past the parent's gates and hooks.
fn inherit(child: &mut Harness, parent: &Harness, shares_files: bool) {
    let own = std::mem::replace(&mut child.approvals, parent.approvals.clone());
    child.approvals.tools.extend(own.tools);
    child.approvals.commands.extend(own.commands);
    if child.approvals.approvers.is_empty() {
        (child.approvals.approvers, child.approvals.not_requester) =
            (own.approvers, own.not_requester);
    }
    let around_calls = parent
        .extensions
        .hooks
        .iter()
        .filter(|hook| !matches!(hook.on, Point::BeforeRun | Point::AfterRun));
    child.extensions.hooks.splice(..0, around_calls.cloned());
    child.limits = child.limits.under(parent.limits);
    child.forge_command.clone_from(&parent.forge_command);
    if shares_files {
        child.workspace_config = parent.workspace_config.clone();
    }
}
