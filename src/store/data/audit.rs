//! Who did what, by command, dashboard or API, and what came of it.
//!
//! An entry is stored before its action is taken, so no action lacks a trace. It is stored again afterwards, on the
//! same subject, with the outcome. If the process dies in between, the outcome stays unknown.

use std::collections::HashMap;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};

use crate::os::nonce;
use crate::store::nats::{JsonStream, Payloads, parse};
use crate::store::{Error, Store};

/// When a stretch of the log does not fill a page, the next try reads this many times as far back.
const STRETCH_GROWTH: u64 = 16;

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

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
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

/// Which actions a page shows.
pub struct AuditFilter {
    /// A name as the log has it, or without the way in that follows a token's name, as in `alice (API)`.
    pub by: Option<String>,
    pub action: Option<String>,
    /// The start of the target. So a run's ID also finds its questions and its dead letters.
    pub target: Option<String>,
    pub outcome: Option<AuditOutcome>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct AuditPage {
    entries: Vec<AuditEntry>,
    /// The `before` of the next page, if there is one.
    next: Option<u64>,
}

/// What a scan keeps of one message.
enum Scanned {
    Match(String, Box<AuditEntry>),
    /// This action began before the filter's `since`, and so did all earlier ones.
    TooOld,
    Other,
}

impl AuditFilter {
    /// Tests all but the outcome, so that an action's two messages get the same answer.
    fn matches(&self, entry: &AuditEntry) -> bool {
        let name = entry.by.split(" (").next().unwrap_or_default();
        let is_actor =
            |by: &str| by.eq_ignore_ascii_case(&entry.by) || by.eq_ignore_ascii_case(name);
        let is_action = |action: &str| action.eq_ignore_ascii_case(&entry.action);
        let is_target = |start: &str| {
            entry
                .target
                .to_lowercase()
                .starts_with(&start.to_lowercase())
        };
        self.by.as_deref().is_none_or(is_actor)
            && self.action.as_deref().is_none_or(is_action)
            && self.target.as_deref().is_none_or(is_target)
            && self.since.is_none_or(|since| entry.at >= since)
            && self.until.is_none_or(|until| entry.at < until)
    }

    fn classify(&self, subject: &str, entry: AuditEntry) -> Scanned {
        let is_beginning = entry.outcome == AuditOutcome::Unknown;
        if self.matches(&entry) {
            Scanned::Match(subject.to_owned(), Box::new(entry))
        } else if is_beginning && self.since.is_some_and(|since| entry.at < since) {
            Scanned::TooOld
        } else {
            Scanned::Other
        }
    }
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

    /// Returns the newest `limit` actions that match `filter` and began before the sequence `before`, newest first.
    ///
    /// An action's place is that of its first message, so it stays on its page when its outcome comes.
    pub async fn page(
        self,
        filter: &AuditFilter,
        before: Option<u64>,
        limit: usize,
    ) -> Result<AuditPage, Error> {
        let state = self.stream().info().await?.state;
        let before = before.unwrap_or(u64::MAX).min(state.last_sequence + 1);
        // An action has at most two messages, and one action more than is shown tells that there is another page.
        let mut stretch = 2 * (limit as u64 + 2);
        let mut found = loop {
            let after = before.saturating_sub(stretch);
            let (mut found, has_passed_since) = self.actions_after(after, filter).await?;
            found.retain(|(sequence, _)| *sequence < before);
            if found.len() > limit || has_passed_since || after < state.first_sequence.max(1) {
                break found;
            }
            stretch = stretch.saturating_mul(STRETCH_GROWTH);
        };
        found.reverse();
        let has_more = found.len() > limit;
        found.truncate(limit);
        let last = found.last().map(|(sequence, _)| *sequence);
        Ok(AuditPage {
            next: last.filter(|_| has_more),
            entries: found.into_iter().map(|(_, entry)| entry).collect(),
        })
    }

    /// Returns the matching actions that began past sequence `after`, oldest first, each with that sequence. It also
    /// returns whether it met an action from before the filter's `since`.
    async fn actions_after(
        self,
        after: u64,
        filter: &AuditFilter,
    ) -> Result<(Vec<(u64, AuditEntry)>, bool), Error> {
        let read = |subject: &str, _, payload: &[u8]| {
            parse(subject, payload).map(|entry| filter.classify(subject, entry))
        };
        let stream = self.stream();
        let (messages, _) = stream.scan("audit.*", after, Payloads::Fetch, read).await?;
        let mut actions: Vec<(u64, AuditEntry)> = Vec::new();
        let mut unfinished = HashMap::new();
        let mut has_passed_since = false;
        for message in messages {
            match message.value {
                Scanned::Match(subject, entry) if entry.outcome == AuditOutcome::Unknown => {
                    unfinished.insert(subject, actions.len());
                    actions.push((message.sequence, *entry));
                }
                Scanned::Match(subject, entry) => {
                    if let Some(index) = unfinished.remove(&subject) {
                        actions[index].1 = *entry;
                    }
                }
                Scanned::TooOld => has_passed_since = true,
                Scanned::Other => {}
            }
        }
        actions.retain(|(_, entry)| filter.outcome.is_none_or(|wanted| wanted == entry.outcome));
        Ok((actions, has_passed_since))
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().audit
    }
}
