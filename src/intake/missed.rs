//! Searches Slack and GitHub for what was sent while no daemon could take it.
//!
//! What is found goes the way of a webhook, so whatever did arrive is refused as a duplicate. Each agent has a
//! bookmark in each of its places. It starts at the moment when the agent first listened there.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::{github, slack};
use crate::activity::Activity;
use crate::config::{Agent, Config};
use crate::event::{RepoName, Timestamp};
use crate::fault::Fault;
use crate::store::{Error, Store};

/// Each search goes back this far before its bookmark, for clocks that differ and logs that lag.
const OVERLAP: Duration = Duration::from_secs(300);
const AFTER_FAULT: Duration = Duration::from_secs(30);

pub struct Search {
    pub config: Arc<Config>,
    pub store: Store,
    pub slack: Option<Arc<slack::Hook>>,
    pub github: Option<Arc<github::Hook>>,
    pub activity: Arc<Activity>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    Channel(&'a str),
    Repository(&'a RepoName),
}

impl Place<'_> {
    fn name(self) -> String {
        match self {
            Self::Channel(channel) => channel.to_owned(),
            Self::Repository(repo) => repo.to_string().to_lowercase(),
        }
    }
}

/// The part of a place's history to search.
pub struct Window {
    pub from: Timestamp,
    /// Where the look-back ends.
    pub horizon: Timestamp,
    pub restored_at: Option<Timestamp>,
    /// This daemon has been up since the last search, so a webhook should have brought whatever is new.
    pub was_listening: bool,
}

fn places(config: &Config) -> Vec<(&Agent, Place<'_>)> {
    let all = config.agents.values().flat_map(|agent| {
        let channels = agent.on.slack.iter().map(|trigger| Place::Channel(&trigger.channel));
        let repos = agent.on.github.iter().flat_map(|trigger| &trigger.repos).map(Place::Repository);
        channels.chain(repos).collect::<BTreeSet<_>>().into_iter().map(move |place| (agent, place))
    });
    all.collect()
}

/// For a reload: what the `old` triggers have just passed over must not be found by wider ones.
pub async fn forget_past_of_changed_triggers(new: &Config, old: &Config, store: &Store) -> Result<(), Error> {
    for (agent, place) in places(new) {
        if old.agents.get(&agent.name).is_none_or(|old| !agent.has_triggers_of(old)) {
            store.restart_bookmark(&agent.name, &place.name(), Utc::now()).await?;
        }
    }
    Ok(())
}

impl Search {
    /// Gives new places their bookmarks, before any webhook is taken, and returns the search that never ends.
    pub async fn begin(self) -> Result<impl Future<Output = ()>, Error> {
        let started = Utc::now();
        for (agent, place) in places(&self.config) {
            if self.store.bookmark(&agent.name, &place.name()).await?.is_none() {
                self.store.move_bookmark(&agent.name, &place.name(), started).await?;
            }
        }
        Ok(async move { self.repeat(started).await })
    }

    async fn repeat(&self, started: Timestamp) {
        let settings = &self.config.settings.missed_events;
        let (mut due, mut has_failed) = (started, false);
        while !settings.look_back.is_zero() {
            let (mut wait, had_failed) = (settings.interval, std::mem::take(&mut has_failed));
            for (agent, place) in places(&self.config) {
                let Err(fault) = self.search(agent, place, started, due).await else { continue };
                let text = format!("{} cannot be searched for missed events: {fault}", place.name());
                match fault {
                    Fault::Throttled { wait: asked, .. } => {
                        wait = asked.clamp(AFTER_FAULT.min(wait), Duration::from_secs(3600))
                    }
                    Fault::Passing { .. } => wait = wait.min(AFTER_FAULT),
                    Fault::Permanent { .. } => {}
                }
                // Once is no incident: the next search covers the same ground.
                if had_failed {
                    self.activity.warn("missed-events", text)
                } else {
                    tracing::warn!("{text}")
                }
                has_failed = true;
            }
            if !has_failed {
                self.activity.clear("missed-events");
            }
            due = Utc::now();
            tokio::time::sleep(wait).await;
        }
    }

    /// Does nothing if some daemon has searched the place since `due`.
    async fn search(
        &self,
        agent: &Agent,
        place: Place<'_>,
        started: Timestamp,
        due: Timestamp,
    ) -> Result<(), Fault> {
        let (name, now) = (place.name(), Utc::now());
        let bookmark = self.store.bookmark(&agent.name, &name).await?;
        let Some(bookmark) = bookmark.filter(|mark| mark.read_to < due) else {
            return Ok(());
        };
        let horizon = now - self.config.settings.missed_events.look_back;
        let window = Window {
            from: (bookmark.read_to - OVERLAP).max(bookmark.began).max(horizon),
            horizon,
            restored_at: self.store.restored().await?.map(|restored| restored.at),
            was_listening: bookmark.read_to >= started,
        };
        let mut read_to = bookmark.read_to;
        let searched = match (place, &self.slack, &self.github) {
            (Place::Channel(channel), Some(slack), _) => slack.recover(agent, channel, &window).await,
            (Place::Repository(repo), _, Some(github)) => {
                github.recover(agent, repo, &window, &mut read_to).await
            }
            (Place::Channel(_) | Place::Repository(_), ..) => Ok(()),
        };
        self.store.move_bookmark(&agent.name, &name, if searched.is_ok() { now } else { read_to }).await?;
        if bookmark.read_to < horizon {
            let until = horizon.format("%F %T UTC");
            self.activity.note(
                "look-back",
                format!("what {name} sent before {until} is beyond the look-back, and is not replayed"),
            );
        }
        searched
    }
}
