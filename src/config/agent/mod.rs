//! An agent: the validated contents of one folder under `agents/`, and what follows from them.
//!
//! `load` builds it from `file`, which is `agent.toml`, and from the other files in the `folder`. `consistency`
//! then checks that its settings make sense together.

mod case;
mod consistency;
mod extensions;
mod file;
mod folder;
mod improve;
mod load;
mod policy;
mod program;
mod sources;
mod texts;
mod workspace;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use ratchetd_core::controller::Policy;
use ratchetd_core::event::RepoName;
use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::{
    Approvals, Channel, Criterion, Engine, Extensions, FollowUp, Limits, MemoryScope, Repo, Skill,
    Sources, Texts, ToolName, WorkspaceConfig,
};

pub use self::case::CaseFile;
pub(super) use self::file::AgentFile;
pub use self::improve::{AddCases, Improve, Place};
pub(super) use self::load::load_all;
pub use self::policy::parse_policy;
pub use self::program::missing_files;
use super::read::SourceFile;
use super::rubric::Rubric;
use super::triggers::Triggers;

#[derive(Clone)]
pub struct Agent {
    pub name: String,
    /// The name of one of `[models]`. An agent with an engine needs one only to judge and to screen, and the default
    /// is then the engine's.
    pub model: Option<String>,
    pub engine: Option<Engine>,
    pub fallback: Option<String>,
    pub prompt: String,
    pub workspace_config: WorkspaceConfig,
    /// The built-in tools, with those that other settings imply.
    pub tools: Vec<ToolName>,
    pub sources: Sources,
    pub extensions: Extensions,
    /// Descriptions that replace tools' own, by the tool's name.
    pub descriptions: BTreeMap<String, String>,
    pub skills: BTreeMap<String, Skill>,
    pub subagents: Vec<String>,
    pub memory: Vec<MemoryScope>,
    pub approvals: Approvals,
    pub follow_up: FollowUp,
    pub progress_after: Duration,
    pub policy: Policy,
    pub max_attempts: NonZeroU32,
    pub limits: Limits,
    pub is_shadow: bool,
    pub on: Triggers,
    pub rubric: Option<Rubric>,
    pub improve: Improve,
    /// The files in `cases/`, each with its name.
    pub cases: Vec<(String, CaseFile)>,
    /// The files that a promotion can change, as they were read.
    pub texts: Texts,
    /// Its `agent.toml`.
    pub(super) source: SourceFile,
}

impl Agent {
    /// The model that grades, if any criterion is judged or the rubric names one.
    pub fn judge(&self) -> Option<&str> {
        let rubric = self.rubric.as_ref()?;
        if let Some(model) = &rubric.judge.model {
            Some(model)
        } else if let Some(model) = rubric.judge.panel.first() {
            Some(model)
        } else if rubric.is_judged() {
            self.model.as_deref()
        } else {
            None
        }
    }

    /// Lists the judge and then the panel. A model can appear twice.
    pub fn judges(&self) -> impl Iterator<Item = &str> {
        let panel = self.rubric.iter().flat_map(|rubric| &rubric.judge.panel);
        self.judge().into_iter().chain(panel.map(String::as_str))
    }

    /// The name of the model that its engine calls through the gateway.
    pub fn engine_model(&self) -> Option<&str> {
        self.engine.as_ref()?.model.as_deref()
    }

    /// Lists every model that its runs can call.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let own = self.model.iter().chain(&self.fallback);
        let own = own.map(String::as_str).chain(self.engine_model());
        own.chain(self.judges())
    }

    /// Lists the built-in tools, and then the custom and MCP tools.
    pub fn tool_names(&self) -> Vec<String> {
        let built_in = self.tools.iter().map(|tool| tool.name());
        let added = self.extensions.tools().map(|(name, _)| name);
        built_in.chain(added).collect()
    }

    /// Lists this agent, its sub-agents and theirs. Delegation goes no deeper than that.
    pub fn family<'a>(&'a self, agents: &'a BTreeMap<String, Self>) -> Vec<&'a Self> {
        let children = |agent: &'a Self| agent.subagents.iter().filter_map(|name| agents.get(name));
        let mut all = vec![self];
        all.extend(children(self));
        all.extend(children(self).flat_map(children));
        all
    }

    /// Whether `subagent` works on this agent's files, and not in a repository of its own.
    pub fn shares_files_with(&self, subagent: &Self) -> bool {
        match (&self.workspace_config.repo, &subagent.workspace_config.repo) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(parent_repo), Some(subagent_repo)) => {
                canonical(parent_repo) == canonical(subagent_repo)
            }
        }
    }

    /// Returns its `[on]` table as the file has it, converted to JSON.
    pub fn written_triggers(&self) -> serde_json::Value {
        match self.source.raw_value("on") {
            Some(table) => serde_json::json!(table),
            None => serde_json::json!({}),
        }
    }

    pub fn changes_files(&self) -> bool {
        let custom_tools = &self.extensions.custom_tools;
        self.engine.is_some()
            || custom_tools.iter().any(|tool| !tool.read_only)
            || self.tools.contains(&ToolName::RunCmd)
            || ToolName::WRITERS
                .iter()
                .any(|tool| self.tools.contains(tool))
    }

    /// Lists the forge repositories that it works in, without those that it only reads.
    pub fn forge_repos(&self) -> impl Iterator<Item = RepoPattern> {
        let own = self.workspace_config.repo.iter().filter_map(Repo::on_forge);
        let watched = self.on.on_forges().flat_map(|trigger| &trigger.repos);
        let listed = watched.chain(&self.workspace_config.repo_choices).cloned();
        own.map(RepoPattern::from).chain(listed)
    }

    pub fn works_in(&self, repo: &RepoName) -> bool {
        self.forge_repos().any(|pattern| pattern.matches(repo))
    }

    /// Whether it needs Slack's events, for requests or for approvals.
    pub fn hears_slack(&self) -> bool {
        self.on.hears_slack() || self.approvals.to.is_some()
    }

    /// Lists the channels that it listens in, posts to or reads.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        let for_approvals = self.approvals.to.iter().filter(|to| !to.is_person());
        let others = for_approvals.chain(&self.sources.slack_channels);
        self.on.slack_channels().chain(others.map(Channel::as_str))
    }

    /// Whether its answer is a review. A reviewer never pushes.
    pub fn is_reviewer(&self) -> bool {
        self.tools.contains(&ToolName::ReportFinding)
    }

    /// Whether it runs any command, including a hook or an MCP server.
    pub fn runs_commands(&self) -> bool {
        self.runs_on_files() || self.extensions.commands().next().is_some()
    }

    /// Whether it runs commands among its repository's files.
    pub fn runs_on_files(&self) -> bool {
        self.engine.is_some()
            || self.tools.contains(&ToolName::RunCmd)
            || self.is_reviewer()
            || !self.extensions.custom_tools.is_empty()
            || self
                .criteria()
                .iter()
                .any(|criterion| criterion.check.runs_commands())
    }

    fn criteria(&self) -> &[Criterion] {
        self.rubric.as_ref().map_or(&[], |rubric| &rubric.criteria)
    }
}

/// Resolves links in a local repository's path, so that two spellings of it are equal.
fn canonical(repo: &Repo) -> Repo {
    match repo {
        Repo::Path(path) => Repo::Path(path.canonicalize().unwrap_or_else(|_| path.clone())),
        Repo::Forge(_) => repo.clone(),
    }
}
