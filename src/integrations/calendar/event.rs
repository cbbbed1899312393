//! One instance of an event, as an agent is shown it. A private event shows only that its time is taken.

use std::sync::Arc;

use chrono::{DateTime, FixedOffset, SecondsFormat};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use serde::Serialize;

use super::details::{Details, EventText};
use super::ics::Component;
use super::invitation::{Answer, Invitation};
use super::series::Instance;
use super::zone::Zone;

#[derive(Debug, Serialize)]
pub struct Event {
    /// This is an RFC 3339 time, or a date for an all-day event.
    pub start: String,
    /// An all-day event ends on the day after its last.
    end: String,
    pub title: String,
    pub all_day: bool,
    /// The instances of a series share these.
    #[serde(flatten)]
    details: Arc<Details>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved_from: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tentative: bool,
    /// This is `None` for an event to which nobody was invited.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_answer: Option<Answer>,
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
        details: Arc<Details>,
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
        let owner_answer = Answer::of_owner(event, series, owners);
        Self {
            moved_from,
            start,
            end: format_time(zone.local(span.end)),
            title: EventText { event, series }.title(),
            all_day: timing.is_all_day,
            details,
            tentative: event.has_value("STATUS", "TENTATIVE"),
            owner_answer,
            invitation: owner_answer.and_then(Invitation::after),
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
