//! Searches Slack and GitHub for what was sent while no daemon could take it. Polling is the same, sooner.
//!
//! What is found goes the way of a webhook, so whatever did arrive is refused as a duplicate. Each agent has a
//! bookmark in each of its places. It starts at the moment when the agent first listened there, and no edit of
//! the agent's triggers moves it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::{RepoPattern, Timestamp};
use ratchetd_core::fault::Fault;
use tokio::sync::Mutex;

use super::past_triggers::PastTriggers;
use super::{IntakeContext, github, slack};
use crate::config::{Agent, Config, Triggers};
use crate::os::shutdown::Shutdown;
use crate::store::{Error, Restored, Store};

/// Each search goes back this far before its bookmark, for clocks that differ and logs that lag.
const OVERLAP: Duration = Duration::from_secs(300);
/// Every so many searches go through old threads too, which is once an hour by default.
const SEARCHES_PER_LONG_ONE: u32 = 12;
const AFTER_FAULT: Duration = Duration::from_secs(30);

/// Of one service.
struct Search {
    desk: IntakeContext,
    hook: Hook,
    interval: Duration,
    /// By agent.
    past_triggers: Arc<BTreeMap<String, PastTriggers>>,
    /// When this daemon last searched the old threads of each agent and place.
    old_threads_read: Mutex<HashMap<(String, String), Timestamp>>,
}

enum Hook {
    Slack(Arc<slack::Hook>),
    Github(Arc<github::Hook>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place<'a> {
    Channel(&'a str),
    DirectMessages,
    Repository(&'a RepoPattern),
}

impl Place<'_> {
    fn name(self) -> String {
        match self {
            Self::Channel(channel) => channel.to_owned(),
            Self::DirectMessages => "direct messages".to_owned(),
            Self::Repository(repo) => repo.to_string().to_lowercase(),
        }
    }
}

/// The part of a place's history to search.
pub struct Window<'a> {
    pub from: Timestamp,
    /// Where the look-back ends.
    pub horizon: Timestamp,
    pub restored_at: Option<Timestamp>,
    /// This daemon has been up since the last search, so a webhook should have brought whatever is new.
    pub was_listening: bool,
    /// If it is time to search the threads that are older than the look-back, the time from which to do that.
    pub old_threads_from: Option<Timestamp>,
    pub past_triggers: &'a PastTriggers,
}

fn places_of(on: &Triggers) -> BTreeSet<Place<'_>> {
    let channels = on.slack_channels().map(Place::Channel);
    let direct = on.has_direct_messages().then_some(Place::DirectMessages);
    let repos = on.github.iter().flat_map(|trigger| &trigger.repos);
    channels
        .chain(direct)
        .chain(repos.map(Place::Repository))
        .collect()
}

fn places(config: &Config) -> Vec<(&Agent, Place<'_>)> {
    let all = config.agents.values().flat_map(|agent| {
        let its = places_of(&agent.on).into_iter();
        its.map(move |place| (agent, place))
    });
    all.collect()
}

/// For a reload. An agent that comes back still has its old bookmarks, and must not answer what it was away for.
pub async fn forget_past_of_added_agents(
    new: &Config,
    old: &Config,
    store: &Store,
) -> Result<(), Error> {
    for (agent, place) in places(new) {
        if !old.agents.contains_key(&agent.name) {
            store
                .restart_bookmark(&agent.name, &place.name(), Utc::now())
                .await?;
        }
    }
    Ok(())
}

/// Gives each of the agent's places a bookmark, if it has none.
///
/// A new place may be an old one under another name, as when `acme/docs` becomes `acme/*`. So it starts where the
/// places of the previous triggers stand. That replays nothing from a place that those triggers did not cover.
async fn add_bookmarks(
    store: &Store,
    agent: &Agent,
    past: &PastTriggers,
    now: Timestamp,
) -> Result<(), Error> {
    let (mut began, mut read_to) = (now, now);
    for place in past.latest().into_iter().flat_map(places_of) {
        if let Some(bookmark) = store.bookmark(&agent.name, &place.name()).await? {
            began = began.min(bookmark.began);
            read_to = read_to.min(bookmark.read_to);
        }
    }
    for place in places_of(&agent.on) {
        let name = place.name();
        if store.bookmark(&agent.name, &name).await?.is_none() {
            store.move_bookmark(&agent.name, &name, began).await?;
            store.move_bookmark(&agent.name, &name, read_to).await?;
        }
    }
    Ok(())
}

/// Gives new places their bookmarks, before any webhook is taken, and starts the searches.
pub(super) async fn start(
    desk: &IntakeContext,
    slack: Option<&Arc<slack::Hook>>,
    github: Option<&Arc<github::Hook>>,
    shutdown: &Shutdown,
) -> Result<(), Error> {
    let (started, settings) = (Utc::now(), &desk.config.settings);
    let horizon = started - settings.missed_events.look_back;
    let mut past_triggers = BTreeMap::new();
    for agent in desk.config.agents.values() {
        let past = PastTriggers::record(&desk.store, agent, started, horizon).await?;
        add_bookmarks(&desk.store, agent, &past, started).await?;
        past_triggers.insert(agent.name.clone(), past);
    }
    let past_triggers = Arc::new(past_triggers);
    let poll = settings.github.as_ref().and_then(|github| github.poll);
    for (hook, interval) in [
        (slack.cloned().map(Hook::Slack), None),
        (github.cloned().map(Hook::Github), poll),
    ] {
        let Some(hook) = hook else { continue };
        let search = Search {
            desk: desk.clone(),
            hook,
            interval: interval.unwrap_or(settings.missed_events.interval),
            past_triggers: past_triggers.clone(),
            old_threads_read: Mutex::default(),
        };
        shutdown.spawn_until_stop(async move { search.repeat(started).await });
    }
    Ok(())
}

impl Search {
    async fn repeat(&self, started: Timestamp) {
        let (settings, is_github) = (
            &self.desk.config.settings.missed_events,
            matches!(self.hook, Hook::Github(_)),
        );
        let warning = if is_github {
            "missed-events-github"
        } else {
            "missed-events-slack"
        };
        let (mut due, mut has_failed) = (started, false);
        while !settings.look_back.is_zero() {
            let (mut wait, had_failed) = (self.interval, std::mem::take(&mut has_failed));
            for (agent, place) in places(&self.desk.config) {
                if matches!(place, Place::Repository(_)) != is_github {
                    continue;
                }
                let Err(fault) = self.search(agent, place, started, due).await else {
                    continue;
                };
                let text = format!(
                    "{} cannot be searched for missed events: {fault}",
                    place.name()
                );
                match fault {
                    Fault::Throttled { .. } => {
                        wait = fault.requested_wait().max(AFTER_FAULT.min(wait))
                    }
                    Fault::Transient { .. } => wait = wait.min(AFTER_FAULT),
                    Fault::Permanent { .. } => {}
                }
                // Once is no incident: the next search covers the same ground.
                if had_failed {
                    self.desk.activity.warn(warning, text)
                } else {
                    tracing::warn!("{text}")
                }
                has_failed = true;
            }
            if !has_failed {
                self.desk.activity.clear(warning);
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
        let bookmark = self.desk.store.bookmark(&agent.name, &name).await?;
        let Some(bookmark) = bookmark.filter(|mark| mark.read_to < due) else {
            return Ok(());
        };
        let horizon = now - self.desk.config.settings.missed_events.look_back;
        let restored = self.desk.store.restored().await?;
        let with_overlap =
            |read_to: Timestamp| (read_to - OVERLAP).max(bookmark.began).max(horizon);
        let from = with_overlap(Restored::read_from(restored, bookmark.read_to));
        let key = (agent.name.clone(), name.clone());
        let old_threads_from = match self.old_threads_read.lock().await.get(&key) {
            Some(read) if now < *read + self.interval * SEARCHES_PER_LONG_ONE => None,
            Some(read) => Some(from.min(with_overlap(*read))),
            None => Some(from),
        };
        let window = Window {
            from,
            old_threads_from,
            horizon,
            restored_at: restored.map(|restored| restored.at),
            was_listening: bookmark.read_to >= started,
            past_triggers: &self.past_triggers[&agent.name],
        };
        let mut read_to = bookmark.read_to;
        let searched = match (place, &self.hook) {
            (Place::Channel(channel), Hook::Slack(slack)) => {
                slack.recover(agent, Some(channel), &window).await
            }
            (Place::DirectMessages, Hook::Slack(slack)) => {
                slack.recover(agent, None, &window).await
            }
            (Place::Repository(repo), Hook::Github(github)) => {
                github.recover_all(agent, repo, &window, &mut read_to).await
            }
            (Place::Channel(_) | Place::DirectMessages, Hook::Github(_))
            | (Place::Repository(_), Hook::Slack(_)) => Ok(()),
        };
        self.desk
            .store
            .move_bookmark(
                &agent.name,
                &name,
                if searched.is_ok() { now } else { read_to },
            )
            .await?;
        if searched.is_ok() && old_threads_from.is_some() {
            self.old_threads_read.lock().await.insert(key, now);
        }
        if bookmark.read_to < horizon {
            let until = horizon.format("%F %T UTC");
            self.desk.activity.note(
                "look-back",
                format!(
                    "what {name} sent before {until} is beyond the look-back, and is not replayed"
                ),
            );
        }
        searched
    }
}
