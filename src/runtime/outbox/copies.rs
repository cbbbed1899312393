//! Deletes the second copy of a post.
//!
//! A sender that freezes in mid-post is taken for dead, and another posts in its place. If it thaws, its own post can
//! still go out, and it may die before it knows. So every message that was taken over is listed in the store, and any
//! daemon looks for copies of it: often at first, and then less and less.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use ratchetd_core::message::{Outgoing, Overtaken};

use super::{CLOCK_SKEW, Outbox, masking};
use crate::store::Error;

const WATCH_TIME: TimeDelta = TimeDelta::days(1);
const MAX_WATCHED: usize = 500;

impl Outbox {
    /// No copy of `message` is older than `first_at`.
    pub(super) async fn watch_for_copies(
        &self,
        message: &Outgoing,
        first_at: Timestamp,
    ) -> Result<(), Error> {
        if !message.to.is_interactive() || !message.purpose.is_post() {
            return Ok(());
        }
        let new = Overtaken {
            thread: message.thread.key(),
            key: message.key.clone(),
            first_at,
            at: Utc::now(),
        };
        let add = |all: &mut Vec<Overtaken>| {
            all.retain(|other| other.key != new.key && new.at - other.at < WATCH_TIME);
            all.insert(0, new.clone());
            all.truncate(MAX_WATCHED);
        };
        self.store.outbox().update_overtaken(add).await
    }

    pub(super) async fn remove_copies(self: Arc<Self>) {
        let mut checked_at = HashMap::new();
        loop {
            tokio::time::sleep(self.lease / 2).await;
            if let Err(fault) = self.look_for_copies(&mut checked_at).await {
                tracing::warn!(%fault, "cannot look for second copies of replies yet");
            }
        }
    }

    async fn look_for_copies(
        &self,
        checked_at: &mut HashMap<MessageKey, Timestamp>,
    ) -> Result<(), Fault> {
        let all = self.store.outbox().overtaken().await?;
        checked_at.retain(|key, _| all.iter().any(|other| other.key == *key));
        for overtaken in all {
            let now = Utc::now();
            let age = now - overtaken.at;
            let is_due = checked_at
                .get(&overtaken.key)
                .is_none_or(|at| now - *at > age / 2);
            if age < WATCH_TIME && is_due && self.store.outbox().is_settled(&overtaken.key).await? {
                match self.delete_later_copies(&overtaken).await {
                    Err(fault @ Fault::Permanent { .. }) => {
                        tracing::warn!(%fault, "cannot delete a second copy of a reply")
                    }
                    outcome => outcome?,
                }
                checked_at.insert(overtaken.key, now);
            }
        }
        Ok(())
    }

    /// The oldest copy stays, so that daemons that check at the same time agree on which to keep.
    async fn delete_later_copies(&self, overtaken: &Overtaken) -> Result<(), Fault> {
        let Some(message) = self
            .store
            .outbox()
            .message(&overtaken.thread, &overtaken.key)
            .await?
        else {
            return Ok(());
        };
        let message = masking::masked(message, &self.redactor);
        let parts = self.parts(&message)?.len();
        for index in 0..parts {
            let key = message.key.part(index);
            let since = overtaken.first_at - CLOCK_SKEW;
            let copies = self.find(&message.to, &key, since).await?;
            let [first, later @ ..] = &copies[..] else {
                continue;
            };
            if later.is_empty() {
                continue;
            }
            // Replies and edits must go to the copy that stays.
            self.link(&message, first).await?;
            if index + 1 == parts {
                self.store
                    .outbox()
                    .point_receipt_to(&message.key, first)
                    .await?;
            }
            for copy in later {
                self.delete(&message.to, copy).await?;
                tracing::warn!(run = %message.run, "deleted a second copy of a reply");
            }
        }
        Ok(())
    }
}
