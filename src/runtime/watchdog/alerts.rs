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

/// Stands where an agent's name would, and cannot be one.
const SENDER: &str = "@watchdog";

impl Watchdog {
    pub(super) async fn announce(&self, news: &[Incident]) -> Result<(), Error> {
        for incident in news {
            // A note of recovery waits for its alert, which a destination that is new has not had.
            let alert = self.messages(&Incident {
                is_over: false,
                ..incident.clone()
            });
            for message in alert
                .into_iter()
                .filter(|_| incident.is_over)
                .chain(self.messages(incident))
            {
                self.store.outbox().enqueue(&message).await?;
            }
        }
        Ok(())
    }

    /// This cannot go through the store, so each daemon says it for itself.
    pub(super) fn report_on_store(
        &mut self,
        problem: Option<&Error>,
        outage: &mut Option<Incident>,
    ) {
        let incident = match (outage.take(), problem) {
            (None, Some(problem)) => {
                let text = format!("On {}, webhooks get 503: {problem}.", self.id);
                outage
                    .insert(Incident {
                        key: "store".to_owned(),
                        text,
                        since: Utc::now(),
                        is_over: false,
                    })
                    .clone()
            }
            (Some(incident), None) => Incident {
                is_over: true,
                ..incident
            },
            (unchanged, _) => return *outage = unchanged,
        };
        log(&incident);
        self.unsent.extend(self.messages(&incident));
    }

    /// Each destination gets its messages in order, however long that takes.
    pub(super) async fn send_directly(&mut self) {
        for message in std::mem::take(&mut self.unsent) {
            if !self.unsent.iter().any(|earlier| earlier.to == message.to) {
                let Err(fault) = post(
                    &self.services,
                    &self.store,
                    &message.to,
                    &message.key,
                    &message.markdown,
                    None,
                )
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

    fn messages(
        &self,
        Incident {
            key,
            text,
            since,
            is_over,
        }: &Incident,
    ) -> Vec<Outgoing> {
        let (alerts, text) = (&self.config.settings.alerts, self.redactor.redact(text));
        let as_markdown = format!(
            "**{}** {text}",
            if *is_over {
                "Recovered. This is over:"
            } else {
                "Alert."
            }
        );
        let as_json = json!({ "type": if *is_over { "recovered" } else { "alert" }, "incident": key, "since": since, "text": text });
        let chat = alerts.chat.as_ref().map(|to| {
            (
                Destination::Chat {
                    channel: to.as_str().to_owned(),
                    thread: None,
                },
                as_markdown,
            )
        });
        let webhook = alerts
            .webhook_url
            .as_ref()
            .map(|_| (Destination::AlertWebhook, as_json.to_string()));
        let message = |(to, markdown): (Destination, String)| {
            let run = RunId::new(
                SENDER,
                &EventId::new("alert", &to.place(), format_args!("{key}/{since}")),
            );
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
        chat.into_iter().chain(webhook).map(message).collect()
    }
}

pub(super) fn log(
    Incident {
        key, text, is_over, ..
    }: &Incident,
) {
    if *is_over {
        tracing::info!(incident = key, "recovered")
    } else {
        tracing::error!(incident = key, "{text}")
    }
}
