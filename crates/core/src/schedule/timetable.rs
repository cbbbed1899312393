//! Computes the instants of a schedule from its cron expression, time zone and active hours.

use std::time::Duration;

use chrono::{DateTime, NaiveTime, TimeDelta};
use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Timestamp;

/// This is far more than it takes to cross the inactive hours. A schedule that needs more never fires.
const MAX_SKIPS: usize = 1000;

pub struct Timetable {
    pub cron: Cron,
    pub timezone: Tz,
    pub active_hours: Option<ActiveHours>,
    /// How late an instant that was missed may still fire.
    pub grace: Duration,
}

impl Timetable {
    /// Describes the instants as text, which a cursor stores in order to notice a change.
    pub fn rule(&self) -> String {
        let rule = format!("{} {}", self.cron.as_str(), self.timezone);
        match self.active_hours {
            Some(ActiveHours(from, to)) => {
                format!("{rule} {}-{}", from.format("%R"), to.format("%R"))
            }
            None => rule,
        }
    }

    /// Finds the first instant after `time`.
    pub fn next_after(&self, mut time: Timestamp) -> Option<Timestamp> {
        for _ in 0..MAX_SKIPS {
            let local = self.to_local(time)?;
            let next = self.cron.0.find_next_occurrence(&local, false).ok()?;
            match self.active_hours {
                Some(hours @ ActiveHours(from, _)) if !hours.contain(next.time()) => {
                    time = next.to_utc() + safe_skip(next.time(), from) - TimeDelta::seconds(1);
                }
                _ => return Some(next.to_utc()),
            }
        }
        None
    }

    /// Finds the last instant at or before `time`.
    pub fn last_by(&self, mut time: Timestamp) -> Option<Timestamp> {
        for _ in 0..MAX_SKIPS {
            let local = self.to_local(time)?;
            let last = self.cron.0.find_previous_occurrence(&local, true).ok()?;
            match self.active_hours {
                Some(hours @ ActiveHours(_, to)) if !hours.contain(last.time()) => {
                    time = last.to_utc() - safe_skip(to, last.time()) - TimeDelta::seconds(1);
                }
                _ => return Some(last.to_utc()),
            }
        }
        None
    }

    /// Converts `time` to the schedule's zone, and drops any fraction of a second.
    fn to_local(&self, time: Timestamp) -> Option<DateTime<Tz>> {
        Some(DateTime::from_timestamp(time.timestamp(), 0)?.with_timezone(&self.timezone))
    }
}

/// Returns how far a search may skip from one time of day towards another without passing it.
///
/// The clocks may change on the way, so the last two hours are crossed a minute at a time.
fn safe_skip(from: NaiveTime, to: NaiveTime) -> TimeDelta {
    const DAY_SECONDS: i64 = 24 * 3600;
    const MAX_CLOCK_CHANGE_SECONDS: i64 = 2 * 3600;
    let distance = (to - from).num_seconds().rem_euclid(DAY_SECONDS);
    if distance > MAX_CLOCK_CHANGE_SECONDS {
        TimeDelta::seconds(distance - MAX_CLOCK_CHANGE_SECONDS)
    } else {
        TimeDelta::seconds(distance.min(60))
    }
}

/// The hours in which a schedule fires, such as "08:00-18:00". The end is excluded, and may be on the next day.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ActiveHours(
    #[schemars(with = "String")] NaiveTime,
    #[schemars(with = "String")] NaiveTime,
);

impl ActiveHours {
    fn contain(self, time: NaiveTime) -> bool {
        let Self(from, to) = self;
        if from < to {
            (from..to).contains(&time)
        } else {
            time >= from || time < to
        }
    }
}

impl TryFrom<String> for ActiveHours {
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

/// A cron expression of five fields, or of six with seconds first.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Cron(#[schemars(with = "String")] croner::Cron);

impl Cron {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Finds the first instant after `time`, reading the expression in UTC.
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

    impl Timetable {
        pub fn for_test(cron: &str, zone: &str) -> Self {
            Self {
                cron: cron.to_owned().try_into().unwrap(),
                timezone: Tz::from_str_insensitive(zone).unwrap(),
                active_hours: None,
                grace: Duration::ZERO,
            }
        }
    }

    fn instants(cron: &str, zone: &str, after: &str) -> [String; 3] {
        let schedule = Timetable::for_test(cron, zone);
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
        let schedule = Timetable {
            active_hours: Some("22:00 - 01:00".to_owned().try_into().unwrap()),
            ..Timetable::for_test("* * * * * *", "Europe/Berlin")
        };
        let noon = "2027-03-28T10:00:00Z".parse().unwrap();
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
