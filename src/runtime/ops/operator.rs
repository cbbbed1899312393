//! Who is acting. Each action goes in the audit log before it is taken, and its outcome afterwards.

use ratchetd_core::text::clip;

use super::Refused;
use crate::config::Config;
use crate::store::{AuditOutcome, Store};

const MAX_REASON_LEN: usize = 1000;

/// A person or a program that acts through the command line or the API. Each of its actions is audited.
pub struct Operator<'a> {
    pub name: String,
    pub config: &'a Config,
    pub store: &'a Store,
}

impl Operator<'_> {
    /// Runs `work` under an audit entry. It is not started unless the entry is stored.
    pub async fn audited<T>(
        &self,
        action: &str,
        target: &str,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        self.audited_with(action, target, work, |_| true).await
    }

    /// Like [`Self::audited`], for work that may find nothing left to do. `has_changed` tells that from its result.
    pub async fn audited_with<T>(
        &self,
        action: &str,
        target: &str,
        work: impl Future<Output = anyhow::Result<T>>,
        has_changed: impl FnOnce(&T) -> bool,
    ) -> anyhow::Result<T> {
        let store = self.store;
        let entry = store.audit().begin(&self.name, action, target).await?;
        let result = work.await;
        let outcome = match result.as_ref().map(has_changed) {
            Ok(true) => AuditOutcome::Done,
            Ok(false) => AuditOutcome::Unchanged,
            Err(error) if error.is::<Refused>() => AuditOutcome::Refused,
            Err(_) => AuditOutcome::Failed,
        };
        let reason = result.as_ref().err().map(|error| {
            let redacted = self.config.redactor().redact(&format!("{error:#}"));
            clip(&redacted, MAX_REASON_LEN).into_owned()
        });
        // The caller must hear what came of the action, even if the outcome cannot be stored.
        if let Err(error) = store.audit().finish(entry, outcome, reason).await {
            tracing::warn!(action, target, "the audit log lacks an outcome: {error}");
        }
        result
    }
}
