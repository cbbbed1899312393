//! Receives what GitHub sends to `/hooks/github`. [`search`] finds what did not arrive.

mod search;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use ratchetd_core::fault::Fault;
use secrecy::SecretString;

use super::client::Client;
use super::{GITHUB, events};
use crate::integrations::forge::Dispatcher;
use crate::integrations::signature::header;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{History, IntakeContext, Listener, Refusal, in_time, read_body};

/// GitHub sends nothing larger.
const MAX_BODY_BYTES: usize = 25 << 20;

pub struct GithubIntake {
    context: IntakeContext,
    client: Arc<Client>,
    poll_interval: Option<Duration>,
    /// A search found what no webhook brought, and no webhook has come since.
    is_unheard: AtomicBool,
}

impl Listener for GithubIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        let Some(settings) = &self.context.config.settings.github else {
            return Ok(Router::new());
        };
        // Knowing our login lets intake drop our own comments. If this fails, the worker asks again and drops them.
        let client = self.client.clone();
        shutdown.spawn_until_stop(async move {
            if let Err(fault) = client.login().await {
                tracing::warn!("{fault}");
            }
        });
        let Some(secret) = &settings.webhook_secret else {
            return Ok(Router::new());
        };
        let secret = secret.read()?;
        let intake = self.clone();
        let receive = move |request| async move { intake.receive(&secret, request).await };
        Ok(self.context.route(GITHUB.service.id, "github", receive))
    }

    fn history(self: Arc<Self>) -> Option<Arc<dyn History>> {
        Some(self)
    }
}

impl GithubIntake {
    pub fn new(context: &IntakeContext, poll_interval: Option<Duration>) -> Result<Self, Fault> {
        Ok(Self {
            context: context.clone(),
            client: Client::from_services(&context.services)?.clone(),
            poll_interval,
            is_unheard: AtomicBool::new(false),
        })
    }

    /// Serves `/hooks/github`.
    async fn receive(
        &self,
        secret: &SecretString,
        request: axum::extract::Request,
    ) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let body = events::verify(secret, &head.headers, body)?;
        self.is_unheard.store(false, Ordering::Relaxed);
        let name = header(&head.headers, "X-GitHub-Event")
            .map_err(|missing| Refusal::Malformed(missing.to_string()))?;
        let event = events::parse_webhook(name, &body).map_err(Refusal::Malformed)?;
        if event.may_mention_someone() && !self.client.has_looked_up_login() {
            // The search for missed events finds a delivery that was refused.
            return Err(Refusal::Unavailable(
                "our own login is not known yet, so a mention cannot be recognized".to_owned(),
            ));
        }
        let agents: Vec<_> = self.context.config.agents.values().collect();
        in_time(self.dispatcher().dispatch(&event, &agents)).await?;
        Ok(())
    }

    fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher {
            context: &self.context,
            forge: GITHUB,
            own_login: self.client.known_login(),
        }
    }
}
