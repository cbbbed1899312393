//! Whether a calendar's owner chose to have an event. Anyone can put one in a calendar by sending an invitation.

use serde::Serialize;

use super::ics::{Component, Property};

/// Why an event is not known to be one that the owner chose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Invitation {
    Declined,
    NotAccepted,
    /// The event names people, and nothing says which of them is the owner.
    OwnerUnknown,
}

impl Invitation {
    /// Returns `None` if the owner's answer shows that they chose the event.
    pub(super) fn after(answer: Answer) -> Option<Self> {
        match answer {
            Answer::Organizer | Answer::Accepted | Answer::Maybe => None,
            Answer::Declined => Some(Self::Declined),
            Answer::NotAnswered => Some(Self::NotAccepted),
            Answer::Unknown => Some(Self::OwnerUnknown),
        }
    }
}

/// What somebody said to an invitation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// They sent it.
    Organizer,
    Accepted,
    Maybe,
    Declined,
    NotAnswered,
    /// Nothing says which of the event's people is meant.
    Unknown,
}

impl Answer {
    pub(super) fn of(attendee: &Property) -> Self {
        let status = attendee.parameter("PARTSTAT").unwrap_or_default();
        match status.to_uppercase().as_str() {
            "ACCEPTED" => Self::Accepted,
            "TENTATIVE" => Self::Maybe,
            "DECLINED" => Self::Declined,
            _ => Self::NotAnswered,
        }
    }

    /// Returns `None` if the event is no invitation. Of several `owners`, one who chose the event speaks for all.
    pub(super) fn of_owner(
        event: &Component,
        series: Option<&Component>,
        owners: &[String],
    ) -> Option<Self> {
        let People {
            organizer,
            attendees,
        } = People::of(event, series);
        if organizer.is_none() && attendees.is_empty() {
            // Outlook's published feeds name nobody, and show an unanswered invitation as tentative.
            let is_tentative = event.has_value("X-MICROSOFT-CDO-BUSYSTATUS", "TENTATIVE");
            return is_tentative.then_some(Self::NotAnswered);
        }
        if owners.is_empty() {
            return Some(Self::Unknown);
        }
        let mut answer = Self::NotAnswered;
        for owner in owners {
            let is_owner = |person: &Property| email_address(person).eq_ignore_ascii_case(owner);
            let attendee = attendees.iter().find(|person| is_owner(person));
            match attendee.map(|person| Self::of(person)) {
                Some(Self::Declined) => answer = Self::Declined,
                _ if organizer.is_some_and(is_owner) => return Some(Self::Organizer),
                Some(chosen @ (Self::Accepted | Self::Maybe)) => return Some(chosen),
                _ => {}
            }
        }
        Some(answer)
    }
}

#[derive(Default)]
pub struct People<'a> {
    pub organizer: Option<&'a Property>,
    pub attendees: Vec<&'a Property>,
}

impl<'a> People<'a> {
    /// An override inherits people from `series`.
    pub fn of(event: &'a Component, series: Option<&'a Component>) -> Self {
        let series_organizer = series.and_then(|series| series.get("ORGANIZER"));
        let organizer = event.get("ORGANIZER").or(series_organizer);
        // Accepting a series does not accept an instance that somebody else organises.
        let inherits_attendees = event.get("ATTENDEE").is_none()
            && series_organizer.map(email_address) == organizer.map(email_address);
        let attendees = match series {
            Some(series) if inherits_attendees => series.all("ATTENDEE").collect(),
            _ => event.all("ATTENDEE").collect(),
        };
        Self {
            organizer,
            attendees,
        }
    }
}

/// Returns the `configured` addresses, or else the calendar's name if that is an address, as Google's are.
pub fn owners(calendar: &Component, configured: &[String]) -> Vec<String> {
    if !configured.is_empty() {
        return configured.to_vec();
    }
    match calendar.text("X-WR-CALNAME") {
        Some(name) if name.parse::<lettre::Address>().is_ok() => vec![name],
        _ => Vec::new(),
    }
}

/// iCloud writes a person as a path of its own, and puts the address in a parameter.
pub fn email_address(person: &Property) -> &str {
    match person.value.split_once(':') {
        Some((scheme, email_address)) if scheme.eq_ignore_ascii_case("mailto") => email_address,
        _ => person.parameter("EMAIL").unwrap_or(&person.value),
    }
}
