//! One instance of an event, as an agent is shown it. A private event shows only that its time is taken.

use chrono::{DateTime, FixedOffset, SecondsFormat};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use ratchetd_core::text::{clip, excerpt};
use serde::Serialize;

use super::ics::Component;
use super::invitation::Invitation;
use super::series::Instance;
use super::zone::Zone;

const MAX_TITLE_LEN: usize = 300;
const MAX_LOCATION_LEN: usize = 300;
const MAX_DESCRIPTION_LEN: usize = 1_000;

#[derive(Debug, Serialize)]
pub struct Event {
    /// This is an RFC 3339 time, or a date for an all-day event.
    pub start: String,
    /// An all-day event ends on the day after its last.
    end: String,
    pub title: String,
    pub all_day: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved_from: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tentative: bool,
    /// This is `None` if the calendar's owner made the event or accepted it.
    #[serde(skip_serializing_if = "is_accepted_or_unknown")]
    pub invitation: Option<Invitation>,
    #[serde(skip)]
    pub starts_at: Timestamp,
    /// This identifies the instance at its current time, so it changes when the instance is moved.
    #[serde(skip)]
    pub key: String,
}

impl Event {
    pub(super) fn new(
        instance: &Instance<'_>,
        original_start: DateTime<FixedOffset>,
        series: Option<&Component>,
        calendar_zone: Option<&Zone>,
        owners: &[String],
    ) -> Self {
        let event = instance.component;
        let timing = &instance.timing;
        let zone = calendar_zone.unwrap_or(&timing.zone);
        let format_time = |time: DateTime<FixedOffset>| {
            if timing.is_all_day {
                return time.date_naive().to_string();
            }
            let local = zone.local(time.to_utc());
            local.to_rfc3339_opts(SecondsFormat::Secs, false)
        };
        let span = timing.span();
        let start = format_time(zone.local(span.start));
        let original_start = format_time(original_start);
        let moved_from = if original_start == start {
            None
        } else {
            Some(original_start)
        };
        let details = Details { event, series };
        let location = details.text("LOCATION");
        let description = details.text("DESCRIPTION");
        Self {
            moved_from,
            start,
            end: format_time(zone.local(span.end)),
            title: details.title(),
            all_day: timing.is_all_day,
            location: location.map(|text| excerpt(&text, MAX_LOCATION_LEN)),
            description: description.map(|text| clip(&text, MAX_DESCRIPTION_LEN).into_owned()),
            tentative: event.has_value("STATUS", "TENTATIVE"),
            invitation: Invitation::of(event, series, owners),
            starts_at: span.start,
            key: instance_key(event, span.start),
        }
    }

    /// Events are listed in this order, and those for which it is equal are duplicates.
    pub(super) fn sort_key(&self) -> (Timestamp, &str, &str) {
        (self.starts_at, &self.title, &self.key)
    }
}

fn is_accepted_or_unknown(invitation: &Option<Invitation>) -> bool {
    matches!(invitation, None | Some(Invitation::OwnerUnknown))
}

fn instance_key(event: &Component, start: Timestamp) -> String {
    let uid = event.text("UID").unwrap_or_else(|| {
        ["SUMMARY", "DTEND", "LOCATION", "DESCRIPTION"]
            .map(|name| event.text(name).unwrap_or_default())
            .join("\n")
    });
    let start = start.to_rfc3339_opts(SecondsFormat::Secs, true);
    format!("{}/{start}", digest(&[&uid]))
}

/// The text of an event. An override inherits from its series any property that it lacks.
pub struct Details<'a> {
    pub event: &'a Component,
    pub series: Option<&'a Component>,
}

impl Details<'_> {
    pub fn title(&self) -> String {
        match self.text("SUMMARY") {
            Some(summary) => excerpt(&summary, MAX_TITLE_LEN),
            None if self.is_private() => "busy".to_owned(),
            None => "(no title)".to_owned(),
        }
    }

    fn text(&self, name: &str) -> Option<String> {
        if self.is_private() {
            return None;
        }
        match self.series {
            Some(series) if self.event.get(name).is_none() => series.text(name),
            _ => self.event.text(name),
        }
    }

    fn is_private(&self) -> bool {
        let is_private = |component: &Component| {
            let class = component.text("CLASS");
            class.is_some_and(|class| !class.eq_ignore_ascii_case("PUBLIC"))
        };
        is_private(self.event) || self.series.is_some_and(is_private)
    }
}
