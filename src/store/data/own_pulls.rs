//! The pull requests that our agents opened, and the nudges that tell their watchers of a change.

use futures_util::{Stream, StreamExt, future};
use ratchetd_core::event::{RepoName, Timestamp};
use ratchetd_core::run::{OwnPull, PullChange};

use crate::store::state::{Key, keys};
use crate::store::{Error, Store, Stored};

const NUDGE_SUBJECT: &str = "nudge.pulls";
/// The server gives each nudge to one member of this group.
const WATCHERS: &str = "watchers";

#[derive(Clone, Copy)]
pub struct OwnPulls<'a> {
    pub(in crate::store) store: &'a Store,
}

impl OwnPulls<'_> {
    /// Does nothing if the pull request is known already.
    pub async fn add(self, pull: &OwnPull) -> Result<(), Error> {
        self.store.state().write_once(&key_of(pull), pull).await?;
        Ok(())
    }

    pub async fn get(self, repo: &RepoName, number: u64) -> Result<Option<OwnPull>, Error> {
        let stored = self.get_stored(repo, number).await?;
        Ok(stored.map(|stored| stored.value))
    }

    /// Returns it with the sequence that [`Self::replace`] needs.
    pub async fn get_stored(
        self,
        repo: &RepoName,
        number: u64,
    ) -> Result<Option<Stored<OwnPull>>, Error> {
        let key = keys::OwnPull { repo, number };
        self.store.state().get_stored(&key).await
    }

    /// Lists the open ones, and the others that retention has not yet removed.
    pub async fn list(self) -> Result<Vec<OwnPull>, Error> {
        self.store.state().list::<keys::OwnPull<'_>>(&[]).await
    }

    pub async fn in_repo(self, repo: &RepoName) -> Result<Vec<OwnPull>, Error> {
        let repo = keys::repo_token(repo);
        self.store.state().list::<keys::OwnPull<'_>>(&[&repo]).await
    }

    /// Lists the open ones that `agent` opened.
    pub async fn of_agent(self, agent: &str) -> Result<Vec<OwnPull>, Error> {
        let mut pulls = self.list().await?;
        pulls.retain(|pull| pull.agent == agent && pull.is_open());
        Ok(pulls)
    }

    /// Stores `pull`, or returns [`Error::Conflict`] if it has changed since the sequence `after`.
    pub async fn replace(self, pull: &OwnPull, after: u64) -> Result<(), Error> {
        let state = self.store.state();
        state.compare_and_set(&key_of(pull), after, pull).await?;
        Ok(())
    }

    /// Changes it in place, and returns it as it was before. It does nothing for a pull request that is not ours.
    pub async fn update(
        self,
        repo: &RepoName,
        number: u64,
        change: impl Fn(&mut OwnPull),
    ) -> Result<Option<OwnPull>, Error> {
        let changed = |current: Option<&OwnPull>| {
            let mut pull = current?.clone();
            change(&mut pull);
            (Some(&pull) != current).then_some(pull)
        };
        let key = keys::OwnPull { repo, number };
        self.store.state().update(&key, changed).await
    }

    /// From now on, nothing is started or reported for it unasked.
    pub async fn leave_alone(self, repo: &RepoName, number: u64, by: &str) -> Result<(), Error> {
        self.update(repo, number, |pull| pull.leave_alone(by))
            .await?;
        Ok(())
    }

    /// Tells one watcher of a change. This may be lost, and the watchers' timer then finds the change.
    pub async fn nudge(self, repo: &RepoName, change: PullChange) {
        if let Ok(payload) = serde_json::to_vec(&(repo, change)) {
            let client = self.store.client();
            client.publish(NUDGE_SUBJECT, payload.into()).await.ok();
        }
    }

    /// Subscribes to this watcher's share of the nudges.
    pub async fn nudges(self) -> Result<impl Stream<Item = (RepoName, PullChange)> + use<>, Error> {
        let client = self.store.client();
        let nudges = client.queue_subscribe(NUDGE_SUBJECT, WATCHERS.to_owned());
        let nudges = nudges.await.map_err(Error::unavailable)?;
        Ok(nudges.filter_map(|nudge| future::ready(serde_json::from_slice(&nudge.payload).ok())))
    }

    /// Removes those that were merged or closed before `cutoff`.
    pub(in crate::store) async fn sweep(self, cutoff: Timestamp) -> Result<(), Error> {
        for listed in self.list().await? {
            if !listed.is_open()
                && let Some(Stored { sequence, value }) =
                    self.get_stored(&listed.repo.name, listed.number).await?
                && !value.is_open()
                && value.chores.is_empty()
                && value.changed_at < cutoff
            {
                let subject = key_of(&value).subject();
                let stream = &self.store.streams().state;
                stream.remove_through(&subject, sequence).await?;
            }
        }
        Ok(())
    }
}

fn key_of(pull: &OwnPull) -> keys::OwnPull<'_> {
    keys::OwnPull {
        repo: &pull.repo.name,
        number: pull.number,
    }
}
