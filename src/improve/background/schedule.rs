//! Starts `improve` for an agent when its `cron` or `after_failures` says so, or when the last one did not finish.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;

use super::Background;
use super::endings::{RecentEndings, is_failure};
use crate::config::Agent;
use crate::improve::{ImproveOptions, Improver, improve};
use crate::runtime::worker::AgentVersions;

const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(3600);

impl Background {
    pub(super) async fn improve_when_due(&self, agent: &Agent) {
        let name = &agent.name;
        let key = format!("improve-{name}");
        let mut endings = RecentEndings::default();
        let mut last_try = None;
        loop {
            self.sleep_one_interval().await;
            match self.is_due(agent, &mut endings, last_try).await {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error) => {
                    self.report(&key, Err(error));
                    continue;
                }
            }
            last_try = Some(Utc::now());
            match self.improve_once(name).await {
                Ok(()) => self.activity.clear(&key),
                Err(error) => {
                    let warning = format!("{name} is not being improved: {error:#}");
                    self.activity.warn(&key, warning);
                    tokio::time::sleep(WAIT_AFTER_FAILURE).await;
                }
            }
        }
    }

    async fn is_due(
        &self,
        agent: &Agent,
        endings: &mut RecentEndings,
        last_try: Option<Timestamp>,
    ) -> anyhow::Result<bool> {
        let job_name = format!("improve.{}", agent.name);
        let job = self.store.improvement().job(&job_name).await?;
        let now = Utc::now();
        let mut last_start = last_try;
        if job.sequence > 0 {
            last_start = last_start.max(Some(job.value.began_at));
        }
        endings.catch_up(&self.store, &agent.name).await?;
        // The failures that start an `improve` must be among its cases.
        endings.add_cases(&self.store, agent).await?;

        let settings = &agent.improve;
        let failures = endings
            .oldest_first()
            .filter(|outline| Some(outline.at) > last_start && is_failure(outline))
            .count();
        let has_failed_enough = settings
            .after_failures
            .is_some_and(|enough| failures >= enough.get().into());
        let since = last_start.unwrap_or(self.config.read_at);
        let next_tick = settings
            .cron
            .as_ref()
            .and_then(|cron| cron.next_after(since));
        let is_time = next_tick.is_some_and(|due| due <= now);
        let is_unfinished = job.value.salt.is_some();
        let is_free = job.value.held_until < now;
        Ok(is_free && (is_unfinished || is_time || has_failed_enough))
    }

    async fn improve_once(&self, agent: &str) -> anyhow::Result<()> {
        let versions = AgentVersions::read(&self.config, &self.store).await?;
        let log = |line: String| tracing::info!(agent, "{}", line.trim());
        let mut improver = Improver::new(&self.config, &self.store, &versions, agent, &log)?;
        improver.yields_to_live_runs = true;
        let outcome = improve(&improver, &ImproveOptions::default(), false).await?;
        if let Some(proposal) = outcome.proposal {
            tracing::info!(agent, proposal = proposal.id, "a proposal waits for review");
        }
        Ok(())
    }
}
