//! `[nats]`, `[retention]` and `[missed_events]`: where things are kept, and for how long.

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use ratchetd_core::harness::{DAY, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Secret, forms};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nats {
    /// A secret, because it may hold a password.
    pub url: Option<Secret>,
    /// The path of a `.creds` file.
    pub credentials: Option<PathBuf>,
    pub tls: Option<Tls>,
    pub replicas: Option<NonZeroU8>,
    pub server_bin: Option<PathBuf>,
}

/// Paths of PEM files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Nats {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let tls = self
            .tls
            .iter_mut()
            .flat_map(|Tls { ca, cert, key }| [ca, cert, key]);
        tls.chain([&mut self.credentials, &mut self.server_bin])
            .flatten()
    }

    pub(super) fn validate(&self, mut refuse: impl FnMut(&str, &str)) {
        if self.url.is_none() && self.replicas.is_some_and(|replicas| replicas.get() > 1) {
            refuse(
                "nats.replicas",
                "the private server is one node; set `nats.url` to a cluster",
            );
        }
        for (key, is_set) in [
            ("nats.credentials", self.credentials.is_some()),
            ("nats.tls", self.tls.is_some()),
        ] {
            if is_set && self.url.is_none() {
                refuse(
                    key,
                    "has no use without `nats.url`; set that too, or remove this",
                );
            }
        }
        if self
            .tls
            .as_ref()
            .is_some_and(|tls| tls.cert.is_some() != tls.key.is_some())
        {
            refuse("nats.tls", "set both `cert` and `key`, or neither");
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "forms::long_duration")]
    #[schemars(with = "String")]
    pub runs: Duration,
    #[serde(deserialize_with = "forms::long_duration")]
    #[schemars(with = "String")]
    pub keys: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        // GitHub Enterprise Server redelivers for seven days, which is the longest.
        Self {
            runs: 90 * DAY,
            keys: 8 * DAY,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MissedEvents {
    #[serde(deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub interval: Duration,
    /// Zero turns the search off.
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
