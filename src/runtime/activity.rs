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

const MOST_PASSED_OVER: usize = 200;

/// An event that started nothing. It holds no word of the event itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct PassedOver {
    pub at: Timestamp,
    source: String,
    place: String,
    agent: Option<String>,
    reason: String,
    count: u64,
}

#[derive(Default)]
pub struct Activity(Mutex<State>);

#[derive(Default)]
struct State {
    steps: HashMap<RunId, Working>,
    warnings: HashMap<String, (Option<Timestamp>, String)>,
    passed_over: VecDeque<PassedOver>,
    /// By name and label.
    counters: BTreeMap<(&'static str, &'static str), u64>,
}

/// A step is listed for as long as this lives.
pub struct Listed<'a>(&'a Activity, RunId);

impl Activity {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn list(&self, run: &RunId, step: &str) -> Listed<'_> {
        self.state().steps.insert(
            run.clone(),
            Working {
                run: run.clone(),
                step: step.to_owned(),
                since: Utc::now(),
            },
        );
        Listed(self, run.clone())
    }

    pub fn steps(&self) -> Vec<Working> {
        self.state().steps.values().cloned().collect()
    }

    /// The same again only raises a count, so that a flood of one kind pushes nothing else out.
    pub fn pass_over(&self, source: &str, place: &str, agent: Option<&str>, reason: &str) {
        let (place, reason, recent) = (
            excerpt(place, 200),
            excerpt(reason, 300),
            &mut self.state().passed_over,
        );
        let is_same = |event: &PassedOver| {
            (
                &*event.source,
                &event.place,
                event.agent.as_deref(),
                &event.reason,
            ) == (source, &place, agent, &reason)
        };
        let earlier = recent
            .iter()
            .position(is_same)
            .and_then(|index| recent.remove(index));
        let (count, agent) = (
            earlier.map_or(0, |event| event.count) + 1,
            agent.map(str::to_owned),
        );
        recent.push_front(PassedOver {
            at: Utc::now(),
            source: source.to_owned(),
            place,
            agent,
            reason,
            count,
        });
        recent.truncate(MOST_PASSED_OVER);
    }

    pub fn passed_over(&self) -> Vec<PassedOver> {
        self.state().passed_over.iter().cloned().collect()
    }

    pub fn count(&self, name: &'static str, label: &'static str) {
        *self.state().counters.entry((name, label)).or_default() += 1;
    }

    pub fn counted(&self, name: &'static str, label: &'static str) -> u64 {
        self.state()
            .counters
            .get(&(name, label))
            .copied()
            .unwrap_or(0)
    }

    /// A trouble that lasts until it is cleared. It replaces any earlier one of this kind.
    pub fn warn(&self, kind: &str, text: String) {
        tracing::warn!("{text}");
        self.state().warnings.insert(kind.to_owned(), (None, text));
    }

    pub fn clear(&self, kind: &str) {
        self.state().warnings.remove(kind);
    }

    /// Something that happened once.
    pub fn note(&self, kind: &'static str, text: String) {
        tracing::warn!("{text}");
        self.state()
            .warnings
            .insert(kind.to_owned(), (Some(Utc::now()), text));
    }

    /// Those that last, and the notes that were made `within` this time.
    pub fn warnings(&self, within: Duration) -> Symptoms {
        let state = self.state();
        let recent = state
            .warnings
            .iter()
            .filter(|(_, (at, _))| at.is_none_or(|at| at + within > Utc::now()));
        recent
            .map(|(kind, (_, text))| (kind.clone(), text.clone()))
            .collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.state().steps.remove(&self.1);
    }
}
