//! Receives signed JSON from any system, at `/hooks/<name>`, and offers it to each agent.

use std::sync::Arc;

use axum::Router;
use chrono::Utc;

use super::requests::{Match, SOURCE};
use super::scheme::Scheme;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{IntakeContext, Listener, Refusal, in_time, read_body};

const MAX_BODY_BYTES: usize = 1 << 20;

/// Serves every configured webhook that receives.
pub struct WebhookRoutes(pub IntakeContext);

impl Listener for WebhookRoutes {
    fn start(self: Arc<Self>, _: &Shutdown) -> anyhow::Result<Router> {
        let context = &self.0;
        let mut routes = Router::new();
        for (name, settings) in &context.config.settings.webhooks {
            // A webhook with a URL only sends.
            if settings.url.is_some() {
                continue;
            }
            let intake = Arc::new(WebhookIntake {
                context: context.clone(),
                name: name.clone(),
                scheme: Scheme::new(settings)?,
            });
            let receive = move |request| async move { intake.receive(request).await };
            routes = routes.merge(context.route(SOURCE, name, receive));
        }
        Ok(routes)
    }
}

struct WebhookIntake {
    context: IntakeContext,
    name: String,
    scheme: Scheme,
}

impl WebhookIntake {
    async fn receive(&self, request: axum::extract::Request) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let event = self.scheme.verify(&head.headers, body, Utc::now())?;
        let body = event.json().map_err(Refusal::Malformed)?;

        let activity = &self.context.activity;
        let path = format!("/hooks/{}", self.name);
        let mut is_wanted = false;
        let mut result = Ok(());
        for agent in self.context.config.agents.values() {
            let mut triggers = agent.on.webhook.iter();
            let Some(trigger) =
                triggers.find(|trigger| trigger.name == self.name && trigger.admits(&body))
            else {
                continue;
            };
            is_wanted = true;
            match Match::new(agent, trigger, &event, &body) {
                Ok(matched) => {
                    if !in_time(matched.submit(&self.context)).await? {
                        activity.record_repeat(SOURCE, &path, &agent.name);
                    }
                }
                // One agent's pointer that leads nowhere must not cost another agent the event.
                Err(refusal) => {
                    activity.record_ignored(SOURCE, &path, Some(&agent.name), &refusal.kind());
                    result = Err(refusal);
                }
            }
        }
        if !is_wanted {
            let reason = "no trigger names this webhook, or the event does not pass its filter";
            activity.record_ignored(SOURCE, &path, None, reason);
        }
        result
    }
}
