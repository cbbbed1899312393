//! `[calendars.<name>]`: an iCalendar feed or file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use chrono_tz::Tz;
use ratchetd_core::harness::positive_duration;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::mailbox::Address;
use super::{Secret, forms};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Calendar {
    pub(super) url: Option<Secret>,
    pub(super) path: Option<PathBuf>,
    /// The address of the person whose calendar it is, or a list. The default is the feed's name, if that is one.
    owner: Option<Owner>,
    /// For all-day events and times without a zone, and for showing every time.
    #[serde(default, deserialize_with = "forms::optional_zone")]
    #[schemars(with = "Option<String>")]
    pub timezone: Option<Tz>,
    /// How often a trigger looks for new events.
    #[serde(default = "default_refresh", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub refresh: Duration,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "an address, such as \"ann@example.com\", or a list of addresses"
)]
enum Owner {
    One(Address),
    Several(Vec<Address>),
}

fn default_refresh() -> Duration {
    Duration::from_secs(120)
}

pub enum Feed {
    Url(Url),
    File(PathBuf),
}

impl Calendar {
    /// The addresses in `owner`.
    pub fn owners(&self) -> Vec<String> {
        let addresses = match &self.owner {
            None => &[],
            Some(Owner::One(address)) => std::slice::from_ref(address),
            Some(Owner::Several(addresses)) => addresses.as_slice(),
        };
        addresses
            .iter()
            .map(|address| address.0.to_string())
            .collect()
    }

    pub fn feed(&self) -> anyhow::Result<Feed> {
        match (&self.url, &self.path) {
            (None, Some(path)) => Ok(Feed::File(path.clone())),
            (Some(url), None) => {
                let url = url.read()?;
                let (scheme, rest) = url.expose_secret().split_once("://").unwrap_or_default();
                let scheme = if scheme.to_lowercase().starts_with("webcal") {
                    "https"
                } else {
                    scheme
                };
                let url = Url::parse(&format!("{scheme}://{rest}"))
                    .ok()
                    .filter(|url| url.scheme().starts_with("http"));
                url.map(Feed::Url)
                    .context("its `url` must start with https:// or webcal://")
            }
            _ => anyhow::bail!("set either `url` or `path`"),
        }
    }
}
