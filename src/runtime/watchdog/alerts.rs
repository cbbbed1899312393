//! Tells people of an incident, and of its end.

use chrono::Utc;
use ratchetd_core::event::Destination;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{EventId, MessageKey, RunId, ThreadId};
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::run::Incident;
use serde_json::json;

use super::Watchdog;
use crate::runtime::outbox::post;
use crate::store::Error;

/// This takes the place of an agent's name in the IDs of alerts. No agent can have it.
const SENDER: &str = "@watchdog";

impl Watchdog {
    /// Queues the messages for incidents that have opened or closed. Their keys are derived, so a repeat is harmless.
    pub(super) async fn announce(&self, news: &[Incident]) -> Result<(), Error> {
        for incident in news {
            let mut messages = Vec::new();
            if incident.is_over {
                // A message of recovery waits for its alert, which a newly configured destination has not had.
                messages = self.messages(&Incident {
                    is_over: false,
                    ..incident.clone()
                });
            }
            messages.extend(self.messages(incident));
            for message in &messages {
                self.store.outbox().enqueue(message).await?;
            }
        }
        Ok(())
    }

    /// This incident cannot be shared through the store, so each daemon alerts for itself.
    pub(super) fn open_store_outage(&mut self, problem: &Error) {
        if self.store_outage.is_some() {
            return;
        }
        let incident = Incident {
            key: "store".to_owned(),
            text: format!("On {}, webhooks get 503: {problem}.", self.daemon_id),
            since: Utc::now(),
            is_over: false,
        };
        self.announce_directly(&incident);
        self.store_outage = Some(incident);
    }

    pub(super) fn close_store_outage(&mut self) {
        if let Some(mut incident) = self.store_outage.take() {
            incident.is_over = true;
            self.announce_directly(&incident);
        }
    }

    fn announce_directly(&mut self, incident: &Incident) {
        log(incident);
        self.unsent.extend(self.messages(incident));
    }

    /// Posts the alerts that bypass the outbox. Each destination gets its messages in order, however long that takes.
    pub(super) async fn send_directly(&mut self) {
        for message in std::mem::take(&mut self.unsent) {
            if self.unsent.iter().any(|earlier| earlier.to == message.to) {
                self.unsent.push(message);
                continue;
            }
            let Outgoing {
                to, key, markdown, ..
            } = &message;
            if let Err(fault) = post(&self.services, &self.store, to, key, markdown, None).await {
                tracing::error!(%fault, "cannot send an alert");
                if !matches!(fault, Fault::Permanent { .. }) {
                    self.unsent.push(message);
                }
            }
        }
    }

    /// Returns a message about `incident` for each configured destination.
    fn messages(&self, incident: &Incident) -> Vec<Outgoing> {
        let alerts = &self.config.settings.alerts;
        let text = self.redactor.redact(&incident.text);
        let (kind, heading) = if incident.is_over {
            ("recovered", "Recovered. This is over:")
        } else {
            ("alert", "Alert.")
        };
        let mut messages = Vec::new();
        if let Some(channel) = &alerts.chat {
            let to = Destination::Chat {
                channel: channel.as_str().to_owned(),
                thread: None,
            };
            messages.push(message(incident, to, format!("**{heading}** {text}")));
        }
        if alerts.webhook_url.is_some() {
            let body = json!({
                "type": kind,
                "incident": incident.key,
                "since": incident.since,
                "text": text,
            });
            messages.push(message(
                incident,
                Destination::AlertWebhook,
                body.to_string(),
            ));
        }
        messages
    }
}

fn message(incident: &Incident, to: Destination, body: String) -> Outgoing {
    let Incident { key, since, .. } = incident;
    let event = EventId::new("alert", &to.place(), format_args!("{key}/{since}"));
    let run = RunId::new(SENDER, &event);
    let alert_key = MessageKey::new(&run, 0);
    let (message_key, after) = if incident.is_over {
        (MessageKey::new(&run, 1), Some(alert_key))
    } else {
        (alert_key, None)
    };
    Outgoing {
        key: message_key,
        after,
        run,
        thread: ThreadId::new(SENDER, "alert", format_args!("{key}")),
        to,
        markdown: body,
        purpose: Purpose::Note,
    }
}

pub(super) fn log(incident: &Incident) {
    if incident.is_over {
        tracing::info!(incident = incident.key, "recovered")
    } else {
        tracing::error!(incident = incident.key, "{}", incident.text)
    }
}
