//! Notices what would otherwise fail in silence, and sends one alert for it. It never asks a model.
//!
//! Every daemon runs a watchdog. They share the open incidents through the store, so those survive a crash.

mod alerts;
mod checks;
mod queues;

use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use ratchetd_core::message::Outgoing;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Incident, Incidents, Symptoms};
use sd_notify::NotifyState;
use url::Url;

use crate::config::Config;
use crate::net;
use crate::ports::Services;
use crate::store::{Error, Presence, Store, is_served};

const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// A daemon that was scaled away never comes back, so one that has been silent for this long is forgotten.
const MAX_SILENCE: TimeDelta = TimeDelta::hours(24);

pub struct Watchdog {
    config: Arc<Config>,
    store: Store,
    services: Arc<Services>,
    redactor: Arc<Redactor>,
    daemon_id: String,
    dead_mans_switch: Option<(reqwest::Client, Url)>,
    queue_progress: queues::Progress,
    /// The incident for this daemon's loss of the store, while that lasts.
    store_outage: Option<Incident>,
    /// Alerts about the store itself, which cannot go through the outbox.
    unsent: Vec<Outgoing>,
}

impl Watchdog {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        services: Arc<Services>,
        daemon_id: String,
    ) -> anyhow::Result<Self> {
        let dead_mans_switch = match &config.settings.alerts.ping_url {
            Some(secret) => {
                let url = secret.read_url()?;
                Some((net::client(&url)?, url))
            }
            None => None,
        };
        Ok(Self {
            redactor: Arc::new(config.redactor()),
            config,
            store,
            services,
            daemon_id,
            dead_mans_switch,
            queue_progress: queues::Progress::default(),
            store_outage: None,
            unsent: Vec::new(),
        })
    }

    pub async fn watch(mut self) {
        let mut previous_symptoms = Symptoms::new();
        let mut previous_probe_failed = false;
        loop {
            tokio::time::sleep(self.config.settings.watchdog.interval).await;
            let probe = self.store.health().probe().await;
            match &probe {
                Ok(()) => self.close_store_outage(),
                Err(problem) if previous_probe_failed => self.open_store_outage(problem),
                // One failed probe is not yet worth an alert.
                Err(_) => {}
            }
            previous_probe_failed = probe.is_err();
            self.send_directly().await;
            if probe.is_ok() {
                match self.check(&previous_symptoms).await {
                    Ok(symptoms) => previous_symptoms = symptoms,
                    Err(error) => tracing::warn!(%error, "the watchdog could not run its checks"),
                }
            }
        }
    }

    /// Runs every check once, opens and closes incidents, and returns the symptoms that it found.
    async fn check(&mut self, previous_symptoms: &Symptoms) -> Result<Symptoms, Error> {
        let (sequence, known) = self.store.incidents().get().await?;
        // Whoever stored this news may have died before sending it.
        self.announce(&known.news).await?;
        let daemons = self.store.daemons().roll_call(&known.daemons).await?;
        let symptoms = self.find_symptoms(&known, &daemons).await?;
        let can_close = |key: &str| self.can_close(key, &daemons);
        let mut next = known.after(&symptoms, previous_symptoms, can_close, Utc::now());
        next.daemons.insert(self.daemon_id.clone());
        forget_long_silent_daemons(&mut next);
        if next != known && self.store.incidents().replace(sequence, &next).await? {
            next.news.iter().for_each(alerts::log);
            self.announce(&next.news).await?;
        }
        if !self.is_stalled(&next, &daemons) {
            sd_notify::notify(false, &[NotifyState::Watchdog]).ok();
            if !self.is_cut_off(&next) {
                self.ping_dead_mans_switch().await;
            }
        }
        Ok(symptoms)
    }

    /// Another daemon may have agents that this one does not, and their incidents are that daemon's to close. Any
    /// daemon may close those of an agent that no daemon runs.
    fn can_close(&self, key: &str, daemons: &[Presence]) -> bool {
        match key.split('/').collect::<Vec<_>>()[..] {
            ["queue" | "paused" | "schedule" | "budget", agent, ..] => {
                self.config.agents.contains_key(agent) || !is_served(agent, daemons)
            }
            _ => true,
        }
    }

    /// Returns whether one of this daemon's queues is stuck while no daemon does anything. Every step has a deadline,
    /// so one that is under way is progress.
    fn is_stalled(&self, incidents: &Incidents, daemons: &[Presence]) -> bool {
        let is_stuck = |agent: &String| incidents.open.contains_key(&format!("queue/{agent}"));
        let are_all_idle = daemons.iter().all(|daemon| daemon.steps.is_empty());
        let has_stuck_queue = daemons
            .iter()
            .any(|daemon| daemon.id == self.daemon_id && daemon.agents.iter().any(is_stuck));
        are_all_idle && has_stuck_queue
    }

    /// Returns whether requests or alerts reach nobody. Restarting this daemon would not fix either.
    fn is_cut_off(&self, incidents: &Incidents) -> bool {
        let is_unserved = |agent| incidents.open.contains_key(&format!("unserved/{agent}"));
        incidents.open.contains_key("alerts") || self.config.agents.keys().any(is_unserved)
    }

    /// A daemon cannot report its own death. So it pings an outside service, which alerts when the pings stop.
    async fn ping_dead_mans_switch(&self) {
        let Some((http, url)) = &self.dead_mans_switch else {
            return;
        };
        let request = http.get(url.clone()).timeout(PING_TIMEOUT);
        if let Err(fault) = net::send("the dead man's switch", request).await {
            tracing::warn!("{fault}");
        }
    }
}

/// Their incidents close with no message, since nothing has recovered.
fn forget_long_silent_daemons(incidents: &mut Incidents) {
    incidents.open.retain(|key, incident| {
        let Some(daemon_id) = key.strip_prefix("silent/") else {
            return true;
        };
        if Utc::now() - incident.since <= MAX_SILENCE {
            return true;
        }
        let was_forgotten = incidents.daemons.remove(daemon_id);
        !was_forgotten
    });
}
