//! The instances of one event: its rule and dates, less its exceptions, with those that were moved in place.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, ensure};
use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use ratchetd_core::event::Timestamp;

use super::ics::Component;
use super::recurrence::Rule;
use super::time::{Length, Time};
use super::zone::{Zone, Zones};

/// Covers any change of a zone's offset.
const SLACK: TimeDelta = TimeDelta::hours(3);

/// When one component says that it is.
#[derive(Clone)]
pub struct Timing {
    pub start: NaiveDateTime,
    pub length: Length,
    pub is_all_day: bool,
    pub zone: Zone,
}

pub struct Instance<'a> {
    pub timing: Timing,
    /// When it was to start before any move.
    pub original: Timestamp,
    pub details: &'a Component,
}

pub struct Reader<'a> {
    pub zones: Zones<'a>,
    /// The calendar's own zone, if it is known.
    pub home: Option<Zone>,
    pub window: Range<Timestamp>,
}

/// How an exception or a move names an instance.
#[derive(PartialEq, Eq, Hash)]
enum Name {
    Day(NaiveDate),
    Instant(Timestamp),
}

impl Timing {
    pub fn span(&self) -> Range<Timestamp> {
        self.zone.instant(self.start)
            ..self.zone.instant(self.start + self.length.days) + self.length.exact
    }

    fn name(&self, time: &Time) -> Name {
        match time.is_date || self.is_all_day {
            true => Name::Day(time.day(&self.zone)),
            false => Name::Instant(time.instant(&self.zone)),
        }
    }

    fn names_of(&self, wall: NaiveDateTime) -> [Name; 2] {
        [
            Name::Day(wall.date()),
            Name::Instant(self.zone.instant(wall)),
        ]
    }

    /// `time` by this series' clock.
    fn wall(&self, time: &Time) -> NaiveDateTime {
        match self.name(time) {
            Name::Day(day) => day.and_time(self.start.time()),
            Name::Instant(instant) => self.zone.local(instant).naive_local(),
        }
    }
}

pub fn is_cancelled(event: &Component) -> bool {
    event.is("STATUS", "CANCELLED")
}

/// Later revisions are greater.
pub fn revision(event: &Component) -> (u64, Option<NaiveDateTime>) {
    let written = event.get("LAST-MODIFIED").or(event.get("DTSTAMP"));
    (
        event
            .text("SEQUENCE")
            .and_then(|number| number.parse().ok())
            .unwrap_or(0),
        written.and_then(|written| Time::wall_of(&written.value).ok()),
    )
}

impl Reader<'_> {
    /// Of `moves`, the newest for each instance, however it is named. One that a later series has dropped goes too.
    pub fn standing<'e>(
        &mut self,
        moves: &[&'e Component],
        series: Option<&Component>,
    ) -> Vec<&'e Component> {
        let Some((series, timing)) =
            series.and_then(|series| Some((series, self.timing(series).ok()?)))
        else {
            return moves.to_vec();
        };
        let (dropped, mut newest) = (
            self.exceptions(series, &timing).unwrap_or_default(),
            HashMap::new(),
        );
        let mut standing = Vec::new();
        for moved in moves {
            match moved
                .get("RECURRENCE-ID")
                .and_then(|id| Time::of(id, &mut self.zones).ok())
                .map(|it| timing.name(&it))
            {
                Some(name) if dropped.contains(&name) && revision(moved).0 < revision(series).0 => {
                }
                Some(name) => {
                    let index = *newest.entry(name).or_insert_with(|| {
                        standing.push(*moved);
                        standing.len() - 1
                    });
                    standing[index] =
                        std::cmp::max_by_key(standing[index], *moved, |event| revision(event));
                }
                None => standing.push(*moved),
            }
        }
        standing
    }

    fn exceptions(&mut self, event: &Component, series: &Timing) -> anyhow::Result<HashSet<Name>> {
        let mut gone = HashSet::new();
        for dates in event.all("EXDATE") {
            for date in dates
                .value
                .split(',')
                .filter(|date| !date.trim().is_empty())
            {
                gone.insert(series.name(&Time::within(dates, date, &mut self.zones)?));
            }
        }
        Ok(gone)
    }

    fn timing(&mut self, event: &Component) -> anyhow::Result<Timing> {
        ensure!(!event.is_unfinished, "it has no END:VEVENT");
        let start = event
            .get("DTSTART")
            .or(event.get("RECURRENCE-ID"))
            .context("it has no DTSTART")?;
        let start = Time::of(start, &mut self.zones)?;
        let zone = start
            .zone
            .clone()
            .or(self.home.clone())
            .or(start.is_date.then_some(Zone::UTC));
        let zone = zone.context("its time has no zone; set the calendar's `timezone`")?;
        let mut length = match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) => Length::between(&start, &Time::of(end, &mut self.zones)?, &zone)?,
            (None, Some(duration)) => Length::parse(&duration.value)?,
            (None, None) => Length::default(),
        };
        if start.is_date {
            let days = (length.days + length.exact).num_days().max(1);
            length = Length {
                days: TimeDelta::days(days),
                ..Length::default()
            };
        }
        Ok(Timing {
            start: start.wall,
            length,
            is_all_day: start.is_date,
            zone,
        })
    }

    /// An instance that has a component of its own. It needs no series: a guest may be invited to it alone.
    pub fn moved<'e>(&mut self, event: &'e Component) -> anyhow::Result<Instance<'e>> {
        let original = Time::of(
            event
                .get("RECURRENCE-ID")
                .context("it has no RECURRENCE-ID")?,
            &mut self.zones,
        )?;
        let timing = self.timing(event)?;
        let original = match timing.is_all_day {
            true => timing.zone.instant(original.day(&timing.zone).into()),
            false => original.instant(&timing.zone),
        };
        Ok(Instance {
            timing,
            original,
            details: event,
        })
    }

    /// Those near the window that none of `moves` replaces, and whether there were too many to list.
    pub fn unmoved<'e>(
        &mut self,
        event: &'e Component,
        moves: &[&'e Component],
    ) -> anyhow::Result<(Vec<Instance<'e>>, bool)> {
        let series = self.timing(event)?;
        // From each of these instances on, all are as another component says.
        let (mut gone, mut onwards) = (self.exceptions(event, &series)?, BTreeMap::new());
        for (details, id) in moves
            .iter()
            .filter_map(|moved| Some((*moved, moved.get("RECURRENCE-ID")?)))
        {
            // One that cannot be read is reported by `moved`.
            let Ok(original) = Time::of(id, &mut self.zones) else {
                continue;
            };
            gone.insert(series.name(&original));
            if id
                .parameter("RANGE")
                .is_some_and(|range| range.eq_ignore_ascii_case("THISANDFUTURE"))
            {
                let (from, timing) = (series.wall(&original), self.timing(details)?);
                let shift = series.zone.local(timing.span().start).naive_local() - from;
                onwards.insert(from, (shift, timing.length, details));
            }
        }
        let reach =
            |length: Length, shift: TimeDelta| length.days + length.exact + shift.abs() + SLACK;
        let reach = onwards
            .values()
            .map(|(shift, length, _)| reach(*length, *shift))
            .fold(reach(series.length, TimeDelta::zero()), Ord::max);
        let [from, to] =
            [self.window.start, self.window.end].map(|edge| series.zone.local(edge).naive_local());
        let (mut starts, mut is_cut_short) = (self.listed(event, &series)?, false);
        for rule in event
            .all("RRULE")
            .chain(event.all("EXRULE"))
            .filter(|rule| !rule.value.is_empty())
        {
            let found = Rule::parse(&rule.value)?.expand(
                series.start,
                &series.zone,
                from - reach..to + reach,
                self.zones.budget,
            )?;
            is_cut_short |= found.is_cut_short;
            for start in found.times {
                match rule.name.as_str() {
                    "RRULE" => drop(starts.entry(start).or_insert(series.length)),
                    _ => drop(starts.remove(&start)),
                }
            }
        }

        let kept = starts.into_iter().filter(|(start, _)| {
            !series
                .names_of(*start)
                .iter()
                .any(|name| gone.contains(name))
        });
        let instance = |(start, length): (NaiveDateTime, Length)| {
            let (shift, length, details) = onwards
                .range(..=start)
                .next_back()
                .map_or((TimeDelta::zero(), length, event), |(_, later)| *later);
            let timing = Timing {
                start: start + shift,
                length,
                ..series.clone()
            };
            Instance {
                timing,
                original: series.zone.instant(start),
                details,
            }
        };
        Ok((
            kept.map(instance)
                .filter(|instance| !is_cancelled(instance.details))
                .collect(),
            is_cut_short,
        ))
    }

    /// The first start, which counts even if the rule would not give it, and those of `RDATE`.
    fn listed(
        &mut self,
        event: &Component,
        series: &Timing,
    ) -> anyhow::Result<HashMap<NaiveDateTime, Length>> {
        let mut starts = HashMap::from([(series.start, series.length)]);
        for dates in event.all("RDATE") {
            for period in dates
                .value
                .split(',')
                .filter(|date| !date.trim().is_empty())
            {
                let (start, end) = period.split_once('/').unwrap_or((period, ""));
                let start = Time::within(dates, start, &mut self.zones)?;
                let length = match end.trim() {
                    "" => series.length,
                    length if length.contains(['P', 'p']) => Length::parse(length)?,
                    end => Length::between(
                        &start,
                        &Time::within(dates, end, &mut self.zones)?,
                        &series.zone,
                    )?,
                };
                starts.insert(series.wall(&start), length);
            }
        }
        Ok(starts)
    }
}
