//! `ratchetd.toml`: the daemon, its store and the services that it talks to.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ratchetd_core::harness::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;

use super::alerts::{Alerts, Watchdog};
use super::store::{MissedEvents, Nats, Retention};
use super::telemetry::Telemetry;
use super::worker::Worker;
use super::{
    Calendar, Github, Mailbox, Model, Problems, Sandbox, Secret, Slack, Source, Webhook,
    check_name, env_file, forms,
};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub data_dir: PathBuf,
    #[serde(deserialize_with = "forms::address")]
    #[schemars(with = "String")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "forms::optional_address")]
    #[schemars(with = "Option<String>")]
    pub admin_listen: Option<SocketAddr>,
    pub admin_token: Option<Secret>,
    /// Supplies the variables that secrets name, where the environment does not.
    pub env_file: Option<PathBuf>,
    pub telemetry: Telemetry,
    pub nats: Nats,
    pub retention: Retention,
    pub missed_events: MissedEvents,
    pub worker: Worker,
    pub alerts: Alerts,
    pub watchdog: Watchdog,
    pub models: BTreeMap<String, Model>,
    pub slack: Option<Slack>,
    pub github: Option<Github>,
    pub calendars: BTreeMap<String, Calendar>,
    pub mailboxes: BTreeMap<String, Mailbox>,
    pub webhooks: BTreeMap<String, Webhook>,
    #[serde(deserialize_with = "super::sandbox::sandbox")]
    #[schemars(schema_with = "super::schema::sandbox")]
    pub sandbox: Sandbox,
    /// The most disk space that repositories' environments take.
    pub cache_gib: NonZeroU32,
    /// For commands, each of which gets only those that its agent names.
    pub secrets: BTreeMap<String, Secret>,
    /// More that is kept out of output and logs.
    pub redact: Vec<Pattern>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: "data".into(),
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            admin_listen: None,
            admin_token: None,
            env_file: None,
            telemetry: Telemetry::default(),
            nats: Nats::default(),
            retention: Retention::default(),
            missed_events: MissedEvents::default(),
            worker: Worker::default(),
            alerts: Alerts::default(),
            watchdog: Watchdog::default(),
            models: BTreeMap::new(),
            slack: None,
            github: None,
            calendars: BTreeMap::new(),
            mailboxes: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            sandbox: Sandbox::default(),
            cache_gib: const { NonZeroU32::new(20).unwrap() },
            secrets: BTreeMap::new(),
            redact: Vec::new(),
        }
    }
}

impl Settings {
    /// The file that holds the admin token if none is configured.
    pub fn generated_admin_token(&self) -> PathBuf {
        self.data_dir.join("admin.token")
    }

    pub(super) fn load(source: &Source, problems: &mut Problems) -> Option<Self> {
        let mut settings: Self = source.parse(problems)?;
        settings.anchor(source.folder(), problems);
        settings.validate(source, problems);
        Some(settings)
    }

    /// The host and the `data_dir`, so a restart keeps it.
    pub fn daemon_id(&self) -> String {
        let folder = self
            .data_dir
            .canonicalize()
            .unwrap_or_else(|_| self.data_dir.clone());
        format!(
            "{}:{}",
            rustix::system::uname().nodename().to_string_lossy(),
            folder.display()
        )
    }

    fn anchor(&mut self, folder: &Path, problems: &mut Problems) {
        // Such as the private copy that systemd makes of a credential.
        if let Some(path) = std::env::var_os("RATCHETD_ENV_FILE").filter(|path| !path.is_empty()) {
            self.env_file = std::path::absolute(path).ok();
        }
        let files = [&mut self.env_file, &mut self.telemetry.outcomes_file].into_iter();
        let files = files.chain(
            self.calendars
                .values_mut()
                .map(|calendar| &mut calendar.path),
        );
        let files = files
            .chain(self.mailboxes.values_mut().map(|mailbox| &mut mailbox.ca))
            .flatten();
        for path in self
            .nats
            .paths()
            .chain([&mut self.data_dir])
            .chain(&mut self.sandbox.read)
            .chain(files)
        {
            *path = folder.join(&path);
        }
        let variables = self
            .env_file
            .as_ref()
            .map(|path| env_file::read(path, problems))
            .unwrap_or_default();
        self.secrets_mut()
            .for_each(|secret| secret.anchor(folder, &variables));
    }

    fn validate(&self, source: &Source, problems: &mut Problems) {
        let mut refuse = |key: &str, message: &str| problems.push(source.problem(key, message));
        if self.worker.lease < Duration::from_millis(500) {
            refuse(
                "worker.lease",
                "must be at least \"500ms\", or healthy workers lose their runs",
            );
        }
        if self.admin_listen == Some(self.listen) && self.listen.port() != 0 {
            refuse(
                "admin_listen",
                "is the same as `listen`; give it another port",
            );
        }
        self.nats.validate(&mut refuse);
        if self.missed_events.look_back >= self.retention.keys.max(self.retention.runs) {
            let look_back = humantime::format_duration(self.missed_events.look_back);
            let why = format!(
                "must be longer than missed_events.look_back, which is {look_back}, or an event that was forgotten would run again"
            );
            refuse("retention.keys", &why);
        }
        if self.alerts.slack.is_some() && self.slack.is_none() {
            refuse("alerts.slack", "needs a [slack] table");
        }
        if self.alerts.webhook_url.is_some() != self.alerts.webhook_secret.is_some() {
            refuse(
                "alerts",
                "set both `webhook_url` and `webhook_secret`, or neither",
            );
        }
        self.github
            .iter()
            .for_each(|github| github.validate(self.missed_events.look_back, &mut refuse));
        self.slack
            .iter()
            .for_each(|slack| slack.validate(&mut refuse));
        let calendars = self.calendars.keys().map(|name| ("calendars", name));
        let mailboxes = self.mailboxes.keys().map(|name| ("mailboxes", name));
        for (table, name) in calendars
            .chain(mailboxes)
            .chain(self.webhooks.keys().map(|name| ("webhooks", name)))
        {
            check_name(name).unwrap_or_else(|why| refuse(&format!("{table}.{name}"), why));
        }
        for (name, mailbox) in &self.mailboxes {
            mailbox.validate(|key, why| refuse(&format!("mailboxes.{name}.{key}"), why));
        }
        for (name, webhook) in &self.webhooks {
            webhook.validate(name, |key, why| {
                refuse(&format!("webhooks.{name}.{key}"), why)
            });
        }
        for (name, model) in &self.models {
            if model.price.is_some_and(|price| !price.is_valid()) {
                refuse(
                    &format!("models.{name}.price"),
                    "prices are dollars per million tokens, zero or more",
                );
            }
        }
    }
}
