//! Times and lengths as a calendar writes them.

use std::sync::LazyLock;

use anyhow::{Context, ensure};
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::excerpt;
use regex::Regex;

use super::ics::Property;
use super::zone::{Zone, Zones};

static DURATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u)^\+?P(?:(\d{1,4})W)?(?:(\d{1,5})D)?(?:T(?:(\d{1,6})H)?(?:(\d{1,8})M)?(?:(\d{1,9})S)?)?$",
    )
    .expect("the pattern is valid")
});

#[derive(Clone, Debug)]
pub struct Time {
    pub wall: NaiveDateTime,
    pub is_date: bool,
    /// `None` for a date, and for a floating time.
    pub zone: Option<Zone>,
}

impl Time {
    pub fn of(property: &Property, zones: &mut Zones<'_>) -> anyhow::Result<Self> {
        Self::within(property, &property.value, zones)
    }

    /// For `value`, which is one of those that `property` lists.
    pub fn within(property: &Property, value: &str, zones: &mut Zones<'_>) -> anyhow::Result<Self> {
        let mut time = Self::bare(value).with_context(|| format!("its {}", property.name))?;
        if let (false, None, Some(name)) = (time.is_date, &time.zone, property.parameter("TZID")) {
            time.zone = Some(zones.get(name)?);
        }
        Ok(time)
    }

    /// With no zone but the `Z` that it may end in.
    pub fn bare(value: &str) -> anyhow::Result<Self> {
        let value = value.trim().to_uppercase();
        let (digits, zone) = value
            .strip_suffix('Z')
            .map_or((&*value, None), |digits| (digits, Some(Zone::UTC)));
        let time = match digits.len() {
            8 => NaiveDate::parse_from_str(digits, "%Y%m%d")
                .ok()
                .map(|date| Self {
                    wall: date.into(),
                    is_date: true,
                    zone: None,
                }),
            15 => NaiveDateTime::parse_from_str(digits, "%Y%m%dT%H%M%S")
                .ok()
                .map(|wall| Self {
                    wall,
                    is_date: false,
                    zone,
                }),
            _ => None,
        };
        time.filter(|time| (1..=9999).contains(&time.wall.year()))
            .with_context(|| format!("{:?} is not a date or a time", excerpt(&value, 40)))
    }

    pub fn wall_of(value: &str) -> anyhow::Result<NaiveDateTime> {
        Self::bare(value).map(|time| time.wall)
    }

    pub fn instant(&self, otherwise: &Zone) -> Timestamp {
        self.zone.as_ref().unwrap_or(otherwise).instant(self.wall)
    }

    /// The day that this names in an all-day series. Exchange writes its local midnight, at times in UTC.
    pub fn day(&self, home: &Zone) -> NaiveDate {
        let at_home = home.local(self.instant(home)).naive_local();
        match &self.zone {
            Some(Zone::Named(chrono_tz::UTC)) if at_home.time() == NaiveTime::MIN => at_home.date(),
            Some(Zone::Named(chrono_tz::UTC)) => (self.wall + TimeDelta::hours(11)).date(),
            _ => self.wall.date(),
        }
    }
}

/// Its days follow the wall clock, and the rest does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Length {
    pub days: TimeDelta,
    pub exact: TimeDelta,
}

impl Length {
    pub fn parse(value: &str) -> anyhow::Result<Self> {
        let found = DURATION.captures(value.trim());
        let found = found.with_context(|| format!("{:?} is not a duration", excerpt(value, 40)))?;
        let part = |index| {
            found
                .get(index)
                .and_then(|digits| digits.as_str().parse::<i64>().ok())
                .unwrap_or(0)
        };
        Ok(Self {
            days: TimeDelta::days(part(1) * 7 + part(2)),
            exact: TimeDelta::seconds(part(3) * 3600 + part(4) * 60 + part(5)),
        })
    }

    pub fn between(start: &Time, end: &Time, zone: &Zone) -> anyhow::Result<Self> {
        let length = match start.is_date {
            true => Self {
                days: end.day(zone) - start.wall.date(),
                ..Self::default()
            },
            false => Self {
                exact: end.instant(zone) - start.instant(zone),
                ..Self::default()
            },
        };
        ensure!(
            length.days + length.exact >= TimeDelta::zero(),
            "it ends before it starts"
        );
        Ok(length)
    }
}
