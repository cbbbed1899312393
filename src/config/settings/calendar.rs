//! `[calendars.<name>]`: an iCalendar feed or file.

use std::path::PathBuf;
use std::time::Duration;

use chrono_tz::Tz;
use ratchetd_core::harness::positive_duration;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::mailbox::Address;
use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::values;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Calendar {
    /// The feed's address, which often holds a token. Set either this or `path`.
    pub(in crate::config) url: Option<Secret>,
    pub(in crate::config) path: Option<PathBuf>,
    /// The mail address of the calendar's owner, or a list of them. The default is the feed's name, if that is an address.
    owner: Option<Owner>,
    /// The zone of all-day events and of times without a zone. Every time is shown in it too.
    #[serde(default, deserialize_with = "values::optional_timezone")]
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

/// Where a calendar is read from.
pub enum CalendarSource {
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

    pub fn feed(&self) -> anyhow::Result<CalendarSource> {
        match (&self.url, &self.path) {
            (None, Some(path)) => Ok(CalendarSource::File(path.clone())),
            (Some(url), None) => {
                parse_feed_url(url.read()?.expose_secret()).map(CalendarSource::Url)
            }
            _ => anyhow::bail!("set either `url` or `path`"),
        }
    }

    pub(super) fn resolve_secrets(&mut self, name: &str, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            format!("calendars.{name}.url"),
            SecretUse::Always,
            &mut self.url,
        );
    }
}

/// Calendar programs hand out `webcal://` links, which are fetched over HTTPS.
fn parse_feed_url(text: &str) -> anyhow::Result<Url> {
    let (mut scheme, rest) = text.split_once("://").unwrap_or_default();
    if scheme.to_lowercase().starts_with("webcal") {
        scheme = "https";
    }
    match Url::parse(&format!("{scheme}://{rest}")) {
        Ok(url) if url.scheme().starts_with("http") => Ok(url),
        _ => anyhow::bail!("its `url` must start with https:// or webcal://"),
    }
}
