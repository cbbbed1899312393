//! What a later review needs of a finding that was posted, such as the command and the tests that proved it.

use ratchetd_core::event::RepoName;
use ratchetd_core::run::review::KeptFinding;

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Findings<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Findings<'_> {
    /// `number` is the pull request's, and `id` the finding's.
    pub async fn get(
        self,
        repo: &RepoName,
        number: u64,
        id: &str,
    ) -> Result<Option<KeptFinding>, Error> {
        self.store
            .state()
            .get(&keys::ReviewFinding { repo, number, id })
            .await
    }

    pub async fn set(
        self,
        repo: &RepoName,
        number: u64,
        id: &str,
        finding: &KeptFinding,
    ) -> Result<(), Error> {
        self.store
            .state()
            .set(&keys::ReviewFinding { repo, number, id }, finding)
            .await
    }
}
