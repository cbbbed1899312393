//! Validated settings: `ratchetd.toml`, and the agents in the folder beside it.
//!
//! `settings` is the main file and `agent` is an agent's folder, which has `triggers` and a `rubric`. All of them
//! are built on `read`, which parses a file and reports every problem with its line.
//!
//! Loading reads no secret, so commands that only look at the store need none in their environment.

mod agent;
mod environment;
mod read;
mod repo_settings;
mod role;
mod rubric;
pub mod schema;
mod settings;
mod triggers;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use chrono::Utc;
use chrono_tz::Tz;
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::suggest;

pub use self::agent::{AddCases, Agent, CaseFile, Place, missing_files, parse_policy};
use self::read::SourceFile;
pub use self::read::{Problems, read_text};
pub use self::repo_settings::read_repo_settings;
pub use self::role::DaemonRole;
pub use self::rubric::Rubric;
pub use self::settings::Model;
pub use self::settings::{
    Calendar, CalendarSource, Gitea, Github, GithubAuth, Mailbox, Retention, Sandbox, Secret,
    Server, Settings, Slack, Webhook,
};
pub use self::triggers::{
    CalendarTrigger, ForgeTrigger, MailTrigger, OnFailedCheck, OnMerge, Overlap, Schedule,
    SlackTrigger, Triggers, WebhookTrigger, has_keyword,
};

const MISSING_FILE_HINT: &str =
    "name the configuration with --config FILE, or write one with `ratchetd init`";

/// The whole configuration, as it was at one moment.
pub struct Config {
    pub settings: Settings,
    pub agents: BTreeMap<String, Agent>,
    pub read_at: Timestamp,
    source: SourceFile,
}

impl Config {
    /// Reads the main file at `path` and every agent beside it. The error lists all of their problems.
    pub fn load(path: &Path) -> Result<Self, Problems> {
        let source = SourceFile::read(path, MISSING_FILE_HINT)?;
        let agents_folder = source.folder().join("agents");
        let mut problems = Problems::default();
        let Some(settings) = Settings::load(&source, &mut problems) else {
            // The agents are still read, so that one pass reports their syntax errors too.
            agent::load_all(&agents_folder, &Settings::default(), &mut problems);
            return Err(problems.only_independent());
        };
        let agents = agent::load_all(&agents_folder, &settings, &mut problems);
        problems.into_result(Self {
            settings,
            agents,
            read_at: Utc::now(),
            source,
        })
    }

    /// Reads `ratchetd.toml` alone, so that a mistake in an agent's folder does not lock an operator out of the store.
    pub fn load_without_agents(path: &Path) -> Result<Self, Problems> {
        let source = SourceFile::read(path, MISSING_FILE_HINT)?;
        let mut problems = Problems::default();
        let Some(settings) = Settings::load(&source, &mut problems) else {
            return Err(problems);
        };
        problems.into_result(Self {
            settings,
            agents: BTreeMap::new(),
            read_at: Utc::now(),
            source,
        })
    }

    /// Returns the first key that differs from `old` among those that a daemon reads only when it starts.
    pub fn change_that_needs_restart(&self, old: &Self) -> Option<&'static str> {
        if self.settings.data_dir != old.settings.data_dir {
            Some("data_dir")
        } else if self.settings.listen != old.settings.listen {
            Some("listen")
        } else if self.settings.admin_listen != old.settings.admin_listen {
            Some("admin_listen")
        } else if self.settings.worker.lease != old.settings.worker.lease {
            Some("worker.lease")
        } else if self.source.raw_value("nats") != old.source.raw_value("nats") {
            Some("nats")
        } else {
            None
        }
    }

    /// The zone in which an agent is told the time: that of its first schedule, or else of a calendar, or else UTC.
    pub fn time_zone_of(&self, agent: &str) -> Tz {
        let schedules = self
            .agents
            .get(agent)
            .into_iter()
            .flat_map(|agent| &agent.on.schedule);
        let calendars = self.settings.calendars.values();
        let mut zones = schedules
            .map(|schedule| schedule.timezone)
            .chain(calendars.filter_map(|calendar| calendar.timezone));
        zones.next().unwrap_or(Tz::UTC)
    }

    /// Finds an agent by name. The error suggests the nearest name.
    pub fn agent(&self, name: &str) -> anyhow::Result<&Agent> {
        self.agents.get(name).with_context(|| {
            let suggestion = suggest(name, self.agents.keys().map(String::as_str));
            format!("there is no agent `{name}`; {suggestion}")
        })
    }
}
