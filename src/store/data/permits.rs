//! A semaphore across all daemons, which holds an agent to a number of runs at once.
//!
//! A permit belongs to an inbox message, not to a process, so whoever takes a run over has its permit too.

use chrono::Utc;
use ratchetd_core::id::ThreadKey;

use crate::store::state::{Permit, keys};
use crate::store::{Delivery, Error, Store};

#[derive(Clone, Copy)]
pub struct Permits<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Permits<'_> {
    /// Returns false if other messages hold all `limit` permits.
    pub async fn try_acquire(self, delivery: &Delivery, limit: usize) -> Result<bool, Error> {
        let permit = Permit {
            thread_hash: delivery.thread.hash.clone(),
            holder: delivery.sequence,
            since: Utc::now(),
        };
        let is_held = |permits: &[Permit]| permits.iter().any(|held| held.holder == permit.holder);
        let acquire = |permits: Option<&Vec<Permit>>| {
            let mut permits = permits.cloned().unwrap_or_default();
            if is_held(&permits) || permits.len() >= limit {
                return None;
            }
            permits.push(permit.clone());
            Some(permits)
        };
        let key = keys::Permits {
            agent: &delivery.thread.agent,
        };
        let before = self
            .store
            .state()
            .update(&key, acquire)
            .await?
            .unwrap_or_default();
        Ok(is_held(&before) || before.len() < limit)
    }

    pub async fn release(self, delivery: &Delivery) -> Result<(), Error> {
        let is_ours = |permit: &Permit| permit.holder == delivery.sequence;
        self.remove(&delivery.thread.agent, is_ours).await
    }

    /// Releases the permits whose worker died between letting its thread go and releasing its permit.
    pub async fn release_abandoned(self, agent: &str) -> Result<(), Error> {
        let key = keys::Permits { agent };
        for permit in self.store.state().get_or_default(&key).await? {
            if self.is_abandoned(agent, &permit).await? {
                self.remove(agent, |held| *held == permit).await?;
            }
        }
        Ok(())
    }

    async fn is_abandoned(self, agent: &str, permit: &Permit) -> Result<bool, Error> {
        if permit.since + self.store.lease() >= Utc::now() {
            return Ok(false);
        }
        let thread = ThreadKey {
            agent: agent.to_owned(),
            hash: permit.thread_hash.clone(),
        };
        let last = self.store.journal().last_record(&thread).await?;
        let holder = last.and_then(|last| last.value.head.holder);
        Ok(holder != Some(permit.holder))
    }

    async fn remove(self, agent: &str, matches: impl Fn(&Permit) -> bool) -> Result<(), Error> {
        let remove = |permits: Option<&Vec<Permit>>| {
            let mut permits = permits?.clone();
            let index = permits.iter().position(&matches)?;
            permits.remove(index);
            Some(permits)
        };
        self.store
            .state()
            .update(&keys::Permits { agent }, remove)
            .await?;
        Ok(())
    }
}
