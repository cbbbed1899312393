//! The requests that a fake should never have got. A fake runs in a task of its own, where a panic would not fail the
//! test, so it records them here for the world's teardown.

use std::sync::{Arc, Mutex};

#[derive(Clone, Default)]
pub struct Violations(Arc<Mutex<Vec<String>>>);

impl Violations {
    pub fn record(&self, violation: impl ToString) {
        self.0.lock().unwrap().push(violation.to_string());
    }

    /// Records `violation` unless the rule holds.
    pub fn require(&self, holds: bool, violation: impl ToString) {
        if !holds {
            self.record(violation);
        }
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
