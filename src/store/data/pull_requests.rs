//! What became of each pull request that a run pushed to: open, closed or merged.

use ratchetd_core::event::RepoName;
use ratchetd_core::run::PullState;

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct PullRequests<'a> {
    pub(in crate::store) store: &'a Store,
}

impl PullRequests<'_> {
    /// Starts tracking a pull request, as open. Does nothing if it is tracked already.
    pub async fn track(self, repo: &RepoName, number: u64) -> Result<(), Error> {
        let key = keys::PullRequest { repo, number };
        self.store
            .state()
            .write_once(&key, &PullState::Open)
            .await?;
        Ok(())
    }

    pub async fn state(self, repo: &RepoName, number: u64) -> Result<Option<PullState>, Error> {
        self.store
            .state()
            .get(&keys::PullRequest { repo, number })
            .await
    }

    /// Does nothing for a pull request that is not tracked. A merge is final, whatever event arrives late.
    pub async fn set_state(
        self,
        repo: &RepoName,
        number: u64,
        state: PullState,
    ) -> Result<(), Error> {
        let key = keys::PullRequest { repo, number };
        match self.state(repo, number).await? {
            Some(PullState::Open | PullState::Closed) => self.store.state().set(&key, &state).await,
            Some(PullState::Merged) | None => Ok(()),
        }
    }
}
