//! Notices what would otherwise fail in silence, and says so once. It never asks a model.

mod checks;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::Utc;
use sd_notify::NotifyState;
use secrecy::ExposeSecret;
use serde_json::json;
use url::Url;

use crate::config::Config;
use crate::id::{EventId, MessageKey, RunId, ThreadId};
use crate::message::{Destination, Outgoing};
use crate::net;
use crate::redact::Redactor;
use crate::run::{Incident, Troubles};
use crate::services::Services;
use crate::store::{Error, Store};

/// Stands where an agent's name would, and cannot be one.
const SENDER: &str = "@watchdog";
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
}

impl Watchdog {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        services: Arc<Services>,
        id: String,
    ) -> anyhow::Result<Self> {
        let switch = match &config.settings.alerts.ping_url {
            Some(url) => {
                let url: Url =
                    url.read()?.expose_secret().parse().ok().context("alerts.ping_url is not a URL")?;
                Some((net::client(&url)?, url))
            }
            None => None,
        };
        Ok(Self {
            redactor: Arc::new(config.redactor()),
            config,
            store,
            services,
            id,
            switch,
            standstills: Default::default(),
        })
    }

    pub async fn watch(mut self) {
        let (mut seen_before, mut has_failed, mut outage) = (Troubles::new(), false, None);
        loop {
            tokio::time::sleep(self.config.settings.watchdog.interval).await;
            let problem = self.store.probe().await.err();
            let had_failed = std::mem::replace(&mut has_failed, problem.is_some());
            if had_failed || problem.is_none() {
                self.report_on_store(problem.as_ref(), &mut outage).await;
            }
            if problem.is_none() {
                match self.look(&seen_before).await {
                    Ok(seen) => seen_before = seen,
                    Err(error) => tracing::warn!(%error, "the watchdog could not look"),
                }
            }
        }
    }

    async fn look(&mut self, seen_before: &Troubles) -> Result<Troubles, Error> {
        let (sequence, known) = self.store.incidents().await?;
        // Whoever stored this news may have died before sending it.
        self.announce(&known.news).await?;
        let daemons = self.store.roll_call(&known.daemons).await?;
        let seen = self.troubles(&known, &daemons).await?;
        let mut next = known.after(&seen, seen_before, |key| self.can_see(key), Utc::now());
        next.daemons.insert(self.id.clone());
        checks::forget_the_long_gone(&mut next);
        if next != known && self.store.replace_incidents(sequence, &next).await? {
            next.news.iter().for_each(log);
            self.announce(&next.news).await?;
        }
        if !self.is_stalled(&next, &daemons) {
            self.show_life().await;
        }
        Ok(seen)
    }

    async fn announce(&self, news: &[Incident]) -> Result<(), Error> {
        for incident in news {
            for message in self.messages(incident) {
                self.store.enqueue(&message).await?;
            }
        }
        Ok(())
    }

    /// This cannot go through the store, so each daemon says it for itself, and tries until it has.
    async fn report_on_store(&self, problem: Option<&Error>, outage: &mut Option<Incident>) {
        let incident = match (&outage, problem) {
            (None, Some(problem)) => Incident {
                key: "store".to_owned(),
                text: format!("On {}, webhooks get 503: {problem}.", self.id),
                since: Utc::now(),
                is_over: false,
            },
            (Some(incident), None) => Incident { is_over: true, ..incident.clone() },
            _ => return,
        };
        log(&incident);
        let (messages, mut failures) = (self.messages(&incident), 0);
        for Outgoing { to, key, markdown, .. } in &messages {
            if let Err(fault) = self.services.post(to, key, markdown).await {
                tracing::error!(%fault, "cannot send an alert");
                failures += 1;
            }
        }
        if failures == 0 || failures < messages.len() {
            *outage = (!incident.is_over).then_some(incident);
        }
    }

    fn messages(&self, Incident { key, text, since, is_over }: &Incident) -> Vec<Outgoing> {
        let (alerts, text) = (&self.config.settings.alerts, self.redactor.redact(text));
        let in_slack = format!("**{}** {text}", if *is_over { "Recovered. This is over:" } else { "Alert." });
        let as_json = json!({ "type": if *is_over { "recovered" } else { "alert" }, "incident": key, "since": since, "text": text });
        let slack =
            alerts.slack.clone().map(|channel| (Destination::Slack { channel, thread_ts: None }, in_slack));
        let webhook = alerts.webhook_url.as_ref().map(|_| (Destination::AlertWebhook, as_json.to_string()));
        let message = |(to, markdown): (Destination, String)| {
            let run = RunId::new(SENDER, &EventId::new("alert", &to.place(), format_args!("{key}/{since}")));
            let (thread, key) = (
                ThreadId::new(SENDER, "alert", format_args!("{key}")),
                MessageKey::new(&run, u32::from(*is_over)),
            );
            Outgoing { key, run, thread, after: None, to, markdown }
        };
        slack.into_iter().chain(webhook).map(message).collect()
    }

    /// A daemon cannot report its own death, so it reports that it is well to those who will miss that.
    async fn show_life(&self) {
        sd_notify::notify(false, &[NotifyState::Watchdog]).ok();
        if let Some((http, url)) = &self.switch
            && let Err(fault) =
                net::send("the dead man's switch", http.get(url.clone()).timeout(PING_TIMEOUT)).await
        {
            tracing::warn!("{fault}");
        }
    }
}

fn log(Incident { key, text, is_over, .. }: &Incident) {
    if *is_over {
        tracing::info!(incident = key, "recovered")
    } else {
        tracing::error!(incident = key, "{text}")
    }
}
