//! `[nats]`, `[retention]` and `[missed_events]`: where things are kept, and for how long.

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use ratchetd_core::harness::{DAY, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::{Validator, values};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nats {
    /// The server to use in place of the private one. It is a secret, because it may hold a password.
    pub url: Option<Secret>,
    /// The path of a `.creds` file.
    pub credentials: Option<PathBuf>,
    pub tls: Option<Tls>,
    pub replicas: Option<NonZeroU8>,
    /// The `nats-server` program that runs the private server.
    pub server_bin: Option<PathBuf>,
}

/// The paths of the PEM files for a TLS connection to NATS.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Nats {
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let mut paths = vec![&mut self.credentials, &mut self.server_bin];
        if let Some(Tls { ca, cert, key }) = &mut self.tls {
            paths.extend([ca, cert, key]);
        }
        paths.into_iter().flatten()
    }

    pub(super) fn resolve_secrets(&mut self, resolver: &mut SecretResolver<'_>) {
        resolver.add("nats.url", SecretUse::Always, &mut self.url);
    }

    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        if self.url.is_none() {
            validator.require(
                self.replicas.is_none_or(|replicas| replicas.get() == 1),
                "nats.replicas",
                "the private server is one node; set `nats.url` to a cluster",
            );
            let needs_url = "has no use without `nats.url`; set that too, or remove this";
            validator.require(self.credentials.is_none(), "nats.credentials", needs_url);
            validator.require(self.tls.is_none(), "nats.tls", needs_url);
        }
        if let Some(tls) = &self.tls
            && tls.cert.is_some() != tls.key.is_some()
        {
            validator.reject("nats.tls", "set both `cert` and `key`, or neither");
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long a finished run is kept.
    #[serde(deserialize_with = "values::long_duration")]
    #[schemars(with = "String")]
    pub runs: Duration,
    /// How long an event is remembered, so that a repeat of it is ignored.
    #[serde(deserialize_with = "values::long_duration")]
    #[schemars(with = "String")]
    pub keys: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            runs: 90 * DAY,
            // GitHub Enterprise Server redelivers for seven days, which is longer than any other service.
            keys: 8 * DAY,
        }
    }
}

impl Retention {
    /// How long a repeat of an event is recognized, either by its run or by its key.
    pub fn duplicate_window(&self) -> Duration {
        self.keys.max(self.runs)
    }

    pub(super) fn validate(&self, look_back: Duration, validator: &mut Validator<'_>) {
        if look_back >= self.duplicate_window() {
            let look_back = humantime::format_duration(look_back);
            let message = format!(
                "must be longer than missed_events.look_back, which is {look_back}, or an event that was forgotten would run again"
            );
            validator.reject("retention.keys", message);
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MissedEvents {
    /// How often services are searched for events that did not arrive.
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub interval: Duration,
    /// How far back the search reads. Zero turns it off.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub look_back: Duration,
}

impl Default for MissedEvents {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(300),
            look_back: 3 * DAY,
        }
    }
}
