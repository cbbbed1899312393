//! The lease that gives one process an agent's `eval` or `improve`, and the salt by which another resumes it.

use std::time::Duration;

use chrono::Utc;

use super::lab::{Lab, POLL};
use crate::os::nonce;
use crate::store::Job;

impl Lab<'_> {
    /// Runs `work` with the job's salt, once no other process has the job. After an error it can be resumed.
    pub async fn job<T>(
        &self,
        kind: &str,
        work: impl AsyncFnOnce(&str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (name, lease) = (format!("{kind}.{}", self.agent.name), self.store.lease());
        let mut known = self.store.improvement().job(&name).await?;
        if known.value.held_until > Utc::now() {
            (self.say)(format!(
                "waiting for another {kind} of {} to end",
                self.agent.name
            ));
        }
        while known.value.held_until > Utc::now() {
            tokio::time::sleep(POLL).await;
            known = self.store.improvement().job(&name).await?;
        }
        if known.value.salt.is_some() {
            (self.say)(format!(
                "going on with the last {kind}, which did not finish"
            ));
        }
        let salt = known.value.salt.unwrap_or_else(nonce);
        let (began_at, mut sequence) = (Utc::now(), known.sequence);
        let job = |salt: Option<&String>, held_for| Job {
            salt: salt.cloned(),
            held_until: Utc::now() + held_for,
            began_at,
        };
        let mut work = std::pin::pin!(work(&salt));
        let result = loop {
            let held = job(Some(&salt), lease);
            sequence = self
                .store
                .improvement()
                .replace_job(&name, sequence, &held)
                .await?;
            if let Ok(result) = tokio::time::timeout(lease / 3, &mut work).await {
                break result;
            }
        };
        let is_resumable = result.as_ref().is_err_and(|error| !error.is::<Spoilt>());
        self.store
            .improvement()
            .replace_job(
                &name,
                sequence,
                &job(Some(&salt).filter(|_| is_resumable), Duration::ZERO),
            )
            .await?;
        result
    }
}

/// Resuming would only meet the same faults in the journals.
#[derive(Debug, thiserror::Error)]
#[error("too many cases ended in a fault; cure it, and start again. The last was {0}")]
pub struct Spoilt(pub String);
