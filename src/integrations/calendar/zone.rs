//! What a `TZID` means. A name that is not known is an error, and never UTC.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Context, anyhow};
use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::{OffsetComponents, TZ_VARIANTS, Tz};
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::excerpt;
use regex::Regex;

use super::ics::Component;
use super::recurrence::{Budget, Rule};
use super::time::Time;

/// `+0530`, `GMT+5:30` or `UTC-05`.
static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^(?:UTC|GMT)? ?([+-])(\d\d?)(?:[:.]?(\d\d)(\d\d)?)?$")
        .expect("the pattern is valid")
});

#[derive(Clone, Debug)]
pub enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
    /// By the file itself. They are in order, and there is at least one.
    Defined(Rc<[Change]>),
}

#[derive(Debug)]
pub struct Change {
    /// By the clock before it.
    at: NaiveDateTime,
    from: FixedOffset,
    to: FixedOffset,
}

impl Zone {
    pub const UTC: Self = Self::Named(Tz::UTC);

    /// A time that comes twice is its first, and one that is skipped is read with the offset before the gap.
    pub fn instant(&self, wall: NaiveDateTime) -> Timestamp {
        let offset = match self {
            Self::Named(zone) => {
                let before_gap = || zone.offset_from_utc_datetime(&(wall - TimeDelta::days(1)));
                zone.offset_from_local_datetime(&wall)
                    .earliest()
                    .unwrap_or_else(before_gap)
                    .fix()
            }
            Self::Fixed(offset) => *offset,
            Self::Defined(changes) => offset_after(changes, |change| {
                change.at.max(change.at - change.from + change.to) <= wall
            }),
        };
        (wall - offset).and_utc()
    }

    pub fn local(&self, instant: Timestamp) -> DateTime<FixedOffset> {
        instant.with_timezone(&match self {
            Self::Named(zone) => zone.offset_from_utc_datetime(&instant.naive_utc()).fix(),
            Self::Fixed(offset) => *offset,
            Self::Defined(changes) => offset_after(changes, |change| {
                change.at - change.from <= instant.naive_utc()
            }),
        })
    }
}

fn offset_after(changes: &[Change], has_come: impl Fn(&Change) -> bool) -> FixedOffset {
    changes
        .partition_point(has_come)
        .checked_sub(1)
        .map_or(changes[0].from, |last| changes[last].to)
}

/// The zones of one calendar, each worked out when it is first needed.
pub struct Zones<'a> {
    calendar: &'a Component,
    pub budget: &'a Budget,
    /// No change of offset after this matters.
    until: NaiveDateTime,
    known: HashMap<String, Option<Zone>>,
}

impl<'a> Zones<'a> {
    pub fn new(calendar: &'a Component, until: Timestamp, budget: &'a Budget) -> Self {
        Self {
            calendar,
            budget,
            until: until.naive_utc() + TimeDelta::days(366),
            known: HashMap::new(),
        }
    }

    pub fn get(&mut self, name: &str) -> anyhow::Result<Zone> {
        if !self.known.contains_key(name) {
            self.known.insert(name.to_owned(), self.find(name.trim()));
        }
        self.known[name]
            .clone()
            .ok_or_else(|| anyhow!("its time zone {:?} is unknown", excerpt(name, 100)))
    }

    /// A known name comes before the file's definition, which often has only one year's rules. An abbreviation does
    /// not: `EST` is often meant to have summer time.
    fn find(&self, name: &str) -> Option<Zone> {
        let is_meant = |zone: &&Component| {
            zone.text("TZID")
                .is_some_and(|id| id.eq_ignore_ascii_case(name))
        };
        let definition = self.calendar.named("VTIMEZONE").find(is_meant);
        let named = by_name(name).or_else(|| by_name(&definition?.text("X-LIC-LOCATION")?));
        let is_abbreviation = name.len() <= 4 && !name.eq_ignore_ascii_case("UTC");
        definition
            .filter(|_| is_abbreviation)
            .and_then(|definition| self.define(definition).ok())
            .or(named.map(Zone::Named))
            .or_else(|| self.define(definition?).ok())
            .or_else(|| by_city(name).map(Zone::Named))
            .or_else(|| offset(name).map(Zone::Fixed))
    }

    fn define(&self, definition: &Component) -> anyhow::Result<Zone> {
        const MOST_CHANGES: usize = 20_000;
        let mut changes = Vec::new();
        for part in definition.children() {
            let offset_of = |key| offset(&part.get(key)?.value);
            let (from, to) = offset_of("TZOFFSETFROM")
                .zip(offset_of("TZOFFSETTO"))
                .context("no offsets")?;
            let first = Time::wall_of(&part.get("DTSTART").context("no start")?.value)?;
            let mut times = vec![first];
            for date in part.all("RDATE").flat_map(|dates| dates.value.split(',')) {
                times.push(Time::wall_of(date)?);
            }
            for rule in part.all("RRULE") {
                let found = Rule::parse(&rule.value)?.expand(
                    first,
                    &Zone::Fixed(from),
                    first..self.until,
                    self.budget,
                )?;
                anyhow::ensure!(!found.is_cut_short, "too many changes");
                times.extend(found.times);
            }
            changes.extend(times.into_iter().map(|at| Change { at, from, to }));
            anyhow::ensure!(changes.len() <= MOST_CHANGES, "too many changes");
        }
        changes.sort_by_key(|change| change.at);
        (!changes.is_empty())
            .then(|| Zone::Defined(changes.into()))
            .context("it is empty")
    }
}

/// An IANA, Windows or display name.
fn by_name(name: &str) -> Option<Tz> {
    // Given the "(UTC+01:00)" too, calcard would take an unknown place for a zone without summer time.
    let name = split_display_name(name).map_or(name, |(_, place)| place);
    let in_table = || match name.parse().ok().filter(|_| !name.starts_with('('))? {
        calcard::common::timezone::Tz::Tz(zone) => Some(zone),
        _ => None,
    };
    match name {
        "Coordinated Universal Time" | "tzone://Microsoft/Utc" => return Some(Tz::UTC),
        "Mountain Standard Time (Mexico)" => return Some(Tz::America__Mazatlan),
        _ => {}
    }
    // Mozilla's and others' start with a path of their own.
    let mut tails = name
        .match_indices('/')
        .filter(|_| name.starts_with('/'))
        .map(|(at, _)| &name[at + 1..]);
    Tz::from_str_insensitive(name)
        .ok()
        .or_else(in_table)
        .or_else(|| tails.find_map(|tail| tail.parse().ok()))
}

/// The zone of a city in a display name, if it has the offset that the name gives.
fn by_city(name: &str) -> Option<Tz> {
    let (shown, cities) = split_display_name(name)?;
    let standard = offset(shown).map_or(0, |offset| offset.local_minus_utc());
    let has_offset = |zone: &Tz| {
        zone.offset_from_utc_datetime(&Utc::now().naive_utc())
            .base_utc_offset()
            .num_seconds()
            == i64::from(standard)
    };
    cities.split(',').find_map(|city| {
        let ending = format!("/{}", city.trim().replace(' ', "_"));
        TZ_VARIANTS
            .into_iter()
            .filter(|zone| zone.name().ends_with(&ending))
            .find(has_offset)
    })
}

fn split_display_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix('(')?
        .split_once(')')
        .map(|(offset, place)| (offset.trim(), place.trim()))
}

fn offset(text: &str) -> Option<FixedOffset> {
    let found = OFFSET.captures(text)?;
    let part = |index| {
        found
            .get(index)
            .map_or(Some(0), |digits| digits.as_str().parse::<i32>().ok())
    };
    FixedOffset::east_opt(
        (part(2)? * 3600 + part(3)? * 60 + part(4)?) * if &found[1] == "-" { -1 } else { 1 },
    )
}
