//! `[alerts]` and `[watchdog]`: who is told of trouble, and how soon.

use std::time::Duration;

use ratchetd_core::harness::{Channel, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};
use super::webhook::Webhook;
use crate::config::read::Validator;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// The channel or person that is told of incidents.
    #[serde(rename = "slack")]
    pub chat: Option<Channel>,
    pub webhook_url: Option<Secret>,
    pub webhook_secret: Option<Secret>,
    /// A URL that is called regularly, so that an outside monitor notices when the daemon stops.
    pub ping_url: Option<Secret>,
}

impl Alerts {
    /// The webhook that alerts are sent to, if there is one.
    pub fn webhook(&self) -> Option<Webhook> {
        Some(Webhook {
            secret: self.webhook_secret.clone()?,
            previous_secret: None,
            header: None,
            url: Some(self.webhook_url.clone()?),
        })
    }

    pub(super) fn resolve_secrets(&mut self, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            "alerts.webhook_url",
            SecretUse::Always,
            &mut self.webhook_url,
        );
        resolver.add(
            "alerts.webhook_secret",
            SecretUse::Always,
            &mut self.webhook_secret,
        );
        resolver.add("alerts.ping_url", SecretUse::Always, &mut self.ping_url);
    }

    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        validator.require(
            self.webhook_url.is_some() == self.webhook_secret.is_some(),
            "alerts",
            "set both `webhook_url` and `webhook_secret`, or neither",
        );
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Watchdog {
    /// How often the watchdog looks for trouble.
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub interval: Duration,
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub stuck_after: Duration,
    /// The longest that one step of a run may take.
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub step_deadline: Duration,
}

impl Default for Watchdog {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(30),
            stuck_after: Duration::from_secs(15 * 60),
            step_deadline: Duration::from_secs(3600),
        }
    }
}
