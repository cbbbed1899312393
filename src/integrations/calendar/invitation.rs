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
    /// Returns `None` if one of `owners` made the event or accepted it. An override inherits people from `series`.
    pub(super) fn of(
        event: &Component,
        series: Option<&Component>,
        owners: &[String],
    ) -> Option<Self> {
        let series_organizer = series.and_then(|series| series.get("ORGANIZER"));
        let organizer = event.get("ORGANIZER").or(series_organizer);
        // Accepting a series does not accept an instance that somebody else organises.
        let inherits_attendees = event.get("ATTENDEE").is_none()
            && series_organizer.map(email_address) == organizer.map(email_address);
        let attendees: Vec<_> = match series {
            Some(series) if inherits_attendees => series.all("ATTENDEE").collect(),
            _ => event.all("ATTENDEE").collect(),
        };

        if organizer.is_none() && attendees.is_empty() {
            // Outlook's published feeds name nobody, and show an unanswered invitation as tentative.
            if event.has_value("X-MICROSOFT-CDO-BUSYSTATUS", "TENTATIVE") {
                return Some(Self::NotAccepted);
            }
            return None;
        }
        if owners.is_empty() {
            return Some(Self::OwnerUnknown);
        }
        let mut invitation = Self::NotAccepted;
        for owner in owners {
            let is_owner = |person: &Property| email_address(person).eq_ignore_ascii_case(owner);
            let attendee = attendees.iter().find(|person| is_owner(person));
            let answer = attendee.and_then(|person| person.parameter("PARTSTAT"));
            match answer.map(str::to_uppercase).as_deref() {
                Some("DECLINED") => invitation = Self::Declined,
                Some("ACCEPTED" | "TENTATIVE") => return None,
                _ if organizer.is_some_and(is_owner) => return None,
                _ => {}
            }
        }
        Some(invitation)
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
fn email_address(person: &Property) -> &str {
    match person.value.split_once(':') {
        Some((scheme, email_address)) if scheme.eq_ignore_ascii_case("mailto") => email_address,
        _ => person.parameter("EMAIL").unwrap_or(&person.value),
    }
}
