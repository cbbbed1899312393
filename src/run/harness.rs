//! Everything about an agent that shapes a run. It is stored under its hash before the run starts, and the
//! run keeps it whatever happens to the agent's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Run;
use crate::config::{
    Approvals, Convene, Criterion, Engine, Extensions, FollowUp, Limits, MemoryScope,
    ModelSettings, OnSplit, Reach, Skill, Sources, Texts, ToolName, Workplace,
};
use crate::controller::Policy;
use crate::conversation::ToolSpec;
use crate::id::HarnessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harness {
    pub agent: String,
    pub engine: Option<Engine>,
    /// Only an agent with an engine can be without one.
    pub model: Option<ModelSettings>,
    pub fallback: Option<ModelSettings>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// By name, for MCP servers' tools too.
    pub reaches: BTreeMap<String, Reach>,
    pub sources: Sources,
    pub workplace: Workplace,
    pub rubric: Option<Rubric>,
    pub policy: Policy,
    pub max_attempts: NonZeroU32,
    pub limits: Limits,
    pub extensions: Extensions,
    /// For MCP servers' tools, which are not known until a run asks.
    pub descriptions: BTreeMap<String, String>,
    pub skills: BTreeMap<String, Skill>,
    pub subagents: BTreeMap<String, Subagent>,
    pub memory: Vec<MemoryScope>,
    pub approvals: Approvals,
    pub follow_up: FollowUp,
    pub progress_after: Duration,
    /// What starts a request on GitHub.
    pub github_command: Option<String>,
    /// The files that its words came from.
    pub texts: Texts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub harness: Harness,
    pub shares_files: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rubric {
    pub judge_model: Option<ModelSettings>,
    pub judge_prompt: String,
    pub skip_judge_on_failure: bool,
    pub panel: Vec<ModelSettings>,
    pub convene: Convene,
    pub on_split: OnSplit,
    pub criteria: Vec<Criterion>,
}

impl Harness {
    /// That of `child`, which is a sub-agent of a run with this one.
    pub fn of(&self, child: &Run) -> &Self {
        self.subagents
            .get(&child.agent)
            .map_or(self, |subagent| &subagent.harness)
    }

    /// The repository's checks that its criteria name, and its sub-agents'.
    pub fn check_names(&self) -> BTreeSet<String> {
        let criteria = self.rubric.iter().flat_map(|rubric| &rubric.criteria);
        let mut names = Criterion::check_names(criteria);
        for subagent in self.subagents.values() {
            names.extend(subagent.harness.check_names());
        }
        names
    }

    pub fn has_tool(&self, tool: ToolName) -> bool {
        self.reaches.contains_key(&tool.name())
    }

    /// Whether it has anything to do with a repository's files.
    pub fn works_on_files(&self) -> bool {
        self.engine.is_some()
            || self.has_tool(ToolName::RunCmd)
            || self
                .reaches
                .values()
                .any(|reach| *reach == Reach::Workspace)
    }

    /// Whether it, or a sub-agent, can write memory that other threads see.
    pub fn shares_memory(&self) -> bool {
        self.memory
            .iter()
            .any(|scope| *scope != MemoryScope::Thread)
            || self.subagents.values().any(|it| it.harness.shares_memory())
    }

    pub fn only_reads(&self) -> bool {
        self.engine.is_none()
            && !self.has_tool(ToolName::EditFile)
            && !self.has_tool(ToolName::WriteFile)
            && !self.reaches.values().any(|reach| *reach == Reach::Anywhere)
            && self
                .subagents
                .values()
                .all(|subagent| subagent.harness.only_reads())
    }

    pub fn id(&self) -> Result<HarnessId, serde_json::Error> {
        serde_json::to_string(self).map(|json| HarnessId::of(&json))
    }
}
