//! Requests that repeat an earlier one in the same words, and are pointed to its run for their answer.

use ratchetd_core::id::RunId;
use ratchetd_core::run::Repeat;

use crate::store::state::keys;
use crate::store::{Error, Store, Stored};

#[derive(Clone, Copy)]
pub struct Duplicates<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Duplicates<'_> {
    /// Returns the inbox sequence of the last request whose words have this hash.
    pub async fn last_asked(self, words_hash: &str) -> Result<Option<Stored<u64>>, Error> {
        self.store
            .state()
            .get_stored(&keys::LastAsked { words_hash })
            .await
    }

    /// `after` is the sequence that [`Self::last_asked`] returned, or 0.
    pub async fn set_last_asked(
        self,
        words_hash: &str,
        after: u64,
        request: u64,
    ) -> Result<(), Error> {
        let key = keys::LastAsked { words_hash };
        self.store
            .state()
            .compare_and_set(&key, after, &request)
            .await?;
        Ok(())
    }

    /// Records that `repeat` was pointed to the run `first` for its answer.
    pub async fn add(self, first: &RunId, repeat: &Repeat) -> Result<(), Error> {
        let key = keys::Repeat {
            first,
            repeat: &repeat.resume.run,
        };
        self.store.state().write_once(&key, repeat).await?;
        Ok(())
    }

    /// Returns the runs that were pointed to `first`, oldest first.
    pub async fn of_run(self, first: &RunId) -> Result<Vec<Repeat>, Error> {
        self.store
            .state()
            .history::<keys::Repeat>(&[&first.to_string()])
            .await
    }
}
