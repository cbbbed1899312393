//! Proposed changes to agents, each agent's last decision on one, and the promotions that are in force.

use ratchetd_core::trial::{Decision, Promotions, Proposal};

use crate::store::state::keys;
use crate::store::{Error, Store, Stored};

#[derive(Clone, Copy)]
pub struct Proposals<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Proposals<'_> {
    pub async fn get(self, id: &str) -> Result<Option<Proposal>, Error> {
        self.store.state().get(&keys::Proposal { id }).await
    }

    /// Returns every proposal, oldest first.
    pub async fn list(self) -> Result<Vec<Proposal>, Error> {
        let mut proposals = self.store.state().list::<keys::Proposal>(&[]).await?;
        proposals.sort_by_key(|proposal| proposal.made_at);
        Ok(proposals)
    }

    /// Stores what `change` makes of the proposal, if anything, and returns the proposal as it was before.
    pub async fn update(
        self,
        id: &str,
        change: impl Fn(Option<&Proposal>) -> Option<Proposal>,
    ) -> Result<Option<Proposal>, Error> {
        self.store
            .state()
            .update(&keys::Proposal { id }, change)
            .await
    }

    pub async fn last_decision(self, agent: &str) -> Result<Option<Stored<Decision>>, Error> {
        self.store
            .state()
            .get_stored(&keys::LastDecision { agent })
            .await
    }

    /// Fails with [`Error::Conflict`] if the agent has had a decision since sequence `after`.
    pub async fn append_decision(
        self,
        agent: &str,
        after: u64,
        decision: &Decision,
    ) -> Result<(), Error> {
        let key = keys::LastDecision { agent };
        self.store
            .state()
            .compare_and_set(&key, after, decision)
            .await?;
        Ok(())
    }

    pub async fn promotions(self) -> Result<Stored<Promotions>, Error> {
        let stored = self.store.state().get_stored(&keys::Promotions {}).await?;
        Ok(stored.unwrap_or_default())
    }

    /// Returns a number that changes whenever the promotions do, without decoding them.
    pub async fn promotions_sequence(self) -> Result<u64, Error> {
        self.store.state().sequence(&keys::Promotions {}).await
    }

    /// Fails with [`Error::Conflict`] if the promotions have changed since sequence `after`.
    pub async fn replace_promotions(
        self,
        after: u64,
        promotions: &Promotions,
    ) -> Result<(), Error> {
        self.store
            .state()
            .compare_and_set(&keys::Promotions {}, after, promotions)
            .await?;
        Ok(())
    }

    /// Does nothing if no promotions were ever stored.
    pub async fn update_promotions(self, change: impl Fn(&mut Promotions)) -> Result<(), Error> {
        let if_changed = |known: Option<&Promotions>| {
            let known = known?;
            let mut promotions = known.clone();
            change(&mut promotions);
            (promotions != *known).then_some(promotions)
        };
        self.store
            .state()
            .update(&keys::Promotions {}, if_changed)
            .await?;
        Ok(())
    }
}
