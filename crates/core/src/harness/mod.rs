//! The harness: everything about an agent that shapes a run, in the form in which it is stored.
//!
//! It is stored under its hash before a run starts, and the run keeps it whatever happens to the agent's folder.
//! The hash covers the JSON, so the stored names and the order of fields must not change.
//!
//! A type here that derives `JsonSchema` is also parsed straight from the configuration, and its doc comments are
//! shown to operators.

mod approvals;
mod argv;
mod base_url;
mod channel;
mod commands;
mod criterion;
mod duration;
mod engine;
mod engine_gates;
mod extensions;
mod grants;
mod host;
pub mod known_engines;
mod limits;
mod model;
mod pattern;
mod price;
mod repo_path;
mod repo_settings;
mod rubric;
mod script;
mod sources;
mod template;
mod tools;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::approvals::{Approvals, Approver, OnTimeout};
pub use self::argv::Argv;
pub use self::base_url::BaseUrl;
pub use self::channel::{Channel, is_slack_id};
pub use self::commands::{Commands, Privilege, Setup};
pub use self::criterion::{Category, Check, Command, Criterion, Links, Measure, When};
pub use self::duration::{DAY, positive_duration};
pub use self::engine::{Engine, EngineInput, EngineProtocol};
pub use self::engine_gates::EngineRequest;
pub use self::extensions::{CustomTool, Extensions, Hook, McpServer, McpTool, Point};
pub use self::grants::{Grants, Unlisted};
pub use self::host::HostRule;
pub use self::limits::{Budget, Dollars, Limits};
pub use self::model::{Api, Cloud, Effort, MaxTokensField, ModelSettings};
pub use self::pattern::{Globs, Pattern};
pub use self::price::Price;
pub use self::repo_path::RepoPath;
pub use self::repo_settings::{REPOSITORY_FILE, RepoCheck, RepoSettings};
pub use self::rubric::{Convene, OnSplit, Rubric};
pub use self::script::command_as_list;
pub use self::sources::Sources;
pub use self::template::Template;
pub use self::tools::{Reach, ToolName};
pub use self::workspace::{Author, OnUnmet, Publish, Repo, WorkspaceConfig};
use crate::controller::Policy;
use crate::conversation::ToolSpec;
use crate::event::Service;
use crate::id::HarnessId;

/// The name of the check that runs a project's tests.
pub const TESTS: &str = "tests";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harness {
    pub agent: String,
    pub engine: Option<Engine>,
    /// The model that the engine calls through the gateway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine_model: Option<ModelSettings>,
    /// It is `None` only for an agent that has an engine.
    pub model: Option<ModelSettings>,
    pub fallback: Option<ModelSettings>,
    /// The system prompt.
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// How far each tool reaches, by name. It covers MCP servers' tools too.
    pub reaches: BTreeMap<String, Reach>,
    pub sources: Sources,
    #[serde(rename = "workplace")]
    pub workspace_config: WorkspaceConfig,
    pub rubric: Option<Rubric>,
    pub policy: Policy,
    pub max_attempts: NonZeroU32,
    pub limits: Limits,
    pub extensions: Extensions,
    /// The operator's descriptions of MCP servers' tools, whose own are not known until a run asks.
    pub descriptions: BTreeMap<String, String>,
    pub skills: BTreeMap<String, Skill>,
    pub subagents: BTreeMap<String, Subagent>,
    pub memory: Vec<MemoryScope>,
    pub approvals: Approvals,
    pub follow_up: FollowUp,
    pub progress_after: Duration,
    /// The command that starts a request in a comment on a forge, such as `/ratchet`.
    #[serde(rename = "github_command")]
    pub forge_command: Option<String>,
    /// The command on each forge where it is not `forge_command`, by the forge's ID.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_forge_commands: BTreeMap<String, String>,
    /// The files that the prompt, the descriptions, the skills and the rubric came from.
    pub texts: Texts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub harness: Harness,
    /// Whether it works on its parent's files, and not in a repository of its own.
    pub shares_files: bool,
}

/// Instructions that the model reads when it needs them. Until then it sees only the description.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub description: String,
    pub body: String,
    /// The skill's other text files, by path.
    pub files: BTreeMap<String, String>,
}

/// The text of files, by their path from the agent's folder.
pub type Texts = BTreeMap<String, String>;

/// What happens to the requester's next message while a run is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FollowUp {
    #[default]
    Steer,
    Queue,
}

/// What a memory belongs to, in addition to its agent.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum MemoryScope {
    Thread,
    Person,
    Channel,
    Repository,
}

impl Harness {
    /// Returns the harness of the sub-agent with this name, or this harness if it has no such sub-agent.
    pub fn for_subagent(&self, name: &str) -> &Self {
        self.subagents
            .get(name)
            .map_or(self, |subagent| &subagent.harness)
    }

    /// Collects the names of the repository's checks that its criteria, or its sub-agents', refer to.
    pub fn check_names(&self) -> BTreeSet<String> {
        let criteria = self.rubric.iter().flat_map(|rubric| &rubric.criteria);
        let mut names = Criterion::check_names(criteria);
        if self.is_reviewer() {
            names.insert(TESTS.to_owned());
        }
        for subagent in self.subagents.values() {
            names.extend(subagent.harness.check_names());
        }
        names
    }

    /// Returns the command that starts a request in a comment on `forge`.
    pub fn command_on(&self, forge: Service) -> Option<&String> {
        let own = self.other_forge_commands.get(forge.id);
        own.or(self.forge_command.as_ref())
    }

    pub fn has_tool(&self, tool: ToolName) -> bool {
        self.reaches.contains_key(&tool.name())
    }

    pub fn engine_model(&self) -> Option<&ModelSettings> {
        self.engine_model.as_ref()
    }

    /// Whether it has an engine that speaks the Agent Client Protocol.
    pub fn speaks_acp(&self) -> bool {
        self.engine.as_ref().is_some_and(Engine::speaks_acp)
    }

    /// Replaces the model that does the agent's work.
    pub fn replace_model(&mut self, model: ModelSettings) {
        match &mut self.engine {
            Some(engine) if engine.model.is_some() => {
                engine.model = Some(model.alias.clone());
                self.engine_model = Some(model);
            }
            Some(_) | None => self.model = Some(model),
        }
    }

    /// Whether its answer is a review. A reviewer never pushes.
    pub fn is_reviewer(&self) -> bool {
        self.has_tool(ToolName::ReportFinding)
    }

    /// Whether the agent reads or changes a repository's files.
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
            || self
                .subagents
                .values()
                .any(|subagent| subagent.harness.shares_memory())
    }

    /// Whether neither the agent nor any sub-agent can change a file or have an effect outside.
    pub fn only_reads(&self) -> bool {
        self.engine.is_none()
            && !self.is_reviewer()
            && !ToolName::WRITERS.iter().any(|tool| self.has_tool(*tool))
            && !self.reaches.values().any(|reach| *reach == Reach::Anywhere)
            && self
                .subagents
                .values()
                .all(|subagent| subagent.harness.only_reads())
    }

    /// Whether `tool` only reads, and needs nothing from the calls before it. Such calls can be made together.
    pub fn is_independent_read(&self, tool: &str) -> bool {
        use ToolName::{CiLogs, ListFiles, PrDiff, ReadFile, Search};
        match self.reaches.get(tool) {
            // Custom tools are commands, and a run's commands take turns in one folder.
            Some(Reach::Sources) => self.extensions.custom_tool(tool).is_none(),
            Some(Reach::Workspace) => matches!(
                ToolName::named(tool),
                Some(ReadFile | ListFiles | Search | PrDiff | CiLogs)
            ),
            Some(Reach::Run | Reach::Anywhere) | None => false,
        }
    }

    pub fn id(&self) -> Result<HarnessId, serde_json::Error> {
        serde_json::to_string(self).map(|json| HarnessId::of(&json))
    }
}
