//! Searches a service's history for what was sent while no daemon could take it. Polling is the same search, made more often.
//!
//! What is found is handled like a webhook, so whatever did arrive is refused as a duplicate. Each agent has a
//! bookmark in each of its places. It starts at the moment when the agent first listened there, and no edit of
//! the agent's triggers moves it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use ratchetd_core::event::{Service, Timestamp};
use ratchetd_core::fault::Fault;
use tokio::sync::Mutex;

use super::IntakeContext;
use super::past_triggers::PastTriggers;
use crate::config::{Agent, Triggers};
use crate::os::shutdown::Shutdown;
use crate::store::{Error, Restored, Store};

/// Each search goes back this far before its bookmark, for clocks that differ and logs that lag.
const OVERLAP: Duration = Duration::from_secs(300);
/// Every so many searches go through old threads too, which is once an hour by default.
const SEARCHES_PER_DEEP_SEARCH: u32 = 12;
const RETRY_DELAY: Duration = Duration::from_secs(30);

/// A service whose past events can be read again.
#[async_trait]
pub trait History: Send + Sync {
    fn service(&self) -> Service;

    /// Names the channels or repositories that `triggers` listen in. A name is the key of a stored bookmark.
    fn places(&self, triggers: &Triggers) -> BTreeSet<String>;

    /// Names the other places where the agent may open pull requests, and then listens to what is said on them.
    fn places_of_own_pulls(&self, _agent: &Agent) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Returns the time between searches, if searching is how events arrive.
    fn poll_interval(&self) -> Option<Duration> {
        None
    }

    /// Whether a search found what no webhook brought, and no webhook has come since.
    fn is_unheard(&self) -> bool;

    /// Submits the agent's requests that `place` got within `window`. A search that fails can move `read_to` up to
    /// where it got, so that the next goes on from there.
    async fn search(
        &self,
        agent: &Agent,
        place: &str,
        window: &SearchWindow<'_>,
        read_to: &mut Timestamp,
    ) -> Result<(), Fault>;

    /// Makes the searches that the service's webhooks call for, for as long as the daemon runs.
    async fn search_on_demand(&self, _windows: &RecentWindows) {}
}

/// Searches one service again and again.
struct Search {
    context: IntakeContext,
    history: Arc<dyn History>,
    interval: Duration,
    /// The keys are the agents' names.
    past_triggers: Arc<BTreeMap<String, PastTriggers>>,
    /// When this daemon last searched the old threads of each agent and place.
    old_threads_read: Mutex<HashMap<(String, String), Timestamp>>,
}

/// The part of a place's history to search.
pub struct SearchWindow<'a> {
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

/// Gives the window for a search that is after something which has only just happened. It moves no bookmark.
pub struct RecentWindows {
    context: IntakeContext,
    started: Timestamp,
    past_triggers: Arc<BTreeMap<String, PastTriggers>>,
}

impl RecentWindows {
    /// Returns `None` unless the agent listens in one of `places`.
    pub async fn window(
        &self,
        agent: &Agent,
        places: BTreeSet<String>,
    ) -> Result<Option<SearchWindow<'_>>, Error> {
        let triggers = self.context.store.triggers();
        let mut beginnings = Vec::new();
        for place in places {
            let bookmark = triggers.bookmark(&agent.name, &place).await?;
            beginnings.extend(bookmark.map(|bookmark| bookmark.began));
        }
        let Some(began) = beginnings.into_iter().min() else {
            return Ok(None);
        };
        let now = Utc::now();
        let look_back = self.context.config.settings.missed_events.look_back;
        // However short the look-back is, what happens while the daemon runs is not a missed event.
        let horizon = (now - look_back).min(self.started);
        Ok(Some(SearchWindow {
            from: (now - OVERLAP).max(began).max(horizon),
            horizon,
            restored_at: None,
            was_listening: false,
            old_threads_from: None,
            past_triggers: &self.past_triggers[&agent.name],
        }))
    }
}

/// Starts an agent's bookmarks again from now. An agent that a reload brings back still has its old ones, and must not
/// answer what was asked while it was away.
pub async fn restart_bookmarks(
    store: &Store,
    agent: &str,
    places: BTreeSet<String>,
) -> Result<(), Error> {
    for place in places {
        store
            .triggers()
            .restart_bookmark(agent, &place, Utc::now())
            .await?;
    }
    Ok(())
}

fn all_places(history: &dyn History, agent: &Agent) -> BTreeSet<String> {
    let mut places = history.places(&agent.on);
    places.extend(history.places_of_own_pulls(agent));
    places
}

/// Gives each of the agent's places a bookmark, if it has none.
///
/// A new place may be an old one under another name, as when `acme/docs` becomes `acme/*`. So it starts where the
/// places of the previous triggers stand. That replays nothing from a place that those triggers did not cover.
async fn add_bookmarks(
    store: &Store,
    history: &dyn History,
    agent: &Agent,
    past: &PastTriggers,
    now: Timestamp,
) -> Result<(), Error> {
    let mut began = now;
    let mut read_to = now;
    for place in past
        .latest()
        .into_iter()
        .flat_map(|triggers| history.places(triggers))
    {
        if let Some(bookmark) = store.triggers().bookmark(&agent.name, &place).await? {
            began = began.min(bookmark.began);
            read_to = read_to.min(bookmark.read_to);
        }
    }
    for name in all_places(history, agent) {
        if store
            .triggers()
            .bookmark(&agent.name, &name)
            .await?
            .is_none()
        {
            store
                .triggers()
                .advance_bookmark(&agent.name, &name, began)
                .await?;
            store
                .triggers()
                .advance_bookmark(&agent.name, &name, read_to)
                .await?;
        }
    }
    Ok(())
}

/// Gives new places their bookmarks, before any webhook is taken, and starts the searches.
pub(super) async fn start(
    context: &IntakeContext,
    histories: &[Arc<dyn History>],
    shutdown: &Shutdown,
) -> Result<(), Error> {
    let started = Utc::now();
    let settings = &context.config.settings;
    let horizon = started - settings.missed_events.look_back;
    let mut past_triggers = BTreeMap::new();
    for agent in context.config.agents.values() {
        let past = PastTriggers::record(&context.store, agent, started, horizon).await?;
        for history in histories {
            add_bookmarks(&context.store, history.as_ref(), agent, &past, started).await?;
        }
        past_triggers.insert(agent.name.clone(), past);
    }
    let past_triggers = Arc::new(past_triggers);
    for history in histories {
        let search = Search {
            context: context.clone(),
            history: history.clone(),
            interval: history
                .poll_interval()
                .unwrap_or(settings.missed_events.interval),
            past_triggers: past_triggers.clone(),
            old_threads_read: Mutex::default(),
        };
        shutdown.spawn_until_stop(async move { search.repeat(started).await });

        let history = history.clone();
        let windows = RecentWindows {
            context: context.clone(),
            started,
            past_triggers: past_triggers.clone(),
        };
        shutdown.spawn_until_stop(async move { history.search_on_demand(&windows).await });
    }
    Ok(())
}

impl Search {
    async fn repeat(&self, started: Timestamp) {
        let settings = &self.context.config.settings.missed_events;
        let warning = &format!("missed-events-{}", self.history.service().id);
        let mut due = started;
        let mut has_failed = false;
        while !settings.look_back.is_zero() {
            let mut wait = self.interval;
            let had_failed = std::mem::take(&mut has_failed);
            for (agent, place) in self.places() {
                let Err(fault) = self.search(agent, &place, started, due).await else {
                    continue;
                };
                let text = format!("{place} cannot be searched for missed events: {fault}");
                match fault {
                    Fault::Throttled { .. } => {
                        wait = fault.requested_wait().max(RETRY_DELAY.min(wait))
                    }
                    Fault::Transient { .. } => wait = wait.min(RETRY_DELAY),
                    Fault::Permanent { .. } => {}
                }
                // One failure is not an incident, because the next search covers the same time.
                if had_failed {
                    self.context.activity.warn(warning, text)
                } else {
                    tracing::warn!("{text}")
                }
                has_failed = true;
            }
            if !has_failed {
                self.context.activity.clear(warning);
            }
            due = Utc::now();
            tokio::time::sleep(wait).await;
        }
    }

    fn places(&self) -> Vec<(&Agent, String)> {
        let mut all = Vec::new();
        for agent in self.context.config.agents.values() {
            all.extend(
                all_places(self.history.as_ref(), agent)
                    .into_iter()
                    .map(|place| (agent, place)),
            );
        }
        all
    }

    /// Does nothing if some daemon has searched the place since `due`.
    async fn search(
        &self,
        agent: &Agent,
        name: &str,
        started: Timestamp,
        due: Timestamp,
    ) -> Result<(), Fault> {
        let now = Utc::now();
        let bookmark = self
            .context
            .store
            .triggers()
            .bookmark(&agent.name, name)
            .await?;
        let Some(bookmark) = bookmark.filter(|mark| mark.read_to < due) else {
            return Ok(());
        };
        let horizon = now - self.context.config.settings.missed_events.look_back;
        let restored = self.context.store.backups().last_restore().await?;
        let with_overlap =
            |read_to: Timestamp| (read_to - OVERLAP).max(bookmark.began).max(horizon);
        let from = with_overlap(Restored::read_from(restored, bookmark.read_to));
        let key = (agent.name.clone(), name.to_owned());
        let old_threads_from = match self.old_threads_read.lock().await.get(&key) {
            Some(read) if now < *read + self.interval * SEARCHES_PER_DEEP_SEARCH => None,
            Some(read) => Some(from.min(with_overlap(*read))),
            None => Some(from),
        };
        let window = SearchWindow {
            from,
            old_threads_from,
            horizon,
            restored_at: restored.map(|restored| restored.at),
            was_listening: bookmark.read_to >= started,
            past_triggers: &self.past_triggers[&agent.name],
        };
        let mut read_to = bookmark.read_to;
        let searched = self
            .history
            .search(agent, name, &window, &mut read_to)
            .await;
        self.context
            .store
            .triggers()
            .advance_bookmark(
                &agent.name,
                name,
                if searched.is_ok() { now } else { read_to },
            )
            .await?;
        if searched.is_ok() && old_threads_from.is_some() {
            self.old_threads_read.lock().await.insert(key, now);
        }
        if bookmark.read_to < horizon {
            let until = horizon.format("%F %T UTC");
            self.context.activity.note(
                "look-back",
                format!(
                    "what {name} sent before {until} is beyond the look-back, and is not replayed"
                ),
            );
        }
        searched
    }
}
