//! Who did what, by command, dashboard or API, and what came of it.
//!
//! An entry is stored before its action is taken, so no action lacks a trace. It is stored again afterwards, on the
//! same subject, with the outcome. If the process dies in between, the outcome stays unknown.

use std::cmp::Reverse;
use std::collections::HashMap;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Error, Store};
use crate::os::nonce;

/// These fields are public.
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

impl Store {
    pub async fn open_audit_entry(
        &self,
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
        let sequence = self.0.audit.append(&subject, 0, &entry).await?;
        Ok(OpenAuditEntry {
            subject,
            sequence,
            entry,
        })
    }

    pub async fn close_audit_entry(
        &self,
        open: OpenAuditEntry,
        outcome: AuditOutcome,
        reason: Option<String>,
    ) -> Result<(), Error> {
        let entry = AuditEntry {
            outcome,
            reason,
            ..open.entry
        };
        let audit = &self.0.audit;
        audit.append(&open.subject, open.sequence, &entry).await?;
        Ok(())
    }

    /// The latest `limit` actions, newest first.
    pub async fn audit_entries(&self, limit: usize) -> Result<Vec<AuditEntry>, Error> {
        let audit = &self.0.audit;
        let info = audit.stream.get_info().await.map_err(Error::unavailable)?;
        // An action has at most two messages, and the later one replaces the earlier.
        let mut after = info.state.last_sequence.saturating_sub(2 * limit as u64);
        let mut latest = HashMap::<String, AuditEntry>::new();
        while let Some(message) = audit.sealed_next("audit.*", after).await? {
            after = message.sequence();
            latest.insert(message.subject().to_owned(), audit.unseal(&message).await?);
        }
        let mut entries = Vec::from_iter(latest.into_values());
        entries.sort_by_key(|entry| Reverse(entry.at));
        entries.truncate(limit);
        Ok(entries)
    }
}
