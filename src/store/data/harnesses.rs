//! Harnesses, stored under their hashes, and the log of those that each agent has had.

use ratchetd_core::harness::Harness;
use ratchetd_core::id::HarnessId;
use ratchetd_core::trial::Version;

use crate::store::state::keys;
use crate::store::{Error, Store};

/// An agent's log keeps this many versions before the current one.
const MAX_PAST_VERSIONS: usize = 500;

#[derive(Clone, Copy)]
pub struct Harnesses<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Harnesses<'_> {
    pub async fn save(self, harness: &Harness) -> Result<HarnessId, Error> {
        let id = harness
            .id()
            .map_err(|error| Error::Damaged(error.to_string()))?;
        self.store
            .state()
            .write_once(&keys::Harness { id: &id }, harness)
            .await?;
        Ok(id)
    }

    /// Harnesses are never removed, so a missing one is [`Error::Damaged`].
    pub async fn get(self, id: &HarnessId) -> Result<Harness, Error> {
        let harness = self.store.state().get(&keys::Harness { id }).await?;
        harness.ok_or_else(|| Error::Damaged(format!("harness {id} is gone from STATE")))
    }

    /// Returns the agent's versions, oldest first.
    pub async fn versions(self, agent: &str) -> Result<Vec<Version>, Error> {
        self.store
            .state()
            .get_or_default(&keys::Versions { agent })
            .await
    }

    pub async fn current(self, agent: &str) -> Result<Option<HarnessId>, Error> {
        let newest = self.versions(agent).await?.pop();
        Ok(newest.map(|version| version.harness))
    }

    /// Appends `version` to the agent's log. It is skipped if it comes from a decision that is in the log already,
    /// or from the agent's folder and has the current harness.
    pub async fn log_version(self, agent: &str, version: &Version) -> Result<(), Error> {
        let append = |log: Option<&Vec<Version>>| {
            let mut log = log.cloned().unwrap_or_default();
            let is_logged = match version.proposal {
                Some(_) => log.contains(version),
                None => log
                    .last()
                    .is_some_and(|last| last.harness == version.harness),
            };
            if is_logged {
                return None;
            }
            log.drain(..log.len().saturating_sub(MAX_PAST_VERSIONS));
            log.push(version.clone());
            Some(log)
        };
        self.store
            .state()
            .update(&keys::Versions { agent }, append)
            .await?;
        Ok(())
    }
}
