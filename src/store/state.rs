//! STATE: what belongs to no one thread.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Store};
use crate::event::RepoName;
use crate::id::{HarnessId, digest};
use crate::run::{Fate, Harness};

impl Store {
    pub async fn save_harness(&self, id: &HarnessId, harness: &Harness) -> Result<(), Error> {
        self.0.state.write_once(&format!("state.harness.{id}"), harness).await.map(drop)
    }

    pub async fn harness(&self, id: &HarnessId) -> Result<Harness, Error> {
        let stored = self.0.state.last(&format!("state.harness.{id}")).await?;
        stored
            .map(|stored| stored.value)
            .ok_or_else(|| Error::Damaged(format!("harness {id} is gone from STATE")))
    }

    pub async fn current_harness(&self, agent: &str) -> Result<Option<HarnessId>, Error> {
        Ok(self.0.state.last(&format!("state.agent.{agent}")).await?.map(|stored| stored.value))
    }

    pub async fn set_current_harness(&self, agent: &str, id: &HarnessId) -> Result<(), Error> {
        self.set(&format!("state.agent.{agent}"), id).await
    }

    /// What a criterion's command showed on a commit that no run had changed.
    pub async fn baseline<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        Ok(self.0.state.last(&format!("state.baseline.{key}")).await?.map(|stored| stored.value))
    }

    pub async fn save_baseline<T: Serialize>(&self, key: &str, reading: &T) -> Result<(), Error> {
        self.0.state.write_once(&format!("state.baseline.{key}"), reading).await.map(drop)
    }

    /// Starts keeping the fate of a pull request that a run has pushed to.
    pub async fn follow_fate(&self, repo: &RepoName, number: u64) -> Result<(), Error> {
        self.0.state.write_once(&pull_subject(repo, number), &Fate::Open).await.map(drop)
    }

    pub async fn fate(&self, repo: &RepoName, number: u64) -> Result<Option<Fate>, Error> {
        Ok(self.0.state.last(&pull_subject(repo, number)).await?.map(|stored| stored.value))
    }

    /// Does nothing for a pull request that no run has pushed to. A merge is final, whatever arrives late.
    pub async fn update_fate(&self, repo: &RepoName, number: u64, fate: Fate) -> Result<(), Error> {
        match self.fate(repo, number).await? {
            Some(Fate::Open | Fate::Closed) => self.set(&pull_subject(repo, number), &fate).await,
            Some(Fate::Merged) | None => Ok(()),
        }
    }

    /// Each change is kept, so a subject is its own history.
    async fn set<T: Serialize + DeserializeOwned + PartialEq>(
        &self,
        subject: &str,
        value: &T,
    ) -> Result<(), Error> {
        loop {
            let after = match self.0.state.last::<T>(subject).await? {
                Some(current) if current.value == *value => return Ok(()),
                current => current.map_or(0, |current| current.sequence),
            };
            match self.0.state.append(subject, after, value).await {
                Err(Error::Conflict) => {}
                result => return result.map(drop),
            }
        }
    }
}

fn pull_subject(repo: &RepoName, number: u64) -> String {
    format!("state.pull.{}.{number}", digest(&[&repo.to_string().to_lowercase()]))
}
