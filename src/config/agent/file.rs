//! The keys of `agent.toml`, as they are parsed and before they are validated.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use ratchetd_core::controller::Policy;
use ratchetd_core::event::{RepoName, RepoPattern};
use ratchetd_core::harness::{
    Approvals, Channel, Commands, CustomTool, Engine, FollowUp, Hook, HostRule, Limits, McpServer,
    MemoryScope, Publish, Repo, RepoPath, Setup, ToolName, positive_duration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::improve::Improve;
use super::policy;
use crate::config::repo_settings::{RepositoryTable, deserialize_setup, setup_schema};
use crate::config::rubric::CheckTable;
use crate::config::triggers::Triggers;

/// The settings of one agent. Relative paths start from the folder of this file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentFile {
    /// The name of one of [models] in the main configuration.
    pub(super) model: Option<String>,
    pub(super) engine: Option<Engine>,
    pub(super) fallback: Option<String>,
    pub(super) repo: Option<Repo>,
    /// Several repositories on a forge, in place of `repo`. A request names the one that it is for.
    #[serde(default)]
    pub(super) repos: Vec<RepoPattern>,
    /// The branch that work starts from. The default is the repository's default branch.
    pub(super) base: Option<String>,
    #[serde(default)]
    pub(super) paths: Vec<RepoPath>,
    #[serde(default)]
    pub(super) read_repos: Vec<Repo>,
    #[serde(default, deserialize_with = "deserialize_setup")]
    #[schemars(schema_with = "setup_schema")]
    pub(super) setup: Option<Setup>,
    /// Named checks, which a criterion refers to with `check`.
    #[serde(default)]
    pub(super) checks: BTreeMap<String, CheckTable>,
    /// The `setup` and `checks` of particular repositories.
    #[serde(default)]
    pub(super) repositories: BTreeMap<RepoPattern, RepositoryTable>,
    #[serde(default)]
    pub(super) commands: Commands,
    #[serde(default)]
    pub(super) publish: Publish,
    pub(super) tools: Option<Vec<ToolName>>,
    /// The calendars that `calendar_events` may read.
    #[serde(default)]
    pub(super) calendars: Vec<String>,
    /// The mailboxes that `mail_search` may read.
    #[serde(default)]
    pub(super) mailboxes: Vec<String>,
    /// The repositories that `github_search` and `github_checks` may read.
    #[serde(default)]
    #[schemars(with = "Vec<RepoName>")]
    pub(super) github_repos: Vec<String>,
    /// The repositories that `gitea_search` and `gitea_checks` may read.
    #[serde(default)]
    #[schemars(with = "Vec<RepoName>")]
    pub(super) gitea_repos: Vec<String>,
    /// The channels that `slack_history` may read.
    #[serde(default)]
    pub(super) slack_channels: Vec<Channel>,
    /// The hosts that `fetch_url` may read.
    #[serde(default)]
    pub(super) fetch_hosts: Vec<HostRule>,
    #[serde(default)]
    pub(super) custom_tools: Vec<CustomTool>,
    #[serde(default)]
    pub(super) mcp: BTreeMap<String, McpServer>,
    #[serde(default)]
    pub(super) hooks: Vec<Hook>,
    /// The agents that it can hand a task to.
    #[serde(default)]
    pub(super) subagents: Vec<String>,
    /// The scopes in which it can remember.
    #[serde(default)]
    pub(super) memory: Vec<MemoryScope>,
    #[serde(default)]
    pub(super) approvals: Approvals,
    #[serde(default)]
    pub(super) follow_up: FollowUp,
    /// How long a run works before it shows its progress.
    #[serde(
        default = "default_progress_after",
        deserialize_with = "positive_duration"
    )]
    #[schemars(with = "String")]
    pub(super) progress_after: Duration,
    #[serde(default, deserialize_with = "policy::deserialize")]
    #[schemars(schema_with = "policy::schema")]
    pub(super) policy: Policy,
    #[serde(default = "default_max_attempts")]
    pub(super) max_attempts: NonZeroU32,
    #[serde(default)]
    pub(super) limits: Limits,
    /// Work on live events, and publish nothing.
    #[serde(default)]
    pub(super) shadow: bool,
    #[serde(default)]
    pub(super) improve: Improve,
    #[serde(default)]
    pub(super) on: Triggers,
}

fn default_progress_after() -> Duration {
    Duration::from_secs(30)
}

fn default_max_attempts() -> NonZeroU32 {
    const { NonZeroU32::new(6).unwrap() }
}
