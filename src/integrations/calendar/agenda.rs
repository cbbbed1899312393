//! What a calendar holds between two instants, and what could not be read of it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, FixedOffset, TimeDelta};
use chrono_tz::Tz;
use ratchetd_core::event::Timestamp;

use super::details::EventText;
use super::event::Event;
use super::ics::{Component, Property};
use super::invitation::{self, Invitation};
use super::recurrence::Budget;
use super::revision::{EventGroup, group_events};
use super::series::{Expander, Instance, is_cancelled};
use super::time::Time;
use super::tzid::Zones;
use super::zone::Zone;

const MAX_EVENTS: usize = 20_000;
/// A time whose zone is unknown is certainly within this much of the same wall time in UTC.
const UNKNOWN_ZONE_MARGIN: TimeDelta = TimeDelta::days(2);

#[derive(Debug, Default)]
pub struct Agenda {
    pub events: Vec<Event>,
    pub problems: Vec<Problem>,
}

#[derive(Debug)]
pub struct Problem {
    pub text: String,
    /// This is false only if the problem is certain to lie outside the window.
    pub may_hide_events: bool,
}

impl Agenda {
    /// An all-day event is placed in `zone`, or else in the calendar's own zone, or else at the window's offset.
    pub(super) fn of(
        calendars: &[Component],
        zone: Option<Tz>,
        owners: &[String],
        window: Range<DateTime<FixedOffset>>,
    ) -> Self {
        let mut agenda = Self::default();
        let budget = Budget::new();
        for calendar in calendars {
            let mut zones = Zones::new(calendar, window.end.to_utc(), &budget);
            let calendar_zone = match (zone, calendar.text("X-WR-TIMEZONE")) {
                (Some(configured), _) => Some(Zone::Named(configured)),
                (None, Some(name)) => zones.get(&name).ok(),
                (None, None) => None,
            };
            let window_zone = Zone::Fixed(*window.start.offset());
            let mut reader = CalendarReader {
                agenda: &mut agenda,
                owners: invitation::owners(calendar, owners),
                all_day_zone: calendar_zone.clone().unwrap_or(window_zone),
                expander: Expander {
                    zones,
                    budget: &budget,
                    calendar_zone,
                    window: window.start.to_utc()..window.end.to_utc(),
                },
            };
            reader.read(calendar);
        }
        let events = &mut agenda.events;
        events.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        events.dedup_by(|a, b| a.sort_key() == b.sort_key());
        agenda
    }

    /// Returns the text of each problem that may hide events in the window.
    pub fn gaps(&self) -> Vec<&str> {
        self.problems
            .iter()
            .filter(|problem| problem.may_hide_events)
            .map(|problem| problem.text.as_str())
            .collect()
    }

    /// Returns why a trigger cannot act on some of the events, if the fix is to name the calendar's owner.
    pub fn owner_problem(&self) -> Option<&'static str> {
        let needs_owner = |event: &Event| event.invitation == Some(Invitation::OwnerUnknown);
        if !self.events.iter().any(needs_owner) {
            return None;
        }
        Some(
            "an event with guests starts no agent, because it could be a stranger's invitation; set the \
             calendar's `owner` to the address of the person whose calendar it is",
        )
    }

    pub(super) fn report(&mut self, text: String) {
        self.problems.push(Problem {
            text,
            may_hide_events: true,
        });
    }

    fn is_full(&self) -> bool {
        self.events.len() > MAX_EVENTS
    }
}

/// Adds the events and problems of one `VCALENDAR` to an agenda.
struct CalendarReader<'a> {
    agenda: &'a mut Agenda,
    expander: Expander<'a>,
    owners: Vec<String>,
    all_day_zone: Zone,
}

impl CalendarReader<'_> {
    fn read(&mut self, calendar: &Component) {
        if calendar.is_unfinished {
            let line = calendar.line;
            let text = format!("the part from line {line} has no END:VCALENDAR");
            self.agenda.report(text);
        }
        for text in &calendar.file_problems {
            self.agenda.report(text.clone());
        }
        for group in group_events(calendar) {
            self.add_group(&group);
            if self.expander.budget.is_spent() || self.agenda.is_full() {
                let text =
                    "it has too much to go through, so events are missing; ask for less time";
                self.agenda.report(text.to_owned());
                break;
            }
        }
    }

    fn add_group(&mut self, group: &EventGroup<'_>) {
        let series = group.series.first().copied();
        if series.is_some() && group.series.iter().all(|event| is_cancelled(event)) {
            return;
        }
        // The details are read once for each component, however often it repeats.
        let mut details_by_line = HashMap::new();
        for mut instance in self.instances(group, series) {
            if self.agenda.is_full() {
                return;
            }
            let original_start = instance.timing.zone.local(instance.original_start);
            if instance.timing.is_all_day {
                instance.timing.zone = self.all_day_zone.clone();
            }
            if overlaps(&instance.timing.span(), &self.expander.window) {
                let zone = self.expander.calendar_zone.as_ref();
                let event = instance.component;
                let details = details_by_line
                    .entry(event.line)
                    .or_insert_with(|| Arc::new(EventText { event, series }.details()))
                    .clone();
                let event = Event::new(
                    &instance,
                    original_start,
                    series,
                    zone,
                    &self.owners,
                    details,
                );
                self.agenda.events.push(event);
            }
        }
    }

    /// Lists the group's instances, and reports each component that cannot be read in full.
    fn instances<'e>(
        &mut self,
        group: &EventGroup<'e>,
        series: Option<&Component>,
    ) -> Vec<Instance<'e>> {
        let overrides = self.expander.current_overrides(&group.overrides, series);
        let left_out = |error: anyhow::Error| format!("is left out, because {error:#}");
        let mut all = Vec::new();
        for event in &group.series {
            if self.expander.budget.is_spent() {
                break;
            }
            match self.expander.series_instances(event, &overrides) {
                Ok(instances) => {
                    all.extend(instances.found);
                    if instances.is_truncated {
                        self.report_event(event, series, "repeats too often to list in full");
                    }
                }
                Err(error) => self.report_event(event, series, &left_out(error)),
            }
        }
        for event in overrides.iter().filter(|event| !is_cancelled(event)) {
            match self.expander.override_instance(event) {
                Ok(instance) => all.push(instance),
                Err(error) => self.report_event(event, series, &left_out(error)),
            }
        }
        all
    }

    fn report_event(&mut self, event: &Component, series: Option<&Component>, problem: &str) {
        let title = EventText { event, series }.title();
        self.agenda.problems.push(Problem {
            text: format!("the event {title:?} at line {} {problem}", event.line),
            may_hide_events: !is_far_from(event, &self.expander.window),
        });
    }
}

/// An event of no length overlaps the window if it starts inside it.
fn overlaps(span: &Range<Timestamp>, window: &Range<Timestamp>) -> bool {
    span.start < window.end && (span.end > window.start || span.start >= window.start)
}

/// Returns whether an event that cannot be read is at least known to be on other days.
fn is_far_from(event: &Component, window: &Range<Timestamp>) -> bool {
    let has = |name| event.get(name).is_some();
    if has("RDATE") || has("RECURRENCE-ID") || has("DURATION") {
        return false;
    }
    let rough_time = |name| parse_as_utc(&event.get(name)?.value);
    let Some(start) = rough_time("DTSTART") else {
        return false;
    };
    let end = rough_time("DTEND").unwrap_or(start);
    let margin = (end - start).abs() + UNKNOWN_ZONE_MARGIN;
    let mut last_start = start;
    for rule in event.all("RRULE") {
        last_start = last_start.max(rough_until(rule).unwrap_or(window.end));
    }
    start - margin > window.end || last_start + margin < window.start
}

fn rough_until(rule: &Property) -> Option<Timestamp> {
    let mut parts = rule.value.split(';');
    parse_as_utc(parts.find_map(|part| part.trim().strip_prefix("UNTIL="))?)
}

fn parse_as_utc(value: &str) -> Option<Timestamp> {
    Some(Time::parse_wall(value).ok()?.and_utc())
}
