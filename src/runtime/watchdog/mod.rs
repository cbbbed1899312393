//! Notices what would otherwise fail in silence, and says so once. It never asks a model.

mod alerts;
mod checks;

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::message::Outgoing;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Symptoms;
use sd_notify::NotifyState;
use url::Url;

use crate::config::{Config, Secret};
use crate::net;
use crate::ports::Services;
use crate::store::{Error, Store};

const PING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Watchdog {
    config: Arc<Config>,
    store: Store,
    services: Arc<Services>,
    redactor: Arc<Redactor>,
    /// This daemon's.
    id: String,
    switch: Option<(reqwest::Client, Url)>,
    standstills: checks::Standstills,
    /// Word of the store itself.
    unsent: Vec<Outgoing>,
}

impl Watchdog {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        services: Arc<Services>,
        id: String,
    ) -> anyhow::Result<Self> {
        let ping_url = config
            .settings
            .alerts
            .ping_url
            .as_ref()
            .map(Secret::read_url)
            .transpose()?;
        let switch = ping_url
            .map(|url| anyhow::Ok((net::client(&url)?, url)))
            .transpose()?;
        Ok(Self {
            redactor: Arc::new(config.redactor()),
            config,
            store,
            services,
            id,
            switch,
            standstills: Default::default(),
            unsent: Vec::new(),
        })
    }

    pub async fn watch(mut self) {
        let (mut seen_before, mut has_failed, mut outage) = (Symptoms::new(), false, None);
        loop {
            tokio::time::sleep(self.config.settings.watchdog.interval).await;
            let problem = self.store.health().probe().await.err();
            let had_failed = std::mem::replace(&mut has_failed, problem.is_some());
            if had_failed || problem.is_none() {
                self.report_on_store(problem.as_ref(), &mut outage);
            }
            self.send_directly().await;
            if problem.is_none() {
                match self.look(&seen_before).await {
                    Ok(seen) => seen_before = seen,
                    Err(error) => tracing::warn!(%error, "the watchdog could not look"),
                }
            }
        }
    }

    async fn look(&mut self, seen_before: &Symptoms) -> Result<Symptoms, Error> {
        let (sequence, known) = self.store.incidents().get().await?;
        // Whoever stored this news may have died before sending it.
        self.announce(&known.news).await?;
        let daemons = self.store.daemons().roll_call(&known.daemons).await?;
        let seen = self.troubles(&known, &daemons).await?;
        let mut next = known.after(
            &seen,
            seen_before,
            |key| self.can_see(key, &daemons),
            Utc::now(),
        );
        next.daemons.insert(self.id.clone());
        checks::forget_the_long_gone(&mut next);
        if next != known && self.store.incidents().replace(sequence, &next).await? {
            next.news.iter().for_each(alerts::log);
            self.announce(&next.news).await?;
        }
        if !self.is_stalled(&next, &daemons) {
            sd_notify::notify(false, &[NotifyState::Watchdog]).ok();
            if !self.is_cut_off(&next) {
                self.ping_switch().await;
            }
        }
        Ok(seen)
    }

    /// A daemon cannot report its own death, so it reports that it is well to those who will miss that.
    async fn ping_switch(&self) {
        if let Some((http, url)) = &self.switch
            && let Err(fault) = net::send(
                "the dead man's switch",
                http.get(url.clone()).timeout(PING_TIMEOUT),
            )
            .await
        {
            tracing::warn!("{fault}");
        }
    }
}
