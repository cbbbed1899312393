//! Looks after the pull requests that our agents opened, until they are merged or closed.
//!
//! A watcher looks at a pull request when a forge's event nudges it, and otherwise on a timer. `sighting` reads the
//! forge, the core's `OwnPull::see` decides, and `chores` does what was decided once that is stored. Any number of
//! daemons may watch: a decision is stored only if nobody else has stored one since the look began.

mod chores;
mod sighting;
mod wording;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::{Stream, StreamExt};
use ratchetd_core::event::RepoName;
use ratchetd_core::fault::Fault;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{OwnPull, PullChange};

pub use self::sighting::results_of;
use super::activity::Activity;
use crate::config::Config;
use crate::os::shutdown::Shutdown;
use crate::ports::{CiCheck, Services};
use crate::store::{Error, Store, Stored};
use crate::workspace::Repositories;

/// The time between rounds of the timer, unless a forge is polled more often.
const ROUND_INTERVAL: Duration = Duration::from_secs(60);
/// A look takes about three calls, so this keeps the timer to a fraction of a forge's hourly limit.
const MAX_LOOKS_PER_ROUND: usize = 8;
/// Events come in bursts, as when several checks fail together. Those within this time share their looks.
const BURST_TIME: Duration = Duration::from_millis(200);
const MAX_NUDGES_PER_BURST: usize = 1000;
/// What a burst affects beyond this many is left to the timer.
const MAX_LOOKS_PER_BURST: usize = 20;
/// How often a look is made again because somebody else changed the record meanwhile.
const MAX_TRIES: u32 = 3;
const WARNING: &str = "pull-requests";

pub struct PullWatcher {
    config: Arc<Config>,
    store: Store,
    services: Arc<Services>,
    activity: Arc<Activity>,
    redactor: Redactor,
    repositories: Repositories,
}

impl PullWatcher {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        services: Arc<Services>,
        activity: Arc<Activity>,
    ) -> Self {
        Self {
            redactor: config.redactor(),
            repositories: Repositories::new(&config.settings.data_dir),
            config,
            store,
            services,
            activity,
        }
    }

    /// `poll` is the shortest time between two polls of a forge, if any is polled.
    pub async fn start(self, poll: Option<Duration>, shutdown: &Shutdown) -> Result<(), Error> {
        if self.services.forges.is_empty() {
            return Ok(());
        }
        let interval = poll.unwrap_or(ROUND_INTERVAL).min(ROUND_INTERVAL);
        let nudges = self.store.own_pulls().nudges().await?;
        let watcher = Arc::new(self);
        shutdown.spawn_until_stop(watcher.clone().follow_nudges(nudges));
        shutdown.spawn_until_stop(watcher.look_on_timer(interval));
        Ok(())
    }

    async fn follow_nudges(self: Arc<Self>, nudges: impl Stream<Item = (RepoName, PullChange)>) {
        let mut bursts = pin!(nudges.ready_chunks(MAX_NUDGES_PER_BURST));
        while let Some(mut burst) = bursts.next().await {
            tokio::time::sleep(BURST_TIME).await;
            if let Ok(Some(rest)) = tokio::time::timeout(Duration::ZERO, bursts.next()).await {
                burst.extend(rest);
            }
            match self.affected_by(&burst).await {
                Ok(pulls) => {
                    for pull in pulls.iter().take(MAX_LOOKS_PER_BURST) {
                        self.look_or_warn(pull).await;
                    }
                }
                Err(error) => tracing::warn!(%error, "a forge's event is left to the next look"),
            }
        }
    }

    /// Lists each pull request that needs a look, once. A push needs none, so only its commit is noted.
    async fn affected_by(&self, burst: &[(RepoName, PullChange)]) -> Result<Vec<OwnPull>, Error> {
        let pulls = self.store.own_pulls();
        let mut changes_by_repo: BTreeMap<&RepoName, Vec<&PullChange>> = BTreeMap::new();
        for (repo, change) in burst {
            if let PullChange::Pushed { number, head } = change {
                let note = |pull: &mut OwnPull| pull.note_head(head, Utc::now());
                pulls.update(repo, *number, note).await?;
            } else {
                changes_by_repo.entry(repo).or_default().push(change);
            }
        }
        let mut affected = Vec::new();
        for (repo, changes) in changes_by_repo {
            for pull in pulls.in_repo(repo).await? {
                let is_affected = changes.iter().any(|change| pull.is_affected_by(change));
                if is_affected && self.is_watched(&pull) {
                    affected.push(pull);
                }
            }
        }
        Ok(affected)
    }

    async fn look_on_timer(self: Arc<Self>, interval: Duration) {
        let shortest_pause = TimeDelta::from_std(interval).unwrap_or_default();
        loop {
            tokio::time::sleep(interval).await;
            if let Err(error) = self.look_at_due(shortest_pause).await {
                tracing::warn!(%error, "cannot list our pull requests");
            }
        }
    }

    /// Looks at those that are most overdue.
    async fn look_at_due(&self, shortest_pause: TimeDelta) -> Result<(), Error> {
        let store = self.store.own_pulls();
        let now = Utc::now();
        let is_due = |pull: &OwnPull| pull.next_look(shortest_pause).is_some_and(|at| at <= now);
        let mut pulls = store.list().await?;
        pulls.retain(|pull| is_due(pull) && self.is_watched(pull));
        pulls.sort_by_key(|pull| pull.next_look(shortest_pause));
        for pull in pulls.iter().take(MAX_LOOKS_PER_ROUND) {
            // The look is claimed first, so that other daemons skip it, and so that one that fails waits its turn.
            let claim = |pull: &mut OwnPull| {
                if is_due(pull) {
                    pull.looked_at = now;
                }
            };
            let before = store.update(&pull.repo.name, pull.number, claim).await?;
            if before.as_ref().is_some_and(is_due) {
                self.look_or_warn(pull).await;
            }
        }
        Ok(())
    }

    /// An agent that has become a shadow, or that no longer works in the repository, must neither push nor post.
    fn is_watched(&self, pull: &OwnPull) -> bool {
        let agent = self.config.agents.get(&pull.agent);
        agent.is_some_and(|agent| agent.works_in(&pull.repo.name) && !agent.is_shadow)
            && self.services.forge(pull.repo.forge()).is_ok()
    }

    async fn look_or_warn(&self, pull: &OwnPull) {
        let Err(fault) = Box::pin(self.look(&pull.repo.name, pull.number)).await else {
            return;
        };
        self.warn(pull, "look after", &fault);
        if let Fault::Throttled { wait, .. } = fault {
            // The next look would only be refused too.
            tokio::time::sleep(wait.min(15 * ROUND_INTERVAL)).await;
        }
    }

    fn warn(&self, pull: &OwnPull, verb: &str, fault: &Fault) {
        let text = format!("cannot {verb} {}: {fault}", pull.url);
        self.activity.note(WARNING, self.redactor.redact(&text));
    }

    async fn look(&self, repo: &RepoName, number: u64) -> Result<(), Fault> {
        // A daemon may have died between deciding on these and doing them.
        self.do_chores(repo, number).await?;
        for _ in 0..MAX_TRIES {
            let Some(stored) = self.store.own_pulls().get_stored(repo, number).await? else {
                break;
            };
            if self.decide(stored).await? {
                break;
            }
        }
        self.do_chores(repo, number).await
    }

    /// Reads the forge, and stores what follows from it. Returns false if the record changed meanwhile.
    async fn decide(&self, stored: Stored<OwnPull>) -> Result<bool, Fault> {
        let mut pull = stored.value;
        let (seen, mut checks) = self.sight(&pull).await?;
        let to_rerun = pull.see(&seen, Utc::now());
        match self.store.own_pulls().replace(&pull, stored.sequence).await {
            Err(Error::Conflict) => return Ok(false),
            result => result?,
        }
        let repo = &pull.repo.name;
        let states = self.store.pull_requests();
        if !pull.is_open() {
            states.set_state(repo, pull.number, pull.state).await?;
        }
        checks.retain(|check| to_rerun.contains(&check.name));
        if !checks.is_empty() && !self.rerun(&pull, &checks).await? {
            let go_on = |pull: &mut OwnPull| {
                if pull.head == seen.head {
                    pull.note_rerun_refused();
                    pull.see(&seen, Utc::now());
                }
            };
            let pulls = self.store.own_pulls();
            pulls.update(repo, pull.number, go_on).await?;
        }
        Ok(true)
    }

    /// Returns whether the forge runs the checks again. It is asked only once, since a run of CI costs money.
    async fn rerun(&self, pull: &OwnPull, checks: &[CiCheck]) -> Result<bool, Fault> {
        let forge = self.services.forge(pull.repo.forge())?;
        let outcome = forge.rerun_checks(&pull.repo, checks).await;
        Ok(outcome.unwrap_or_else(|fault| {
            tracing::info!(%fault, pull = pull.url, "the failed checks are not run again");
            false
        }))
    }
}
