//! Validated settings: `ratchetd.toml`, and the agents in the folder beside it.
//!
//! Loading reads no secret, so commands that only look at the store need none in their environment.

mod agent;
mod agent_file;
mod alerts;
mod calendar;
mod case;
mod checker;
mod coherence;
mod duty;
mod env_file;
mod environment;
mod extensions;
mod folder;
mod forms;
mod github;
mod improve;
mod inventory;
mod mailbox;
mod model;
mod names;
mod policy;
mod problem;
mod program;
mod repo_settings;
mod rubric;
mod sandbox;
pub mod schema;
mod secret;
mod settings;
mod slack;
mod source;
mod sources;
mod store;
mod telemetry;
mod texts;
mod triggers;
mod webhook;
mod wording;
mod worker;
mod workspace;
mod written;

use std::collections::BTreeMap;
use std::path::Path;

pub use agent::Agent;
pub use calendar::{Calendar, Feed};
pub use case::CaseFile;
use checker::Checker;
use chrono::Utc;
pub use duty::Duty;
pub use github::{Github, GithubAuth};
pub use improve::{AddCases, Improve, Place};
pub use mailbox::{Mailbox, Server};
pub use model::Model;
use names::{check_model, check_name};
pub use policy::parse_policy;
use problem::Problem;
pub use problem::Problems;
pub use program::missing_files;
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::suggest;
pub use repo_settings::read_repo_settings;
pub use rubric::Rubric;
pub use sandbox::Sandbox;
pub use secret::Secret;
pub use settings::Settings;
pub use slack::Slack;
use source::Source;
pub use source::read_text;
pub use store::Retention;
pub use triggers::{
    CalendarTrigger, GithubTrigger, MailTrigger, OnFailedCheck, Overlap, Schedule, SlackTrigger,
    Triggers, WebhookTrigger, has_keyword,
};
pub use webhook::Webhook;

const NO_FILE: &str =
    "name the configuration with --config FILE, or write one with `ratchetd init`";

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
            agent_file::load_all(&folder, &Settings::default(), &mut problems);
            return Err(problems.in_syntax());
        };
        let agents = agent_file::load_all(&folder, &settings, &mut problems);
        problems.or(Self {
            settings,
            agents,
            read_at: Utc::now(),
            source,
        })
    }

    /// Reads `ratchetd.toml` alone, so that a slip in an agent's folder does not lock an operator out of the store.
    pub fn load_without_agents(path: &Path) -> Result<Self, Problems> {
        let (source, mut problems) = (Source::read(path, NO_FILE)?, Problems::default());
        match Settings::load(&source, &mut problems) {
            Some(settings) => problems.or(Self {
                settings,
                agents: BTreeMap::new(),
                read_at: Utc::now(),
                source,
            }),
            None => Err(problems),
        }
    }

    /// The first key that differs from `old` and is read only once, at a daemon's start.
    pub fn change_that_needs_restart(&self, old: &Self) -> Option<&'static str> {
        let (new_settings, old_settings) = (&self.settings, &old.settings);
        let changes = [
            ("data_dir", new_settings.data_dir != old_settings.data_dir),
            ("listen", new_settings.listen != old_settings.listen),
            (
                "admin_listen",
                new_settings.admin_listen != old_settings.admin_listen,
            ),
            (
                "worker.lease",
                new_settings.worker.lease != old_settings.worker.lease,
            ),
            (
                "nats",
                self.source.written("nats") != old.source.written("nats"),
            ),
        ];
        changes
            .into_iter()
            .find_map(|(key, has_changed)| has_changed.then_some(key))
    }

    pub fn agent(&self, name: &str) -> anyhow::Result<&Agent> {
        let choices = || suggest(name, self.agents.keys().map(String::as_str));
        self.agents
            .get(name)
            .ok_or_else(|| anyhow::anyhow!("there is no agent `{name}`; {}", choices()))
    }
}
