//! Follows up a webhook that says too little to act on, with a prompt search of what it points to.
//!
//! Hints are kept only in memory. They move no bookmark, so the periodic search finds the event of one that is lost.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::{Backoff, Fault};
use tokio::sync::Notify;

use super::{ForgeIntake, Hint, RepoSearch};
use crate::config::Agent;
use crate::runtime::intake::RecentWindows;

const MAX_WAITING: usize = 1000;
/// Webhooks come in bursts, as when several checks fail together. Those within this time share their searches.
const BURST_TIME: Duration = Duration::from_millis(500);
const MAX_RETRIES: u32 = 3;

#[derive(Default)]
pub(super) struct HintQueue {
    waiting: Mutex<Vec<(RepoName, Hint)>>,
    arrival: Notify,
}

impl HintQueue {
    pub fn push(&self, repo: RepoName, hint: Hint) {
        let entry = (repo, hint);
        let mut waiting = self.lock();
        if waiting.len() < MAX_WAITING && !waiting.contains(&entry) {
            waiting.push(entry);
        }
        self.arrival.notify_one();
    }

    async fn next_burst(&self) -> Vec<(RepoName, Hint)> {
        self.arrival.notified().await;
        tokio::time::sleep(BURST_TIME).await;
        std::mem::take(&mut *self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(RepoName, Hint)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ForgeIntake {
    /// Never returns.
    pub(super) async fn follow_hints(&self, windows: &RecentWindows) {
        loop {
            for (repo, hint) in self.hints.next_burst().await {
                for agent in self.context.config.agents.values() {
                    if let Err(fault) = self.follow_with_retry(agent, &repo, &hint, windows).await {
                        tracing::warn!(%repo, %fault, "a webhook's event is left to the next search");
                    }
                }
                // If the periodic search got to the event first, it took the webhook for missing.
                self.is_unheard.store(false, Ordering::Relaxed);
            }
        }
    }

    async fn follow_with_retry(
        &self,
        agent: &Agent,
        repo: &RepoName,
        hint: &Hint,
        windows: &RecentWindows,
    ) -> Result<(), Fault> {
        for retries in 0..MAX_RETRIES {
            match self.follow(agent, repo, hint, windows).await {
                Err(Fault::Transient { .. }) => {
                    tokio::time::sleep(Backoff::DEFAULT.after(retries)).await;
                }
                result => return result,
            }
        }
        self.follow(agent, repo, hint, windows).await
    }

    async fn follow(
        &self,
        agent: &Agent,
        repo: &RepoName,
        hint: &Hint,
        windows: &RecentWindows,
    ) -> Result<(), Fault> {
        let places = self.source.kind().places_of(agent, repo);
        let Some(window) = windows.window(agent, places).await? else {
            return Ok(());
        };
        let search = RepoSearch {
            intake: self,
            agent,
            repo: Repository::named(repo),
            window: &window,
        };
        let is_watched = !self.source.kind().watching(&agent.on, repo).is_empty();
        if !is_watched && search.own_pulls().await?.is_empty() {
            return Ok(());
        }
        self.source.look_up_own_login().await?;
        match hint {
            Hint::Subject(number) => search.read_lists(Some(*number)).await,
            Hint::FailedCheck(commit) => search.find_failed_checks(Some(commit)).await,
        }
    }
}
