//! Builds each [`Agent`] from its folder.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::Path;

use ratchetd_core::event::{RepoName, Service};
use ratchetd_core::harness::{Extensions, Repo, Sources, Texts, ToolName, WorkspaceConfig};

use super::file::AgentFile;
use super::program::resolve_files;
use super::{Agent, case, consistency, extensions, folder, sources, workspace};
use crate::config::read::{
    Problem, Problems, SourceFile, Validator, file_name, validate_name, visible_entries,
};
use crate::config::repo_settings::validate_checks;
use crate::config::rubric::Rubric;
use crate::config::settings::Settings;

/// Loads every agent in `agents_folder`. One whose `agent.toml` cannot be parsed is left out.
pub fn load_all(
    agents_folder: &Path,
    settings: &Settings,
    problems: &mut Problems,
) -> BTreeMap<String, Agent> {
    let mut folders = visible_entries(agents_folder);
    folders.retain(|path| path.is_dir());
    if folders.is_empty() {
        let message = "no agent here; add a folder that holds agent.toml and prompt.md";
        problems.push(Problem::in_file(agents_folder, message));
    }
    let mut agents = BTreeMap::new();
    for folder in &folders {
        if let Some(agent) = load(folder, settings, problems) {
            consistency::validate(&agent, settings, problems);
            agents.insert(agent.name.clone(), agent);
        }
    }
    for agent in agents.values() {
        consistency::validate_with_subagents(agent, &agents, problems);
    }
    agents
}

fn load(folder: &Path, settings: &Settings, problems: &mut Problems) -> Option<Agent> {
    let name = file_name(folder);
    if let Err(message) = validate_name(&name) {
        problems.push(Problem::in_file(folder, format!("rename it: {message}")));
    }
    folder::reject_misnamed_files(folder, problems);
    let prompt = problems.record(folder::read_prompt(folder));
    let skills = folder::read_skills(folder, problems);
    let rubric = Rubric::load(&folder.join(Agent::RUBRIC_FILE), settings, problems);
    let source = SourceFile::read(&folder.join("agent.toml"), "every agent needs one");
    let source = problems.record(source)?;
    let mut file: AgentFile = source.parse(problems)?;

    let validator = &mut Validator::new(&source, problems);
    resolve_model_or_engine(&mut file, settings, validator);
    file.on.validate(settings, validator);
    let agent_forge = only_forge(&file);
    let workspace_config = take_workspace(&mut file, agent_forge, settings, validator);
    let (tools, sources) = take_tools(&mut file, &workspace_config, settings, validator);
    let extensions = take_extensions(&mut file, settings, validator);
    if file.approvals.to.is_some() {
        settings.require_slack("approvals.to", validator);
    }
    validate_gitea_approvers(&file, settings, validator);
    file.improve
        .validate(settings, agent_forge, &mut validator.table("improve"));

    let mut agent = Agent {
        name,
        engine: file.engine,
        model: file.model,
        fallback: file.fallback,
        prompt: prompt.unwrap_or_default(),
        workspace_config,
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
        cases: case::read_all(folder, problems),
        texts: Texts::new(),
        source,
    };
    // Which descriptions and texts an agent has depends on its final list of tools.
    add_implied_tools(&mut agent, settings);
    agent.descriptions = folder::read_tool_descriptions(folder, &agent.tool_names(), problems);
    agent.texts = agent.read_texts();
    Some(agent)
}

fn resolve_model_or_engine(
    file: &mut AgentFile,
    settings: &Settings,
    validator: &mut Validator<'_>,
) {
    if let Some(model) = &file.model {
        settings.require_model("model", model, validator);
    }
    if let Some(fallback) = &file.fallback {
        settings.require_model("fallback", fallback, validator);
    }
    if let Some(engine) = &mut file.engine {
        resolve_files(&mut engine.command, validator.folder());
        settings.require_secrets("engine.secrets", engine.secrets(), validator);
        if let Some(model) = &engine.model {
            settings.require_model("engine.model", model, validator);
            file.model.get_or_insert_with(|| model.clone());
        }
    }
}

/// Returns the forge of the agent's `repo` and its triggers, if they are all on one.
fn only_forge(file: &AgentFile) -> Option<Service> {
    let of_repo = file.repo.iter().filter_map(Repo::on_forge);
    let mut forges: Vec<Service> = of_repo.map(RepoName::forge).collect();
    forges.extend((!file.on.github.is_empty()).then_some(Service::GITHUB));
    forges.extend((!file.on.gitea.is_empty()).then_some(Service::GITEA));
    let first = *forges.first()?;
    forges.iter().all(|forge| *forge == first).then_some(first)
}

fn validate_gitea_approvers(file: &AgentFile, settings: &Settings, validator: &mut Validator<'_>) {
    let Some(gitea) = &settings.gitea else {
        return;
    };
    let mut approvers = file.approvals.approvers.iter();
    let has_gitea_approver = approvers.any(|approver| approver.0.starts_with("gitea:"));
    validator.require(
        !has_gitea_approver || gitea.webhook_secret.is_some(),
        "approvals.approvers",
        "polling cannot see that another writer changed a new comment to `approve`; add a webhook, and set \
         webhook_secret under [gitea]",
    );
}

fn take_workspace(
    file: &mut AgentFile,
    agent_forge: Option<Service>,
    settings: &Settings,
    validator: &mut Validator<'_>,
) -> WorkspaceConfig {
    let mut repositories = BTreeMap::new();
    for (mut pattern, table) in take(&mut file.repositories) {
        let key = format!("repositories.{}", pattern.written());
        let repo_settings = table.validate(&mut validator.table(key.clone()));
        if repo_settings.has_grants() && !pattern.names_forge() {
            pattern = settings.resolve_forge(&key, &pattern, agent_forge, validator);
        }
        if repositories.insert(pattern, repo_settings).is_some() {
            validator.reject(
                &key,
                "another entry names the same repositories; join the two",
            );
        }
    }
    let resolve = |pattern| settings.resolve_forge("repos", pattern, agent_forge, validator);
    let repo_choices = file.repos.iter().map(resolve).collect();
    let mut config = WorkspaceConfig {
        repo: file.repo.take(),
        repo_choices,
        base: file.base.take(),
        paths: take(&mut file.paths),
        read_repos: take(&mut file.read_repos),
        setup: file.setup.take(),
        checks: validate_checks(take(&mut file.checks), validator),
        repositories,
        commands: take(&mut file.commands),
        publish: take(&mut file.publish),
    };
    workspace::resolve(&mut config, settings, validator);
    config
}

/// Returns the built-in tools and the sources that they may read. Each has a default that follows from the other.
fn take_tools(
    file: &mut AgentFile,
    workspace: &WorkspaceConfig,
    settings: &Settings,
    validator: &mut Validator<'_>,
) -> (Vec<ToolName>, Sources) {
    let listed = file.tools.as_deref().unwrap_or_default();
    let mut forge_repos = |forge, written: &[String], readers: [ToolName; 2]| {
        let is_read = readers.iter().any(|tool| listed.contains(tool));
        sources::forge_repos(forge, written, is_read, workspace, settings, validator)
    };
    let github_tools = [ToolName::GithubSearch, ToolName::GithubChecks];
    let gitea_tools = [ToolName::GiteaSearch, ToolName::GiteaChecks];
    let sources = Sources {
        calendars: take(&mut file.calendars),
        mailboxes: take(&mut file.mailboxes),
        github_repos: forge_repos(Service::GITHUB, &file.github_repos, github_tools),
        gitea_repos: forge_repos(Service::GITEA, &file.gitea_repos, gitea_tools),
        slack_channels: take(&mut file.slack_channels),
        fetch_hosts: take(&mut file.fetch_hosts),
    };
    let tools = file.tools.take().unwrap_or_else(|| {
        let mut defaults = Vec::new();
        if workspace.has_repo() && file.engine.is_none() {
            defaults.extend([ToolName::ReadFile, ToolName::ListFiles, ToolName::Search]);
        }
        defaults.extend(sources.tools());
        defaults
    });
    sources::validate(&sources, &tools, settings, validator);
    (tools, sources)
}

fn take_extensions(
    file: &mut AgentFile,
    settings: &Settings,
    validator: &mut Validator<'_>,
) -> Extensions {
    let mut extensions = Extensions {
        custom_tools: take(&mut file.custom_tools),
        mcp: take(&mut file.mcp),
        hooks: take(&mut file.hooks),
    };
    extensions::resolve(&mut extensions, settings, validator);
    extensions
}

/// Adds the tools that `tools` cannot list, because they come with another setting.
fn add_implied_tools(agent: &mut Agent, settings: &Settings) {
    if !agent.subagents.is_empty() {
        agent.tools.push(ToolName::Task);
    }
    if !agent.skills.is_empty() && agent.engine.is_none() {
        agent.tools.push(ToolName::ReadSkill);
    }
    // A long result is cut short if it comes from a command or an operator's tool, or if it has to fit a context window.
    // `remember` has no long result, so it is added afterwards.
    let has_context_limit = agent
        .model
        .iter()
        .chain(&agent.fallback)
        .filter_map(|name| settings.models.get(name))
        .any(|model| model.context_tokens().is_some());
    let has_added_tools = agent.extensions.tools().next().is_some();
    let has_commands = agent.tools.contains(&ToolName::RunCmd);
    let has_long_results =
        has_added_tools || has_commands || (has_context_limit && !agent.tools.is_empty());
    if has_long_results && agent.engine.is_none() {
        agent.tools.push(ToolName::ReadResult);
    }
    // An engine is shown what is remembered, and has no tool with which to add to it.
    if !agent.memory.is_empty() && agent.engine.is_none() {
        agent.tools.push(ToolName::Remember);
    }
    agent.tools.sort();
    agent.tools.dedup();
}
