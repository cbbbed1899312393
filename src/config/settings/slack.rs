//! `[slack]`: the app, and how its events arrive.

use std::time::Duration;

use ratchetd_core::harness::{BaseUrl, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::Validator;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    /// Verifies events that arrive over HTTP.
    pub signing_secret: Option<Secret>,
    /// Opens a Socket Mode connection, which needs no public address.
    pub app_token: Option<Secret>,
    /// How often the socket is pinged. After two intervals of silence it counts as dead.
    #[serde(
        default = "default_ping_interval",
        deserialize_with = "positive_duration"
    )]
    #[schemars(with = "String")]
    pub ping_interval: Duration,
    pub bot_token: Secret,
    #[serde(default = "default_api_url")]
    pub api_url: BaseUrl,
}

fn default_ping_interval() -> Duration {
    Duration::from_secs(10)
}

fn default_api_url() -> BaseUrl {
    BaseUrl::known("https://slack.com/api")
}

impl Slack {
    pub(super) fn resolve_secrets(&mut self, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            "slack.signing_secret",
            SecretUse::Intake,
            &mut self.signing_secret,
        );
        resolver.add("slack.app_token", SecretUse::Intake, &mut self.app_token);
        resolver.add("slack.bot_token", SecretUse::Always, [&mut self.bot_token]);
    }

    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        validator.require(
            self.signing_secret.is_some() || self.app_token.is_some(),
            "slack",
            "set `signing_secret`, or `app_token` for Socket Mode",
        );
    }
}
