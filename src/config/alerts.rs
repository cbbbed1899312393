//! `[alerts]` and `[watchdog]`: who is told of trouble, and how soon.

use std::time::Duration;

use serde::Deserialize;

use super::{Secret, positive_duration};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    #[serde(deserialize_with = "channel")]
    pub slack: Option<String>,
    pub webhook_url: Option<Secret>,
    pub webhook_secret: Option<Secret>,
    /// A dead man's switch.
    pub ping_url: Option<Secret>,
}

fn channel<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    super::trigger::channel(input).map(Some)
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Watchdog {
    #[serde(deserialize_with = "positive_duration")]
    pub interval: Duration,
    #[serde(deserialize_with = "positive_duration")]
    pub stuck_after: Duration,
    #[serde(deserialize_with = "positive_duration")]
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
