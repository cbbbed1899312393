//! `ratchetd.toml`: the daemon, its store and the services that it talks to.
//!
//! Each table has a file, which holds its keys, its validation and the list of its secrets. A new table is a
//! field of [`Settings`], and a line in each of `resolve_secrets` and `validate`.

mod admin_tokens;
mod alerts;
mod calendar;
mod env_file;
mod forges;
mod gitea;
mod github;
mod mailbox;
mod model;
mod references;
mod sandbox;
mod secret;
mod secret_command;
mod slack;
mod store;
mod telemetry;
mod webhook;
mod worker;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use ratchetd_core::event::Service;
use ratchetd_core::harness::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;

use self::admin_tokens::AdminToken;
use self::alerts::{Alerts, Watchdog};
pub use self::calendar::{Calendar, CalendarSource};
use self::env_file::Variables;
pub use self::gitea::Gitea;
pub use self::github::{Github, GithubAuth};
pub use self::mailbox::{Address, Mailbox, Server};
pub use self::model::Model;
pub use self::sandbox::Sandbox;
use self::secret::SecretResolver;
pub use self::secret::{Error as SecretError, NamedSecret, Secret, SecretUse, changing_secrets};
pub use self::slack::Slack;
pub use self::store::Retention;
use self::store::{MissedEvents, Nats};
use self::telemetry::Telemetry;
pub use self::webhook::Webhook;
use self::worker::Worker;
use super::read::{Problems, SourceFile, Validator, validate_name, values};

/// A `[webhooks.<name>]` can never take these names under `/hooks/`. Another forge's is taken only once that forge is
/// configured, because operators may have used it for a webhook of their own.
const SERVICE_HOOKS: [&str; 2] = ["slack", "github"];

/// The main configuration of ratchetd. Relative paths start from the folder of this file.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder for the private store, repositories and caches.
    pub data_dir: PathBuf,
    /// The address that receives webhooks.
    #[serde(deserialize_with = "values::socket_address")]
    #[schemars(with = "String")]
    pub listen: SocketAddr,
    /// The address of the dashboard, the API and the metrics.
    #[serde(deserialize_with = "values::optional_socket_address")]
    #[schemars(with = "Option<String>")]
    pub admin_listen: Option<SocketAddr>,
    /// The token for the dashboard and the API. One is generated if this is not set.
    pub admin_token: Option<Secret>,
    /// Further tokens, each with the name that the audit log gives to whoever uses it.
    pub admin_tokens: BTreeMap<String, AdminToken>,
    /// A file of NAME=value lines. It supplies the variables that secrets name, where the environment does not.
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
    pub gitea: Option<Gitea>,
    pub calendars: BTreeMap<String, Calendar>,
    pub mailboxes: BTreeMap<String, Mailbox>,
    pub webhooks: BTreeMap<String, Webhook>,
    #[serde(deserialize_with = "sandbox::deserialize")]
    #[schemars(schema_with = "sandbox::schema")]
    pub sandbox: Sandbox,
    /// The most disk space that repositories' environments may take, in GiB.
    pub cache_gib: NonZeroU32,
    /// Secrets for commands. A command gets only those that its agent names.
    pub secrets: BTreeMap<String, Secret>,
    /// Patterns for further text to keep out of output and logs.
    pub redact: Vec<Pattern>,
    /// A copy of every secret above, with its key. Loading fills it in.
    #[serde(skip)]
    pub(super) all_secrets: Vec<NamedSecret>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: "data".into(),
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            admin_listen: None,
            admin_token: None,
            admin_tokens: BTreeMap::new(),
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
            gitea: None,
            calendars: BTreeMap::new(),
            mailboxes: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            sandbox: Sandbox::default(),
            cache_gib: const { NonZeroU32::new(20).unwrap() },
            secrets: BTreeMap::new(),
            redact: Vec::new(),
            all_secrets: Vec::new(),
        }
    }
}

impl Settings {
    /// Returns `None` if the file cannot be parsed. Settings that are returned may still have added `problems`.
    pub(super) fn load(source: &SourceFile, problems: &mut Problems) -> Option<Self> {
        let mut settings: Self = source.parse(problems)?;
        // This can name, for example, the private copy that systemd makes of a credential.
        if let Some(path) = std::env::var_os("RATCHETD_ENV_FILE")
            && !path.is_empty()
        {
            settings.env_file = std::path::absolute(path).ok();
        }
        settings.resolve_paths(source.folder());
        let variables = match &settings.env_file {
            Some(path) => env_file::read(path, problems),
            None => Variables::new(),
        };
        settings.resolve_secrets(SecretResolver::new(source.folder(), variables));
        settings.validate(&mut Validator::new(source, problems));
        Some(settings)
    }

    /// The file that holds the admin token if none is configured.
    pub fn generated_admin_token(&self) -> PathBuf {
        self.data_dir.join("admin.token")
    }

    /// Identifies this daemon by its host and its `data_dir`, so that the ID survives a restart.
    pub fn daemon_id(&self) -> String {
        let folder = self
            .data_dir
            .canonicalize()
            .unwrap_or_else(|_| self.data_dir.clone());
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        format!("{host}:{}", folder.display())
    }

    /// Makes every relative path start from `folder`.
    fn resolve_paths(&mut self, folder: &Path) {
        let mut paths = vec![&mut self.data_dir];
        paths.extend(&mut self.env_file);
        paths.extend(&mut self.telemetry.outcomes_file);
        paths.extend(&mut self.sandbox.read);
        paths.extend(self.nats.paths_mut());
        for calendar in self.calendars.values_mut() {
            paths.extend(&mut calendar.path);
        }
        for mailbox in self.mailboxes.values_mut() {
            paths.extend(&mut mailbox.ca);
        }
        for path in paths {
            *path = folder.join(&path);
        }
    }

    /// Every secret must pass through here, or it is neither redacted from output nor hidden from commands.
    fn resolve_secrets(&mut self, mut resolver: SecretResolver<'_>) {
        resolver.add("admin_token", SecretUse::Always, &mut self.admin_token);
        for (name, table) in &mut self.admin_tokens {
            let key = format!("admin_tokens.{name}.token");
            resolver.add(key, SecretUse::Always, [&mut table.token]);
        }
        self.nats.resolve_secrets(&mut resolver);
        self.alerts.resolve_secrets(&mut resolver);
        if let Some(slack) = &mut self.slack {
            slack.resolve_secrets(&mut resolver);
        }
        if let Some(github) = &mut self.github {
            github.resolve_secrets(&mut resolver);
        }
        if let Some(gitea) = &mut self.gitea {
            gitea.resolve_secrets(&mut resolver);
        }
        for (name, model) in &mut self.models {
            model.resolve_secrets(name, &mut resolver);
        }
        for (name, secret) in &mut self.secrets {
            resolver.add(format!("secrets.{name}"), SecretUse::Commands, [secret]);
        }
        self.telemetry.resolve_secrets(&mut resolver);
        for (name, calendar) in &mut self.calendars {
            calendar.resolve_secrets(name, &mut resolver);
        }
        for (name, mailbox) in &mut self.mailboxes {
            mailbox.resolve_secrets(name, &mut resolver);
        }
        for (name, webhook) in &mut self.webhooks {
            webhook.resolve_secrets(name, &mut resolver);
        }
        self.all_secrets = resolver.finish();
    }

    fn validate(&self, validator: &mut Validator<'_>) {
        let look_back = self.missed_events.look_back;
        self.worker.validate(validator);
        if self.admin_listen == Some(self.listen) && self.listen.port() != 0 {
            validator.reject(
                "admin_listen",
                "is the same as `listen`; give it another port",
            );
        }
        self.nats.validate(validator);
        self.retention.validate(look_back, validator);
        if self.alerts.chat.is_some() && self.slack.is_none() {
            validator.reject("alerts.slack", "needs a [slack] table");
        }
        self.alerts.validate(validator);
        if let Some(github) = &self.github {
            github.validate(look_back, validator);
        }
        if let Some(gitea) = &self.gitea {
            gitea.validate(look_back, validator);
        }
        if let Some(slack) = &self.slack {
            slack.validate(validator);
        }
        validate_entry_names("admin_tokens", &self.admin_tokens, validator);
        validate_entry_names("calendars", &self.calendars, validator);
        validate_entry_names("mailboxes", &self.mailboxes, validator);
        validate_entry_names("webhooks", &self.webhooks, validator);
        for (name, mailbox) in &self.mailboxes {
            mailbox.validate(&mut validator.table(format!("mailboxes.{name}")));
        }
        for (name, webhook) in &self.webhooks {
            let is_name_taken = SERVICE_HOOKS.contains(&name.as_str())
                || Service::FORGES
                    .iter()
                    .any(|forge| forge.id == name && self.has_forge(*forge));
            webhook.validate(
                is_name_taken,
                &mut validator.table(format!("webhooks.{name}")),
            );
        }
        for (name, model) in &self.models {
            model.validate(&mut validator.table(format!("models.{name}")));
        }
    }
}

fn validate_entry_names<T>(
    heading: &str,
    entries: &BTreeMap<String, T>,
    validator: &mut Validator<'_>,
) {
    for name in entries.keys() {
        validator.require_ok(&format!("{heading}.{name}"), validate_name(name));
    }
}
