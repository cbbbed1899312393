//! Notices what would otherwise fail in silence, and says so once. It never asks a model.

mod checks;

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use sd_notify::NotifyState;
use serde_json::json;
use url::Url;

use crate::config::Config;
use crate::fault::Fault;
use crate::id::{EventId, MessageKey, RunId, ThreadId};
use crate::message::{Destination, Outgoing, Purpose};
use crate::net;
use crate::outbox::carry;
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
        let switch = config
            .settings
            .alerts
            .ping_url()?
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
        let (mut seen_before, mut has_failed, mut outage) = (Troubles::new(), false, None);
        loop {
            tokio::time::sleep(self.config.settings.watchdog.interval).await;
            let problem = self.store.probe().await.err();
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

    async fn look(&mut self, seen_before: &Troubles) -> Result<Troubles, Error> {
        let (sequence, known) = self.store.incidents().await?;
        // Whoever stored this news may have died before sending it.
        self.announce(&known.news).await?;
        let daemons = self.store.roll_call(&known.daemons).await?;
        let seen = self.troubles(&known, &daemons).await?;
        let mut next = known.after(&seen, seen_before, |key| self.can_see(key, &daemons), Utc::now());
        next.daemons.insert(self.id.clone());
        checks::forget_the_long_gone(&mut next);
        if next != known && self.store.replace_incidents(sequence, &next).await? {
            next.news.iter().for_each(log);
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

    async fn announce(&self, news: &[Incident]) -> Result<(), Error> {
        for incident in news {
            // A note of recovery waits for its alert, which a destination that is new has not had.
            let alert = self.messages(&Incident { is_over: false, ..incident.clone() });
            for message in alert.into_iter().filter(|_| incident.is_over).chain(self.messages(incident)) {
                self.store.enqueue(&message).await?;
            }
        }
        Ok(())
    }

    /// This cannot go through the store, so each daemon says it for itself.
    fn report_on_store(&mut self, problem: Option<&Error>, outage: &mut Option<Incident>) {
        let incident = match (outage.take(), problem) {
            (None, Some(problem)) => {
                let text = format!("On {}, webhooks get 503: {problem}.", self.id);
                outage
                    .insert(Incident { key: "store".to_owned(), text, since: Utc::now(), is_over: false })
                    .clone()
            }
            (Some(incident), None) => Incident { is_over: true, ..incident },
            (unchanged, _) => return *outage = unchanged,
        };
        log(&incident);
        self.unsent.extend(self.messages(&incident));
    }

    /// Each destination gets its messages in order, however long that takes.
    async fn send_directly(&mut self) {
        for message in std::mem::take(&mut self.unsent) {
            if !self.unsent.iter().any(|earlier| earlier.to == message.to) {
                let Err(fault) =
                    carry(&self.services, &self.store, &message.to, &message.key, &message.markdown, None)
                        .await
                else {
                    continue;
                };
                tracing::error!(%fault, "cannot send an alert");
                if let Fault::Permanent { .. } = fault {
                    continue;
                }
            }
            self.unsent.push(message);
        }
    }

    fn messages(&self, Incident { key, text, since, is_over }: &Incident) -> Vec<Outgoing> {
        let (alerts, text) = (&self.config.settings.alerts, self.redactor.redact(text));
        let in_slack = format!("**{}** {text}", if *is_over { "Recovered. This is over:" } else { "Alert." });
        let as_json = json!({ "type": if *is_over { "recovered" } else { "alert" }, "incident": key, "since": since, "text": text });
        let slack = alerts
            .slack
            .as_ref()
            .map(|to| (Destination::Slack { channel: to.as_str().to_owned(), thread_ts: None }, in_slack));
        let webhook = alerts.webhook_url.as_ref().map(|_| (Destination::AlertWebhook, as_json.to_string()));
        let message = |(to, markdown): (Destination, String)| {
            let run = RunId::new(SENDER, &EventId::new("alert", &to.place(), format_args!("{key}/{since}")));
            let (thread, key) = (
                ThreadId::new(SENDER, "alert", format_args!("{key}")),
                MessageKey::new(&run, u32::from(*is_over)),
            );
            Outgoing {
                key,
                after: is_over.then(|| MessageKey::new(&run, 0)),
                run,
                thread,
                to,
                markdown,
                purpose: Purpose::Note,
            }
        };
        slack.into_iter().chain(webhook).map(message).collect()
    }

    /// A daemon cannot report its own death, so it reports that it is well to those who will miss that.
    async fn ping_switch(&self) {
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
