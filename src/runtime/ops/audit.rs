//! Puts an operator's action in the audit log before it is taken, and its outcome afterwards.

use ratchetd_core::text::clip;

use super::Operator;
use crate::store::AuditOutcome;

const LONGEST_REASON: usize = 1000;

/// An action that is not allowed as things stand. It has changed nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Operator<'_> {
    /// `work` is not started unless its entry is stored.
    pub async fn audited<T>(
        &self,
        action: &str,
        target: &str,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        self.audited_with(action, target, work, |_| true).await
    }

    /// The same, for work that may find nothing left to do. `has_changed` tells that from its result.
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
            clip(&redacted, LONGEST_REASON).into_owned()
        });
        // The caller must hear what came of the action, even if the log cannot be told.
        if let Err(error) = store.audit().finish(entry, outcome, reason).await {
            tracing::warn!(action, target, "the audit log lacks an outcome: {error}");
        }
        result
    }
}
