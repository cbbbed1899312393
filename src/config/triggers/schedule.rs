//! `[[on.schedule]]`, and the instants that it names.

use std::time::Duration;

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checker, Recipient};
use crate::config::{check_name, forms};
use crate::event::Timestamp;
use crate::id::digest;

/// Far more than it takes to cross the hours that are not active. A schedule that needs more has no instant.
const MOST_SKIPS: usize = 1000;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    name: Option<String>,
    pub cron: Cron,
    #[serde(default, deserialize_with = "forms::zone")]
    #[schemars(with = "String")]
    pub timezone: Tz,
    pub task: String,
    pub to: Option<Recipient>,
    /// How late a catch-up may be.
    #[serde(default = "default_grace", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub grace: Duration,
    #[serde(default)]
    pub overlap: Overlap,
    /// Post only when the agent has something to report.
    #[serde(default)]
    pub quiet: bool,
    active_hours: Option<Hours>,
}

fn default_grace() -> Duration {
    Duration::from_secs(3600)
}

/// What an instant does when the last one's run has not ended.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

impl Schedule {
    /// Unless set, a hash of the schedule itself, so that reordering the file changes nothing.
    pub fn name(&self) -> String {
        let to = self
            .to
            .as_ref()
            .map(Recipient::to_string)
            .unwrap_or_default();
        let unnamed = || digest(&[self.cron.0.as_str(), self.timezone.name(), &self.task, &to]);
        self.name.clone().unwrap_or_else(unnamed)
    }

    pub fn rule(&self) -> String {
        let hours = self
            .active_hours
            .map(|Hours(from, to)| format!(" {}-{}", from.format("%R"), to.format("%R")));
        format!(
            "{} {}{}",
            self.cron.0.as_str(),
            self.timezone,
            hours.unwrap_or_default()
        )
    }

    /// The first instant after `time`.
    pub fn next_after(&self, mut time: Timestamp) -> Option<Timestamp> {
        for _ in 0..MOST_SKIPS {
            let next = self
                .cron
                .0
                .find_next_occurrence(&self.local(time)?, false)
                .ok()?;
            match self.active_hours.filter(|hours| !hours.hold(next.time())) {
                Some(Hours(from, _)) => {
                    time = next.to_utc() + stride(next.time(), from) - TimeDelta::seconds(1)
                }
                None => return Some(next.to_utc()),
            }
        }
        None
    }

    /// The last instant at or before `time`.
    pub fn last_by(&self, mut time: Timestamp) -> Option<Timestamp> {
        for _ in 0..MOST_SKIPS {
            let last = self
                .cron
                .0
                .find_previous_occurrence(&self.local(time)?, true)
                .ok()?;
            match self.active_hours.filter(|hours| !hours.hold(last.time())) {
                Some(Hours(_, to)) => {
                    time = last.to_utc() - stride(to, last.time()) - TimeDelta::seconds(1)
                }
                None => return Some(last.to_utc()),
            }
        }
        None
    }

    fn local(&self, time: Timestamp) -> Option<DateTime<Tz>> {
        Some(DateTime::from_timestamp(time.timestamp(), 0)?.with_timezone(&self.timezone))
    }

    pub(super) fn check(&mut self, earlier_names: &[String], checker: &mut Checker<'_>) {
        let name = self.name();
        checker.accept("name", check_name(&name));
        checker.require(
            !earlier_names.contains(&name),
            "name",
            "repeats an earlier schedule; give each its own name",
        );
        match (self.next_after(Utc::now()), self.active_hours) {
            (Some(_), _) => {}
            (None, None) => checker.refuse("cron", "this date never comes; correct it"),
            (None, Some(_)) => checker.refuse(
                "active_hours",
                "`cron` has no instant in them; widen one of the two",
            ),
        }
        checker.require(
            !self.task.trim().is_empty(),
            "task",
            "is empty; say what the agent should do",
        );
        checker.recipient("to", &mut self.to);
    }
}

/// How far it is safe to skip from one time of day towards another. The clocks may change on the way.
fn stride(from: NaiveTime, to: NaiveTime) -> TimeDelta {
    let seconds = (to - from).num_seconds().rem_euclid(86_400);
    TimeDelta::seconds(if seconds > 7200 {
        seconds - 7200
    } else {
        seconds.min(60)
    })
}

/// From the first up to the second, which may be on the next day.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Hours(
    #[schemars(with = "String")] NaiveTime,
    #[schemars(with = "String")] NaiveTime,
);

impl Hours {
    fn hold(self, time: NaiveTime) -> bool {
        let Self(from, to) = self;
        if from < to {
            (from..to).contains(&time)
        } else {
            time >= from || time < to
        }
    }
}

impl TryFrom<String> for Hours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = |text: &str| {
            NaiveTime::parse_from_str(&text.trim().replace("24:00", "00:00"), "%R").ok()
        };
        let hours = text
            .split_once(['-', '–'])
            .and_then(|(from, to)| Some(Self(time(from)?, time(to)?)));
        hours.ok_or("write two times of day, such as \"08:00-18:00\"")
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Cron(#[schemars(with = "String")] croner::Cron);

impl Cron {
    /// By UTC.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.0.find_next_occurrence(&time, false).ok()
    }
}

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parser = CronParser::builder()
            .seconds(Seconds::Optional)
            .year(Year::Disallowed)
            .build();
        parser.parse(text.trim()).map(Self).map_err(|error| {
            format!(
                "{error} Write five fields, such as \"0 8 * * MON-FRI\", or six with seconds first"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instants(cron: &str, zone: &str, after: &str) -> [String; 3] {
        let schedule: Schedule =
            toml::from_str(&format!("cron='{cron}'\ntimezone='{zone}'\ntask='x'")).unwrap();
        let mut time = after.parse().unwrap();
        std::array::from_fn(|_| {
            time = schedule.next_after(time).unwrap();
            time.format("%m-%d %H:%M:%S%.f").to_string()
        })
    }

    #[test]
    fn local_time_holds_across_a_change_of_clocks() {
        assert_eq!(
            instants("0 8 * * mon-fri", "europe/berlin", "2027-03-25T07:00:00.5Z"),
            ["03-26 07:00:00", "03-29 06:00:00", "03-30 06:00:00"]
        );
    }

    #[test]
    fn active_hours_hold_both_ways_and_over_midnight() {
        let settings =
            "cron='* * * * * *'\ntimezone='Europe/Berlin'\ntask='x'\nactive_hours='22:00 - 01:00'";
        let (schedule, noon): (Schedule, _) = (
            toml::from_str(settings).unwrap(),
            "2027-03-28T10:00:00Z".parse().unwrap(),
        );
        assert_eq!(
            schedule.next_after(noon),
            "2027-03-28T20:00:00Z".parse().ok()
        );
        assert_eq!(schedule.last_by(noon), "2027-03-27T23:59:59Z".parse().ok());
    }

    #[test]
    fn a_repeated_local_time_comes_once() {
        assert_eq!(
            instants("30 1 * * *", "America/New_York", "2027-11-06T00:00:00Z"),
            ["11-06 05:30:00", "11-07 05:30:00", "11-08 06:30:00"]
        );
    }

    #[test]
    fn a_skipped_local_time_comes_at_the_next_valid_minute() {
        assert_eq!(
            instants("30 2 * * *", "America/New_York", "2027-03-13T00:00:00Z"),
            ["03-13 07:30:00", "03-14 07:00:00", "03-15 06:30:00"]
        );
    }

    #[test]
    fn a_shift_of_half_an_hour_is_no_different() {
        assert_eq!(
            instants("15 2 * * *", "Australia/Lord_Howe", "2027-10-01T00:00:00Z"),
            ["10-01 15:45:00", "10-02 15:30:00", "10-03 15:15:00"]
        );
        assert_eq!(
            instants("45 1 * * *", "Australia/Lord_Howe", "2027-04-02T00:00:00Z"),
            ["04-02 14:45:00", "04-03 14:45:00", "04-04 15:15:00"]
        );
    }

    #[test]
    fn a_sixth_field_is_seconds() {
        assert_eq!(
            instants("*/20 * * * * *", "UTC", "2027-01-01T00:00:19.9Z"),
            ["01-01 00:00:20", "01-01 00:00:40", "01-01 00:01:00"]
        );
    }
}
