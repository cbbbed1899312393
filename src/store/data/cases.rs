//! The cases on which agents are evaluated, and people's ratings of runs and posts.

use ratchetd_core::trial::{Case, Rating};

use crate::store::state::{Key, keys};
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Cases<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Cases<'_> {
    /// Returns false if the case is there already.
    pub async fn add(self, case: &Case) -> Result<bool, Error> {
        self.store.state().write_once(&key(case), case).await
    }

    /// Stores the case, in place of any that has its ID.
    pub async fn set(self, case: &Case) -> Result<(), Error> {
        self.store.state().set(&key(case), case).await
    }

    pub async fn remove(self, case: &Case) -> Result<(), Error> {
        let subject = key(case).subject();
        let removal = self
            .store
            .streams()
            .state
            .remove_through(&subject, u64::MAX);
        self.store.census().while_removing(removal).await
    }

    /// Returns the cases of `agent`, or of all agents for `*`.
    pub async fn list(self, agent: &str) -> Result<Vec<Case>, Error> {
        self.store.state().list::<keys::Case>(&[agent]).await
    }

    /// Returns the sequence of the agent's last ending that was considered as a case.
    pub async fn cursor(self, agent: &str) -> Result<u64, Error> {
        self.store
            .state()
            .get_or_default(&keys::CasesCursor { agent })
            .await
    }

    /// Moves the cursor forwards to `sequence`, and never backwards.
    pub async fn advance_cursor(self, agent: &str, sequence: u64) -> Result<(), Error> {
        let if_further = |known: Option<&u64>| match known {
            Some(known) if *known >= sequence => None,
            _ => Some(sequence),
        };
        self.store
            .state()
            .update(&keys::CasesCursor { agent }, if_further)
            .await?;
        Ok(())
    }

    /// `about` is a run's ID, or the `ts` of a post.
    pub async fn ratings(self, about: &str) -> Result<Vec<Rating>, Error> {
        self.store
            .state()
            .get_or_default(&keys::Ratings { about })
            .await
    }

    /// Replaces the rating by the person `by`. `None` withdraws it.
    pub async fn set_rating(
        self,
        about: &str,
        by: &str,
        rating: Option<&Rating>,
    ) -> Result<(), Error> {
        let replace = |known: Option<&Vec<Rating>>| {
            let mut ratings = known.cloned().unwrap_or_default();
            ratings.retain(|other| other.by != by);
            ratings.extend(rating.cloned());
            (known != Some(&ratings)).then_some(ratings)
        };
        self.store
            .state()
            .update(&keys::Ratings { about }, replace)
            .await?;
        Ok(())
    }
}

fn key(case: &Case) -> keys::Case<'_> {
    keys::Case {
        agent: case.thread.agent(),
        id: &case.id,
    }
}
