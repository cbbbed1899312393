//! What this daemon is doing, and what has lately gone wrong in it, for its heartbeat.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::RunId;
use ratchetd_core::run::Symptoms;
use ratchetd_core::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::store::Working;

const MAX_IGNORED_EVENTS: usize = 200;
const MAX_PLACE_LEN: usize = 200;
const MAX_REASON_LEN: usize = 300;

/// The whole daemon shares one of these. It is held only in memory.
#[derive(Default)]
pub struct Activity(Mutex<State>);

#[derive(Default)]
struct State {
    steps: HashMap<RunId, Working>,
    /// The key is the kind of warning.
    warnings: HashMap<String, Warning>,
    /// The newest is first.
    ignored: VecDeque<IgnoredEvent>,
    /// The key is a counter's name and its label.
    counters: BTreeMap<(&'static str, &'static str), u64>,
}

struct Warning {
    text: String,
    /// When a one-time event happened. A warning without this lasts until it is cleared.
    noted_at: Option<Timestamp>,
}

/// An event that started no run. This holds none of the event's own text.
#[derive(Clone, Serialize, Deserialize)]
pub struct IgnoredEvent {
    pub at: Timestamp,
    source: String,
    place: String,
    agent: Option<String>,
    reason: String,
    count: u64,
}

/// A step is listed as under way until this is dropped.
pub struct StepGuard<'a> {
    activity: &'a Activity,
    run: RunId,
}

impl Activity {
    pub fn track_step(&self, run: &RunId, step: &str) -> StepGuard<'_> {
        let working = Working {
            run: run.clone(),
            step: step.to_owned(),
            since: Utc::now(),
        };
        self.state().steps.insert(run.clone(), working);
        StepGuard {
            activity: self,
            run: run.clone(),
        }
    }

    pub fn steps(&self) -> Vec<Working> {
        self.state().steps.values().cloned().collect()
    }

    /// Records that an event started no run. A repeat only raises a count, so that a flood of one kind pushes nothing
    /// else out.
    pub fn record_ignored(&self, source: &str, place: &str, agent: Option<&str>, reason: &str) {
        let ignored = &mut self.state().ignored;
        let mut event = IgnoredEvent {
            at: Utc::now(),
            source: source.to_owned(),
            place: excerpt(place, MAX_PLACE_LEN),
            agent: agent.map(str::to_owned),
            reason: excerpt(reason, MAX_REASON_LEN),
            count: 1,
        };
        if let Some(index) = ignored.iter().position(|earlier| event.repeats(earlier)) {
            event.count += ignored[index].count;
            ignored.remove(index);
        }
        ignored.push_front(event);
        ignored.truncate(MAX_IGNORED_EVENTS);
    }

    pub fn ignored_events(&self) -> Vec<IgnoredEvent> {
        self.state().ignored.iter().cloned().collect()
    }

    /// Adds one to a counter.
    pub fn count(&self, name: &'static str, label: &'static str) {
        *self.state().counters.entry((name, label)).or_default() += 1;
    }

    pub fn counter(&self, name: &'static str, label: &'static str) -> u64 {
        let counters = &self.state().counters;
        counters.get(&(name, label)).copied().unwrap_or(0)
    }

    /// Sets a warning that lasts until it is cleared. It replaces any earlier one of this kind.
    pub fn warn(&self, kind: &str, text: String) {
        self.set_warning(kind, text, None);
    }

    /// Sets a warning about something that happened once. It expires by itself.
    pub fn note(&self, kind: &'static str, text: String) {
        self.set_warning(kind, text, Some(Utc::now()));
    }

    pub fn clear(&self, kind: &str) {
        self.state().warnings.remove(kind);
    }

    /// Returns the lasting warnings, and the notes that are younger than `max_age`.
    pub fn warnings(&self, max_age: Duration) -> Symptoms {
        let now = Utc::now();
        self.state()
            .warnings
            .iter()
            .filter(|(_, warning)| warning.noted_at.is_none_or(|at| at + max_age > now))
            .map(|(kind, warning)| (kind.clone(), warning.text.clone()))
            .collect()
    }

    fn set_warning(&self, kind: &str, text: String, noted_at: Option<Timestamp>) {
        tracing::warn!("{text}");
        let warning = Warning { text, noted_at };
        self.state().warnings.insert(kind.to_owned(), warning);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl IgnoredEvent {
    fn repeats(&self, earlier: &Self) -> bool {
        self.source == earlier.source
            && self.place == earlier.place
            && self.agent == earlier.agent
            && self.reason == earlier.reason
    }
}

impl Drop for StepGuard<'_> {
    fn drop(&mut self) {
        self.activity.state().steps.remove(&self.run);
    }
}
