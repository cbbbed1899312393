//! What this daemon is doing, and what has lately gone wrong in it, for its heartbeat.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::RunId;
use ratchetd_core::run::{Run, Symptoms};

use super::ignored::{IgnoredEvent, IgnoredLog, IgnoredReport};
use crate::store::Working;

/// The whole daemon shares one of these. It is held only in memory.
#[derive(Default)]
pub struct Activity(Mutex<State>);

#[derive(Default)]
struct State {
    steps: HashMap<RunId, Working>,
    /// The key is the kind of warning.
    warnings: HashMap<String, Warning>,
    ignored: IgnoredLog,
    /// The key is a counter's name and its label.
    counters: BTreeMap<(&'static str, &'static str), u64>,
}

struct Warning {
    text: String,
    /// When a one-time event happened. A warning without this lasts until it is cleared.
    noted_at: Option<Timestamp>,
}

/// A step is listed as under way until this is dropped.
pub struct StepGuard<'a> {
    activity: &'a Activity,
    run: RunId,
}

impl Activity {
    pub fn track_step(&self, run: &Run, step: &str) -> StepGuard<'_> {
        let working = Working {
            run: run.id.clone(),
            agent: run.request.agent().to_owned(),
            step: step.to_owned(),
            since: Utc::now(),
        };
        self.state().steps.insert(run.id.clone(), working);
        StepGuard {
            activity: self,
            run: run.id.clone(),
        }
    }

    pub fn steps(&self) -> Vec<Working> {
        self.state().steps.values().cloned().collect()
    }

    /// Records that an event started no run. Neither `place` nor `reason` may be text that a stranger can choose.
    pub fn record_ignored(&self, source: &str, place: &str, agent: Option<&str>, reason: &str) {
        let event = IgnoredEvent::new(source, place, agent, reason);
        self.state().ignored.add(event);
    }

    /// Records that an event was delivered again. A search meets the same events many times, and does not call this.
    pub fn record_repeat(&self, source: &str, place: &str, agent: &str) {
        let reason = "it repeats an event that already has its run";
        self.record_ignored(source, place, Some(agent), reason);
    }

    /// Records a webhook that was sent to a path with no route.
    pub fn record_unknown_hook(&self, path: &str, reason: &str) {
        let event = IgnoredEvent::new("unknown", path, None, reason);
        self.state().ignored.add_unknown_hook(event);
    }

    pub fn ignored_events(&self, daemon: &str) -> IgnoredReport {
        self.state().ignored.report(daemon)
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

impl Drop for StepGuard<'_> {
    fn drop(&mut self) {
        self.activity.state().steps.remove(&self.run);
    }
}
