//! The instances of one event: those of its rules and dates, less its exceptions, with its overrides applied.
//!
//! `expand_dates` in `calcard` 0.3.14 gives other results. It matches an override to a series by `SEQUENCE` and time,
//! and never by `UID`. So a meeting whose override has a higher `SEQUENCE` is listed twice, and one event's override
//! can replace another's instance. It also ignores `STATUS:CANCELLED` and `EXRULE`, and makes an event that has no
//! end last until 23:59:59.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, bail, ensure};
use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use ratchetd_core::event::Timestamp;

use super::ics::Component;
use super::recurrence::{Budget, Rule};
use super::revision::Revision;
use super::time::{Length, Time};
use super::tzid::Zones;
use super::zone::Zone;

/// A window in wall time is widened by this much, to cover any change of a zone's offset.
const OFFSET_MARGIN: TimeDelta = TimeDelta::hours(3);

/// Lists the instances of one calendar's events.
pub struct Expander<'a> {
    pub zones: Zones<'a>,
    pub budget: &'a Budget,
    pub calendar_zone: Option<Zone>,
    pub window: Range<Timestamp>,
}

pub struct Instance<'a> {
    pub timing: Timing,
    /// When it was to start before any override.
    pub original_start: Timestamp,
    /// The series or the override that describes it.
    pub component: &'a Component,
}

pub struct Instances<'a> {
    pub found: Vec<Instance<'a>>,
    /// Whether there were too many to list them all.
    pub is_truncated: bool,
}

/// When a component or an instance takes place.
#[derive(Clone)]
pub struct Timing {
    pub start: NaiveDateTime,
    pub length: Length,
    pub is_all_day: bool,
    pub zone: Zone,
}

/// How an exception or an override identifies an instance.
#[derive(PartialEq, Eq, Hash)]
enum InstanceId {
    Day(NaiveDate),
    Instant(Timestamp),
}

/// An override with `RANGE=THISANDFUTURE`, which also applies to every later instance.
struct RangeOverride<'a> {
    shift: TimeDelta,
    length: Length,
    component: &'a Component,
}

/// The key is the wall time of the first instance that each applies to.
type RangeOverrides<'a> = BTreeMap<NaiveDateTime, RangeOverride<'a>>;

/// The wall time at which each instance starts, and its length.
type Starts = HashMap<NaiveDateTime, Length>;

impl Expander<'_> {
    /// Lists the instances of the series `event` that are near the window, except those that `overrides` replace.
    pub fn series_instances<'e>(
        &mut self,
        event: &'e Component,
        overrides: &[&'e Component],
    ) -> anyhow::Result<Instances<'e>> {
        let series = self.timing(event)?;
        let mut excluded = self.exceptions(event, &series)?;
        for component in overrides {
            excluded.extend(self.overridden_id(component, &series));
        }
        let range_overrides = self.range_overrides(overrides, &series)?;
        let window = self.search_window(&series, &range_overrides);
        let mut starts = self.explicit_starts(event, &series)?;
        let is_truncated = self.apply_rules(event, &series, window, &mut starts)?;

        let mut found = Vec::new();
        for (start, length) in starts {
            let original_start = series.zone.instant(start);
            if excluded.contains(&InstanceId::Day(start.date()))
                || excluded.contains(&InstanceId::Instant(original_start))
            {
                continue;
            }
            let mut instance = Instance {
                timing: Timing {
                    start,
                    length,
                    ..series.clone()
                },
                original_start,
                component: event,
            };
            if let Some((_, latest)) = range_overrides.range(..=start).next_back() {
                instance.timing.start += latest.shift;
                instance.timing.length = latest.length;
                instance.component = latest.component;
            }
            if !is_cancelled(instance.component) {
                found.push(instance);
            }
        }
        Ok(Instances {
            found,
            is_truncated,
        })
    }

    /// Returns the instance that an override describes. It needs no series, since a guest may be invited to it alone.
    pub fn override_instance<'e>(&mut self, event: &'e Component) -> anyhow::Result<Instance<'e>> {
        let id = event.get("RECURRENCE-ID");
        let original = self.zones.time(id.context("it has no RECURRENCE-ID")?)?;
        let timing = self.timing(event)?;
        let original_start = if timing.is_all_day {
            timing.zone.instant(original.day(&timing.zone).into())
        } else {
            original.instant(&timing.zone)
        };
        Ok(Instance {
            timing,
            original_start,
            component: event,
        })
    }

    /// Keeps the newest override of each instance, however its `RECURRENCE-ID` is written. An override is dropped if
    /// a later revision of the series has deleted its instance.
    pub fn current_overrides<'e>(
        &mut self,
        overrides: &[&'e Component],
        series: Option<&Component>,
    ) -> Vec<&'e Component> {
        let Some(series) = series else {
            return overrides.to_vec();
        };
        let Ok(timing) = self.timing(series) else {
            return overrides.to_vec();
        };
        let deleted = self.exceptions(series, &timing).unwrap_or_default();
        let series_sequence = Revision::of(series).sequence;
        let mut current = Vec::new();
        let mut positions = HashMap::new();
        for &component in overrides {
            let Some(id) = self.overridden_id(component, &timing) else {
                current.push(component);
                continue;
            };
            let revision = Revision::of(component);
            if deleted.contains(&id) && revision.sequence < series_sequence {
                continue;
            }
            match positions.entry(id) {
                Entry::Vacant(position) => {
                    position.insert(current.len());
                    current.push(component);
                }
                Entry::Occupied(position) => {
                    let kept = &mut current[*position.get()];
                    if revision >= Revision::of(kept) {
                        *kept = component;
                    }
                }
            }
        }
        current
    }

    fn timing(&mut self, event: &Component) -> anyhow::Result<Timing> {
        ensure!(!event.is_unfinished, "it has no END:VEVENT");
        let start = event.get("DTSTART").or(event.get("RECURRENCE-ID"));
        let start = self.zones.time(start.context("it has no DTSTART")?)?;
        let zone = match start.zone.as_ref().or(self.calendar_zone.as_ref()) {
            Some(zone) => zone.clone(),
            None if start.is_date => Zone::UTC,
            None => bail!("its time has no zone; set the calendar's `timezone`"),
        };
        let mut length = match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) => Length::between(&start, &self.zones.time(end)?, &zone)?,
            (None, Some(duration)) => Length::parse(&duration.value)?,
            (None, None) => Length::default(),
        };
        if start.is_date {
            length = length.in_whole_days();
        }
        Ok(Timing {
            start: start.wall,
            length,
            is_all_day: start.is_date,
            zone,
        })
    }

    fn exceptions(
        &mut self,
        event: &Component,
        series: &Timing,
    ) -> anyhow::Result<HashSet<InstanceId>> {
        let mut exceptions = HashSet::new();
        for dates in event.all("EXDATE") {
            for date in dates.items() {
                let time = self.zones.listed_time(dates, date)?;
                exceptions.insert(series.instance_id(&time));
            }
        }
        Ok(exceptions)
    }

    /// An invalid `RECURRENCE-ID` gives `None` here, because `override_instance` reports it.
    fn overridden_id(&mut self, component: &Component, series: &Timing) -> Option<InstanceId> {
        let original = self.zones.time(component.get("RECURRENCE-ID")?).ok()?;
        Some(series.instance_id(&original))
    }

    fn range_overrides<'e>(
        &mut self,
        overrides: &[&'e Component],
        series: &Timing,
    ) -> anyhow::Result<RangeOverrides<'e>> {
        let mut ranges = RangeOverrides::new();
        for &component in overrides {
            if let Some(id) = component.get("RECURRENCE-ID")
                && let Some(range) = id.parameter("RANGE")
                && range.eq_ignore_ascii_case("THISANDFUTURE")
                && let Ok(original) = self.zones.time(id)
            {
                let from = series.wall(&original);
                let timing = self.timing(component)?;
                let range_override = RangeOverride {
                    shift: series.zone.wall(timing.span().start) - from,
                    length: timing.length,
                    component,
                };
                ranges.insert(from, range_override);
            }
        }
        Ok(ranges)
    }

    /// Returns the wall times at which an instance may originally start and still overlap the window.
    fn search_window(&self, series: &Timing, ranges: &RangeOverrides<'_>) -> Range<NaiveDateTime> {
        let mut reach = series.length.total();
        for range in ranges.values() {
            reach = reach.max(range.length.total() + range.shift.abs());
        }
        let margin = reach + OFFSET_MARGIN;
        let from = series.zone.wall(self.window.start) - margin;
        let to = series.zone.wall(self.window.end) + margin;
        from..to
    }

    /// Returns the first start, which counts even if no rule gives it, and those that `RDATE` lists.
    fn explicit_starts(&mut self, event: &Component, series: &Timing) -> anyhow::Result<Starts> {
        let mut starts = Starts::from([(series.start, series.length)]);
        for dates in event.all("RDATE") {
            for period in dates.items() {
                let (start, end) = period.split_once('/').unwrap_or((period, ""));
                let start = self.zones.listed_time(dates, start)?;
                let length = match end.trim() {
                    "" => series.length,
                    duration if duration.contains(['P', 'p']) => Length::parse(duration)?,
                    end => {
                        let end = self.zones.listed_time(dates, end)?;
                        Length::between(&start, &end, &series.zone)?
                    }
                };
                starts.insert(series.wall(&start), length);
            }
        }
        Ok(starts)
    }

    /// Adds the starts of each `RRULE`, and removes those of each `EXRULE`. Returns whether any was truncated.
    fn apply_rules(
        &self,
        event: &Component,
        series: &Timing,
        window: Range<NaiveDateTime>,
        starts: &mut Starts,
    ) -> anyhow::Result<bool> {
        let mut is_truncated = false;
        for property in event.all("RRULE").chain(event.all("EXRULE")) {
            if property.value.is_empty() {
                continue;
            }
            let rule = Rule::parse(&property.value)?;
            let expansion = rule.expand(series.start, &series.zone, window.clone(), self.budget)?;
            is_truncated |= expansion.is_truncated;
            for start in expansion.times {
                if property.name == "RRULE" {
                    starts.entry(start).or_insert(series.length);
                } else {
                    starts.remove(&start);
                }
            }
        }
        Ok(is_truncated)
    }
}

impl Timing {
    pub fn span(&self) -> Range<Timestamp> {
        let start = self.zone.instant(self.start);
        let end = self.zone.instant(self.start + self.length.days) + self.length.exact;
        start..end
    }

    fn instance_id(&self, time: &Time) -> InstanceId {
        if time.is_date || self.is_all_day {
            InstanceId::Day(time.day(&self.zone))
        } else {
            InstanceId::Instant(time.instant(&self.zone))
        }
    }

    /// Converts `time` to a wall time of this series.
    fn wall(&self, time: &Time) -> NaiveDateTime {
        match self.instance_id(time) {
            InstanceId::Day(day) => day.and_time(self.start.time()),
            InstanceId::Instant(instant) => self.zone.wall(instant),
        }
    }
}

pub fn is_cancelled(event: &Component) -> bool {
    event.has_value("STATUS", "CANCELLED")
}
