//! How far each schedule has fired, and when it last succeeded.

use ratchetd_core::event::Timestamp;
use ratchetd_core::schedule::Cursor;

use crate::store::state::keys;
use crate::store::{Error, Store, Stored};

#[derive(Clone, Copy)]
pub struct Schedules<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Schedules<'_> {
    pub async fn cursor(
        self,
        agent: &str,
        schedule: &str,
    ) -> Result<Option<Stored<Cursor>>, Error> {
        self.store
            .state()
            .get_stored(&keys::ScheduleCursor { agent, schedule })
            .await
    }

    /// `after` is the sequence of the cursor that this one replaces, or 0. Returns the new sequence.
    pub async fn move_cursor(
        self,
        agent: &str,
        schedule: &str,
        after: u64,
        cursor: &Cursor,
    ) -> Result<u64, Error> {
        let key = keys::ScheduleCursor { agent, schedule };
        self.store
            .state()
            .compare_and_set(&key, after, cursor)
            .await
    }

    /// Does nothing for a schedule that has no cursor yet.
    pub async fn record_manual_firing(
        self,
        agent: &str,
        schedule: &str,
        due: Timestamp,
    ) -> Result<(), Error> {
        let record = |cursor: Option<&Cursor>| {
            let mut cursor = cursor?.clone();
            cursor.fired_manually = Some(due);
            Some(cursor)
        };
        let key = keys::ScheduleCursor { agent, schedule };
        self.store.state().update(&key, record).await?;
        Ok(())
    }

    /// Returns the due time of the schedule's newest run that succeeded.
    pub async fn last_success(
        self,
        agent: &str,
        schedule: &str,
    ) -> Result<Option<Timestamp>, Error> {
        self.store
            .state()
            .get(&keys::LastSuccess { agent, schedule })
            .await
    }

    /// Does nothing if a run that was due later has succeeded.
    pub async fn record_success(
        self,
        agent: &str,
        schedule: &str,
        due: Timestamp,
    ) -> Result<(), Error> {
        let if_later = |last: Option<&Timestamp>| match last {
            Some(last) if *last >= due => None,
            _ => Some(due),
        };
        let key = keys::LastSuccess { agent, schedule };
        self.store.state().update(&key, if_later).await?;
        Ok(())
    }
}
