//! Where a schedule has got to, and what it owes. One rule serves start-up and ordinary ticks.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::Timetable;
use crate::event::Timestamp;

/// An instant that a running daemon reaches later than this is caught up, as after downtime.
const ON_TIME: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The cron line and zone. When they change the schedule is new, and owes nothing for the past.
    pub rule: String,
    /// Instants up to here are settled.
    pub passed: Timestamp,
    /// Stored before its request is, so that every daemon makes the same decision.
    pub fired: Option<Firing>,
    /// The instant that fired before that one.
    pub earlier: Option<Timestamp>,
    pub by_hand: Option<Timestamp>,
    pub skipped: Option<Timestamp>,
    pub missed: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub due: Timestamp,
    /// The instant whose run must end first.
    pub after: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owed {
    OnTime(Timestamp),
    /// The newest of those that passed unseen, which stands for them all.
    CatchUp(Timestamp),
    Missed(Timestamp),
}

impl Cursor {
    pub fn new(schedule: &Timetable, now: Timestamp) -> Self {
        Self {
            rule: schedule.rule(),
            passed: now,
            fired: None,
            earlier: None,
            by_hand: None,
            skipped: None,
            missed: None,
        }
    }

    /// `watching_since` is when this daemon started.
    pub fn owed(
        &self,
        schedule: &Timetable,
        watching_since: Timestamp,
        now: Timestamp,
    ) -> Option<Owed> {
        let oldest = schedule.next_after(self.passed).filter(|due| *due <= now)?;
        if oldest > watching_since && now - oldest <= ON_TIME {
            return Some(Owed::OnTime(oldest));
        }
        let newest = schedule.last_by(now).unwrap_or(oldest).max(oldest);
        let is_in_grace = (now - newest)
            .to_std()
            .is_ok_and(|late| late <= schedule.grace);
        Some(if is_in_grace {
            Owed::CatchUp(newest)
        } else {
            Owed::Missed(newest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2027-01-{time}:00Z").parse().unwrap()
    }

    fn owed(grace: &str, passed: &str, started: &str, now: &str) -> Option<Owed> {
        let schedule = Timetable {
            grace: humantime::parse_duration(grace).unwrap(),
            ..Timetable::of("0 10 * * *", "UTC")
        };
        Cursor::new(&schedule, at(passed)).owed(&schedule, at(started), at(now))
    }

    #[test]
    fn downtime_is_caught_up_once_within_grace_and_is_otherwise_a_miss() {
        assert_eq!(
            owed("1h", "01T10:00", "05T10:52", "05T10:52"),
            Some(Owed::CatchUp(at("05T10:00")))
        );
        assert_eq!(
            owed("1h", "01T10:00", "05T11:01", "05T11:01"),
            Some(Owed::Missed(at("05T10:00")))
        );
        assert_eq!(
            owed("0s", "04T10:00", "05T10:01", "05T10:01"),
            Some(Owed::Missed(at("05T10:00")))
        );
    }

    #[test]
    fn a_restart_refires_nothing_and_a_stall_counts_as_downtime() {
        assert_eq!(owed("24h", "05T10:00", "05T23:59", "06T00:00"), None);
        assert_eq!(
            owed("0s", "04T10:00", "04T12:00", "05T10:00"),
            Some(Owed::OnTime(at("05T10:00")))
        );
        assert_eq!(
            owed("1h", "01T10:00", "01T12:00", "05T10:30"),
            Some(Owed::CatchUp(at("05T10:00")))
        );
    }
}
