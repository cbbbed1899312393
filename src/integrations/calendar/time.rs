//! Dates, times and durations as a calendar writes them.
//!
//! `calcard` 0.3.14 is not used for these. `chrono` already parses the dates, and `calcard`'s duration parser accepts
//! what we must report: a duration may be negative, or long enough to overflow a date, and `P1M` is read as one minute.

use std::sync::LazyLock;

use anyhow::{bail, ensure};
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::excerpt;
use regex::Regex;

use super::zone::Zone;

/// The limits on digits keep every sum of a date and a duration in range.
static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u)^\+?P(?:(\d{1,4})W)?(?:(\d{1,5})D)?(?:T(?:(\d{1,6})H)?(?:(\d{1,8})M)?(?:(\d{1,9})S)?)?$",
    )
    .expect("the pattern is valid")
});

#[derive(Clone, Debug)]
pub struct Time {
    /// What a clock on the wall shows. For a date, that is midnight.
    pub wall: NaiveDateTime,
    pub is_date: bool,
    /// A date and a floating time have no zone.
    pub zone: Option<Zone>,
}

impl Time {
    /// Parses a value without its property's `TZID`, so the zone is UTC if it ends in `Z`, and otherwise unknown.
    pub fn parse(value: &str) -> anyhow::Result<Self> {
        let value = value.trim().to_uppercase();
        match Self::from_upper_case(&value) {
            Some(time) if (1..=9999).contains(&time.wall.year()) => Ok(time),
            _ => bail!("{:?} is not a date or a time", excerpt(&value, 40)),
        }
    }

    pub fn parse_wall(value: &str) -> anyhow::Result<NaiveDateTime> {
        Ok(Self::parse(value)?.wall)
    }

    fn from_upper_case(value: &str) -> Option<Self> {
        let (digits, zone) = match value.strip_suffix('Z') {
            Some(digits) => (digits, Some(Zone::UTC)),
            None => (value, None),
        };
        match digits.len() {
            8 => Some(Self {
                wall: NaiveDate::parse_from_str(digits, "%Y%m%d").ok()?.into(),
                is_date: true,
                zone: None,
            }),
            15 => Some(Self {
                wall: NaiveDateTime::parse_from_str(digits, "%Y%m%dT%H%M%S").ok()?,
                is_date: false,
                zone,
            }),
            _ => None,
        }
    }

    pub fn instant(&self, default_zone: &Zone) -> Timestamp {
        self.zone
            .as_ref()
            .unwrap_or(default_zone)
            .instant(self.wall)
    }

    /// Returns the day that this names in an all-day series. Exchange writes its local midnight, sometimes in UTC.
    pub fn day(&self, series_zone: &Zone) -> NaiveDate {
        if !matches!(self.zone, Some(Zone::Named(chrono_tz::UTC))) {
            return self.wall.date();
        }
        let local = series_zone.wall(self.instant(series_zone));
        if local.time() == NaiveTime::MIN {
            return local.date();
        }
        // It is midnight in a zone that we do not know. This finds the day for offsets from -12:00 to +11:00.
        (self.wall + TimeDelta::hours(11)).date()
    }
}

/// How long an event lasts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Length {
    /// These follow the wall clock, so one of them may have 23 or 25 hours.
    pub days: TimeDelta,
    pub exact: TimeDelta,
}

impl Length {
    pub fn parse(value: &str) -> anyhow::Result<Self> {
        let Some(captures) = DURATION.captures(value.trim()) else {
            bail!("{:?} is not a duration", excerpt(value, 40))
        };
        let number = |group| match captures.get(group) {
            Some(digits) => digits.as_str().parse::<i64>().unwrap_or(0),
            None => 0,
        };
        let [weeks, days, hours, minutes, seconds] = [1, 2, 3, 4, 5].map(number);
        Ok(Self {
            days: TimeDelta::days(weeks * 7 + days),
            exact: TimeDelta::seconds(hours * 3600 + minutes * 60 + seconds),
        })
    }

    pub fn between(start: &Time, end: &Time, zone: &Zone) -> anyhow::Result<Self> {
        let mut length = Self::default();
        if start.is_date {
            length.days = end.day(zone) - start.wall.date();
        } else {
            length.exact = end.instant(zone) - start.instant(zone);
        }
        ensure!(
            length.total() >= TimeDelta::zero(),
            "it ends before it starts"
        );
        Ok(length)
    }

    /// Returns the whole length, counting each day as 24 hours.
    pub fn total(self) -> TimeDelta {
        self.days + self.exact
    }

    /// Rounds down to whole days, but to no less than one.
    pub fn in_whole_days(self) -> Self {
        Self {
            days: TimeDelta::days(self.total().num_days().max(1)),
            exact: TimeDelta::zero(),
        }
    }
}
