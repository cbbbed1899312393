//! What a daemon does for loop 4 by itself: it finishes decisions, adds cases, starts `improve`, and watches live runs
//! after a promotion.

mod endings;
mod regression;
mod schedule;

use std::sync::Arc;

use endings::RecentEndings;
use futures_util::future::join_all;
use ratchetd_core::trial::State;

use super::{decisions, review};
use crate::config::{Agent, Config};
use crate::os::shutdown::Shutdown;
use crate::runtime::activity::Activity;
use crate::runtime::ops::Operator;
use crate::runtime::worker::AgentVersions;
use crate::store::Store;

struct Background {
    config: Arc<Config>,
    store: Store,
    activity: Arc<Activity>,
}

/// Starts the work on an operating-system thread of its own, so that no live run's step waits for it.
pub fn start_background_tasks(
    config: &Arc<Config>,
    store: &Store,
    activity: &Arc<Activity>,
    shutdown: &Shutdown,
) {
    let background = Background {
        config: config.clone(),
        store: store.clone(),
        activity: activity.clone(),
    };
    let stop = shutdown.stop.clone();
    let runtime = tokio::runtime::Handle::current();
    shutdown.tasks.spawn_blocking(move || {
        runtime.block_on(stop.run_until_cancelled(background.run()));
    });
}

impl Background {
    async fn run(&self) {
        let agents = self.config.agents.values();
        let automatic = agents.clone().filter(|agent| agent.improve.is_automatic());
        tokio::join!(
            self.watch_promotions(),
            join_all(agents.map(|agent| self.watch_live_runs(agent))),
            join_all(automatic.map(|agent| self.improve_when_due(agent))),
        );
    }

    async fn watch_promotions(&self) {
        let mut has_checked_folders = false;
        loop {
            self.sleep_one_interval().await;
            let warning = self.check_promotions(has_checked_folders).await;
            has_checked_folders |= warning.is_ok();
            self.report("promotions", warning);
        }
    }

    /// Returns a warning if a person's edit has displaced a promotion.
    async fn check_promotions(&self, has_checked_folders: bool) -> anyhow::Result<Option<String>> {
        // The process that made a decision may have died before it was carried out.
        for agent in self.config.agents.keys() {
            decisions::finish_last(&self.store, agent).await?;
        }
        let versions = AgentVersions::read(&self.config, &self.store).await?;
        // The folders change only with a reload, so once is enough.
        if !has_checked_folders {
            self.accept_landed_proposals().await?;
        }
        if versions.displaced.is_empty() {
            return Ok(None);
        }
        Ok(Some(versions.displaced.join(" ")))
    }

    /// Accepts the open proposals whose change is in their agent's folder already.
    async fn accept_landed_proposals(&self) -> anyhow::Result<()> {
        for proposal in self.store.proposals().list().await? {
            if proposal.state == State::Open
                && let Some(folder) = self.config.agents.get(&proposal.agent)
                && review::has_landed(&proposal, folder)
            {
                review::accept(&self.operator("the folder"), &proposal.id).await?;
            }
        }
        Ok(())
    }

    async fn watch_live_runs(&self, agent: &Agent) {
        let mut endings = RecentEndings::default();
        loop {
            self.sleep_one_interval().await;
            let added = endings.add_cases(&self.store, agent).await;
            self.report(&format!("cases-{}", agent.name), added.map(|()| None));
            let warning = self.check_for_regression(agent, &mut endings).await;
            self.report(&format!("fall-{}", agent.name), warning);
        }
    }

    async fn sleep_one_interval(&self) {
        tokio::time::sleep(self.config.settings.watchdog.interval).await;
    }

    fn operator(&self, name: &str) -> Operator<'_> {
        Operator {
            name: name.to_owned(),
            config: &self.config,
            store: &self.store,
        }
    }

    /// Raises or clears the warning `key`. A check that failed leaves it as it is.
    fn report(&self, key: &str, warning: anyhow::Result<Option<String>>) {
        match warning {
            Ok(None) => self.activity.clear(key),
            Ok(Some(text)) => self.activity.warn(key, text),
            Err(error) => tracing::warn!(key, "a background check failed: {error:#}"),
        }
    }
}
