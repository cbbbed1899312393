//! STATE: what belongs to no one thread. Here, every harness by its hash and each agent's current one.

use super::{Error, Store};
use crate::id::HarnessId;
use crate::run::Harness;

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

    /// Each change is kept, so the subject is the history of the agent's harnesses.
    pub async fn set_current_harness(&self, agent: &str, id: &HarnessId) -> Result<(), Error> {
        let subject = format!("state.agent.{agent}");
        loop {
            let after = match self.0.state.last::<HarnessId>(&subject).await? {
                Some(current) if current.value == *id => return Ok(()),
                current => current.map_or(0, |current| current.sequence),
            };
            match self.0.state.append(&subject, after, id).await {
                Err(Error::Conflict) => {}
                result => return result.map(drop),
            }
        }
    }
}
