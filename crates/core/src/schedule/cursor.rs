//! How far a schedule has come, and which instant is due. One rule serves both start-up and ordinary ticks.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::Timetable;
use crate::event::Timestamp;

/// An instant that a running daemon reaches later than this is caught up, as after downtime.
const MAX_ON_TIME_DELAY: TimeDelta = TimeDelta::minutes(1);

/// The stored progress of one schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The cron line, zone and active hours. When they change, the schedule is new and has nothing to catch up.
    pub rule: String,
    /// Every instant up to this time has been fired, skipped or missed.
    #[serde(rename = "passed")]
    pub settled_until: Timestamp,
    /// The last firing. It is stored before its request is, so that every daemon makes the same decision.
    pub fired: Option<Firing>,
    /// The instant that fired before `fired`.
    #[serde(rename = "earlier")]
    pub previous_firing: Option<Timestamp>,
    /// When an operator last fired the schedule.
    #[serde(rename = "by_hand")]
    pub fired_manually: Option<Timestamp>,
    /// The last instant that was skipped because an earlier run had not ended.
    pub skipped: Option<Timestamp>,
    /// The last instant that was too late to catch up.
    pub missed: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub due: Timestamp,
    /// The instant whose run must end first.
    pub after: Option<Timestamp>,
}

/// An instant that has come, and that the cursor has not yet settled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    OnTime(Timestamp),
    /// The newest of the instants that passed unseen. It fires once for all of them.
    CatchUp(Timestamp),
    /// The newest of the instants that passed unseen, which is too late to fire.
    Missed(Timestamp),
}

impl Cursor {
    pub fn new(timetable: &Timetable, now: Timestamp) -> Self {
        Self {
            rule: timetable.rule(),
            settled_until: now,
            fired: None,
            previous_firing: None,
            fired_manually: None,
            skipped: None,
            missed: None,
        }
    }

    /// Returns the instant to settle next, if one has come. `watching_since` is when this daemon started.
    pub fn next_due(
        &self,
        timetable: &Timetable,
        watching_since: Timestamp,
        now: Timestamp,
    ) -> Option<Due> {
        let oldest = timetable
            .next_after(self.settled_until)
            .filter(|due| *due <= now)?;
        if oldest > watching_since && now - oldest <= MAX_ON_TIME_DELAY {
            return Some(Due::OnTime(oldest));
        }
        let newest = timetable.last_by(now).unwrap_or(oldest).max(oldest);
        let is_in_grace = (now - newest)
            .to_std()
            .is_ok_and(|late| late <= timetable.grace);
        Some(if is_in_grace {
            Due::CatchUp(newest)
        } else {
            Due::Missed(newest)
        })
    }

    /// Moves past an instant. `firing` is `None` if the instant was missed or skipped.
    pub fn settle(&mut self, due: Due, firing: Option<Firing>) {
        let (Due::OnTime(instant) | Due::CatchUp(instant) | Due::Missed(instant)) = due;
        self.settled_until = instant;
        match (due, firing) {
            (Due::Missed(_), _) => self.missed = Some(instant),
            (Due::OnTime(_) | Due::CatchUp(_), None) => self.skipped = Some(instant),
            (Due::OnTime(_) | Due::CatchUp(_), Some(firing)) => {
                if let Some(last) = self.fired.replace(firing) {
                    self.previous_firing = Some(last.due);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2027-01-{time}:00Z").parse().unwrap()
    }

    fn due(grace: &str, passed: &str, started: &str, now: &str) -> Option<Due> {
        let timetable = Timetable {
            grace: humantime::parse_duration(grace).unwrap(),
            ..Timetable::for_test("0 10 * * *", "UTC")
        };
        Cursor::new(&timetable, at(passed)).next_due(&timetable, at(started), at(now))
    }

    #[test]
    fn downtime_is_caught_up_once_within_grace_and_is_otherwise_a_miss() {
        assert_eq!(
            due("1h", "01T10:00", "05T10:52", "05T10:52"),
            Some(Due::CatchUp(at("05T10:00")))
        );
        assert_eq!(
            due("1h", "01T10:00", "05T11:01", "05T11:01"),
            Some(Due::Missed(at("05T10:00")))
        );
        assert_eq!(
            due("0s", "04T10:00", "05T10:01", "05T10:01"),
            Some(Due::Missed(at("05T10:00")))
        );
    }

    #[test]
    fn a_restart_refires_nothing_and_a_stall_counts_as_downtime() {
        assert_eq!(due("24h", "05T10:00", "05T23:59", "06T00:00"), None);
        assert_eq!(
            due("0s", "04T10:00", "04T12:00", "05T10:00"),
            Some(Due::OnTime(at("05T10:00")))
        );
        assert_eq!(
            due("1h", "01T10:00", "01T12:00", "05T10:30"),
            Some(Due::CatchUp(at("05T10:00")))
        );
    }
}
