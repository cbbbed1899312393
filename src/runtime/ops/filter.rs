//! Which runs a list shows. A filter comes from a command's flags or from an API query.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{ThreadId, ThreadKey};
use ratchetd_core::run::Status;

use super::WatchedRun;
use crate::store::{Error, Store};

#[derive(Default, PartialEq, clap::Args)]
pub struct Filter {
    /// Only this agent's runs
    #[arg(long)]
    pub agent: Option<String>,
    /// Only runs with this status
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
    /// Loads one of an index's candidates, if it is still stored and its journal shows the wanted status.
    pub async fn load(&self, store: &Store, sequence: u64) -> Result<Option<WatchedRun>, Error> {
        let watched = WatchedRun::at(store, sequence).await?;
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

/// Reads an RFC 3339 time, a time as lists print it, a date or an age. A date means its midnight in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    if let Ok(time) = NaiveDateTime::parse_from_str(text.trim_end_matches(" UTC"), "%F %T") {
        return Ok(time.and_utc());
    }
    if let Ok(date) = text.parse::<NaiveDate>() {
        return Ok(date.and_time(NaiveTime::MIN).and_utc());
    }
    if let Ok(age) = humantime::parse_duration(text)
        && let Ok(age) = TimeDelta::from_std(age)
        && let Some(time) = Utc::now().checked_sub_signed(age)
    {
        return Ok(time);
    }
    Err("write an age such as 2h, a date such as 2027-01-31, or an RFC 3339 time")
}

fn status_parser() -> impl TypedValueParser<Value = Status> {
    let names = Status::ALL.map(|status| status.to_string());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
