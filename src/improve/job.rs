//! The lease that gives one process an agent's `eval`, `improve` or `backtest`, and the salt by which another resumes it.

use chrono::Utc;

use super::improver::{Improver, POLL_INTERVAL, TooManyFaults};
use crate::os::nonce;
use crate::store::{Error, Job, Stored};

impl Improver<'_> {
    /// Runs `work` with the job's salt, once no other process has the job. After an error, the job can be resumed.
    pub async fn job<T>(
        &self,
        kind: &str,
        work: impl AsyncFnOnce(&str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let name = format!("{kind}.{}", self.agent.name);
        let last = self.wait_for_job(kind, &name).await?;
        if last.value.salt.is_some() {
            self.report(format!(
                "going on with the last {kind}, which did not finish"
            ));
        }
        let salt = last.value.salt.unwrap_or_else(nonce);
        let began_at = Utc::now();
        let lease = self.store.lease();
        let jobs = self.store.improvement();
        let mut sequence = last.sequence;
        let mut work = std::pin::pin!(work(&salt));
        let result = loop {
            let held = Job {
                salt: Some(salt.clone()),
                held_until: Utc::now() + lease,
                began_at,
            };
            sequence = jobs.replace_job(&name, sequence, &held).await?;
            if let Ok(result) = tokio::time::timeout(lease / 3, &mut work).await {
                break result;
            }
        };
        let is_resumable = result
            .as_ref()
            .is_err_and(|error| !error.is::<TooManyFaults>());
        let released = Job {
            salt: is_resumable.then(|| salt.clone()),
            held_until: Utc::now(),
            began_at,
        };
        jobs.replace_job(&name, sequence, &released).await?;
        result
    }

    /// Returns the job's record once no process holds it.
    async fn wait_for_job(&self, kind: &str, name: &str) -> Result<Stored<Job>, Error> {
        let mut job = self.store.improvement().job(name).await?;
        if job.value.held_until > Utc::now() {
            let agent = &self.agent.name;
            self.report(format!(
                "waiting for another {kind} of {agent} to end; if it was killed, this goes on once worker.lease has run out"
            ));
        }
        while job.value.held_until > Utc::now() {
            tokio::time::sleep(POLL_INTERVAL).await;
            job = self.store.improvement().job(name).await?;
        }
        Ok(job)
    }
}
