//! Takes a forge's events, by webhook and by searching. A forge supplies only an [`EventSource`].
//!
//! [`search`] finds what no webhook brought. [`hints`] follows up the webhooks that say too little to act on.

mod failed_checks;
mod hints;
mod quick_edits;
mod search;
mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hints::HintQueue;
pub use search::RepoSearch;
use secrecy::SecretString;
pub use source::{
    Delivery, EventSource, Hint, Listing, PullHead, QuickEdit, Scope, json_of_webhook,
};

use super::Dispatcher;
use crate::config::Secret;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{History, IntakeContext, Listener, Refusal, in_time, read_body};

/// GitHub sends nothing larger, and the other forges send far less.
const MAX_BODY_BYTES: usize = 25 << 20;

pub struct ForgeIntake {
    context: IntakeContext,
    source: Arc<dyn EventSource>,
    webhook_secret: Option<SecretString>,
    poll_interval: Option<Duration>,
    hints: HintQueue,
    /// A search found what no webhook brought, and no webhook has come since.
    is_unheard: AtomicBool,
}

impl Listener for ForgeIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        // Knowing our login lets intake drop our own comments. If this fails, the worker asks again and drops them.
        let source = self.source.clone();
        shutdown.spawn_until_stop(async move {
            if let Err(fault) = source.look_up_own_login().await {
                tracing::warn!("{fault}");
            }
        });
        let Some(secret) = self.webhook_secret.clone() else {
            return Ok(Router::new());
        };
        let intake = self.clone();
        let receive = move |request| async move { intake.receive(&secret, request).await };
        let name = self.source.kind().service.id;
        Ok(self.context.route(name, name, receive))
    }

    fn history(self: Arc<Self>) -> Option<Arc<dyn History>> {
        Some(self)
    }
}

impl ForgeIntake {
    pub fn new(
        context: &IntakeContext,
        source: Arc<dyn EventSource>,
        webhook_secret: Option<&Secret>,
        poll_interval: Option<Duration>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            context: context.clone(),
            source,
            webhook_secret: webhook_secret.map(Secret::read).transpose()?,
            poll_interval,
            hints: HintQueue::default(),
            is_unheard: AtomicBool::new(false),
        })
    }

    /// Serves `/hooks/<forge>`.
    async fn receive(
        &self,
        secret: &SecretString,
        request: axum::extract::Request,
    ) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let body = self.source.verify(secret, &head.headers, body)?;
        self.is_unheard.store(false, Ordering::Relaxed);
        let delivery = self.source.parse(&head.headers, &body);
        match delivery.map_err(Refusal::Malformed)? {
            Delivery::Event(event) => {
                if event.may_mention_someone() && !self.source.is_own_login_looked_up() {
                    // The search for missed events finds a delivery that was refused.
                    return Err(Refusal::Unavailable(
                        "our own login is not known yet, so a mention cannot be recognized"
                            .to_owned(),
                    ));
                }
                let agents: Vec<_> = self.context.config.agents.values().collect();
                in_time(self.dispatcher().dispatch(&event, &agents)).await?;
            }
            Delivery::Hint(repo, hint) => self.hints.push(repo, hint),
            Delivery::QuickEdit(edit) => in_time(self.record_quick_edit(&edit)).await?,
        }
        Ok(())
    }

    fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher {
            context: &self.context,
            forge: self.source.kind(),
            own_login: self.source.own_login(),
        }
    }
}
