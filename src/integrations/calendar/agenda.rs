//! What a calendar holds between two instants, and what could not be read of it.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, FixedOffset, SecondsFormat, TimeDelta};
use chrono_tz::Tz;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use ratchetd_core::text::{clip, excerpt};
use serde::Serialize;

use super::ics::{Component, Property};
use super::invitation::{self, Invitation};
use super::recurrence::Budget;
use super::series::{Instance, Reader, is_cancelled, revision};
use super::time::Time;
use super::zone::{Zone, Zones};

const MOST_EVENTS: usize = 20_000;
const LONGEST_DESCRIPTION: usize = 1_000;

#[derive(Debug, Default)]
pub struct Agenda {
    pub events: Vec<Event>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Event {
    /// RFC 3339, or a date if it is all day. Such an `end` is the day after the last.
    pub start: String,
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
    /// `None` if the calendar's owner made the event or accepted it.
    #[serde(skip_serializing_if = "says_nothing")]
    pub invitation: Option<Invitation>,
    #[serde(skip)]
    pub starts_at: Timestamp,
    /// Names the instance, at the time that it has now.
    #[serde(skip)]
    pub key: String,
}

fn says_nothing(invitation: &Option<Invitation>) -> bool {
    matches!(invitation, None | Some(Invitation::OwnerUnknown))
}

#[derive(Debug)]
pub struct Problem {
    pub text: String,
    /// False if it is certain to lie outside the window.
    pub may_hide_events: bool,
}

/// The components that share a `UID`.
#[derive(Default)]
struct Family<'a> {
    series: Vec<&'a Component>,
    moves: Vec<&'a Component>,
}

impl Agenda {
    /// An all-day event is held against the window in `zone`, or failing all else by the window's own offset.
    pub(super) fn of(
        calendars: &[Component],
        zone: Option<Tz>,
        owners: &[String],
        window: Range<DateTime<FixedOffset>>,
    ) -> Self {
        let (mut agenda, budget) = (Self::default(), Budget::new());
        for calendar in calendars {
            let mut zones = Zones::new(calendar, window.end.to_utc(), &budget);
            let home = zone
                .map(Zone::Named)
                .or_else(|| zones.get(&calendar.text("X-WR-TIMEZONE")?).ok());
            let mut reader = Reader {
                zones,
                home,
                window: window.start.to_utc()..window.end.to_utc(),
            };
            if calendar.is_unfinished {
                agenda.report(format!(
                    "the part from line {} has no END:VCALENDAR",
                    calendar.line
                ));
            }
            calendar
                .flaws
                .iter()
                .for_each(|flaw| agenda.report(flaw.clone()));
            let owners = invitation::owners(calendar, owners);
            for family in families(calendar) {
                agenda.add(
                    &family,
                    &mut reader,
                    &Zone::Fixed(*window.start.offset()),
                    &owners,
                );
                if budget.is_spent() || agenda.events.len() > MOST_EVENTS {
                    agenda.report(
                        "it has too much to go through, so events are missing; ask for less time"
                            .to_owned(),
                    );
                    break;
                }
            }
        }
        agenda
            .events
            .sort_by(|a, b| (a.starts_at, &a.title, &a.key).cmp(&(b.starts_at, &b.title, &b.key)));
        agenda
            .events
            .dedup_by(|a, b| (a.starts_at, &a.title, &a.key) == (b.starts_at, &b.title, &b.key));
        agenda
    }

    /// Why a trigger cannot act on some of its events, if the cure is to name the owner.
    pub fn owner_problem(&self) -> Option<&'static str> {
        let mut invitations = self.events.iter().map(|event| event.invitation);
        invitations.any(|it| it == Some(Invitation::OwnerUnknown)).then_some(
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

    fn add(
        &mut self,
        Family { series, moves }: &Family<'_>,
        reader: &mut Reader<'_>,
        asker: &Zone,
        owners: &[String],
    ) {
        let (parent, mut instances) = (series.first().copied(), Vec::new());
        if parent.is_some() && series.iter().all(|event| is_cancelled(event)) {
            return;
        }
        let (window, moves) = (reader.window.clone(), &reader.standing(moves, parent));
        let mut complain = |event: &Component, why: String| {
            let (title, line) = (Details { event, parent }.title(), event.line);
            let text = format!("the event {title:?} at line {line} {why}");
            self.problems.push(Problem {
                text,
                may_hide_events: !is_far_from(event, &window),
            });
        };
        let budget = reader.zones.budget;
        for event in series.iter().take_while(|_| !budget.is_spent()) {
            match reader.unmoved(event, moves) {
                Ok((found, is_cut_short)) => {
                    instances.extend(found);
                    if is_cut_short {
                        complain(event, "repeats too often to list in full".to_owned());
                    }
                }
                Err(error) => complain(event, format!("is left out, because {error:#}")),
            }
        }
        for event in moves.iter().filter(|event| !is_cancelled(event)) {
            match reader.moved(event) {
                Ok(instance) => instances.push(instance),
                Err(error) => complain(event, format!("is left out, because {error:#}")),
            }
        }
        for mut instance in instances {
            if self.events.len() > MOST_EVENTS {
                return;
            }
            let original = instance.timing.zone.local(instance.original);
            if instance.timing.is_all_day {
                instance.timing.zone = reader.home.as_ref().unwrap_or(asker).clone();
            }
            let span = instance.timing.span();
            if span.start < window.end && (span.end > window.start || span.start >= window.start) {
                self.events.push(Event::of(
                    &instance,
                    original,
                    parent,
                    reader.home.as_ref(),
                    owners,
                ));
            }
        }
    }
}

/// Only the newest revision of each series, and of each move, is kept.
fn families(calendar: &Component) -> impl Iterator<Item = Family<'_>> {
    let mut revisions = BTreeMap::<_, Vec<_>>::new();
    for event in calendar.named("VEVENT") {
        let uid = event.text("UID").ok_or(event.line);
        revisions
            .entry((uid, event.text("RECURRENCE-ID")))
            .or_default()
            .push(event);
    }
    let mut families = BTreeMap::<_, Family<'_>>::new();
    for ((uid, original), events) in revisions {
        let (newest, family) = (
            events.iter().map(|event| revision(event)).max(),
            families.entry(uid).or_default(),
        );
        let kept = events
            .into_iter()
            .filter(|event| Some(revision(event)) == newest);
        if original.is_some() {
            &mut family.moves
        } else {
            &mut family.series
        }
        .extend(kept);
    }
    families.into_values()
}

/// Whether an event that cannot be read is at least known to be on other days.
fn is_far_from(event: &Component, window: &Range<Timestamp>) -> bool {
    let wall = |name| Some(Time::wall_of(&event.get(name)?.value).ok()?.and_utc());
    let lacks = |names: &[&str]| names.iter().all(|name| event.get(name).is_none());
    let last_start = |rule: &Property| {
        let until = rule
            .value
            .split(';')
            .find_map(|part| part.trim().strip_prefix("UNTIL="));
        until
            .and_then(|until| Time::wall_of(until).ok())
            .map_or(window.end, |until| until.and_utc())
    };
    wall("DTSTART")
        .filter(|_| lacks(&["RDATE", "RECURRENCE-ID", "DURATION"]))
        .is_some_and(|start| {
            let margin = (wall("DTEND").unwrap_or(start) - start).abs() + TimeDelta::days(2);
            let last = event.all("RRULE").map(last_start).fold(start, Ord::max);
            start - margin > window.end || last + margin < window.start
        })
}

/// An instance takes from its series what it does not say itself.
struct Details<'a> {
    event: &'a Component,
    parent: Option<&'a Component>,
}

impl Details<'_> {
    fn is_private(&self) -> bool {
        let mut classes = [self.event]
            .into_iter()
            .chain(self.parent)
            .filter_map(|event| event.text("CLASS"));
        classes.any(|class| !class.eq_ignore_ascii_case("PUBLIC"))
    }

    fn text(&self, name: &str) -> Option<String> {
        let giver = self
            .parent
            .filter(|_| self.event.get(name).is_none())
            .unwrap_or(self.event);
        giver.text(name).filter(|_| !self.is_private())
    }

    fn title(&self) -> String {
        let untitled = if self.is_private() {
            "busy"
        } else {
            "(no title)"
        };
        excerpt(self.text("SUMMARY").as_deref().unwrap_or(untitled), 300)
    }
}

impl Event {
    fn of(
        instance: &Instance<'_>,
        original: DateTime<FixedOffset>,
        parent: Option<&Component>,
        home: Option<&Zone>,
        owners: &[String],
    ) -> Self {
        let (
            Instance {
                timing,
                details: event,
                ..
            },
            span,
        ) = (instance, instance.timing.span());
        let (details, zone) = (Details { event, parent }, home.unwrap_or(&timing.zone));
        let write = |time: DateTime<FixedOffset>| match timing.is_all_day {
            true => time.date_naive().to_string(),
            false => zone
                .local(time.to_utc())
                .to_rfc3339_opts(SecondsFormat::Secs, false),
        };
        let [start, end] = [span.start, span.end].map(|edge| write(zone.local(edge)));
        let uid = event.text("UID").unwrap_or_else(|| {
            ["SUMMARY", "DTEND", "LOCATION", "DESCRIPTION"]
                .map(|name| event.text(name).unwrap_or_default())
                .join("\n")
        });
        Self {
            moved_from: Some(write(original)).filter(|original| *original != start),
            start,
            end,
            title: details.title(),
            all_day: timing.is_all_day,
            location: details.text("LOCATION").map(|place| excerpt(&place, 300)),
            description: details
                .text("DESCRIPTION")
                .map(|text| clip(&text, LONGEST_DESCRIPTION).into_owned()),
            tentative: event.is("STATUS", "TENTATIVE"),
            invitation: Invitation::of(event, parent, owners),
            starts_at: span.start,
            key: format!(
                "{}/{}",
                digest(&[&uid]),
                span.start.to_rfc3339_opts(SecondsFormat::Secs, true)
            ),
        }
    }
}
