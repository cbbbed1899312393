//! The TIMERS stream: when each waiting run must wake.

use ratchetd_core::event::Timestamp;
use ratchetd_core::id::ThreadKey;
use serde::{Deserialize, Serialize};

use crate::store::queue::{Queue, Source};
use crate::store::{Error, Scope, Store};

#[derive(Clone, Copy)]
pub struct Timers<'a> {
    pub(in crate::store) store: &'a Store,
}

#[derive(Serialize, Deserialize)]
pub struct Timer {
    pub due: Timestamp,
    /// Identifies the journal record that set the timer.
    pub record: String,
}

impl Timers<'_> {
    /// Setting the same record's timer again does nothing.
    pub async fn set(self, thread: &ThreadKey, timer: &Timer) -> Result<(), Error> {
        let subject = format!("timer.{thread}.{}", timer.record);
        self.store
            .streams()
            .timers
            .write_once(&subject, timer)
            .await?;
        Ok(())
    }

    pub fn queue(self, scope: &Scope) -> Queue {
        Queue::new(self.store, Source::Timers, scope)
    }
}
