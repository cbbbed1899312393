//! `[alerts]` and `[watchdog]`: who is told of trouble, and how soon.

use std::time::Duration;

use ratchetd_core::harness::{Channel, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Secret, Webhook};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    pub slack: Option<Channel>,
    pub webhook_url: Option<Secret>,
    pub webhook_secret: Option<Secret>,
    /// A dead man's switch.
    pub ping_url: Option<Secret>,
}

impl Alerts {
    pub fn webhook(&self) -> Option<Webhook> {
        let (url, secret) = self.webhook_url.clone().zip(self.webhook_secret.clone())?;
        Some(Webhook {
            secret,
            previous_secret: None,
            header: None,
            url: Some(url),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Watchdog {
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub interval: Duration,
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub stuck_after: Duration,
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
