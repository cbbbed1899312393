//! `[worker]`: how much work a daemon takes on, and how long it holds on to it.

use std::num::NonZeroU16;
use std::time::Duration;

use ratchetd_core::harness::positive_duration;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::read::Validator;

const MIN_LEASE: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Worker {
    /// How many runs work at once. A waiting run does not count.
    pub concurrency: NonZeroU16,
    /// How long a worker may be silent before another takes over its run.
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub lease: Duration,
    /// How long a shutdown waits for the steps in flight.
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub drain: Duration,
    /// How often a step or a reply is retried after transient errors.
    pub max_retries: u32,
}

impl Default for Worker {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroU16::new(16).unwrap() },
            lease: Duration::from_secs(30),
            drain: Duration::from_secs(20),
            // This many retries outlast an outage of well over an hour.
            max_retries: 24,
        }
    }
}

impl Worker {
    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        validator.require(
            self.lease >= MIN_LEASE,
            "worker.lease",
            "must be at least \"500ms\", or healthy workers lose their runs",
        );
    }
}
