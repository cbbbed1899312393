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
use ratchetd_core::run::PullChange;
pub use search::RepoSearch;
use secrecy::SecretString;
pub use source::{
    Delivery, EventSource, Hint, Listing, PullHead, QuickEdit, Scope, json_of_webhook,
};

use super::{Action, Dispatcher, Event, marker};
use crate::config::Secret;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{History, IntakeContext, Listener, Refusal, in_time, read_body};
use crate::store::Error;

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
        let delivery = delivery.map_err(Refusal::Malformed)?;
        self.nudge_watcher(&delivery).await;
        match delivery {
            Delivery::Event(event) => {
                if event.may_mention_someone() && !self.source.is_own_login_looked_up() {
                    // The search for missed events finds a delivery that was refused.
                    return Err(Refusal::Unavailable(
                        "our own login is not known yet, so a mention cannot be recognized"
                            .to_owned(),
                    ));
                }
                let agents: Vec<_> = self.context.config.agents.values().collect();
                let dispatcher = Dispatcher {
                    is_live: true,
                    ..self.dispatcher()
                };
                in_time(dispatcher.dispatch(&event, &agents)).await?;
                in_time(self.hint_at_line_reply(&event)).await?;
            }
            Delivery::Hint(repo, hint) => self.hints.push(repo, hint),
            Delivery::QuickEdit(edit) => in_time(self.record_quick_edit(&edit)).await?,
        }
        Ok(())
    }

    /// Only a webhook nudges. A search finds the same events again and again, and the watcher has a timer of its own.
    async fn nudge_watcher(&self, delivery: &Delivery) {
        let pulls = self.context.store.own_pulls();
        if let Delivery::Hint(repo, Hint::FailedCheck(commit)) = delivery {
            pulls.nudge(repo, PullChange::Checks(commit.clone())).await;
        } else if let Delivery::Event(event) = delivery
            && let Some(repo) = event.repo()
        {
            for change in event.pull_changes() {
                pulls.nudge(repo, change).await;
            }
        }
    }

    /// Gitea sends a reply under a line as an ordinary comment. On our own pull request such a reply needs no command,
    /// so the forge is asked which it is.
    async fn hint_at_line_reply(&self, event: &Event) -> Result<(), Error> {
        if let Event::User(comment) = event
            && comment.comments_share_ids
            && matches!(comment.action, Action::Comment)
            && !marker::is_marked(&comment.body)
        {
            let repo = &comment.repo.name;
            let own_pulls = self.context.store.own_pulls();
            if own_pulls.get(repo, comment.number).await?.is_some() {
                self.hints.push(repo.clone(), Hint::Subject(comment.number));
            }
        }
        Ok(())
    }

    fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher {
            context: &self.context,
            forge: self.source.kind(),
            own_login: self.source.own_login(),
            is_live: false,
        }
    }
}
