//! Every secret that `ratchetd.toml` can hold. A new one goes in both lists.

use super::alerts::Alerts;
use super::{Mailbox, Secret, Settings, Webhook};

impl Settings {
    /// Each with the key that names it.
    pub(super) fn secrets(&self) -> Vec<(String, &Secret)> {
        let (slack, github) = (self.slack.as_ref(), self.github.as_ref());
        let services = [
            ("admin_token", self.admin_token.as_ref()),
            ("nats.url", self.nats.url.as_ref()),
            ("alerts.webhook_url", self.alerts.webhook_url.as_ref()),
            ("alerts.webhook_secret", self.alerts.webhook_secret.as_ref()),
            ("alerts.ping_url", self.alerts.ping_url.as_ref()),
            (
                "slack.signing_secret",
                slack.and_then(|slack| slack.signing_secret.as_ref()),
            ),
            (
                "slack.app_token",
                slack.and_then(|slack| slack.app_token.as_ref()),
            ),
            ("slack.bot_token", slack.map(|slack| &slack.bot_token)),
            (
                "github.webhook_secret",
                github.and_then(|github| github.webhook_secret.as_ref()),
            ),
            (
                "github.token",
                github.and_then(|github| github.token.as_ref()),
            ),
            (
                "github.private_key",
                github.and_then(|github| github.private_key.as_ref()),
            ),
        ];
        let mut all: Vec<_> = services
            .into_iter()
            .map(|(key, secret)| (key.to_owned(), secret))
            .collect();
        all.extend(
            self.models
                .iter()
                .map(|(name, it)| (format!("models.{name}.api_key"), it.api_key.as_ref())),
        );
        all.extend(
            self.secrets
                .iter()
                .map(|(name, it)| (format!("secrets.{name}"), Some(it))),
        );
        all.extend(
            self.telemetry
                .otlp_headers
                .iter()
                .map(|(name, it)| (format!("telemetry.otlp_headers.{name}"), Some(it))),
        );
        all.extend(
            self.calendars
                .iter()
                .map(|(name, it)| (format!("calendars.{name}.url"), it.url.as_ref())),
        );
        for (
            name,
            Mailbox {
                password,
                oauth_token,
                ..
            },
        ) in &self.mailboxes
        {
            let secrets = [
                ("password", password.as_ref()),
                ("oauth_token", oauth_token.as_ref()),
            ];
            all.extend(secrets.map(|(key, secret)| (format!("mailboxes.{name}.{key}"), secret)));
        }
        for (
            name,
            Webhook {
                secret,
                previous_secret,
                url,
                ..
            },
        ) in &self.webhooks
        {
            let secrets = [
                ("secret", Some(secret)),
                ("previous_secret", previous_secret.as_ref()),
                ("url", url.as_ref()),
            ];
            all.extend(secrets.map(|(key, secret)| (format!("webhooks.{name}.{key}"), secret)));
        }
        all.into_iter()
            .filter_map(|(key, secret)| Some((key, secret?)))
            .collect()
    }

    pub(super) fn secrets_mut(&mut self) -> impl Iterator<Item = &mut Secret> {
        let models = self
            .models
            .values_mut()
            .flat_map(|model| &mut model.api_key);
        let slack = self.slack.iter_mut().flat_map(|slack| {
            slack
                .signing_secret
                .iter_mut()
                .chain(&mut slack.app_token)
                .chain([&mut slack.bot_token])
        });
        let calendars = self
            .calendars
            .values_mut()
            .flat_map(|calendar| &mut calendar.url);
        let mailboxes = self
            .mailboxes
            .values_mut()
            .flat_map(|it| it.password.iter_mut().chain(&mut it.oauth_token));
        let webhooks = self.webhooks.values_mut().flat_map(|it| {
            it.url
                .iter_mut()
                .chain(&mut it.previous_secret)
                .chain([&mut it.secret])
        });
        let github = self.github.iter_mut().flat_map(|github| {
            [
                &mut github.webhook_secret,
                &mut github.token,
                &mut github.private_key,
            ]
            .into_iter()
            .flatten()
        });
        let Alerts {
            webhook_url,
            webhook_secret,
            ping_url,
            ..
        } = &mut self.alerts;
        let others = [
            webhook_url,
            webhook_secret,
            ping_url,
            &mut self.nats.url,
            &mut self.admin_token,
        ];
        models
            .chain(slack)
            .chain(github)
            .chain(calendars.chain(mailboxes).chain(webhooks))
            .chain(others.into_iter().flatten())
            .chain(self.secrets.values_mut())
            .chain(self.telemetry.otlp_headers.values_mut())
    }
}
