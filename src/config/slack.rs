//! `[slack]`: the app, and how its events arrive.

use std::time::Duration;

use ratchetd_core::harness::{BaseUrl, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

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
    #[serde(default = "default_url")]
    pub api_url: BaseUrl,
}

fn default_ping() -> Duration {
    Duration::from_secs(10)
}

fn default_url() -> BaseUrl {
    BaseUrl::known("https://slack.com/api")
}

impl Slack {
    pub(super) fn validate(&self, mut refuse: impl FnMut(&str, &str)) {
        if self.signing_secret.is_none() && self.app_token.is_none() {
            refuse(
                "slack",
                "set `signing_secret`, or `app_token` for Socket Mode",
            );
        }
    }
}
