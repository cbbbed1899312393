//! The instants that a schedule names.

use std::time::Duration;

use chrono::{DateTime, NaiveTime, TimeDelta};
use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Timestamp;

/// Far more than it takes to cross the hours that are not active. A schedule that needs more has no instant.
const MOST_SKIPS: usize = 1000;

pub struct Timetable {
    pub cron: Cron,
    pub timezone: Tz,
    pub active_hours: Option<Hours>,
    /// How late an instant that was missed may still fire.
    pub grace: Duration,
}

impl Timetable {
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
pub struct Hours(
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
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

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

    impl Timetable {
        pub fn of(cron: &str, zone: &str) -> Self {
            Self {
                cron: cron.to_owned().try_into().unwrap(),
                timezone: Tz::from_str_insensitive(zone).unwrap(),
                active_hours: None,
                grace: Duration::ZERO,
            }
        }
    }

    fn instants(cron: &str, zone: &str, after: &str) -> [String; 3] {
        let schedule = Timetable::of(cron, zone);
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
            ..Timetable::of("* * * * * *", "Europe/Berlin")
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
