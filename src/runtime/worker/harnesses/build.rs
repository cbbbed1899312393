//! Builds an agent's harness from its folder and its promotions.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Context;
use ratchetd_core::conversation::ToolSpec;
use ratchetd_core::harness::{Harness, ModelSettings, Point, Reach, Rubric, Subagent, ToolName};
use ratchetd_core::text::suggest;
use ratchetd_core::trial::Promotions;

use crate::config::{self, Agent, Config, Settings};
use crate::store::{Error, Store};
use crate::{agent, grade, tools};

/// A sub-agent's sub-agent has no sub-agents of its own.
const MAX_SUBAGENT_DEPTH: usize = 2;

/// The current version of each agent, which is its folder with the promotions laid over it.
pub struct AgentVersions<'c> {
    pub config: &'c Config,
    agents: BTreeMap<&'c str, Cow<'c, Agent>>,
    /// This has a warning for each promotion that is not in use because it conflicts with a person's edit.
    pub displaced: Vec<String>,
}

impl<'c> AgentVersions<'c> {
    pub fn new(config: &'c Config, promotions: &Promotions) -> Self {
        let mut agents = BTreeMap::new();
        let mut displaced = Vec::new();
        for (name, folder) in &config.agents {
            let (texts, mut conflicting) = promotions.over(name, &folder.texts, config.read_at);
            let mut agent = Cow::Borrowed(folder);
            let files = texts.keys().chain(folder.texts.keys());
            for file in files.filter(|file| texts.get(*file) != folder.texts.get(*file)) {
                let text = texts.get(file).map_or("", String::as_str);
                match Agent::clone(&agent).reworded(file, text, &config.settings) {
                    Ok(reworded) => agent = Cow::Owned(reworded),
                    Err(_) => conflicting.push(file.clone()),
                }
            }
            conflicting.dedup();
            for file in conflicting {
                displaced.push(format!(
                    "A promotion of {name}'s {file} is not in use, because the folder has changed in the same place. \
                     To keep the folder's: `ratchetd harness save {name}`"
                ));
            }
            agents.insert(name.as_str(), agent);
        }
        Self {
            config,
            agents,
            displaced,
        }
    }

    pub async fn read(config: &'c Config, store: &Store) -> Result<Self, Error> {
        let promotions = store.proposals().promotions().await?;
        Ok(Self::new(config, &promotions.value))
    }

    pub fn agent(&self, name: &str) -> anyhow::Result<&Agent> {
        let folder = self.config.agent(name)?;
        Ok(&self.agents[folder.name.as_str()])
    }

    pub fn harness(&self, agent: &Agent) -> anyhow::Result<Harness> {
        self.build(agent, None, 0)
    }

    /// Builds the harness of an agent that is `depth` levels below the run's own.
    fn build(
        &self,
        agent: &Agent,
        parent: Option<Parent<'_>>,
        depth: usize,
    ) -> anyhow::Result<Harness> {
        let mut subagents = Vec::new();
        if depth < MAX_SUBAGENT_DEPTH {
            for name in &agent.subagents {
                subagents.push(self.agent(name)?);
            }
        }
        let mut harness = own_harness(agent, &subagents, depth > 0, &self.config.settings)?;
        if let Some(parent) = parent {
            inherit(&mut harness, parent.harness, parent.shares_files);
        }
        add_implied_file_tools(&mut harness);
        let sandbox = &self.config.settings.sandbox;
        let is_confined = !sandbox.is_off && sandbox.wrapper.is_empty();
        harness.system += &agent::ground_rules(&harness, depth > 0, is_confined);
        for child in subagents {
            let shares_files = agent.shares_files_with(child);
            let parent = Parent {
                harness: &harness,
                shares_files,
            };
            let subagent = Subagent {
                harness: self.build(child, Some(parent), depth + 1)?,
                shares_files,
            };
            harness.subagents.insert(child.name.clone(), subagent);
        }
        Ok(harness)
    }
}

/// The agent that hands tasks to a sub-agent.
struct Parent<'a> {
    harness: &'a Harness,
    shares_files: bool,
}

/// Returns the settings of the model that the configuration calls `alias`.
pub fn model(alias: &str, settings: &Settings) -> anyhow::Result<ModelSettings> {
    let model = settings.models.get(alias);
    let model = model.with_context(|| {
        let suggestion = suggest(alias, settings.models.keys().map(String::as_str));
        format!("there is no [models.{alias}]; {suggestion}")
    })?;
    Ok(model.settings(alias))
}

fn optional_model(
    alias: Option<&str>,
    settings: &Settings,
) -> anyhow::Result<Option<ModelSettings>> {
    alias.map(|alias| model(alias, settings)).transpose()
}

/// Builds a harness that has inherited nothing yet, and does not hold the harnesses of its sub-agents.
fn own_harness(
    agent: &Agent,
    subagents: &[&Agent],
    is_subagent: bool,
    settings: &Settings,
) -> anyhow::Result<Harness> {
    let mut built_in = agent.tools.clone();
    if subagents.is_empty() {
        built_in.retain(|tool| *tool != ToolName::Task);
    }
    if is_subagent {
        built_in.retain(|tool| *tool != ToolName::UpdateState);
    }
    Ok(Harness {
        agent: agent.name.clone(),
        engine: agent.engine.clone(),
        engine_model: optional_model(agent.engine_model(), settings)?,
        model: optional_model(agent.model.as_deref(), settings)?,
        fallback: optional_model(agent.fallback.as_deref(), settings)?,
        system: agent::system_prompt(agent, subagents, is_subagent),
        tools: tool_specs(agent, &built_in),
        reaches: tool_reaches(agent, &built_in),
        sources: agent.sources.clone(),
        workspace_config: agent.workspace_config.clone(),
        rubric: rubric(agent, settings)?,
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
        other_forge_commands: agent.on.other_forge_commands(),
        texts: agent.texts.clone(),
    })
}

fn tool_specs(agent: &Agent, built_in: &[ToolName]) -> Vec<ToolSpec> {
    let mut specs: Vec<_> = built_in.iter().copied().map(tools::spec).collect();
    let custom = &agent.extensions.custom_tools;
    specs.extend(custom.iter().map(tools::custom::spec));
    for spec in &mut specs {
        if let Some(description) = agent.descriptions.get(&spec.name) {
            spec.description.clone_from(description);
        }
    }
    specs
}

fn tool_reaches(agent: &Agent, built_in: &[ToolName]) -> BTreeMap<String, Reach> {
    let mut reaches = BTreeMap::new();
    for tool in built_in {
        reaches.insert(tool.name(), tool.reach());
    }
    for (name, has_effects) in agent.extensions.tools() {
        let reach = if has_effects {
            Reach::Anywhere
        } else {
            Reach::Sources
        };
        reaches.insert(name, reach);
    }
    reaches
}

/// Lets an agent that can empty a file delete it, and one that can also create files move them.
///
/// This must be no way past what guards the listed tools. So the new tools get the same gate, and are left out if a
/// hook watches the listed ones, since it may not know the new ones.
fn add_implied_file_tools(harness: &mut Harness) {
    let implying = [ToolName::EditFile.name(), ToolName::WriteFile.name()];
    let is_hooked = implying.iter().any(|name| {
        let hooks_at = |point| harness.extensions.hooks_at(point, Some(name)).count();
        hooks_at(Point::BeforeTool) + hooks_at(Point::AfterTool) > 0
    });
    if is_hooked {
        return;
    }
    let is_gated = implying
        .iter()
        .any(|name| harness.approvals.tools.contains(name));
    let can_create = harness.has_tool(ToolName::WriteFile);
    let can_empty = can_create || harness.has_tool(ToolName::EditFile);
    for (tool, is_implied) in [
        (ToolName::DeleteFile, can_empty),
        (ToolName::MoveFile, can_create),
    ] {
        if is_implied && !harness.has_tool(tool) {
            harness.tools.push(tools::spec(tool));
            harness.reaches.insert(tool.name(), tool.reach());
            harness
                .approvals
                .tools
                .extend(is_gated.then(|| tool.name()));
        }
    }
}

fn rubric(agent: &Agent, settings: &Settings) -> anyhow::Result<Option<Rubric>> {
    let Some(config::Rubric { judge, criteria }) = &agent.rubric else {
        return Ok(None);
    };
    let panel = judge.panel.iter().map(|alias| model(alias, settings));
    Ok(Some(Rubric {
        skip_judge_on_failure: judge.skip_on_failure,
        judge_model: optional_model(agent.judge(), settings)?,
        judge_prompt: grade::system_prompt(judge.instructions.as_deref()),
        panel: panel.collect::<Result<_, _>>()?,
        convene: judge.convene,
        on_split: judge.on_split,
        criteria: criteria.clone(),
    }))
}

/// Handing a task to a sub-agent must not be a way past the parent's gates and hooks.
fn inherit(child: &mut Harness, parent: &Harness, shares_files: bool) {
    let own = std::mem::replace(&mut child.approvals, parent.approvals.clone());
    child.approvals.tools.extend(own.tools);
    child.approvals.commands.extend(own.commands);
    if child.approvals.approvers.is_empty() {
        child.approvals.approvers = own.approvers;
        child.approvals.not_requester = own.not_requester;
    }
    let hooks = parent.extensions.hooks.iter();
    let around_calls = hooks.filter(|hook| !matches!(hook.on, Point::BeforeRun | Point::AfterRun));
    child.extensions.hooks.splice(..0, around_calls.cloned());
    child.limits = child.limits.under(parent.limits);
    child.forge_command.clone_from(&parent.forge_command);
    child
        .other_forge_commands
        .clone_from(&parent.other_forge_commands);
    if shares_files {
        child.workspace_config = parent.workspace_config.clone();
    }
}
