//! Everything about an agent that shapes a run. It is stored under its hash before the run starts, and the
//! run keeps it whatever happens to the agent's folder.

mod base_url;
mod channel;
mod commands;
mod criterion;
mod duration;
mod engine;
mod extensions;
mod host;
mod limits;
mod model;
mod pattern;
mod people;
mod program;
mod repo_settings;
mod rubric;
mod sources;
mod template;
mod tools;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

pub use base_url::BaseUrl;
pub use channel::{Channel, is_slack_id};
pub use commands::{Commands, Grants, Privilege, Setup, Unlisted};
pub use criterion::{Category, Check, Command, Criterion, Links, Measure, When};
pub use duration::{DAY, positive_duration};
pub use engine::{Engine, EngineInput};
pub use extensions::{CustomTool, Extensions, Hook, McpServer, McpTool, Point};
pub use host::HostRule;
pub use limits::{Budget, Dollars, Limits};
pub use model::{Api, MaxTokensField, ModelSettings, Price};
pub use pattern::{Argv, Globs, Pattern, RepoPath};
pub use people::{Approvals, Approver, FollowUp, MemoryScope, OnTimeout};
pub use repo_settings::{REPOSITORY_FILE, RepoCheck, RepoSettings};
pub use rubric::{Convene, OnSplit, Rubric};
use serde::{Deserialize, Serialize};
pub use sources::Sources;
pub use template::Template;
pub use tools::{Reach, ToolName};
pub use workspace::{Author, OnUnmet, Publish, Repo, WorkspaceConfig};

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
    pub workplace: WorkspaceConfig,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub description: String,
    pub body: String,
    /// Its other text files, by path.
    pub files: BTreeMap<String, String>,
}

/// By path from the agent's folder.
pub type Texts = BTreeMap<String, String>;

impl Harness {
    /// The harness of the sub-agent with this name. A sub-agent that has none of its own uses its parent's.
    pub fn for_subagent(&self, name: &str) -> &Self {
        self.subagents
            .get(name)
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
