//! An agent, and what follows from its settings.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use ratchetd_core::controller::Policy;
use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::{
    Approvals, Channel, Engine, Extensions, FollowUp, Limits, MemoryScope, Repo, Skill, Sources,
    Texts, ToolName, WorkspaceConfig,
};

use super::triggers::Triggers;
use super::{CaseFile, Improve, Rubric, Source};

#[derive(Clone)]
pub struct Agent {
    pub name: String,
    /// An agent with an engine needs one only to judge and to screen.
    pub model: Option<String>,
    pub engine: Option<Engine>,
    pub fallback: Option<String>,
    pub prompt: String,
    pub workplace: WorkspaceConfig,
    pub tools: Vec<ToolName>,
    pub sources: Sources,
    pub extensions: Extensions,
    /// By tool, in place of its own.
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
    /// By name.
    pub cases: Vec<(String, CaseFile)>,
    pub texts: Texts,
    pub(super) source: Source,
}

impl Agent {
    /// The model that grades, if any criterion is judged or the rubric names one.
    pub fn judge(&self) -> Option<&str> {
        let rubric = self.rubric.as_ref()?;
        rubric
            .judge
            .model
            .as_ref()
            .or(rubric.judge.panel.first())
            .or(self.model.as_ref().filter(|_| rubric.is_judged()))
            .map(String::as_str)
    }

    /// The judge, and the panel.
    pub fn judges(&self) -> impl Iterator<Item = &str> {
        let panel = self.rubric.iter().flat_map(|rubric| &rubric.judge.panel);
        self.judge().into_iter().chain(panel.map(String::as_str))
    }

    /// Every model that its runs can call.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let own = [&self.model, &self.fallback].into_iter().flatten();
        own.map(String::as_str).chain(self.judges())
    }

    pub fn tool_names(&self) -> Vec<String> {
        self.tools
            .iter()
            .map(|tool| tool.name())
            .chain(self.extensions.tools().map(|(name, _)| name))
            .collect()
    }

    /// Itself, and its sub-agents as far down as they go.
    pub fn family<'a>(&'a self, agents: &'a BTreeMap<String, Self>) -> Vec<&'a Self> {
        let below = |agent: &'a Self| agent.subagents.iter().filter_map(|name| agents.get(name));
        [self]
            .into_iter()
            .chain(below(self))
            .chain(below(self).flat_map(below))
            .collect()
    }

    /// Whether `subagent` works on this one's files, and not in a repository of its own.
    pub fn shares_files_with(&self, subagent: &Self) -> bool {
        let real = |repo: &Repo| match repo {
            Repo::Path(path) => Repo::Path(path.canonicalize().unwrap_or_else(|_| path.clone())),
            Repo::Forge(_) => repo.clone(),
        };
        subagent
            .workplace
            .repo
            .as_ref()
            .is_none_or(|its| self.workplace.repo.as_ref().map(real) == Some(real(its)))
    }

    /// Its `[on]` table, as JSON.
    pub fn written_triggers(&self) -> serde_json::Value {
        let table = self.source.written("on");
        serde_json::json!(table.unwrap_or_else(|| toml::Table::new().into()))
    }

    pub fn changes_files(&self) -> bool {
        let writers = [ToolName::EditFile, ToolName::WriteFile, ToolName::RunCmd];
        self.engine.is_some()
            || self
                .extensions
                .custom_tools
                .iter()
                .any(|tool| !tool.read_only)
            || writers.iter().any(|tool| self.tools.contains(tool))
    }

    /// Those that it works in, and not those that it only reads.
    pub fn github_repos(&self) -> impl Iterator<Item = RepoPattern> {
        let own = self.workplace.repo.iter().filter_map(Repo::on_forge);
        let watched = self.on.github.iter().flat_map(|trigger| &trigger.repos);
        let listed = watched.chain(&self.workplace.choices).cloned();
        own.map(RepoPattern::from).chain(listed)
    }

    pub fn hears_slack(&self) -> bool {
        self.on.hears_slack() || self.approvals.to.is_some()
    }

    /// Those that it listens in, posts to or reads.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        let asked_in = self
            .approvals
            .to
            .iter()
            .filter(|to| !to.is_person())
            .map(Channel::as_str);
        self.on
            .slack_channels()
            .chain(asked_in)
            .chain(self.sources.slack_channels.iter().map(Channel::as_str))
    }

    pub fn runs_commands(&self) -> bool {
        self.runs_on_files() || self.extensions.commands().next().is_some()
    }

    /// Whether it runs commands among its repository's files.
    pub fn runs_on_files(&self) -> bool {
        let mut criteria = self.rubric.iter().flat_map(|rubric| &rubric.criteria);
        self.engine.is_some()
            || self.tools.contains(&ToolName::RunCmd)
            || !self.extensions.custom_tools.is_empty()
            || criteria.any(|it| it.check.runs_commands())
    }
}
