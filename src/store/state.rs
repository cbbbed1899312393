//! STATE: what belongs to no one thread.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Store, Stored};
use crate::event::RepoName;
use crate::id::{HarnessId, digest};
use crate::run::{Cursor, Fate, Harness, Health};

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

    pub async fn health(&self, agent: &str) -> Result<Health, Error> {
        Ok(self
            .0
            .state
            .last(&format!("state.health.{agent}"))
            .await?
            .map(|stored| stored.value)
            .unwrap_or_default())
    }

    /// Returns the health before and after.
    pub async fn update_health(
        &self,
        agent: &str,
        change: impl Fn(Health) -> Health,
    ) -> Result<(Health, Health), Error> {
        let update = |health: Option<&Health>| {
            let before = health.cloned().unwrap_or_default();
            Some(change(before.clone())).filter(|after| *after != before)
        };
        let before = self.update(&format!("state.health.{agent}"), update).await?.unwrap_or_default();
        Ok((before.clone(), change(before)))
    }

    pub async fn cursor(&self, agent: &str, schedule: &str) -> Result<Option<Stored<Cursor>>, Error> {
        self.0.state.last(&format!("state.schedule.{agent}.{schedule}")).await
    }

    /// `after` is the sequence of the cursor that this one replaces, or 0.
    pub async fn move_cursor(
        &self,
        agent: &str,
        schedule: &str,
        after: u64,
        cursor: &Cursor,
    ) -> Result<u64, Error> {
        self.0.state.append(&format!("state.schedule.{agent}.{schedule}"), after, cursor).await
    }

    async fn set<T: Clone + Serialize + DeserializeOwned + PartialEq>(
        &self,
        subject: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.update(subject, |current| (current != Some(value)).then(|| value.clone())).await.map(drop)
    }

    /// Stores what `change` makes of the current value, if anything, and returns the value that it replaced.
    /// Each change is kept, so a subject is its own history.
    async fn update<T: Serialize + DeserializeOwned>(
        &self,
        subject: &str,
        change: impl Fn(Option<&T>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        loop {
            let (after, current) = self
                .0
                .state
                .last::<T>(subject)
                .await?
                .map_or((0, None), |stored| (stored.sequence, Some(stored.value)));
            let Some(changed) = change(current.as_ref()) else { return Ok(current) };
            match self.0.state.append(subject, after, &changed).await {
                Err(Error::Conflict) => {}
                result => return result.map(|_| current),
            }
        }
    }
}

fn pull_subject(repo: &RepoName, number: u64) -> String {
    format!("state.pull.{}.{number}", digest(&[&repo.to_string().to_lowercase()]))
}
