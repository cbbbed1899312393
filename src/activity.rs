//! What this daemon is doing, and what has lately gone wrong in it, for its heartbeat.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;

use crate::event::Timestamp;
use crate::id::RunId;
use crate::run::Troubles;
use crate::store::Working;

#[derive(Default)]
pub struct Activity(Mutex<State>);

#[derive(Default)]
struct State {
    steps: HashMap<RunId, Working>,
    warnings: HashMap<&'static str, (Option<Timestamp>, String)>,
}

/// A step is listed for as long as this lives.
pub struct Listed<'a>(&'a Activity, RunId);

impl Activity {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn list(&self, run: &RunId, step: &str) -> Listed<'_> {
        self.state()
            .steps
            .insert(run.clone(), Working { run: run.clone(), step: step.to_owned(), since: Utc::now() });
        Listed(self, run.clone())
    }

    pub fn steps(&self) -> Vec<Working> {
        self.state().steps.values().cloned().collect()
    }

    /// A trouble that lasts until it is cleared. It replaces any earlier one of this kind.
    pub fn warn(&self, kind: &'static str, text: String) {
        tracing::warn!("{text}");
        self.state().warnings.insert(kind, (None, text));
    }

    pub fn clear(&self, kind: &'static str) {
        self.state().warnings.remove(kind);
    }

    /// Something that happened once.
    pub fn note(&self, kind: &'static str, text: String) {
        tracing::warn!("{text}");
        self.state().warnings.insert(kind, (Some(Utc::now()), text));
    }

    /// Those that last, and the notes that were made `within` this time.
    pub fn warnings(&self, within: Duration) -> Troubles {
        let state = self.state();
        let recent =
            state.warnings.iter().filter(|(_, (at, _))| at.is_none_or(|at| at + within > Utc::now()));
        recent.map(|(kind, (_, text))| ((*kind).to_owned(), text.clone())).collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.state().steps.remove(&self.1);
    }
}
