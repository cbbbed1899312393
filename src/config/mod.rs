//! Validated settings: `ratchetd.toml`, and the agents in the folder beside it.
//!
//! Loading reads no secret, so commands that only look at the store need none in their environment.

mod agent;
mod alerts;
mod calendar;
mod coherence;
mod criterion;
mod engine;
mod env_file;
mod extensions;
mod folder;
mod host;
mod improve;
mod limits;
mod mailbox;
mod model;
mod pattern;
mod people;
mod policy;
mod program;
mod rubric;
mod sandbox;
pub mod schema;
mod secret;
mod settings;
mod source;
mod sources;
mod store;
mod telemetry;
mod template;
mod texts;
mod tools;
mod triggers;
mod webhook;
mod workplace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use agent::Agent;
pub use calendar::{Calendar, Feed};
pub use criterion::{Category, Check, Command, Criterion, Links, Measure, When};
pub use engine::{Engine, EngineInput};
pub use extensions::{CustomTool, Extensions, Hook, McpServer, McpTool, Point};
pub use folder::Skill;
pub use host::HostRule;
pub use improve::{AddCases, CaseFile, Improve, Place};
pub use limits::{Budget, Limits};
pub use mailbox::{Mailbox, Server};
pub use model::{Api, MaxTokensField, Model, ModelSettings};
pub use pattern::{Argv, Globs, Pattern, RepoPath};
pub use people::{Approvals, Approver, FollowUp, MemoryScope, OnTimeout};
pub use policy::parse_policy;
pub use rubric::{Convene, OnSplit, Rubric};
pub use sandbox::{Commands, Grants, Privilege, Sandbox, Setup};
use secrecy::ExposeSecret;
pub use secret::Secret;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
pub use settings::{BaseUrl, Duty, Github, GithubAuth, Settings, Slack};
pub use source::Problems;
use source::{Problem, Source, suggest};
pub use sources::Sources;
pub use store::Retention;
pub use template::Template;
pub use texts::Texts;
pub use tools::{Reach, ToolName};
pub use triggers::{
    CalendarTrigger, Channel, Cron, GithubTrigger, MailTrigger, OnFailedCheck, Overlap, Schedule,
    SlackTrigger, WebhookTrigger, has_keyword,
};
pub use webhook::Webhook;
pub use workplace::{Author, OnUnmet, Repo, Workplace};

use chrono::Utc;

use crate::event::Timestamp;
use crate::redact::Redactor;

const SHORTEST_ADMIN_TOKEN: usize = 16;
const NO_FILE: &str = "name the configuration with --config FILE, or write one with `ratchetd init`";

pub struct Config {
    pub settings: Settings,
    pub agents: BTreeMap<String, Agent>,
    pub read_at: Timestamp,
    source: Source,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        let (source, mut problems) = (Source::read(path, NO_FILE)?, Problems::default());
        let folder = source.folder().join("agents");
        let Some(settings) = Settings::load(&source, &mut problems) else {
            agent::load_all(&folder, &Settings::default(), &mut problems);
            return Err(problems.in_syntax());
        };
        let agents = agent::load_all(&folder, &settings, &mut problems);
        problems.or(Self { settings, agents, read_at: Utc::now(), source })
    }

    /// Reads `ratchetd.toml` alone, so that a slip in an agent's folder does not lock an operator out of the store.
    pub fn load_without_agents(path: &Path) -> Result<Self, Problems> {
        let (source, mut problems) = (Source::read(path, NO_FILE)?, Problems::default());
        match Settings::load(&source, &mut problems) {
            Some(settings) => {
                problems.or(Self { settings, agents: BTreeMap::new(), read_at: Utc::now(), source })
            }
            None => Err(problems),
        }
    }

    /// The first key that differs from `old` and is read only once, at a daemon's start.
    pub fn change_that_needs_restart(&self, old: &Self) -> Option<&'static str> {
        let (new_settings, old_settings) = (&self.settings, &old.settings);
        let changes = [
            ("data_dir", new_settings.data_dir != old_settings.data_dir),
            ("listen", new_settings.listen != old_settings.listen),
            ("admin_listen", new_settings.admin_listen != old_settings.admin_listen),
            ("worker.lease", new_settings.worker.lease != old_settings.worker.lease),
            ("nats", self.source.written("nats") != old.source.written("nats")),
        ];
        changes.into_iter().find_map(|(key, has_changed)| has_changed.then_some(key))
    }

    pub fn agent(&self, name: &str) -> anyhow::Result<&Agent> {
        let choices = || suggest(name, self.agents.keys().map(String::as_str));
        self.agents.get(name).ok_or_else(|| anyhow::anyhow!("there is no agent `{name}`; {}", choices()))
    }

    /// Confirms that the secrets which `duty` needs can be read, and that its local repositories exist.
    pub fn check_environment(&self, duty: Duty) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for (key, secret) in self.settings.secrets().into_iter().filter(|(key, _)| duty.needs_secret(key)) {
            if let Err(error) = secret.read() {
                problems.push(self.source.problem(&key, error));
            }
        }
        let Settings { admin_token, telemetry, .. } = &self.settings;
        if admin_token
            .iter()
            .flat_map(Secret::read)
            .any(|token| token.expose_secret().len() < SHORTEST_ADMIN_TOKEN)
        {
            let why = format!(
                "it can be guessed; give it {SHORTEST_ADMIN_TOKEN} characters or more, or remove it to have one made"
            );
            problems.push(self.source.problem("admin_token", why));
        }
        for (name, calendar) in
            self.settings.calendars.iter().filter(|(_, it)| it.url.iter().all(|url| url.read().is_ok()))
        {
            if let Err(error) = calendar.feed() {
                problems.push(self.source.problem(&format!("calendars.{name}"), error));
            }
        }
        for name in telemetry.otlp_headers.keys().filter(|name| agent::check_name(name).is_err()) {
            problems.push(self.source.problem(
                &format!("telemetry.otlp_headers.{name}"),
                "a header's name is letters, digits and `-`",
            ));
        }
        for agent in self.agents.values().filter(|_| duty.works()) {
            agent.check_repository(&mut problems);
        }
        problems.or(())
    }

    /// Knows every secret that this process can read.
    pub fn redactor(&self) -> Redactor {
        let secrets = self.settings.secrets().into_iter().filter_map(|(_, secret)| secret.read().ok());
        Redactor::new(secrets, self.settings.redact.iter().map(|pattern| pattern.0.clone()).collect())
    }

    /// What no command may read, even where it lies among the system's files.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let (folder, Settings { data_dir, nats, .. }) = (self.source.folder(), &self.settings);
        let secrets =
            self.settings.secrets().into_iter().filter_map(|(_, secret)| secret.file().map(Path::to_owned));
        [folder.to_owned(), folder.join("agents"), data_dir.clone()]
            .into_iter()
            .chain(self.settings.env_file.clone())
            .chain(self.settings.calendars.values().flat_map(|calendar| calendar.path.clone()))
            .chain(nats.credentials.clone())
            .chain(nats.tls.as_ref().and_then(|tls| tls.key.clone()))
            .chain(secrets)
            .collect()
    }
}

/// The `deserialize_with` for a time that would make no sense as zero.
fn positive_duration<'de, D: Deserializer<'de>>(input: D) -> Result<std::time::Duration, D::Error> {
    const YEAR: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 3600);
    match humantime_serde::deserialize::<std::time::Duration, _>(input) {
        Ok(time) if !time.is_zero() && time <= YEAR => Ok(time),
        _ => Err(D::Error::custom("write a time above zero and under a year, such as \"30s\" or \"2h\"")),
    }
}

fn optional_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<std::time::Duration>, D::Error> {
    positive_duration(input).map(Some)
}

/// For a setting that is a table, or a shorter form that `expand` makes one of.
fn short_or_table<'de, D: Deserializer<'de>, Short: DeserializeOwned, T: DeserializeOwned>(
    input: D,
    expand: impl FnOnce(Short) -> Result<T, D::Error>,
) -> Result<T, D::Error> {
    let complain = |error: toml::de::Error| D::Error::custom(error.message());
    match toml::Value::deserialize(input)? {
        table @ toml::Value::Table(_) => T::deserialize(table).map_err(complain),
        short => expand(Short::deserialize(short).map_err(complain)?),
    }
}
