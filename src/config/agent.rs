//! An agent's folder: `agent.toml`, `prompt.md` and, optionally, `rubric.toml`.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::source::suggest;
use super::trigger::Triggers;
use super::workplace::Publish;
use super::{Check, Commands, Problem, Problems, Repo, RepoPath, Rubric, Settings, Setup, Source, Workplace};
use crate::controller::{Controller, Policy};

const FILES: [&str; 3] = ["agent.toml", "prompt.md", "rubric.toml"];

pub struct Agent {
    pub name: String,
    pub model: String,
    pub fallback: Option<String>,
    pub prompt: String,
    pub workplace: Workplace,
    pub tools: Vec<ToolName>,
    pub controller: Controller,
    pub limits: Limits,
    pub on: Triggers,
    pub rubric: Option<Rubric>,
    source: Source,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentFile {
    model: String,
    fallback: Option<String>,
    repo: Option<Repo>,
    base: Option<String>,
    #[serde(default)]
    paths: Vec<RepoPath>,
    #[serde(default)]
    read_repos: Vec<Repo>,
    #[serde(default, deserialize_with = "super::sandbox::setup")]
    setup: Option<Setup>,
    #[serde(default)]
    commands: Commands,
    #[serde(default)]
    publish: Publish,
    tools: Option<Vec<ToolName>>,
    #[serde(default)]
    policy: Policy,
    #[serde(default = "default_max_attempts")]
    max_attempts: NonZeroU32,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    on: Triggers,
}

fn default_max_attempts() -> NonZeroU32 {
    const { NonZeroU32::new(3).unwrap() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The agent's model calls in one run.
    pub steps: NonZeroU32,
    pub tokens: NonZeroU64,
    /// Time at work. Waiting to retry does not count.
    #[serde(deserialize_with = "super::positive_duration", serialize_with = "humantime_serde::serialize")]
    pub time: Duration,
    pub thread_runs_per_hour: NonZeroU32,
    /// The agent's runs at work at once, on all daemons together.
    pub concurrency: Option<NonZeroU16>,
}

impl Default for Limits {
    fn default() -> Self {
        const {
            Self {
                steps: NonZeroU32::new(200).unwrap(),
                tokens: NonZeroU64::new(5_000_000).unwrap(),
                time: Duration::from_secs(3600),
                thread_runs_per_hour: NonZeroU32::new(30).unwrap(),
                concurrency: None,
            }
        }
    }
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
        let prompt = problems.note(read_prompt(&folder.join("prompt.md")));
        let rubric = Rubric::load(&folder.join("rubric.toml"), settings, problems);
        let source = problems.note(Source::read(&folder.join("agent.toml"), "every agent needs one"))?;
        let file: AgentFile = problems.note(source.parse())?;

        problems.note(check_model(&file.model, settings).map_err(|why| source.problem("model", why)));
        if let Some(fallback) = &file.fallback {
            problems.note(check_model(fallback, settings).map_err(|why| source.problem("fallback", why)));
        }
        file.on.validate(&source, settings, problems);
        let AgentFile { repo, base, paths, read_repos, setup, commands, publish, .. } = file;
        let mut workplace = Workplace { repo, base, paths, read_repos, setup, commands, publish };
        workplace.validate(&source, settings, problems);
        let mut tools = file.tools.unwrap_or_else(|| match workplace.repo {
            Some(_) => vec![ToolName::ReadFile, ToolName::ListFiles, ToolName::Search],
            None => Vec::new(),
        });
        tools.sort();
        tools.dedup();
        Some(Self {
            name,
            model: file.model,
            fallback: file.fallback,
            prompt: prompt?,
            workplace,
            tools,
            controller: Controller { policy: file.policy, max_attempts: file.max_attempts },
            limits: file.limits,
            on: file.on,
            rubric,
            source,
        })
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

    pub fn runs_commands(&self) -> bool {
        let mut criteria = self.rubric.iter().flat_map(|rubric| &rubric.criteria);
        self.tools.contains(&ToolName::RunCmd)
            || criteria.any(|criterion| matches!(criterion.check, Check::Command(_)))
    }
}

fn read_prompt(path: &Path) -> Result<String, Problem> {
    const CURE: &str = "write the agent's instructions there";
    match Source::read(path, CURE)?.text.trim() {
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
