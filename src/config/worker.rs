//! `[worker]`: how much work a daemon takes on, and how long it holds on to it.

use std::num::NonZeroU16;
use std::time::Duration;

use ratchetd_core::harness::positive_duration;
use schemars::JsonSchema;
use serde::Deserialize;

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
