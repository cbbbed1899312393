//! Who did what, by command, dashboard or API, and what came of it.
//!
//! An entry is stored before its action is taken, so no action lacks a trace. It is stored again afterwards, on the
//! same subject, with the outcome. If the process dies in between, the outcome stays unknown.

use std::cmp::Reverse;
use std::collections::HashMap;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};

use crate::os::nonce;
use crate::store::nats::JsonStream;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct AuditLog<'a> {
    pub(in crate::store) store: &'a Store,
}

/// Users see these fields as JSON, so their names must not change.
#[derive(Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub by: String,
    pub action: String,
    pub target: String,
    #[serde(default)]
    pub outcome: AuditOutcome,
    /// Why the action was refused, or how it failed.
    #[serde(default)]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditOutcome {
    /// The action is under way, or its process ended before it could say.
    #[default]
    Unknown,
    Done,
    /// What was asked for was already so.
    Unchanged,
    /// The action was not allowed, and changed nothing.
    Refused,
    /// An error stopped the action, and a part of it may have happened.
    Failed,
}

/// An entry that is stored, and still lacks its outcome.
pub struct OpenAuditEntry {
    subject: String,
    sequence: u64,
    entry: AuditEntry,
}

impl<'a> AuditLog<'a> {
    /// Records that `by` is about to take `action`.
    pub async fn begin(
        self,
        by: &str,
        action: &str,
        target: &str,
    ) -> Result<OpenAuditEntry, Error> {
        let entry = AuditEntry {
            at: Utc::now(),
            by: by.to_owned(),
            action: action.to_owned(),
            target: target.to_owned(),
            outcome: AuditOutcome::Unknown,
            reason: None,
        };
        let subject = format!("audit.{}", nonce());
        let sequence = self.stream().append(&subject, 0, &entry).await?;
        Ok(OpenAuditEntry {
            subject,
            sequence,
            entry,
        })
    }

    /// Records how the action ended.
    pub async fn finish(
        self,
        open: OpenAuditEntry,
        outcome: AuditOutcome,
        reason: Option<String>,
    ) -> Result<(), Error> {
        let entry = AuditEntry {
            outcome,
            reason,
            ..open.entry
        };
        self.stream()
            .append(&open.subject, open.sequence, &entry)
            .await?;
        Ok(())
    }

    /// Returns the latest `limit` actions, newest first.
    pub async fn latest(self, limit: usize) -> Result<Vec<AuditEntry>, Error> {
        let last = self.stream().info().await?.state.last_sequence;
        // An action has at most two messages, and the later one replaces the earlier.
        let after = last.saturating_sub(2 * limit as u64);
        let mut latest = HashMap::<String, AuditEntry>::new();
        let mut reader = self.stream().reader("audit.*").after(after);
        while let Some(message) = reader.next().await? {
            let entry = self.stream().decode(&message).await?;
            latest.insert(message.subject().to_owned(), entry);
        }
        let mut entries = Vec::from_iter(latest.into_values());
        entries.sort_by_key(|entry| Reverse(entry.at));
        entries.truncate(limit);
        Ok(entries)
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().audit
    }
}
