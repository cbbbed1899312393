//! Finds the zone that a `TZID` means. An unknown name is an error, and never UTC.
//!
//! `calcard` 0.3.14 supplies the table of Windows and display names. Its resolver is not used, because it guesses:
//!
//! - It never reads the offsets and rules in a `VTIMEZONE`, only its names and IDs, so a custom zone is unknown to it.
//! - When it expands events, an unknown zone silently becomes the default zone.
//! - It takes an unknown place in a display name, such as `(UTC+01:00) Atlantis`, for a zone without summer time.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, ensure};
use chrono::{FixedOffset, NaiveDateTime, TimeDelta, TimeZone, Utc};
use chrono_tz::{OffsetComponents, TZ_VARIANTS, Tz};
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::excerpt;
use regex::Regex;

use super::ics::{Component, Property};
use super::recurrence::{Budget, Rule};
use super::time::Time;
use super::zone::{Transition, Zone};

const MAX_TRANSITIONS: usize = 20_000;
const MAX_ABBREVIATION_LEN: usize = 4;

/// This matches `+0530`, `GMT+5:30` and `UTC-05`.
static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^(?:UTC|GMT)? ?([+-])(\d\d?)(?:[:.]?(\d\d)(\d\d)?)?$")
        .expect("the pattern is valid")
});

/// The zones of one calendar, each resolved when it is first needed.
pub struct Zones<'a> {
    calendar: &'a Component,
    budget: &'a Budget,
    /// No transition after this matters.
    until: NaiveDateTime,
    resolved: HashMap<String, Option<Zone>>,
}

impl<'a> Zones<'a> {
    pub fn new(calendar: &'a Component, until: Timestamp, budget: &'a Budget) -> Self {
        Self {
            calendar,
            budget,
            until: until.naive_utc() + TimeDelta::days(366),
            resolved: HashMap::new(),
        }
    }

    /// Parses the value of `property` as a time in the property's zone.
    pub fn time(&mut self, property: &Property) -> anyhow::Result<Time> {
        self.listed_time(property, &property.value)
    }

    /// Parses `item`, which is one of the times that `property` lists.
    pub fn listed_time(&mut self, property: &Property, item: &str) -> anyhow::Result<Time> {
        let mut time = Time::parse(item).with_context(|| format!("its {}", property.name))?;
        let is_floating = !time.is_date && time.zone.is_none();
        if is_floating && let Some(name) = property.parameter("TZID") {
            time.zone = Some(self.get(name)?);
        }
        Ok(time)
    }

    pub fn get(&mut self, name: &str) -> anyhow::Result<Zone> {
        if !self.resolved.contains_key(name) {
            let zone = self.resolve(name.trim());
            self.resolved.insert(name.to_owned(), zone);
        }
        self.resolved[name]
            .clone()
            .with_context(|| format!("its time zone {:?} is unknown", excerpt(name, 100)))
    }

    /// A known name takes precedence over the file's definition, which often has only one year's rules. An
    /// abbreviation does not, because `EST` is often meant to have summer time.
    fn resolve(&self, name: &str) -> Option<Zone> {
        let definition = self.definition(name);
        let as_defined = || self.read_definition(definition?).ok();
        let is_abbreviation =
            name.len() <= MAX_ABBREVIATION_LEN && !name.eq_ignore_ascii_case("UTC");
        if is_abbreviation && let Some(zone) = as_defined() {
            return Some(zone);
        }
        if let Some(zone) = by_name(name) {
            return Some(Zone::Named(zone));
        }
        if let Some(definition) = definition
            && let Some(location) = definition.text("X-LIC-LOCATION")
            && let Some(zone) = by_name(&location)
        {
            return Some(Zone::Named(zone));
        }
        if let Some(zone) = as_defined() {
            return Some(zone);
        }
        if let Some(zone) = by_city(name) {
            return Some(Zone::Named(zone));
        }
        parse_offset(name).map(Zone::Fixed)
    }

    fn definition(&self, name: &str) -> Option<&'a Component> {
        self.calendar.children_named("VTIMEZONE").find(|zone| {
            zone.text("TZID")
                .is_some_and(|id| id.eq_ignore_ascii_case(name))
        })
    }

    fn read_definition(&self, definition: &Component) -> anyhow::Result<Zone> {
        let mut transitions = Vec::new();
        for observance in definition.children() {
            transitions.extend(self.transitions(observance)?);
            ensure!(transitions.len() <= MAX_TRANSITIONS, "too many transitions");
        }
        ensure!(!transitions.is_empty(), "it is empty");
        transitions.sort_by_key(|transition| transition.at);
        Ok(Zone::Defined(transitions.into()))
    }

    /// An observance is a `STANDARD` or `DAYLIGHT` component.
    fn transitions(&self, observance: &Component) -> anyhow::Result<Vec<Transition>> {
        let offset = |name| parse_offset(&observance.get(name)?.value);
        let from = offset("TZOFFSETFROM").context("no TZOFFSETFROM")?;
        let to = offset("TZOFFSETTO").context("no TZOFFSETTO")?;
        let start = observance.get("DTSTART").context("no DTSTART")?;
        let first = Time::parse_wall(&start.value)?;

        let mut times = vec![first];
        for dates in observance.all("RDATE") {
            for date in dates.value.split(',') {
                times.push(Time::parse_wall(date)?);
            }
        }
        for property in observance.all("RRULE") {
            let rule = Rule::parse(&property.value)?;
            let expansion =
                rule.expand(first, &Zone::Fixed(from), first..self.until, self.budget)?;
            ensure!(!expansion.is_truncated, "too many transitions");
            times.extend(expansion.times);
        }
        let transition = |at| Transition { at, from, to };
        Ok(times.into_iter().map(transition).collect())
    }
}

/// Looks up an IANA, Windows or display name.
fn by_name(name: &str) -> Option<Tz> {
    let name = match split_display_name(name) {
        Some((_, place)) => place,
        None => name,
    };
    match name {
        "Coordinated Universal Time" | "tzone://Microsoft/Utc" => return Some(Tz::UTC),
        "Mountain Standard Time (Mexico)" => return Some(Tz::America__Mazatlan),
        _ => {}
    }
    if let Ok(zone) = Tz::from_str_insensitive(name) {
        return Some(zone);
    }
    // `calcard` must not see an offset in parentheses, or it would fall back on that for an unknown place.
    if !name.starts_with('(')
        && let Ok(calcard::common::timezone::Tz::Tz(zone)) = name.parse()
    {
        return Some(zone);
    }
    if !name.starts_with('/') {
        return None;
    }
    // Mozilla and others put a path of their own before the IANA name.
    name.match_indices('/')
        .find_map(|(slash, _)| name[slash + 1..].parse().ok())
}

/// Finds the zone of a city in a display name, if it has the offset that the name gives.
fn by_city(name: &str) -> Option<Tz> {
    let (offset, cities) = split_display_name(name)?;
    let offset_seconds = parse_offset(offset).map_or(0, |offset| offset.local_minus_utc());
    let now = Utc::now().naive_utc();
    let has_offset = |zone: &Tz| {
        let standard = zone.offset_from_utc_datetime(&now).base_utc_offset();
        standard.num_seconds() == i64::from(offset_seconds)
    };
    cities.split(',').find_map(|city| {
        let suffix = format!("/{}", city.trim().replace(' ', "_"));
        TZ_VARIANTS
            .into_iter()
            .find(|zone| zone.name().ends_with(&suffix) && has_offset(zone))
    })
}

/// Splits a name such as `(UTC+01:00) Amsterdam, Berlin` into its offset and its place.
fn split_display_name(name: &str) -> Option<(&str, &str)> {
    let (offset, place) = name.strip_prefix('(')?.split_once(')')?;
    Some((offset.trim(), place.trim()))
}

fn parse_offset(text: &str) -> Option<FixedOffset> {
    let captures = OFFSET.captures(text)?;
    let number = |group| match captures.get(group) {
        Some(digits) => digits.as_str().parse::<i32>().ok(),
        None => Some(0),
    };
    let sign = if &captures[1] == "-" { -1 } else { 1 };
    let seconds = number(2)? * 3600 + number(3)? * 60 + number(4)?;
    FixedOffset::east_opt(sign * seconds)
}
