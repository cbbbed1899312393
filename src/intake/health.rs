//! Which of intake's connections or feeds are down, and when to try one again.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::fault::Fault;
use crate::run::Troubles;

const LONGEST_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Health(Mutex<Troubles>);

impl Health {
    fn lock(&self) -> MutexGuard<'_, Troubles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn troubles(&self) -> Troubles {
        self.lock().clone()
    }

    /// Before the first try, which is nothing to log.
    pub fn starting(&self, key: &str, text: String) {
        self.lock().insert(key.to_owned(), text);
    }

    pub fn down(&self, key: &str, text: String) {
        if self.lock().insert(key.to_owned(), text.clone()).as_ref() != Some(&text) {
            tracing::warn!("{text}");
        }
    }

    pub fn up(&self, key: &str) {
        self.lock().remove(key);
    }
}

/// Paces the tries of something that is never given up.
pub struct Backoff {
    faults: u32,
    last_try: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { faults: 0, last_try: Instant::now() }
    }

    /// A try that lasted starts the count again.
    pub async fn wait_after(&mut self, fault: &Fault) {
        if self.last_try.elapsed() > LONGEST_DELAY {
            self.faults = 0;
        }
        let backoff =
            Fault::passing("").retry_in(self.faults, u32::MAX, fastrand::f64()).unwrap_or(LONGEST_DELAY);
        let asked = if let Fault::Throttled { wait, .. } = fault { *wait } else { Duration::ZERO };
        tokio::time::sleep(backoff.min(LONGEST_DELAY).max(asked)).await;
        (self.faults, self.last_try) = (self.faults + 1, Instant::now());
    }
}
