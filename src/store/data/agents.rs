//! Each agent's health, what it has spent today, and what its finished runs have taught the controller.

use chrono::Utc;
use ratchetd_core::conversation::Usage;
use ratchetd_core::id::RunId;
use ratchetd_core::run::{Day, Experience, Health};

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Agents<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Agents<'_> {
    pub async fn health(self, agent: &str) -> Result<Health, Error> {
        self.store
            .state()
            .get_or_default(&keys::AgentHealth { agent })
            .await
    }

    /// Returns the health before and after the change.
    pub async fn update_health(
        self,
        agent: &str,
        change: impl Fn(Health) -> Health,
    ) -> Result<(Health, Health), Error> {
        let update = |health: Option<&Health>| {
            let before = health.cloned().unwrap_or_default();
            let after = change(before.clone());
            (after != before).then_some(after)
        };
        let key = keys::AgentHealth { agent };
        let before = self
            .store
            .state()
            .update(&key, update)
            .await?
            .unwrap_or_default();
        Ok((before.clone(), change(before)))
    }

    pub async fn spent_today(self, agent: &str) -> Result<Day, Error> {
        let day = self
            .store
            .state()
            .get_or_default(&keys::Spending { agent })
            .await?;
        Ok(day.on(Utc::now().date_naive()))
    }

    /// Adds `usage` to today's spending.
    pub async fn charge(self, agent: &str, requester: &str, usage: &Usage) -> Result<(), Error> {
        let charge = |day: Option<&Day>| {
            let today = day.cloned().unwrap_or_default().on(Utc::now().date_naive());
            Some(today.charged(requester, usage))
        };
        self.store
            .state()
            .update(&keys::Spending { agent }, charge)
            .await?;
        Ok(())
    }

    pub async fn experience(self, agent: &str) -> Result<Experience, Error> {
        self.store
            .state()
            .get_or_default(&keys::Experience { agent })
            .await
    }

    /// Adds the errors of a finished run's attempts to the agent's experience.
    pub async fn learn(self, agent: &str, run: &RunId, errors: &[f64]) -> Result<(), Error> {
        let learn =
            |known: Option<&Experience>| known.cloned().unwrap_or_default().with(run, errors);
        self.store
            .state()
            .update(&keys::Experience { agent }, learn)
            .await?;
        Ok(())
    }
}
