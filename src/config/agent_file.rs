//! Reads an agent's folder: `agent.toml`, `prompt.md` and, optionally, `rubric.toml`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use ratchetd_core::controller::Policy;
use ratchetd_core::event::{RepoName, RepoPattern};
use ratchetd_core::harness::{
    Approvals, Channel, Commands, CustomTool, Engine, Extensions, FollowUp, Hook, HostRule, Limits,
    McpServer, MemoryScope, Publish, Repo, RepoPath, RepoSettings, Setup, Sources, Texts, ToolName,
    WorkspaceConfig, positive_duration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::folder::{self, file_name, read_prompt, refuse_near_misses, visible_entries};
use super::program::resolve_files;
use super::repo_settings::{WrittenCheck, WrittenRepository, validate_checks};
use super::triggers::Triggers;
use super::{
    Agent, Checker, Improve, Problem, Problems, Rubric, Settings, Source, check_model, check_name,
    extensions, sources, workspace,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AgentFile {
    model: Option<String>,
    engine: Option<Engine>,
    fallback: Option<String>,
    repo: Option<Repo>,
    /// Several on GitHub, in place of `repo`. A request names the one that it is for.
    #[serde(default)]
    repos: Vec<RepoPattern>,
    base: Option<String>,
    #[serde(default)]
    paths: Vec<RepoPath>,
    #[serde(default)]
    read_repos: Vec<Repo>,
    #[serde(default, deserialize_with = "super::sandbox::setup")]
    #[schemars(schema_with = "super::schema::setup")]
    setup: Option<Setup>,
    /// By name, for criteria with `check`.
    #[serde(default)]
    checks: BTreeMap<String, WrittenCheck>,
    /// The `setup` and `checks` of single repositories.
    #[serde(default)]
    repositories: BTreeMap<RepoPattern, WrittenRepository>,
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
    #[serde(
        default = "default_progress_after",
        deserialize_with = "positive_duration"
    )]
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
    let agents = folders
        .iter()
        .filter_map(|folder| Agent::load(folder, settings, problems));
    let agents: BTreeMap<_, _> = agents.map(|agent| (agent.name.clone(), agent)).collect();
    agents
        .values()
        .for_each(|agent| agent.check_subagents(&agents, problems));
    agents
}

impl Agent {
    fn load(folder: &Path, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        let name = file_name(folder);
        problems.note(
            check_name(&name).map_err(|why| Problem::in_file(folder, format!("rename it: {why}"))),
        );
        refuse_near_misses(folder, problems);
        let prompt = problems.note(read_prompt(folder));
        let skills = folder::read_skills(folder, problems);
        let rubric = Rubric::load(&folder.join("rubric.toml"), settings, problems);
        let source = problems.note(Source::read(
            &folder.join("agent.toml"),
            "every agent needs one",
        ))?;
        let mut file: AgentFile = source.parse(problems)?;

        for (key, model) in [("model", &file.model), ("fallback", &file.fallback)] {
            if let Some(Err(why)) = model.as_ref().map(|model| check_model(model, settings)) {
                problems.push(source.problem(key, why));
            }
        }
        let mut engine = file.engine;
        engine
            .iter_mut()
            .for_each(|engine| resolve_files(&mut engine.command, source.folder()));
        file.on.validate(&source, settings, problems);
        let mut repositories = BTreeMap::new();
        for (repo, written) in file.repositories {
            let table = format!("repositories.{repo}.checks");
            let settings = RepoSettings {
                setup: written.setup,
                checks: validate_checks(&table, written.checks, &source, problems),
            };
            repositories.insert(repo, settings);
        }
        let mut workplace = WorkspaceConfig {
            repo: file.repo,
            choices: file.repos,
            base: file.base,
            paths: file.paths,
            read_repos: file.read_repos,
            setup: file.setup,
            checks: validate_checks("checks", file.checks, &source, problems),
            repositories,
            commands: file.commands,
            publish: file.publish,
        };
        workspace::check(&mut workplace, engine.as_ref(), &source, settings, problems);
        let AgentFile {
            calendars,
            mailboxes,
            github_repos,
            slack_channels,
            fetch_hosts,
            ..
        } = file;
        let mut sources = Sources {
            calendars,
            mailboxes,
            github_repos,
            slack_channels,
            fetch_hosts,
        };
        let mut tools = file.tools.unwrap_or_else(|| {
            let readers = [ToolName::ReadFile, ToolName::ListFiles, ToolName::Search];
            readers
                .into_iter()
                .filter(|_| workplace.has_repo() && engine.is_none())
                .chain(sources.tools())
                .collect()
        });
        if sources.github_repos.is_empty()
            && tools
                .iter()
                .any(|tool| matches!(tool, ToolName::GithubSearch | ToolName::GithubChecks))
        {
            sources.github_repos.extend(
                workplace
                    .repos()
                    .filter_map(|(_, repo)| repo.on_forge())
                    .cloned(),
            );
        }
        sources::check(
            &sources,
            &tools,
            &mut Checker::new(&source, settings, problems),
        );
        let mut extensions = Extensions {
            custom_tools: file.custom_tools,
            mcp: file.mcp,
            hooks: file.hooks,
        };
        let mut checker = Checker::new(&source, settings, problems);
        extensions::check(&mut extensions, source.folder(), &mut checker);
        if file.approvals.to.is_some() {
            checker.require_slack("approvals.to");
        }
        file.improve.check(settings, &mut checker);
        let is_bounded = |name: &String| {
            settings
                .models
                .get(name)
                .is_some_and(|model| model.context_tokens.is_some())
        };
        let has_tools = !tools.is_empty()
            || !file.subagents.is_empty()
            || (!skills.is_empty() && engine.is_none());
        let has_bulky_results = extensions.tools().next().is_some()
            || (has_tools && file.model.iter().chain(&file.fallback).any(is_bounded));
        let implied = [
            (ToolName::Task, !file.subagents.is_empty()),
            (ToolName::Remember, !file.memory.is_empty()),
            (ToolName::ReadSkill, !skills.is_empty() && engine.is_none()),
            (ToolName::ReadResult, has_bulky_results),
        ];
        tools.extend(
            implied
                .into_iter()
                .filter(|(_, is_needed)| *is_needed)
                .map(|(tool, _)| tool),
        );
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
            cases: super::case::read_all(folder, problems),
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
}
