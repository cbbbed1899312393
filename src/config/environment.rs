//! What a configuration takes from the machine that it runs on: secrets and local repositories.
//!
//! These checks are apart from loading, because only the commands that use those things need them to exist.

use std::collections::HashMap;
use std::path::PathBuf;

use ratchetd_core::harness::Repo;
use ratchetd_core::redact::Redactor;
use secrecy::ExposeSecret;

use super::read::{Problems, Validator, validate_name};
use super::settings::{NamedSecret, SecretError, SecretUse, changing_secrets};
use super::{Agent, Config, DaemonRole, Secret, Settings, Webhook};

const MIN_ADMIN_TOKEN_CHARS: usize = 16;

impl Config {
    /// Confirms that the secrets which `role` needs can be used, and that its local repositories exist.
    pub fn check_environment(&self, role: DaemonRole) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let mut validator = Validator::new(&self.source, &mut problems);
        check_secrets_are_readable(&self.settings, role, &mut validator);
        check_admin_tokens(&self.settings, &mut validator);
        check_secret_formats(&self.settings, &mut validator);
        if role.runs_worker() {
            for agent in self.agents.values() {
                check_local_repos(agent, &mut problems);
            }
        }
        problems.into_result(())
    }

    /// Builds a redactor that knows every secret that this process can read, and every value that it reads later.
    ///
    /// This runs no secret's command. What one prints is masked from the moment that something else has run it.
    pub fn redactor(&self) -> Redactor {
        let settings = &self.settings;
        let generated_token = Secret::File(settings.generated_admin_token());
        let configured = settings.all_secrets.iter().map(|named| &named.secret);
        let mut fixed = Vec::new();
        for secret in configured.chain([&generated_token]) {
            match secret {
                Secret::Inline(_) | Secret::Env(_) => fixed.extend(secret.read()),
                // Reading a file adds its value to the changing secrets.
                Secret::File(_) => drop(secret.read()),
                Secret::Command(_) => {}
            }
        }
        let patterns = settings.redact.iter().map(|pattern| pattern.0.clone());
        Redactor::new(fixed, patterns.collect()).following(changing_secrets())
    }

    /// Lists the paths that no command may read, even if they are among the system's files.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let settings = &self.settings;
        let folder = self.source.folder();
        let mut paths = vec![
            folder.to_owned(),
            folder.join("agents"),
            settings.data_dir.clone(),
        ];
        paths.extend(settings.env_file.clone());
        for calendar in settings.calendars.values() {
            paths.extend(calendar.path.clone());
        }
        paths.extend(settings.nats.credentials.clone());
        if let Some(tls) = &settings.nats.tls {
            paths.extend(tls.key.clone());
        }
        for named in &settings.all_secrets {
            paths.extend(named.secret.file().map(PathBuf::from));
        }
        paths
    }
}

impl Agent {
    /// Confirms that this agent's local repositories exist.
    pub fn check_environment(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        check_local_repos(self, &mut problems);
        problems.into_result(())
    }
}

fn check_secrets_are_readable(
    settings: &Settings,
    role: DaemonRole,
    validator: &mut Validator<'_>,
) {
    for NamedSecret { key, usage, secret } in &settings.all_secrets {
        if !role.needs_secret(*usage) {
            continue;
        }
        let value = match usage {
            SecretUse::Commands => secret.read_for_grant(),
            SecretUse::Always | SecretUse::Intake | SecretUse::Worker => secret.read(),
        };
        validator.require_ok(key, value);
    }
}

/// A token must be hard to guess, and must stand for one name with one set of rights.
fn check_admin_tokens(settings: &Settings, validator: &mut Validator<'_>) {
    let too_short =
        format!("it can be guessed; give it {MIN_ADMIN_TOKEN_CHARS} characters or more");
    let mut owners = HashMap::new();
    let generated = Secret::File(settings.generated_admin_token());
    if let Ok(main) = settings.admin_token.as_ref().unwrap_or(&generated).read() {
        let main = main.expose_secret();
        let owner = match settings.admin_token {
            Some(_) => "`admin_token`",
            None => "the token in `data_dir`",
        };
        if settings.admin_token.is_some() && main.len() < MIN_ADMIN_TOKEN_CHARS {
            let message = format!("{too_short}, or remove it to have one made");
            validator.reject("admin_token", message);
        }
        owners.insert(main.to_owned(), owner.to_owned());
    }
    for (name, table) in &settings.admin_tokens {
        // One that cannot be read has been reported already.
        let Ok(value) = table.token.read() else {
            continue;
        };
        let value = value.expose_secret();
        let key = format!("admin_tokens.{name}.token");
        validator.require(value.len() >= MIN_ADMIN_TOKEN_CHARS, &key, &too_short);
        if let Some(owner) = owners.insert(value.to_owned(), format!("`{key}`")) {
            let message = format!(
                "has the same value as {owner}, so nobody could tell them apart; make another with `openssl rand -hex 32`"
            );
            validator.reject(&key, message);
        }
    }
}

/// Checks the secrets that must have a certain form, and the keys that go with them.
fn check_secret_formats(settings: &Settings, validator: &mut Validator<'_>) {
    for (name, calendar) in &settings.calendars {
        let is_readable = calendar.url.iter().all(|url| url.read().is_ok());
        if is_readable {
            validator.require_ok(&format!("calendars.{name}"), calendar.feed());
        }
    }
    for name in settings.telemetry.otlp_headers.keys() {
        validator.require(
            validate_name(name).is_ok(),
            &format!("telemetry.otlp_headers.{name}"),
            "a header's name is letters, digits and `-`",
        );
    }
    for (name, webhook) in &settings.webhooks {
        check_webhook(&format!("webhooks.{name}."), webhook, validator);
    }
    if let Some(webhook) = settings.alerts.webhook() {
        check_webhook("alerts.webhook_", &webhook, validator);
    }
    if let Some(url) = &settings.alerts.ping_url {
        require_format("alerts.ping_url", url.read_url(), validator);
    }
}

fn check_webhook(key_prefix: &str, webhook: &Webhook, validator: &mut Validator<'_>) {
    let key = |field: &str| format!("{key_prefix}{field}");
    require_format(&key("secret"), webhook.key(&webhook.secret), validator);
    if let Some(previous) = &webhook.previous_secret {
        require_format(&key("previous_secret"), webhook.key(previous), validator);
    }
    if let Some(url) = &webhook.url {
        require_format(&key("url"), url.read_url(), validator);
    }
}

/// Rejects a secret that has the wrong form. One that cannot be read has been reported already.
fn require_format<T>(key: &str, parsed: anyhow::Result<T>, validator: &mut Validator<'_>) {
    if let Err(error) = parsed
        && !error.is::<SecretError>()
    {
        validator.reject(key, error);
    }
}

fn check_local_repos(agent: &Agent, problems: &mut Problems) {
    for (key, repo) in agent.workspace_config.repos() {
        let Repo::Path(path) = repo else {
            continue;
        };
        let is_checkout = path.join(".git").exists();
        let is_bare = path.join("HEAD").is_file();
        if !is_checkout && !is_bare {
            let message = format!(
                "{} is not a git repository; name a repository's top folder",
                path.display()
            );
            problems.push(agent.source.problem(key, message));
        }
    }
}
