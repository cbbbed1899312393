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

/// The `configured` addresses, or else the calendar's name if that is an address, as Google's are.
pub fn owners(calendar: &Component, configured: &[String]) -> Vec<String> {
    if !configured.is_empty() {
        return configured.to_vec();
    }
    let name = calendar.text("X-WR-CALNAME");
    name.into_iter()
        .filter(|name| name.parse::<lettre::Address>().is_ok())
        .collect()
}

impl Invitation {
    /// `None` if one of `owners` made the event or accepted it. A moved instance has its series as `parent`.
    pub(super) fn of(
        event: &Component,
        parent: Option<&Component>,
        owners: &[String],
    ) -> Option<Self> {
        let organizer = event
            .get("ORGANIZER")
            .or(parent.and_then(|series| series.get("ORGANIZER")));
        // Accepting a series does not accept an instance that somebody else organises.
        let same_organizer =
            |series: &&Component| series.get("ORGANIZER").map(address) == organizer.map(address);
        let series = parent
            .filter(|_| event.get("ATTENDEE").is_none())
            .filter(same_organizer);
        let attendees: Vec<_> = series.unwrap_or(event).all("ATTENDEE").collect();

        if organizer.is_none() && attendees.is_empty() {
            // Outlook's published feeds name nobody, and show an unanswered invitation as tentative.
            let is_unanswered = event.is("X-MICROSOFT-CDO-BUSYSTATUS", "TENTATIVE");
            return is_unanswered.then_some(Self::NotAccepted);
        } else if owners.is_empty() {
            return Some(Self::OwnerUnknown);
        }
        let mut invitation = Self::NotAccepted;
        for owner in owners {
            let is_owner = |person: &Property| address(person).eq_ignore_ascii_case(owner);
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

/// iCloud writes a person as a path of its own, and puts the address in a parameter.
fn address(person: &Property) -> &str {
    match person.value.split_once(':') {
        Some((scheme, address)) if scheme.eq_ignore_ascii_case("mailto") => address,
        _ => person.parameter("EMAIL").unwrap_or(&person.value),
    }
}
