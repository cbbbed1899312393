//! STATE: what belongs to no one thread.

use ratchetd_core::event::{Bookmark, RepoName, Timestamp};
use ratchetd_core::harness::Harness;
use ratchetd_core::id::{HarnessId, RunId, digest};
use ratchetd_core::run::{Fate, Health, Incident, Incidents, Repeat};
use ratchetd_core::schedule::Cursor;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Store, Stored};

pub(super) const INCIDENTS: &str = "state.incidents";

impl Store {
    pub async fn save_harness(&self, harness: &Harness) -> Result<HarnessId, Error> {
        let id = harness
            .id()
            .map_err(|error| Error::Damaged(error.to_string()))?;
        self.0
            .state
            .write_once(&format!("state.harness.{id}"), harness)
            .await
            .map(|_| id)
    }

    pub async fn harness(&self, id: &HarnessId) -> Result<Harness, Error> {
        let stored = self.0.state.last(&format!("state.harness.{id}")).await?;
        stored
            .map(|stored| stored.value)
            .ok_or_else(|| Error::Damaged(format!("harness {id} is gone from STATE")))
    }

    /// What a criterion's command showed on a commit that no run had changed.
    pub async fn baseline<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        Ok(self
            .0
            .state
            .last(&format!("state.baseline.{key}"))
            .await?
            .map(|stored| stored.value))
    }

    pub async fn save_baseline<T>(&self, key: &str, runs: &T) -> Result<(), Error>
    where
        T: Clone + Serialize + DeserializeOwned + PartialEq,
    {
        self.set(&format!("state.baseline.{key}"), runs).await
    }

    /// Starts keeping the fate of a pull request that a run has pushed to.
    pub async fn follow_fate(&self, repo: &RepoName, number: u64) -> Result<(), Error> {
        self.0
            .state
            .write_once(&pull_subject(repo, number), &Fate::Open)
            .await
            .map(drop)
    }

    pub async fn fate(&self, repo: &RepoName, number: u64) -> Result<Option<Fate>, Error> {
        Ok(self
            .0
            .state
            .last(&pull_subject(repo, number))
            .await?
            .map(|stored| stored.value))
    }

    /// Does nothing for a pull request that no run has pushed to. A merge is final, whatever arrives late.
    pub async fn update_fate(&self, repo: &RepoName, number: u64, fate: Fate) -> Result<(), Error> {
        match self.fate(repo, number).await? {
            Some(Fate::Open | Fate::Closed) => self.set(&pull_subject(repo, number), &fate).await,
            Some(Fate::Merged) | None => Ok(()),
        }
    }

    pub async fn health(&self, agent: &str) -> Result<Health, Error> {
        Ok(self
            .0
            .state
            .last(&format!("state.health.{agent}"))
            .await?
            .map(|stored| stored.value)
            .unwrap_or_default())
    }

    /// Returns the health before and after.
    pub async fn update_health(
        &self,
        agent: &str,
        change: impl Fn(Health) -> Health,
    ) -> Result<(Health, Health), Error> {
        let update = |health: Option<&Health>| {
            let before = health.cloned().unwrap_or_default();
            Some(change(before.clone())).filter(|after| *after != before)
        };
        let before = self
            .update(&format!("state.health.{agent}"), update)
            .await?
            .unwrap_or_default();
        Ok((before.clone(), change(before)))
    }

    /// With the sequence to name when replacing them.
    pub async fn incidents(&self) -> Result<(u64, Incidents), Error> {
        Ok(self
            .0
            .state
            .last(INCIDENTS)
            .await?
            .map(|stored| (stored.sequence, stored.value))
            .unwrap_or_default())
    }

    /// False if another watchdog got there first.
    pub async fn replace_incidents(
        &self,
        after: u64,
        incidents: &Incidents,
    ) -> Result<bool, Error> {
        match self.0.state.append(INCIDENTS, after, incidents).await {
            Err(Error::Conflict) => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// For trouble that is certain at first sight. A watchdog announces it. Opening it again changes nothing.
    pub async fn open_incident(&self, incident: &Incident) -> Result<(), Error> {
        let with_it = |known: Option<&Incidents>| {
            let mut known = known.cloned().unwrap_or_default();
            let earlier = known.open.insert(incident.key.clone(), incident.clone());
            known.news.push(incident.clone());
            earlier.is_none().then_some(known)
        };
        self.update(INCIDENTS, with_it).await.map(drop)
    }

    /// So that a daemon which stops on purpose is not reported as silent.
    pub async fn say_goodbye(&self, daemon: &str) -> Result<(), Error> {
        let without = |known: Option<&Incidents>| {
            let mut known = known?.clone();
            known.daemons.remove(daemon).then_some(known)
        };
        self.update(INCIDENTS, without).await.map(drop)
    }

    pub async fn cursor(
        &self,
        agent: &str,
        schedule: &str,
    ) -> Result<Option<Stored<Cursor>>, Error> {
        self.0
            .state
            .last(&format!("state.schedule.{agent}.{schedule}"))
            .await
    }

    /// `after` is the sequence of the cursor that this one replaces, or 0.
    pub async fn move_cursor(
        &self,
        agent: &str,
        schedule: &str,
        after: u64,
        cursor: &Cursor,
    ) -> Result<u64, Error> {
        self.0
            .state
            .append(&format!("state.schedule.{agent}.{schedule}"), after, cursor)
            .await
    }

    pub async fn note_firing_by_hand(
        &self,
        agent: &str,
        schedule: &str,
        due: Timestamp,
    ) -> Result<(), Error> {
        let noted = |cursor: Option<&Cursor>| {
            Some(Cursor {
                by_hand: Some(due),
                ..cursor?.clone()
            })
        };
        self.update(&format!("state.schedule.{agent}.{schedule}"), noted)
            .await
            .map(drop)
    }

    /// The inbox sequence of the request that last asked for what `words` is the hash of.
    pub async fn asker(&self, words: &str) -> Result<Option<Stored<u64>>, Error> {
        self.0.state.last(&format!("state.asked.{words}")).await
    }

    /// `after` is the sequence of the asker that this one replaces, or 0.
    pub async fn set_asker(&self, words: &str, after: u64, request: u64) -> Result<(), Error> {
        self.0
            .state
            .append(&format!("state.asked.{words}"), after, &request)
            .await
            .map(drop)
    }

    /// Notes that `repeat` was pointed to the run `first` for its answer.
    pub async fn add_repeat(&self, first: &RunId, repeat: &Repeat) -> Result<(), Error> {
        let subject = format!("state.repeat.{first}.{}", repeat.resume.run);
        self.0.state.write_once(&subject, repeat).await.map(drop)
    }

    pub async fn repeats(&self, first: &RunId) -> Result<Vec<Repeat>, Error> {
        let subjects = format!("state.repeat.{first}.*");
        let all = self.0.state.all(&subjects, 0).await?;
        Ok(all.into_iter().map(|stored| stored.value).collect())
    }

    pub async fn bookmark(&self, agent: &str, place: &str) -> Result<Option<Bookmark>, Error> {
        Ok(self
            .0
            .state
            .last(&bookmark_subject(agent, place))
            .await?
            .map(|stored| stored.value))
    }

    pub async fn restart_bookmark(
        &self,
        agent: &str,
        place: &str,
        now: Timestamp,
    ) -> Result<(), Error> {
        self.set(
            &bookmark_subject(agent, place),
            &Bookmark {
                began: now,
                read_to: now,
            },
        )
        .await
    }

    /// It only ever moves forwards.
    pub async fn move_bookmark(
        &self,
        agent: &str,
        place: &str,
        read_to: Timestamp,
    ) -> Result<(), Error> {
        let moved = |known: Option<&Bookmark>| match known {
            None => Some(Bookmark {
                began: read_to,
                read_to,
            }),
            Some(known) => (read_to > known.read_to).then_some(Bookmark { read_to, ..*known }),
        };
        self.update(&bookmark_subject(agent, place), moved)
            .await
            .map(drop)
    }

    pub(super) async fn set<T: Clone + Serialize + DeserializeOwned + PartialEq>(
        &self,
        subject: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.update(subject, |current| {
            (current != Some(value)).then(|| value.clone())
        })
        .await
        .map(drop)
    }

    /// Stores what `change` makes of the current value, if anything, and returns the value that it replaced.
    pub(super) async fn update<T: Serialize + DeserializeOwned>(
        &self,
        subject: &str,
        change: impl Fn(Option<&T>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        loop {
            let (after, current) = self
                .0
                .state
                .last::<T>(subject)
                .await?
                .map_or((0, None), |stored| (stored.sequence, Some(stored.value)));
            let Some(changed) = change(current.as_ref()) else {
                return Ok(current);
            };
            match self.0.state.append(subject, after, &changed).await {
                Err(Error::Conflict) => {}
                result => return result.map(|_| current),
            }
        }
    }
}

fn bookmark_subject(agent: &str, place: &str) -> String {
    format!("state.bookmark.{agent}.{}", digest(&[place]))
}

fn pull_subject(repo: &RepoName, number: u64) -> String {
    format!(
        "state.pull.{}.{number}",
        digest(&[&repo.to_string().to_lowercase()])
    )
}
