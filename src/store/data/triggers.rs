//! What triggers remember between events: rate limits, webhook bursts, and how far each source has been read.

use std::num::NonZeroUsize;

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{Bookmark, MailCursor, Timestamp, TriggerLog};
use serde_json::Value;

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Triggers<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Triggers<'_> {
    /// Counts `event` under `counter`, unless `limit` others came within `period`. Returns whether it is counted.
    /// Counting it again changes nothing.
    pub async fn admit(
        self,
        counter: &[&str],
        event: &str,
        limit: NonZeroUsize,
        period: TimeDelta,
    ) -> Result<bool, Error> {
        type Events = Vec<(Timestamp, String)>;
        let now = Utc::now();
        let has_event = |events: &Events| events.iter().any(|(_, counted)| counted == event);
        let add_event = |events: Option<&Events>| {
            if events.is_some_and(has_event) {
                return None;
            }
            let mut recent = events.cloned().unwrap_or_default();
            recent.retain(|(at, _)| now - *at < period);
            if recent.len() >= limit.get() {
                return None;
            }
            recent.push((now, event.to_owned()));
            Some(recent)
        };
        let before = self
            .store
            .state()
            .update(&keys::RateLimit { counter }, add_event)
            .await?;
        let was_counted = before.as_ref().is_some_and(has_event);
        Ok(was_counted || add_event(before.as_ref()).is_some())
    }

    /// Puts `event` in the open burst of `source`, or opens one that closes at `closes_at`. Returns the time at
    /// which the event's burst closes. Every delivery of one event gets the same answer.
    pub async fn join_burst(
        self,
        source: &str,
        event: &str,
        closes_at: Timestamp,
    ) -> Result<Timestamp, Error> {
        let state = self.store.state();
        let now = Utc::now();
        let is_open = |burst: &Timestamp| *burst > now;
        let open_new = |latest: Option<&Timestamp>| match latest {
            Some(burst) if is_open(burst) => None,
            _ => Some(closes_at),
        };
        let latest = state
            .update(&keys::LatestBurst { source }, open_new)
            .await?;
        let burst = latest.filter(is_open).unwrap_or(closes_at);

        // Two deliveries can fall on either side of a burst's end. The first to be recorded here decides.
        state
            .get_or_insert(&keys::EventBurst { source, event }, burst)
            .await
    }

    /// Records that `triggers` are the agent's from `now` on, and forgets those that were replaced before `cutoff`.
    pub async fn log(
        self,
        agent: &str,
        triggers: &Value,
        now: Timestamp,
        cutoff: Timestamp,
    ) -> Result<TriggerLog, Error> {
        let updated = |known: Option<&TriggerLog>| {
            let mut past = known.map(|log| log.past.clone()).unwrap_or_default();
            if let Some(log) = known
                && log.current != *triggers
            {
                past.push((now, log.current.clone()));
            }
            past.retain(|(replaced_at, _)| *replaced_at > cutoff);
            TriggerLog {
                current: triggers.clone(),
                past,
            }
        };
        let if_changed = |known: Option<&TriggerLog>| {
            let log = updated(known);
            (known != Some(&log)).then_some(log)
        };
        let before = self
            .store
            .state()
            .update(&keys::Triggers { agent }, if_changed)
            .await?;
        Ok(updated(before.as_ref()))
    }

    /// Returns how far `place` has been searched for missed events.
    pub async fn bookmark(self, agent: &str, place: &str) -> Result<Option<Bookmark>, Error> {
        self.store
            .state()
            .get(&keys::Bookmark { agent, place })
            .await
    }

    /// Starts watching `place` from `now`, whatever was searched before.
    pub async fn restart_bookmark(
        self,
        agent: &str,
        place: &str,
        now: Timestamp,
    ) -> Result<(), Error> {
        let bookmark = Bookmark {
            began: now,
            read_to: now,
        };
        self.store
            .state()
            .set(&keys::Bookmark { agent, place }, &bookmark)
            .await
    }

    /// Moves the bookmark forwards to `read_to`, and never backwards.
    pub async fn advance_bookmark(
        self,
        agent: &str,
        place: &str,
        read_to: Timestamp,
    ) -> Result<(), Error> {
        let advance = |known: Option<&Bookmark>| match known {
            None => Some(Bookmark {
                began: read_to,
                read_to,
            }),
            Some(known) if read_to > known.read_to => Some(Bookmark { read_to, ..*known }),
            Some(_) => None,
        };
        self.store
            .state()
            .update(&keys::Bookmark { agent, place }, advance)
            .await?;
        Ok(())
    }

    pub async fn mail_cursor(self, folder: &[&str]) -> Result<Option<MailCursor>, Error> {
        self.store.state().get(&keys::MailCursor { folder }).await
    }

    /// Does nothing if another daemon has read further in the same numbering of the folder.
    pub async fn advance_mail_cursor(
        self,
        folder: &[&str],
        cursor: MailCursor,
    ) -> Result<(), Error> {
        let position = |cursor: &MailCursor| (cursor.next_uid, cursor.times.read_to);
        let advance = |known: Option<&MailCursor>| match known {
            Some(known)
                if known.validity == cursor.validity && position(known) >= position(&cursor) =>
            {
                None
            }
            _ => Some(cursor),
        };
        self.store
            .state()
            .update(&keys::MailCursor { folder }, advance)
            .await?;
        Ok(())
    }
}
