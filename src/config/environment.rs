//! What a configuration takes from the machine that it runs on: secrets, and repositories.

use std::path::{Path, PathBuf};

use ratchetd_core::harness::Repo;
use ratchetd_core::redact::Redactor;
use secrecy::ExposeSecret;

use super::{Agent, Config, Duty, Problems, Secret, Settings, check_name, secret};

const SHORTEST_ADMIN_TOKEN: usize = 16;

impl Config {
    /// Confirms that the secrets which `duty` needs can be used, and that its local repositories exist.
    pub fn check_environment(&self, duty: Duty) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for (key, secret) in self
            .settings
            .secrets()
            .into_iter()
            .filter(|(key, _)| duty.needs_secret(key))
        {
            let value = match key.starts_with("secrets.") {
                true => secret.read_for_grant(),
                false => secret.read(),
            };
            if let Err(error) = value {
                problems.push(self.source.problem(&key, error));
            }
        }
        let Settings {
            admin_token,
            telemetry,
            ..
        } = &self.settings;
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
        for (name, calendar) in self
            .settings
            .calendars
            .iter()
            .filter(|(_, it)| it.url.iter().all(|url| url.read().is_ok()))
        {
            if let Err(error) = calendar.feed() {
                problems.push(self.source.problem(&format!("calendars.{name}"), error));
            }
        }
        for name in telemetry
            .otlp_headers
            .keys()
            .filter(|name| check_name(name).is_err())
        {
            problems.push(self.source.problem(
                &format!("telemetry.otlp_headers.{name}"),
                "a header's name is letters, digits and `-`",
            ));
        }
        self.check_webhooks(&mut problems);
        for agent in self.agents.values().filter(|_| duty.works()) {
            agent.check_repository(&mut problems);
        }
        problems.or(())
    }

    fn check_webhooks(&self, problems: &mut Problems) {
        let Settings {
            alerts, webhooks, ..
        } = &self.settings;
        let mut note = |key: String, error: Option<anyhow::Error>| {
            // One that cannot be read has been reported already.
            if let Some(error) = error.filter(|error| !error.is::<secret::Error>()) {
                problems.push(self.source.problem(&key, error));
            }
        };
        let not_url = |url: &Option<Secret>| url.as_ref()?.read_url().err();
        let for_alerts = alerts.webhook();
        let named = webhooks
            .iter()
            .map(|(name, webhook)| (format!("webhooks.{name}."), webhook));
        for (prefix, it) in named.chain(
            for_alerts
                .iter()
                .map(|it| ("alerts.webhook_".to_owned(), it)),
        ) {
            note(format!("{prefix}secret"), it.key(&it.secret).err());
            note(
                format!("{prefix}previous_secret"),
                it.previous_secret
                    .as_ref()
                    .and_then(|old| it.key(old).err()),
            );
            note(format!("{prefix}url"), not_url(&it.url));
        }
        note("alerts.ping_url".to_owned(), not_url(&alerts.ping_url));
    }

    /// Knows every secret that this process can read.
    pub fn redactor(&self) -> Redactor {
        let secrets = self
            .settings
            .secrets()
            .into_iter()
            .filter_map(|(_, secret)| secret.read().ok());
        let generated = Secret::File(self.settings.generated_admin_token())
            .read()
            .ok();
        Redactor::new(
            secrets.chain(generated),
            self.settings
                .redact
                .iter()
                .map(|pattern| pattern.0.clone())
                .collect(),
        )
    }

    /// What no command may read, even where it lies among the system's files.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let (folder, Settings { data_dir, nats, .. }) = (self.source.folder(), &self.settings);
        let secrets = self
            .settings
            .secrets()
            .into_iter()
            .filter_map(|(_, secret)| secret.file().map(Path::to_owned));
        [folder.to_owned(), folder.join("agents"), data_dir.clone()]
            .into_iter()
            .chain(self.settings.env_file.clone())
            .chain(
                self.settings
                    .calendars
                    .values()
                    .flat_map(|calendar| calendar.path.clone()),
            )
            .chain(nats.credentials.clone())
            .chain(nats.tls.as_ref().and_then(|tls| tls.key.clone()))
            .chain(secrets)
            .collect()
    }
}

impl Agent {
    pub fn check_environment(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        self.check_repository(&mut problems);
        problems.or(())
    }

    fn check_repository(&self, problems: &mut Problems) {
        for (key, repo) in self.workplace.repos() {
            if let Repo::Path(path) = repo
                && !path.join(".git").exists()
                && !path.join("HEAD").is_file()
            {
                let message = format!(
                    "{} is not a git repository; name a repository's top folder",
                    path.display()
                );
                problems.push(self.source.problem(key, message));
            }
        }
    }
}
