//! `ratchetd.toml`: the daemon, its store and the services that it talks to.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use super::agent::check_name;
use super::alerts::{Alerts, Watchdog};
use super::store::{MissedEvents, Nats, Retention};
use super::telemetry::Telemetry;
use super::{
    Calendar, Mailbox, Model, Pattern, Problems, Sandbox, Secret, Source, Webhook, env_file,
    positive_duration,
};

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub data_dir: PathBuf,
    #[serde(deserialize_with = "address")]
    #[schemars(with = "String")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "optional_address")]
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
            secrets: BTreeMap::new(),
            redact: Vec::new(),
        }
    }
}

/// Which of a daemon's two jobs it does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    All,
    /// Take webhooks and fire schedules. It needs no model key and no repository
    Intake,
    /// Run agents. It has no webhook routes
    Worker,
}

impl Duty {
    pub fn takes_in(self) -> bool {
        self != Self::Worker
    }

    pub fn works(self) -> bool {
        self != Self::Intake
    }

    pub(super) fn needs_secret(self, key: &str) -> bool {
        match key.split_once('.') {
            Some(("models" | "secrets", _)) => self.works(),
            Some(("slack", "signing_secret" | "app_token") | ("github", "webhook_secret")) => self.takes_in(),
            _ => true,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Worker {
    pub concurrency: NonZeroU16,
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub lease: Duration,
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub drain: Duration,
    pub max_retries: u32,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroU16::new(16).unwrap() },
            lease: Duration::from_secs(30),
            drain: Duration::from_secs(20),
            // Outlasts an outage of well over an hour.
            max_retries: 24,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    /// For events over HTTP.
    pub signing_secret: Option<Secret>,
    /// For Socket Mode, which needs no public address.
    pub app_token: Option<Secret>,
    /// A socket that is silent for two of these is taken for dead.
    #[serde(default = "default_ping", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub ping_interval: Duration,
    pub bot_token: Secret,
    #[serde(default = "BaseUrl::slack")]
    pub api_url: BaseUrl,
}

fn default_ping() -> Duration {
    Duration::from_secs(10)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Github {
    pub webhook_secret: Option<Secret>,
    /// How often to ask for events, which needs no public address.
    #[serde(default, deserialize_with = "super::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub poll: Option<Duration>,
    token: Option<Secret>,
    #[serde(default, deserialize_with = "app_id")]
    #[schemars(with = "serde_json::Value")]
    app_id: Option<String>,
    private_key: Option<Secret>,
    #[serde(default = "BaseUrl::github")]
    pub api_url: BaseUrl,
    #[schemars(with = "Option<String>")]
    git_url: Option<Url>,
}

pub enum GithubAuth<'a> {
    Token(&'a Secret),
    App { id: &'a str, private_key: &'a Secret },
}

impl Github {
    pub fn auth(&self) -> Result<GithubAuth<'_>, &'static str> {
        match (&self.token, &self.app_id, &self.private_key) {
            (Some(token), None, None) => Ok(GithubAuth::Token(token)),
            (None, Some(id), Some(private_key)) => Ok(GithubAuth::App { id, private_key }),
            _ => Err("set either `token`, or both `app_id` and `private_key`"),
        }
    }

    /// Unless set, the host that belongs to `api_url`: an Enterprise Server's token must not go to github.com.
    pub fn git_url(&self) -> String {
        let url = match &self.git_url {
            Some(url) => url.to_string(),
            None => self.api_url.0.origin().ascii_serialization().replacen("://api.", "://", 1),
        };
        url.trim_end_matches('/').to_owned()
    }
}

impl Settings {
    pub(super) fn load(source: &Source, problems: &mut Problems) -> Option<Self> {
        let mut settings: Self = source.parse(problems)?;
        settings.anchor(source.folder(), problems);
        settings.validate(source, problems);
        Some(settings)
    }

    /// The host and the `data_dir`, so a restart keeps it.
    pub fn daemon_id(&self) -> String {
        let folder = self.data_dir.canonicalize().unwrap_or_else(|_| self.data_dir.clone());
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), folder.display())
    }

    fn anchor(&mut self, folder: &Path, problems: &mut Problems) {
        // Such as the private copy that systemd makes of a credential.
        if let Some(path) = std::env::var_os("RATCHETD_ENV_FILE").filter(|path| !path.is_empty()) {
            self.env_file = std::path::absolute(path).ok();
        }
        let files = [&mut self.env_file, &mut self.telemetry.outcomes_file].into_iter();
        let files = files.chain(self.calendars.values_mut().map(|calendar| &mut calendar.path));
        let files = files.chain(self.mailboxes.values_mut().map(|mailbox| &mut mailbox.ca)).flatten();
        for path in self.nats.paths().chain([&mut self.data_dir]).chain(&mut self.sandbox.read).chain(files) {
            *path = folder.join(&path);
        }
        let variables = self.env_file.as_ref().map(|path| env_file::read(path, problems)).unwrap_or_default();
        let models = self.models.values_mut().flat_map(|model| &mut model.api_key);
        let slack = self.slack.iter_mut().flat_map(|slack| {
            slack.signing_secret.iter_mut().chain(&mut slack.app_token).chain([&mut slack.bot_token])
        });
        let calendars = self.calendars.values_mut().flat_map(|calendar| &mut calendar.url);
        let mailboxes =
            self.mailboxes.values_mut().flat_map(|it| it.password.iter_mut().chain(&mut it.oauth_token));
        let webhooks = self
            .webhooks
            .values_mut()
            .flat_map(|it| it.url.iter_mut().chain(&mut it.previous_secret).chain([&mut it.secret]));
        let github = self.github.iter_mut().flat_map(|github| {
            [&mut github.webhook_secret, &mut github.token, &mut github.private_key].into_iter().flatten()
        });
        let Alerts { webhook_url, webhook_secret, ping_url, .. } = &mut self.alerts;
        let others = [webhook_url, webhook_secret, ping_url, &mut self.nats.url, &mut self.admin_token];
        models
            .chain(slack)
            .chain(github)
            .chain(calendars.chain(mailboxes).chain(webhooks))
            .chain(others.into_iter().flatten())
            .chain(self.secrets.values_mut())
            .chain(self.telemetry.otlp_headers.values_mut())
            .for_each(|secret| secret.anchor(folder, &variables));
    }

    fn validate(&self, source: &Source, problems: &mut Problems) {
        let mut refuse = |key: &str, message: &str| problems.push(source.problem(key, message));
        if self.worker.lease < Duration::from_millis(500) {
            refuse("worker.lease", "must be at least \"500ms\", or healthy workers lose their runs");
        }
        if self.admin_listen == Some(self.listen) && self.listen.port() != 0 {
            refuse("admin_listen", "is the same as `listen`; give it another port");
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
            refuse("alerts", "set both `webhook_url` and `webhook_secret`, or neither");
        }
        if let Some(Err(message)) = self.github.as_ref().map(Github::auth) {
            refuse("github", message);
        }
        if self
            .slack
            .as_ref()
            .is_some_and(|slack| slack.signing_secret.is_none() && slack.app_token.is_none())
        {
            refuse("slack", "set `signing_secret`, or `app_token` for Socket Mode");
        }
        if self
            .github
            .as_ref()
            .and_then(|github| github.poll)
            .is_some_and(|poll| poll >= self.missed_events.look_back)
        {
            refuse(
                "github.poll",
                "must be shorter than missed_events.look_back, which limits how far back it reads",
            );
        }
        let calendars = self.calendars.keys().map(|name| ("calendars", name));
        let mailboxes = self.mailboxes.keys().map(|name| ("mailboxes", name));
        for (table, name) in
            calendars.chain(mailboxes).chain(self.webhooks.keys().map(|name| ("webhooks", name)))
        {
            check_name(name).unwrap_or_else(|why| refuse(&format!("{table}.{name}"), why));
        }
        for (name, mailbox) in &self.mailboxes {
            mailbox.validate(|key, why| refuse(&format!("mailboxes.{name}.{key}"), why));
        }
        for (name, webhook) in &self.webhooks {
            webhook.validate(name, |key, why| refuse(&format!("webhooks.{name}.{key}"), why));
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

    /// Every secret, with the key that names it.
    pub(super) fn secrets(&self) -> Vec<(String, &Secret)> {
        let (slack, github) = (self.slack.as_ref(), self.github.as_ref());
        let services = [
            ("admin_token", self.admin_token.as_ref()),
            ("nats.url", self.nats.url.as_ref()),
            ("alerts.webhook_url", self.alerts.webhook_url.as_ref()),
            ("alerts.webhook_secret", self.alerts.webhook_secret.as_ref()),
            ("alerts.ping_url", self.alerts.ping_url.as_ref()),
            ("slack.signing_secret", slack.and_then(|slack| slack.signing_secret.as_ref())),
            ("slack.app_token", slack.and_then(|slack| slack.app_token.as_ref())),
            ("slack.bot_token", slack.map(|slack| &slack.bot_token)),
            ("github.webhook_secret", github.and_then(|github| github.webhook_secret.as_ref())),
            ("github.token", github.and_then(|github| github.token.as_ref())),
            ("github.private_key", github.and_then(|github| github.private_key.as_ref())),
        ];
        let mut all: Vec<_> = services.into_iter().map(|(key, secret)| (key.to_owned(), secret)).collect();
        all.extend(
            self.models.iter().map(|(name, it)| (format!("models.{name}.api_key"), it.api_key.as_ref())),
        );
        all.extend(self.secrets.iter().map(|(name, it)| (format!("secrets.{name}"), Some(it))));
        all.extend(
            self.telemetry
                .otlp_headers
                .iter()
                .map(|(name, it)| (format!("telemetry.otlp_headers.{name}"), Some(it))),
        );
        all.extend(
            self.calendars.iter().map(|(name, it)| (format!("calendars.{name}.url"), it.url.as_ref())),
        );
        for (name, Mailbox { password, oauth_token, .. }) in &self.mailboxes {
            let secrets = [("password", password.as_ref()), ("oauth_token", oauth_token.as_ref())];
            all.extend(secrets.map(|(key, secret)| (format!("mailboxes.{name}.{key}"), secret)));
        }
        for (name, Webhook { secret, previous_secret, url, .. }) in &self.webhooks {
            let secrets = [
                ("secret", Some(secret)),
                ("previous_secret", previous_secret.as_ref()),
                ("url", url.as_ref()),
            ];
            all.extend(secrets.map(|(key, secret)| (format!("webhooks.{name}.{key}"), secret)));
        }
        all.into_iter().filter_map(|(key, secret)| Some((key, secret?))).collect()
    }
}

/// The root of an HTTP API. It holds no credential, so it is safe to store and to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct BaseUrl(#[schemars(with = "String")] Url);

impl BaseUrl {
    fn slack() -> Self {
        Self(Url::parse("https://slack.com/api").expect("the URL is valid"))
    }

    fn github() -> Self {
        Self(Url::parse("https://api.github.com").expect("the URL is valid"))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Keeps the base's own path, and escapes each segment.
    pub fn join<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(text.trim().trim_end_matches('/')) {
            Ok(url) if url.password().is_some() || !url.username().is_empty() => {
                Err("must not hold a user or a password; the key has a setting of its own")
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("not a URL; it starts with http:// or https://"),
        }
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(input).unwrap_or_default();
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address
        .map_err(|_| serde::de::Error::custom("write an IP address and a port, such as \"127.0.0.1:8080\""))
}

fn optional_address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    address(input).map(Some)
}

/// GitHub shows an App's ID as a number and its client ID as text, and takes either.
fn app_id<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Integer(id) => Ok(Some(id.to_string())),
        toml::Value::String(id) => Ok(Some(id.trim().to_owned())),
        _ => Err(serde::de::Error::custom("write the App's ID or its client ID")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_goes_to_the_host_that_issued_the_token() {
        let git_url = |api_url: &str| toml::from_str::<Github>(api_url).unwrap().git_url();
        assert_eq!(git_url(""), "https://github.com");
        assert_eq!(git_url("api_url = 'https://git.example.com/api/v3'"), "https://git.example.com");
    }

    #[test]
    fn joining_keeps_the_base_path_and_escapes_segments() {
        let base = BaseUrl::try_from("https://git.example.com/api/v3/".to_owned()).unwrap();
        assert_eq!(base.join(["users", "a/b?c"]).as_str(), "https://git.example.com/api/v3/users/a%2Fb%3Fc");
    }
}
