//! Follows each mailbox that a trigger names. Its cursor moves only past mail that is stored or deliberately ignored.

mod requests;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{Bookmark, MailCursor, Timestamp};
use ratchetd_core::fault::Fault;

use super::account::Account;
use super::imap::{Folder, Search};
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{IntakeContext, Listener, Pace};
use crate::store::Restored;

/// This is enough, because the text comes first in a message, and attachments are not read.
const MAX_FETCH_BYTES: usize = 1 << 20;
/// A rescan starts this long before the bookmark, for mail that was written well before it arrived.
const RESCAN_OVERLAP: TimeDelta = TimeDelta::days(1);
/// How far a sender's clock may be behind ours.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(10);

pub struct MailIntake(pub IntakeContext);

impl Listener for MailIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        let context = &self.0;
        let agents = context.config.agents.values();
        let triggers = agents.flat_map(|agent| &agent.on.mail);
        let mailboxes: BTreeSet<_> = triggers.map(|trigger| &trigger.mailbox).collect();
        for mailbox in mailboxes {
            let watcher = Watcher {
                context: context.clone(),
                mailbox: mailbox.clone(),
                health_key: format!("mailbox-{mailbox}"),
            };
            let status = format!("the mailbox {mailbox} is not open yet");
            context.connections.starting(&watcher.health_key, status);
            shutdown.spawn_until_stop(watcher.run());
        }
        Ok(Router::new())
    }
}

/// Reads one mailbox for all the agents that have a trigger on it.
struct Watcher {
    context: IntakeContext,
    mailbox: String,
    health_key: String,
}

impl Watcher {
    async fn run(self) {
        let mut pace = Pace::new();
        loop {
            let Err(fault) = self.follow().await;
            let status = format!("the mailbox {} is not being read: {fault}", self.mailbox);
            self.context.connections.down(&self.health_key, status);
            pace.wait_after(&fault).await;
        }
    }

    /// Opens the folder, and reads new mail until something fails.
    async fn follow(&self) -> Result<Infallible, Fault> {
        let account = super::account(&self.context.services, &self.mailbox)?;
        let settings = &account.settings;
        let cursor_key = [&self.mailbox, settings.user(), &settings.folder];
        let mut folder = account.open().await?;
        let opened_at = Utc::now();
        let mut cursor = self
            .resume(account, &mut folder, &cursor_key, opened_at)
            .await?;
        let triggers = self.context.store.triggers();
        triggers.advance_mail_cursor(&cursor_key, cursor).await?;
        loop {
            let unread = Search {
                first_uid: cursor.next_uid,
                ..Search::default()
            };
            let uids = folder.search(&unread).await?;
            self.context.connections.up(&self.health_key);
            for uid in uids {
                if let Some(email) = folder.fetch(uid, MAX_FETCH_BYTES).await? {
                    self.dispatch(account, &email).await?;
                    cursor.times.read_to = email.arrived_at.unwrap_or(opened_at).min(Utc::now());
                }
                cursor.next_uid = uid.saturating_add(1);
                triggers.advance_mail_cursor(&cursor_key, cursor).await?;
            }
            folder = folder.wait_for_mail().await?;
        }
    }

    /// Returns the cursor to read on from. A new mailbox is read from its end. If the stored cursor cannot be
    /// trusted, this first catches up by date.
    async fn resume(
        &self,
        account: &Account,
        folder: &mut Folder,
        cursor_key: &[&str],
        now: Timestamp,
    ) -> Result<MailCursor, Fault> {
        let store = &self.context.store;
        let mut at_end = MailCursor {
            validity: folder.uid_validity,
            next_uid: folder.next_uid,
            times: Bookmark {
                began: now,
                read_to: now,
            },
        };
        let restored = store.backups().last_restore().await?;
        let Some(stored) = store.triggers().mail_cursor(cursor_key).await? else {
            return Ok(at_end);
        };
        let read_to = Restored::read_from(restored, stored.times.read_to);
        if stored.validity == folder.uid_validity && read_to == stored.times.read_to {
            return Ok(stored);
        }
        let bookmark = Bookmark {
            read_to,
            ..stored.times
        };
        self.rescan(account, folder, bookmark).await?;
        at_end.times.began = bookmark.began;
        Ok(at_end)
    }

    /// Reads recent mail again, after the server has renumbered it or the store has lost requests. What was
    /// submitted before is refused as a duplicate.
    async fn rescan(
        &self,
        account: &Account,
        folder: &mut Folder,
        bookmark: Bookmark,
    ) -> Result<(), Fault> {
        let retention = &self.context.config.settings.retention;
        let oldest_remembered = Utc::now() - retention.runs.max(retention.keys);
        let since = (bookmark.read_to - RESCAN_OVERLAP)
            .max(bookmark.began)
            .max(oldest_remembered);
        // Mail is dated in whole seconds.
        let is_too_old = |time: Timestamp| time.timestamp() < since.timestamp();
        let recent = Search {
            since: Some(since),
            ..Search::default()
        };
        for uid in folder.search(&recent).await? {
            let Some(email) = folder.fetch(uid, MAX_FETCH_BYTES).await? else {
                continue;
            };
            if email.arrived_at.is_some_and(is_too_old) {
                continue;
            }
            // A migration can make every message arrive today, so its own date must be recent too.
            if let Some(written_at) = email.written_at
                && is_too_old(written_at + CLOCK_SKEW)
            {
                let reason = "the server renumbered its mail, and this one is dated before the last that was read";
                self.note_ignored(None, reason);
                continue;
            }
            self.dispatch(account, &email).await?;
        }
        Ok(())
    }

    fn note_ignored(&self, agent: Option<&str>, reason: &str) {
        self.context
            .activity
            .record_ignored("mail", &self.mailbox, agent, reason);
    }
}
