//! The bookkeeping of `eval` and `improve`: who runs each job, what they cost, and which findings have an issue.

use chrono::Utc;
use ratchetd_core::conversation::Usage;

use crate::store::state::{ModelUsage, keys};
use crate::store::{Error, Job, Store, Stored};

#[derive(Clone, Copy)]
pub struct Improvement<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Improvement<'_> {
    pub async fn job(self, name: &str) -> Result<Stored<Job>, Error> {
        let stored = self.store.state().get_stored(&keys::Lease { name }).await?;
        Ok(stored.unwrap_or_default())
    }

    /// Returns the new sequence, or [`Error::Conflict`] if another process has the job now.
    pub async fn replace_job(self, name: &str, after: u64, job: &Job) -> Result<u64, Error> {
        self.store
            .state()
            .compare_and_set(&keys::Lease { name }, after, job)
            .await
    }

    /// Adds to what improving `agent` has used of `model` today.
    pub async fn add_usage(self, agent: &str, model: &str, usage: Usage) -> Result<(), Error> {
        let day = Utc::now().date_naive();
        let add = |known: Option<&ModelUsage>| {
            let mut total = ModelUsage {
                agent: agent.to_owned(),
                day,
                model: model.to_owned(),
                usage,
            };
            if let Some(known) = known {
                total.usage += known.usage;
            }
            Some(total)
        };
        let key = keys::ImprovementUsage { agent, model, day };
        self.store.state().update(&key, add).await?;
        Ok(())
    }

    /// Returns the usage of each agent, model and day.
    pub async fn usage(self) -> Result<Vec<ModelUsage>, Error> {
        self.store.state().list::<keys::ImprovementUsage>(&[]).await
    }

    /// Records whether a finding has an issue, and returns whether it had one before.
    pub async fn mark_filed(
        self,
        agent: &str,
        finding: &str,
        is_filed: bool,
    ) -> Result<bool, Error> {
        let if_changed = |known: Option<&bool>| (known != Some(&is_filed)).then_some(is_filed);
        let key = keys::FindingFiled { agent, finding };
        let before = self.store.state().update(&key, if_changed).await?;
        Ok(before == Some(true))
    }
}
