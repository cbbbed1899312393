//! An agent's folder: `agent.toml`, `prompt.md` and, optionally, `rubric.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::extensions::{CustomTool, Hook, McpServer};
use super::folder::{self, file_name, read_prompt, refuse_near_misses, visible_entries};
use super::source::suggest;
use super::triggers::{Checker, Triggers};
use super::workplace::Publish;
use super::{
    Approvals, CaseFile, Channel, Check, Commands, Engine, Extensions, FollowUp, HostRule, Improve, Limits,
    MemoryScope, Problem, Problems, Repo, RepoPath, Rubric, Settings, Setup, Skill, Source, Sources, Texts,
    ToolName, Workplace,
};
use crate::controller::Policy;
use crate::event::RepoName;

#[derive(Clone)]
pub struct Agent {
    pub name: String,
    /// An agent with an engine needs one only to judge and to screen.
    pub model: Option<String>,
    pub engine: Option<Engine>,
    pub fallback: Option<String>,
    pub prompt: String,
    pub workplace: Workplace,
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AgentFile {
    model: Option<String>,
    engine: Option<Engine>,
    fallback: Option<String>,
    repo: Option<Repo>,
    base: Option<String>,
    #[serde(default)]
    paths: Vec<RepoPath>,
    #[serde(default)]
    read_repos: Vec<Repo>,
    #[serde(default, deserialize_with = "super::sandbox::setup")]
    #[schemars(schema_with = "super::schema::setup")]
    setup: Option<Setup>,
    #[serde(default)]
    commands: Commands,
    #[serde(default)]
    publish: Publish,
    tools: Option<Vec<ToolName>>,
    /// For `calendar_events`.
    #[serde(default)]
    calendars: Vec<String>,
    /// For `mail_search`.
    #[serde(default)]
    mailboxes: Vec<String>,
    /// For `github_search` and `github_checks`.
    #[serde(default)]
    github_repos: Vec<RepoName>,
    /// For `slack_history`.
    #[serde(default)]
    slack_channels: Vec<Channel>,
    /// For `fetch_url`.
    #[serde(default)]
    fetch_hosts: Vec<HostRule>,
    #[serde(default)]
    custom_tools: Vec<CustomTool>,
    #[serde(default)]
    mcp: BTreeMap<String, McpServer>,
    #[serde(default)]
    hooks: Vec<Hook>,
    /// The agents that it can hand a task to.
    #[serde(default)]
    subagents: Vec<String>,
    /// The scopes in which it can remember.
    #[serde(default)]
    memory: Vec<MemoryScope>,
    #[serde(default)]
    approvals: Approvals,
    #[serde(default)]
    follow_up: FollowUp,
    /// How long a run works before it shows its progress.
    #[serde(default = "default_progress_after", deserialize_with = "super::positive_duration")]
    #[schemars(with = "String")]
    progress_after: Duration,
    #[serde(default, deserialize_with = "super::policy::policy")]
    #[schemars(schema_with = "super::schema::policy")]
    policy: Policy,
    #[serde(default = "default_max_attempts")]
    max_attempts: NonZeroU32,
    #[serde(default)]
    limits: Limits,
    /// Work on live events, and publish nothing.
    #[serde(default)]
    shadow: bool,
    #[serde(default)]
    improve: Improve,
    #[serde(default)]
    on: Triggers,
}

fn default_progress_after() -> Duration {
    Duration::from_secs(30)
}

fn default_max_attempts() -> NonZeroU32 {
    const { NonZeroU32::new(6).unwrap() }
}

pub(super) fn load_all(
    folder: &Path,
    settings: &Settings,
    problems: &mut Problems,
) -> BTreeMap<String, Agent> {
    let mut folders = visible_entries(folder);
    folders.retain(|path| path.is_dir());
    if folders.is_empty() {
        let cure = "no agent here; add a folder that holds agent.toml and prompt.md";
        problems.push(Problem::in_file(folder, cure));
    }
    let agents = folders.iter().filter_map(|folder| Agent::load(folder, settings, problems));
    let agents: BTreeMap<_, _> = agents.map(|agent| (agent.name.clone(), agent)).collect();
    agents.values().for_each(|agent| agent.check_subagents(&agents, problems));
    agents
}

/// A name that is safe in a subject, an ID and a JSON schema.
pub(super) fn check_name(name: &str) -> Result<(), &'static str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_plain && (1..=64).contains(&name.len()) {
        return Ok(());
    }
    Err("a name is 1 to 64 letters, digits, `-` or `_`")
}

pub(super) fn check_model(name: &str, settings: &Settings) -> Result<(), String> {
    if settings.models.contains_key(name) {
        return Ok(());
    }
    Err(format!("there is no [models.{name}]; {}", suggest(name, settings.models.keys().map(String::as_str))))
}

impl Agent {
    fn load(folder: &Path, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        let name = file_name(folder);
        problems.note(check_name(&name).map_err(|why| Problem::in_file(folder, format!("rename it: {why}"))));
        refuse_near_misses(folder, problems);
        let prompt = problems.note(read_prompt(folder));
        let skills = folder::read_skills(folder, problems);
        let rubric = Rubric::load(&folder.join("rubric.toml"), settings, problems);
        let source = problems.note(Source::read(&folder.join("agent.toml"), "every agent needs one"))?;
        let mut file: AgentFile = source.parse(problems)?;

        for (key, model) in [("model", &file.model), ("fallback", &file.fallback)] {
            if let Some(Err(why)) = model.as_ref().map(|model| check_model(model, settings)) {
                problems.push(source.problem(key, why));
            }
        }
        let mut engine = file.engine;
        engine.iter_mut().for_each(|engine| engine.command.resolve_files(source.folder()));
        file.on.validate(&source, settings, problems);
        let AgentFile { repo, base, paths, read_repos, setup, commands, publish, .. } = file;
        let mut workplace = Workplace { repo, base, paths, read_repos, setup, commands, publish };
        workplace.validate(engine.as_ref(), &source, settings, problems);
        let AgentFile { calendars, mailboxes, github_repos, slack_channels, fetch_hosts, .. } = file;
        let mut sources = Sources { calendars, mailboxes, github_repos, slack_channels, fetch_hosts };
        let mut tools = file.tools.unwrap_or_else(|| {
            let readers = [ToolName::ReadFile, ToolName::ListFiles, ToolName::Search];
            readers
                .into_iter()
                .filter(|_| workplace.repo.is_some() && engine.is_none())
                .chain(sources.tools())
                .collect()
        });
        if sources.github_repos.is_empty()
            && tools.iter().any(|tool| matches!(tool, ToolName::GithubSearch | ToolName::GithubChecks))
        {
            sources.github_repos.extend(workplace.repos().filter_map(|(_, repo)| repo.on_github()).cloned());
        }
        sources.check(&tools, &mut Checker::new(&source, settings, problems));
        let mut extensions = Extensions { custom_tools: file.custom_tools, mcp: file.mcp, hooks: file.hooks };
        let mut checker = Checker::new(&source, settings, problems);
        extensions.check(source.folder(), &mut checker);
        file.approvals.check(&mut checker);
        file.improve.check(settings, &mut checker);
        let is_bounded =
            |name: &String| settings.models.get(name).is_some_and(|model| model.context_tokens.is_some());
        let has_tools =
            !tools.is_empty() || !file.subagents.is_empty() || (!skills.is_empty() && engine.is_none());
        let has_bulky_results = extensions.tools().next().is_some()
            || (has_tools && file.model.iter().chain(&file.fallback).any(is_bounded));
        let implied = [
            (ToolName::Task, !file.subagents.is_empty()),
            (ToolName::Remember, !file.memory.is_empty()),
            (ToolName::ReadSkill, !skills.is_empty() && engine.is_none()),
            (ToolName::ReadResult, has_bulky_results),
        ];
        tools.extend(implied.into_iter().filter(|(_, is_needed)| *is_needed).map(|(tool, _)| tool));
        tools.sort();
        tools.dedup();
        let mut agent = Self {
            name,
            engine,
            model: file.model,
            fallback: file.fallback,
            prompt: prompt.unwrap_or_default(),
            workplace,
            tools,
            sources,
            extensions,
            descriptions: BTreeMap::new(),
            skills,
            subagents: file.subagents,
            memory: file.memory,
            approvals: file.approvals,
            follow_up: file.follow_up,
            progress_after: file.progress_after,
            policy: file.policy,
            max_attempts: file.max_attempts,
            limits: file.limits,
            is_shadow: file.shadow,
            on: file.on,
            rubric,
            improve: file.improve,
            cases: super::improve::read_cases(folder, problems),
            texts: Texts::new(),
            source,
        };
        agent.descriptions = folder::read_descriptions(folder, &agent.tool_names(), problems);
        agent.texts = agent.read_texts();
        agent.check_improve(problems);
        agent.check_parts(problems);
        agent.check_tool_names(problems);
        agent.check_prices(settings, problems);
        agent.check_timeouts(settings, problems);
        Some(agent)
    }

    /// The model that grades, if any criterion is judged.
    pub fn judge(&self) -> Option<&str> {
        let rubric = self.rubric.as_ref().filter(|rubric| rubric.is_judged())?;
        rubric.judge.model.as_ref().or(rubric.judge.panel.first()).or(self.model.as_ref()).map(String::as_str)
    }

    /// Every model that its runs can call.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        let panel = self.rubric.iter().flat_map(|rubric| &rubric.judge.panel).map(String::as_str);
        [self.model.as_deref(), self.fallback.as_deref(), self.judge()].into_iter().flatten().chain(panel)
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
        [self].into_iter().chain(below(self)).chain(below(self).flat_map(below)).collect()
    }

    /// Whether `subagent` works on this one's files, and not in a repository of its own.
    pub fn shares_files_with(&self, subagent: &Self) -> bool {
        let real = |repo: &Repo| match repo {
            Repo::Path(path) => Repo::Path(path.canonicalize().unwrap_or_else(|_| path.clone())),
            Repo::Github(_) => repo.clone(),
        };
        subagent
            .workplace
            .repo
            .as_ref()
            .is_none_or(|its| self.workplace.repo.as_ref().map(real) == Some(real(its)))
    }

    pub fn check_environment(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        self.check_repository(&mut problems);
        problems.or(())
    }

    pub(super) fn check_repository(&self, problems: &mut Problems) {
        for (key, repo) in self.workplace.repos() {
            if let Repo::Path(path) = repo
                && !path.join(".git").exists()
                && !path.join("HEAD").is_file()
            {
                let message =
                    format!("{} is not a git repository; name a repository's top folder", path.display());
                problems.push(self.source.problem(key, message));
            }
        }
    }

    pub fn has_triggers_of(&self, other: &Self) -> bool {
        self.source.written("on") == other.source.written("on")
    }

    pub fn changes_files(&self) -> bool {
        let writers = [ToolName::EditFile, ToolName::WriteFile, ToolName::RunCmd];
        self.engine.is_some()
            || self.extensions.custom_tools.iter().any(|tool| !tool.read_only)
            || writers.iter().any(|tool| self.tools.contains(tool))
    }

    /// Those that it works in, and not those that it only reads.
    pub fn github_repos(&self) -> impl Iterator<Item = &RepoName> {
        let own = self.workplace.repo.iter().filter_map(Repo::on_github);
        own.chain(self.on.github.iter().flat_map(|trigger| &trigger.repos))
    }

    pub fn hears_slack(&self) -> bool {
        self.on.hears_slack() || self.approvals.to.is_some()
    }

    /// Those that it listens in, posts to or reads.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        let asked_in = self.approvals.to.iter().filter(|to| !to.is_person()).map(Channel::as_str);
        self.on
            .slack_channels()
            .chain(asked_in)
            .chain(self.sources.slack_channels.iter().map(Channel::as_str))
    }

    pub fn runs_commands(&self) -> bool {
        let mut criteria = self.rubric.iter().flat_map(|rubric| &rubric.criteria);
        self.engine.is_some()
            || self.tools.contains(&ToolName::RunCmd)
            || self.extensions.commands().next().is_some()
            || criteria.any(|criterion| matches!(criterion.check, Check::Command(_)))
    }
}
