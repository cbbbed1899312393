//! The events that started no run, for "Why did nothing happen?". They are held only in memory.
//!
//! Events of one kind share a row, so a flood of them pushes nothing out. Anyone can make up new paths, so requests to
//! unknown hooks have a short list of their own.

use std::cmp::Reverse;
use std::collections::VecDeque;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::text::excerpt;
use serde::{Deserialize, Serialize};

const MAX_KINDS: usize = 200;
const MAX_UNKNOWN_HOOKS: usize = 20;
const MAX_PLACE_LEN: usize = 200;
const MAX_REASON_LEN: usize = 500;

/// One kind of event that started no run. This holds none of the events' own text.
#[derive(Clone, Serialize, Deserialize)]
pub struct IgnoredEvent {
    /// When the last of them came.
    at: Timestamp,
    source: String,
    place: String,
    agent: Option<String>,
    reason: String,
    count: u64,
}

/// In each list, the newest is first.
pub(super) struct IgnoredLog {
    /// Nothing in `kinds` that came after this time has been forgotten.
    since: Timestamp,
    kinds: VecDeque<IgnoredEvent>,
    unknown_hooks: VecDeque<IgnoredEvent>,
}

/// What one daemon knows.
#[derive(Serialize, Deserialize)]
pub struct IgnoredReport {
    pub daemon: String,
    pub since: Timestamp,
    events: Vec<IgnoredEvent>,
}

impl Default for IgnoredLog {
    fn default() -> Self {
        Self {
            since: Utc::now(),
            kinds: VecDeque::new(),
            unknown_hooks: VecDeque::new(),
        }
    }
}

impl IgnoredLog {
    pub fn add(&mut self, event: IgnoredEvent) {
        put_first(&mut self.kinds, event);
        if self.kinds.len() > MAX_KINDS
            && let Some(oldest) = self.kinds.pop_back()
        {
            self.since = oldest.at;
        }
    }

    pub fn add_unknown_hook(&mut self, event: IgnoredEvent) {
        put_first(&mut self.unknown_hooks, event);
        self.unknown_hooks.truncate(MAX_UNKNOWN_HOOKS);
    }

    pub fn report(&self, daemon: &str) -> IgnoredReport {
        let events = self.kinds.iter().chain(&self.unknown_hooks);
        IgnoredReport {
            daemon: daemon.to_owned(),
            since: self.since,
            events: events.cloned().collect(),
        }
    }
}

impl IgnoredEvent {
    pub(super) fn new(source: &str, place: &str, agent: Option<&str>, reason: &str) -> Self {
        Self {
            at: Utc::now(),
            source: source.to_owned(),
            place: excerpt(place, MAX_PLACE_LEN),
            agent: agent.map(str::to_owned),
            reason: excerpt(reason, MAX_REASON_LEN),
            count: 1,
        }
    }

    fn is_same_kind(&self, other: &Self) -> bool {
        self.source == other.source
            && self.place == other.place
            && self.agent == other.agent
            && self.reason == other.reason
    }
}

/// Returns the events of all daemons, newest first, with one row for each kind.
pub fn combine(reports: Vec<IgnoredReport>) -> VecDeque<IgnoredEvent> {
    let mut events = Vec::from_iter(reports.into_iter().flat_map(|report| report.events));
    events.sort_by_key(|event| Reverse(event.at));
    let mut combined = VecDeque::new();
    for event in events.into_iter().rev() {
        put_first(&mut combined, event);
    }
    combined
}

/// Puts `event` at the front, in place of any earlier one of its kind, whose count it takes over.
fn put_first(list: &mut VecDeque<IgnoredEvent>, mut event: IgnoredEvent) {
    if let Some(index) = list.iter().position(|earlier| event.is_same_kind(earlier)) {
        event.count += list[index].count;
        list.remove(index);
    }
    list.push_front(event);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event_in(place: usize) -> IgnoredEvent {
        IgnoredEvent::new("chat", &format!("C{place}"), None, "no agent listens")
    }

    #[test]
    fn a_full_list_says_from_when_it_is_whole() {
        let mut log = IgnoredLog::default();
        let started = log.since;
        let mut oldest = event_in(0);
        oldest.at = started + chrono::TimeDelta::seconds(1);
        log.add(oldest.clone());
        for place in 1..MAX_KINDS {
            log.add(event_in(place));
        }
        assert_eq!(log.since, started);
        log.add(event_in(MAX_KINDS));
        assert_eq!((log.since, log.kinds.len()), (oldest.at, MAX_KINDS));
    }

    #[test]
    fn daemons_share_a_row() {
        let reports = ["one", "two"].map(|daemon| {
            let mut log = IgnoredLog::default();
            log.add(event_in(7));
            log.report(daemon)
        });
        let combined = combine(reports.into());
        assert_eq!(Vec::from_iter(combined.iter().map(|row| row.count)), [2]);
    }
}
