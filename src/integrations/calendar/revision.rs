//! Groups a calendar's components by event, and keeps the newest revision of each.

use std::collections::BTreeMap;

use chrono::NaiveDateTime;

use super::ics::Component;
use super::time::Time;

/// The components that share a `UID`.
#[derive(Default)]
pub struct EventGroup<'a> {
    /// These have no `RECURRENCE-ID`. There are several only if their revisions are equal.
    pub series: Vec<&'a Component>,
    /// Each of these replaces the instance that its `RECURRENCE-ID` names.
    pub overrides: Vec<&'a Component>,
}

pub fn group_events(calendar: &Component) -> impl Iterator<Item = EventGroup<'_>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for event in calendar.children_named("VEVENT") {
        // An event without a `UID` is told apart by its line.
        let uid = event.text("UID").ok_or(event.line);
        let key = (uid, event.text("RECURRENCE-ID"));
        versions.entry(key).or_default().push(event);
    }
    let mut groups = BTreeMap::<_, EventGroup<'_>>::new();
    for ((uid, recurrence_id), mut events) in versions {
        let newest = events.iter().map(|event| Revision::of(event)).max();
        events.retain(|event| Some(Revision::of(event)) == newest);
        let group = groups.entry(uid).or_default();
        match recurrence_id {
            Some(_) => group.overrides.extend(events),
            None => group.series.extend(events),
        }
    }
    groups.into_values()
}

/// A later revision compares as greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision {
    pub sequence: u64,
    modified_at: Option<NaiveDateTime>,
}

impl Revision {
    pub fn of(event: &Component) -> Self {
        let sequence = event.text("SEQUENCE").unwrap_or_default();
        let modified = event.get("LAST-MODIFIED").or(event.get("DTSTAMP"));
        Self {
            sequence: sequence.parse().unwrap_or(0),
            modified_at: modified.and_then(|time| Time::parse_wall(&time.value).ok()),
        }
    }
}
