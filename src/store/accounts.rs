//! What each agent has spent today, and what its finished runs have taught the controller.

use chrono::Utc;
use ratchetd_core::conversation::Usage;
use ratchetd_core::id::RunId;
use ratchetd_core::run::{Day, Experience};

use super::{Error, Store};

impl Store {
    pub async fn spent_today(&self, agent: &str) -> Result<Day, Error> {
        let day = self
            .0
            .state
            .last::<Day>(&format!("state.spent.{agent}"))
            .await?;
        Ok(day
            .map(|stored| stored.value)
            .unwrap_or_default()
            .on(Utc::now().date_naive()))
    }

    pub async fn charge(&self, agent: &str, requester: &str, usage: &Usage) -> Result<(), Error> {
        let charged = |day: Option<&Day>| {
            Some(
                day.cloned()
                    .unwrap_or_default()
                    .on(Utc::now().date_naive())
                    .charged(requester, usage),
            )
        };
        self.update(&format!("state.spent.{agent}"), charged)
            .await
            .map(drop)
    }

    pub async fn experience(&self, agent: &str) -> Result<Experience, Error> {
        let known = self.0.state.last(&format!("state.history.{agent}")).await?;
        Ok(known.map(|stored| stored.value).unwrap_or_default())
    }

    pub async fn learn(&self, agent: &str, run: &RunId, errors: &[f64]) -> Result<(), Error> {
        let learnt =
            |known: Option<&Experience>| known.cloned().unwrap_or_default().with(run, errors);
        self.update(&format!("state.history.{agent}"), learnt)
            .await
            .map(drop)
    }
}
