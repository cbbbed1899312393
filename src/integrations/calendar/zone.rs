//! A time zone, which converts between wall times and instants.

use std::rc::Rc;

use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use ratchetd_core::event::Timestamp;

#[derive(Clone, Debug)]
pub enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
    /// The file's own `VTIMEZONE` defines it. The transitions are in order, and there is at least one.
    Defined(Rc<[Transition]>),
}

/// A change of a zone's offset.
#[derive(Debug)]
pub struct Transition {
    /// The wall time at which it happens, in the offset `from`.
    pub at: NaiveDateTime,
    pub from: FixedOffset,
    pub to: FixedOffset,
}

impl Zone {
    pub const UTC: Self = Self::Named(Tz::UTC);

    /// A wall time that occurs twice means its first occurrence. One that the clocks skip is read with the offset
    /// before the gap.
    pub fn instant(&self, wall: NaiveDateTime) -> Timestamp {
        let offset = match self {
            Self::Named(zone) => match zone.offset_from_local_datetime(&wall).earliest() {
                Some(offset) => offset.fix(),
                None => {
                    let before_gap = wall - TimeDelta::days(1);
                    zone.offset_from_utc_datetime(&before_gap).fix()
                }
            },
            Self::Fixed(offset) => *offset,
            Self::Defined(transitions) => offset_after(transitions, |transition| {
                let wall_after = transition.at - transition.from + transition.to;
                transition.at.max(wall_after) <= wall
            }),
        };
        (wall - offset).and_utc()
    }

    pub fn local(&self, instant: Timestamp) -> DateTime<FixedOffset> {
        let utc = instant.naive_utc();
        let offset = match self {
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).fix(),
            Self::Fixed(offset) => *offset,
            Self::Defined(transitions) => offset_after(transitions, |transition| {
                transition.at - transition.from <= utc
            }),
        };
        instant.with_timezone(&offset)
    }

    pub fn wall(&self, instant: Timestamp) -> NaiveDateTime {
        self.local(instant).naive_local()
    }
}

fn offset_after(transitions: &[Transition], is_past: impl Fn(&Transition) -> bool) -> FixedOffset {
    match transitions.partition_point(is_past) {
        0 => transitions[0].from,
        past => transitions[past - 1].to,
    }
}
