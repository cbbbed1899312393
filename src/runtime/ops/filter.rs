//! Which runs a list shows, as a command's flags or as a query.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{ThreadId, ThreadKey};
use ratchetd_core::run::Status;

use super::Watched;
use crate::store::{Error, Store};

#[derive(Default, PartialEq, clap::Args)]
pub struct Filter {
    /// Only this agent's runs
    #[arg(long)]
    pub agent: Option<String>,
    /// Only runs that stand like this
    #[arg(long, value_parser = status_parser(), ignore_case = true)]
    pub status: Option<Status>,
    /// Only this thread's runs, as `runs show` names the thread
    #[arg(long)]
    pub thread: Option<String>,
    /// Received from then on: an age such as 2h, a date, or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Received before then
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Timestamp>,
}

impl Filter {
    /// One of an index's candidates, if it is still stored and its journal shows the wanted status.
    pub async fn load(&self, store: &Store, sequence: u64) -> Result<Option<Watched>, Error> {
        let watched = Watched::at(store, sequence).await?;
        Ok(watched.filter(|watched| {
            self.status
                .is_none_or(|status| status == watched.run.status())
        }))
    }

    pub(super) fn thread_key(&self) -> Option<ThreadKey> {
        self.thread
            .as_deref()
            .map(|thread| ThreadId::typed(thread).key())
    }

    pub(super) fn covers(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

/// A date is its midnight, by UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let date = || {
        Some(
            text.parse::<NaiveDate>()
                .ok()?
                .and_time(NaiveTime::MIN)
                .and_utc(),
        )
    };
    let as_listed = || {
        Some(
            NaiveDateTime::parse_from_str(text.trim_end_matches(" UTC"), "%F %T")
                .ok()?
                .and_utc(),
        )
    };
    let age = || {
        Utc::now()
            .checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?)
    };
    text.parse()
        .ok()
        .or_else(as_listed)
        .or_else(date)
        .or_else(age)
        .ok_or("write an age such as 2h, a date such as 2027-01-31, or an RFC 3339 time")
}

fn status_parser() -> impl TypedValueParser<Value = Status> {
    let names = Status::ALL.map(|status| status.to_string());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
