//! An agent's folder: `agent.toml`, `prompt.md` and, optionally, `rubric.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::source::suggest;
use super::triggers::{Checker, Triggers};
use super::workplace::Publish;
use super::{
    Channel, Check, Commands, Engine, HostRule, Limits, Problem, Problems, Repo, RepoPath, Rubric, Settings,
    Setup, Source, Sources, Workplace,
};
use crate::controller::Policy;
use crate::event::RepoName;

const FILES: [&str; 3] = ["agent.toml", "prompt.md", "rubric.toml"];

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
    pub policy: Policy,
    pub max_attempts: NonZeroU32,
    pub limits: Limits,
    pub is_shadow: bool,
    pub on: Triggers,
    pub rubric: Option<Rubric>,
    source: Source,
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
    on: Triggers,
}

fn default_max_attempts() -> NonZeroU32 {
    const { NonZeroU32::new(6).unwrap() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolName {
    ReadFile,
    ListFiles,
    Search,
    EditFile,
    WriteFile,
    RunCmd,
    PrDiff,
    CiLogs,
    CalendarEvents,
    GithubSearch,
    GithubChecks,
    SlackHistory,
    MailSearch,
    FetchUrl,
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
    agents.map(|agent| (agent.name.clone(), agent)).collect()
}

fn visible_entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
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
        let rubric = Rubric::load(&folder.join("rubric.toml"), settings, problems);
        let source = problems.note(Source::read(&folder.join("agent.toml"), "every agent needs one"))?;
        let mut file: AgentFile = source.parse(problems)?;

        for (key, model) in [("model", &file.model), ("fallback", &file.fallback)] {
            if let Some(Err(why)) = model.as_ref().map(|model| check_model(model, settings)) {
                problems.push(source.problem(key, why));
            }
        }
        let mut engine = file.engine;
        engine.iter_mut().for_each(|engine| engine.resolve_files(source.folder()));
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
        tools.sort();
        tools.dedup();
        let agent = Self {
            name,
            engine,
            model: file.model,
            fallback: file.fallback,
            prompt: prompt.unwrap_or_default(),
            workplace,
            tools,
            sources,
            policy: file.policy,
            max_attempts: file.max_attempts,
            limits: file.limits,
            is_shadow: file.shadow,
            on: file.on,
            rubric,
            source,
        };
        agent.check_parts(problems);
        agent.check_prices(settings, problems);
        agent.check_timeouts(settings, problems);
        Some(agent)
    }

    /// The model that grades, if any criterion is judged.
    pub fn judge(&self) -> Option<&str> {
        let rubric = self.rubric.as_ref().filter(|rubric| rubric.is_judged())?;
        rubric.judge.model.as_deref().or(self.model.as_deref())
    }

    /// Every model that its runs can call.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        [self.model.as_deref(), self.fallback.as_deref(), self.judge()].into_iter().flatten()
    }

    fn check_parts(&self, problems: &mut Problems) {
        let has_engine = self.engine.is_some();
        let is_screened = self.on.slack.iter().any(|trigger| trigger.intent.is_some())
            || self.on.github.iter().any(|trigger| trigger.intent.is_some())
            || self.on.mail.iter().any(|trigger| trigger.intent.is_some());
        let lacks_judge = self.rubric.as_ref().is_some_and(Rubric::is_judged) && self.judge().is_none();
        let faults = [
            (
                !has_engine && self.model.is_none(),
                "model",
                "this key is missing; name one of [models], or add an `engine`",
            ),
            (
                has_engine && self.model.is_none() && is_screened,
                "model",
                "`intent` needs one; name one of [models]",
            ),
            (has_engine && lacks_judge, "model", "judged criteria need one; name one of [models]"),
            (
                has_engine && self.fallback.is_some(),
                "fallback",
                "an engine calls its own models; remove this",
            ),
            (has_engine && !self.tools.is_empty(), "tools", "an engine brings its own; remove this"),
            (
                has_engine && !self.workplace.read_repos.is_empty(),
                "read_repos",
                "an engine cannot see them; remove this",
            ),
            (
                self.engine.iter().flat_map(|engine| engine.price).any(|price| !price.is_valid()),
                "engine.price",
                "write dollars per million tokens, 0 or above",
            ),
        ];
        for (_, key, why) in faults.into_iter().filter(|(is_so, ..)| *is_so) {
            problems.push(self.source.problem(key, why));
        }
    }

    fn check_prices(&self, settings: &Settings, problems: &mut Problems) {
        let Some(key) = self.limits.dollar_key() else { return };
        let is_unpriced = |name: &&str| settings.models.get(*name).is_some_and(|model| model.price.is_none());
        let models = self.models().filter(is_unpriced).map(|name| format!("[models.{name}]"));
        let engine =
            self.engine.iter().filter(|engine| engine.price.is_none()).map(|_| "[engine]".to_owned());
        for table in models.chain(engine).collect::<BTreeSet<_>>() {
            let why = format!("a limit in dollars needs a `price` under {table}; add one, or limit tokens");
            problems.push(self.source.problem(&format!("limits.{key}"), why));
        }
    }

    /// The watchdog would end such a criterion early, each time that it was tried.
    fn check_timeouts(&self, settings: &Settings, problems: &mut Problems) {
        for criterion in self.rubric.iter().flat_map(|rubric| &rubric.criteria) {
            if let Check::Command(command) = &criterion.check
                && command.timeout.unwrap_or(self.workplace.commands.timeout)
                    > settings.watchdog.step_deadline.max(Commands::default().timeout)
            {
                let why = format!(
                    "the criterion `{}` may run for longer than watchdog.step_deadline; raise that",
                    criterion.id
                );
                problems.push(self.source.problem("commands.timeout", why));
            }
        }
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
        self.engine.is_some() || writers.iter().any(|tool| self.tools.contains(tool))
    }

    /// Those that it works in, and not those that it only reads.
    pub fn github_repos(&self) -> impl Iterator<Item = &RepoName> {
        let own = self.workplace.repo.iter().filter_map(Repo::on_github);
        own.chain(self.on.github.iter().flat_map(|trigger| &trigger.repos))
    }

    /// Those that it listens in, posts to or reads.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        self.on.slack_channels().chain(self.sources.slack_channels.iter().map(Channel::as_str))
    }

    pub fn runs_commands(&self) -> bool {
        let mut criteria = self.rubric.iter().flat_map(|rubric| &rubric.criteria);
        self.engine.is_some()
            || self.tools.contains(&ToolName::RunCmd)
            || criteria.any(|criterion| matches!(criterion.check, Check::Command(_)))
    }
}

/// A folder that is also a skill has its instructions in `SKILL.md`, under the front matter.
fn read_prompt(folder: &Path) -> Result<String, Problem> {
    const CURE: &str = "write the agent's instructions there";
    let is_skill = !folder.join("prompt.md").exists() && folder.join("SKILL.md").exists();
    let path = &folder.join(if is_skill { "SKILL.md" } else { "prompt.md" });
    let text = Source::read(path, CURE)?.text;
    let body = text.strip_prefix("---\n").filter(|_| is_skill).and_then(|rest| rest.split_once("\n---"));
    match body.map_or(text.as_str(), |(_, body)| body).trim() {
        "" => Err(Problem::in_file(path, format!("it is empty; {CURE}"))),
        prompt => Ok(prompt.to_owned()),
    }
}

/// A rubric saved as `Rubric.toml` or `rubric.toml.txt` would otherwise turn grading off in silence.
fn refuse_near_misses(folder: &Path, problems: &mut Problems) {
    for path in visible_entries(folder) {
        let name = file_name(&path).to_lowercase();
        let is_near = |file: &str| strsim::damerau_levenshtein(name.trim_end_matches(".txt"), file) <= 2;
        if let Some(file) = FILES.into_iter().find(|file| is_near(file) && !folder.join(file).exists()) {
            problems.push(Problem::in_file(&path, format!("this file is not read; rename it to {file}")));
        }
    }
}
