//! What a calendar program shows when an event is opened. A private event shows none of it.

use ratchetd_core::markdown::without_invisible_characters;
use ratchetd_core::text::{clip, excerpt};
use regex::regex;
use serde::Serialize;

use super::ics::{Component, Property};
use super::invitation::{Answer, People, email_address};
use crate::net::html;

const MAX_TITLE_LEN: usize = 300;
const MAX_LOCATION_LEN: usize = 300;
const MAX_LINK_LEN: usize = 1_000;
const MAX_DESCRIPTION_LEN: usize = 8_000;
const MAX_HTML_LEN: usize = 256 << 10;
const MAX_PERSON_LEN: usize = 150;
const MAX_GUESTS: usize = 20;
/// The first of these that an event has is its link. Those for joining a call come first.
const LINK_PROPERTIES: [&str; 4] = [
    "CONFERENCE",
    "X-GOOGLE-CONFERENCE",
    "X-MICROSOFT-SKYPETEAMSMEETINGURL",
    "URL",
];

#[derive(Debug, Serialize)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    organizer: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    guests: Vec<Guest>,
    /// How many guests are not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    more_guests: Option<usize>,
}

#[derive(Debug, Serialize)]
struct Guest {
    name: String,
    answer: Answer,
}

/// Reads an event's text. An override inherits from its series any property that it lacks.
pub struct EventText<'a> {
    pub event: &'a Component,
    pub series: Option<&'a Component>,
}

impl EventText<'_> {
    pub fn title(&self) -> String {
        match self.text("SUMMARY") {
            Some(summary) => excerpt(&summary, MAX_TITLE_LEN),
            None if self.is_private() => "busy".to_owned(),
            None => "(no title)".to_owned(),
        }
    }

    pub fn details(&self) -> Details {
        let people = if self.is_private() {
            People::default()
        } else {
            People::of(self.event, self.series)
        };
        let guests = people.attendees.iter().take(MAX_GUESTS).map(|guest| Guest {
            name: describe_person(guest),
            answer: Answer::of(guest),
        });
        let more_guests = people.attendees.len().saturating_sub(MAX_GUESTS);
        let location = self.text("LOCATION");
        let link = LINK_PROPERTIES.iter().find_map(|name| self.text(name));
        Details {
            location: location.map(|text| excerpt(&text, MAX_LOCATION_LEN)),
            link: link.map(|text| excerpt(&text, MAX_LINK_LEN)),
            description: self.description(),
            organizer: people.organizer.map(describe_person),
            guests: guests.collect(),
            more_guests: (more_guests > 0).then_some(more_guests),
        }
    }

    /// Outlook shows the HTML in `X-ALT-DESC`. Google puts HTML in `DESCRIPTION` itself, and keeps its line breaks.
    fn description(&self) -> Option<String> {
        let tag = regex!(
            r"(?i)<(?:a|b|i|u|p|br|div|span|font|em|strong|ul|ol|li|h[1-6]|table|style|html|html-blob)(?:\s[^<>]*)?/?>|<!--"
        );
        let read_html = |html: &str| html::visible(&clip(html, MAX_HTML_LEN)).text;
        // An override with a plain description of its own does not inherit the series' HTML.
        let has_only_plain =
            self.event.get("DESCRIPTION").is_some() && self.event.get("X-ALT-DESC").is_none();
        let text = match (self.text("X-ALT-DESC"), self.text("DESCRIPTION")) {
            (Some(html), _) if !has_only_plain => read_html(&html),
            (_, Some(html)) if tag.is_match(&html) => read_html(&format!("<pre>{html}")),
            (_, plain) => plain?,
        };
        (!text.is_empty()).then(|| clip(&text, MAX_DESCRIPTION_LEN).into_owned())
    }

    fn text(&self, name: &str) -> Option<String> {
        if self.is_private() {
            return None;
        }
        let text = match self.series {
            Some(series) if self.event.get(name).is_none() => series.text(name),
            _ => self.event.text(name),
        };
        text.as_deref().map(without_invisible_characters)
    }

    fn is_private(&self) -> bool {
        let is_private = |component: &Component| {
            let class = component.text("CLASS");
            class.is_some_and(|class| !class.eq_ignore_ascii_case("PUBLIC"))
        };
        is_private(self.event) || self.series.is_some_and(is_private)
    }
}

fn describe_person(person: &Property) -> String {
    let address = email_address(person);
    let text = match person.parameter("CN") {
        Some(name) if !name.is_empty() && name != address => format!("{name} <{address}>"),
        _ => address.to_owned(),
    };
    excerpt(&without_invisible_characters(&text), MAX_PERSON_LEN)
}
