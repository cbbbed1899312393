//! Which of intake's connections or feeds are down, and when to try one again.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ratchetd_core::fault::{Backoff, Fault};
use ratchetd_core::run::Symptoms;

const BACKOFF: Backoff = Backoff {
    longest: Duration::from_secs(60),
    ..Backoff::DEFAULT
};

#[derive(Default)]
pub struct Health(Mutex<Symptoms>);

impl Health {
    fn lock(&self) -> MutexGuard<'_, Symptoms> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn symptoms(&self) -> Symptoms {
        self.lock().clone()
    }

    /// Marks it as down before the first try, without logging that.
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

/// Spaces out the tries of something that is never given up.
pub struct Pace {
    faults: u32,
    last_try: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            faults: 0,
            last_try: Instant::now(),
        }
    }

    /// After a try that lasted a long time, the delays start from the shortest again.
    pub async fn wait_after(&mut self, fault: &Fault) {
        if self.last_try.elapsed() > BACKOFF.longest {
            self.faults = 0;
        }
        let backoff = BACKOFF
            .after(self.faults)
            .mul_f64(1.0 - fastrand::f64() / 4.0);
        tokio::time::sleep(backoff.max(fault.requested_wait())).await;
        self.faults += 1;
        self.last_try = Instant::now();
    }
}
