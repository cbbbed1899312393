//! Turns webhooks, sockets, mail, calendars and the clock into stored requests.
//!
//! An event is acknowledged only once it is stored, or when it is deliberately ignored. Handling a webhook may
//! read the store, but calls no outside service.

mod calendar;
mod github;
mod health;
mod mail;
mod missed;
mod orders;
mod past_triggers;
mod receiving;
mod schedule;
mod slack;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::post;
use health::Health;
use ratchetd_core::event::{Origin, Request};
use ratchetd_core::run::Troubles;
use receiving::Refusal;

pub use self::missed::forget_past_of_added_agents;
use super::activity::Activity;
use crate::config::Config;
use crate::os::shutdown::Shutdown;
use crate::services::Services;
use crate::store::{self, Store};

#[derive(Default)]
pub struct Intake {
    routes: Router,
    slack: Option<Arc<slack::Hook>>,
    github: Option<Arc<github::Hook>>,
    connections: Arc<Health>,
    feeds: Arc<Health>,
}

/// What every kind of trigger works with.
#[derive(Clone)]
struct IntakeContext {
    config: Arc<Config>,
    store: Store,
    services: Arc<Services>,
    activity: Arc<Activity>,
    /// While one of these is down, the daemon is not ready.
    connections: Arc<Health>,
    feeds: Arc<Health>,
}

impl IntakeContext {
    /// True if the request is new.
    async fn submit(&self, request: &Request) -> Result<bool, store::Error> {
        let is_new = self.store.submit(request).await?;
        tracing::debug!(run = %request.run_id(), event = %request.event, is_new, "request stored");
        let may_follow_another = match &request.origin {
            Origin::Chat(message) => message.ts != message.thread_ts,
            origin => matches!(origin, Origin::Forge(_)),
        };
        if is_new && may_follow_another {
            self.store.hint(&request.thread.key()).await;
        }
        Ok(is_new)
    }

    /// Serves `/hooks/<name>`, and keeps a note of each refusal.
    fn route<F, R>(
        &self,
        source: &'static str,
        name: &str,
        receive: impl FnOnce(axum::extract::Request) -> F + Clone + Send + Sync + 'static,
    ) -> Router
    where
        F: Future<Output = Result<R, Refusal>> + Send,
        R: IntoResponse + 'static,
    {
        let (path, activity) = (format!("/hooks/{name}"), self.activity.clone());
        let place = path.clone();
        let handle = move |request| async move {
            receive(request).await.inspect_err(|refusal| {
                activity.count("refused", source);
                activity.pass_over(source, &place, None, &refusal.kind());
            })
        };
        Router::new().route(&path, post(handle))
    }
}

impl Intake {
    pub async fn start(
        config: &Arc<Config>,
        store: &Store,
        services: &Arc<Services>,
        activity: &Arc<Activity>,
        shutdown: &Shutdown,
    ) -> anyhow::Result<Self> {
        let desk = IntakeContext {
            config: config.clone(),
            store: store.clone(),
            services: services.clone(),
            activity: activity.clone(),
            connections: Arc::default(),
            feeds: Arc::default(),
        };
        let (slack, github) = (slack::Hook::new(&desk)?, github::Hook::new(&desk)?);
        let mut routes = webhook::routes(&desk)?;
        missed::start(&desk, slack.as_ref(), github.as_ref(), shutdown).await?;
        if let Some(hook) = &slack {
            routes = routes.merge(hook.start(shutdown)?);
        }
        if let Some(hook) = &github {
            routes = routes.merge(hook.start(shutdown)?);
        }
        schedule::start(config, store, shutdown).await?;
        calendar::start(&desk, shutdown);
        mail::start(&desk, shutdown);
        Ok(Self {
            routes,
            slack,
            github,
            connections: desk.connections,
            feeds: desk.feeds,
        })
    }

    pub fn routes(&self) -> Router {
        self.routes.clone()
    }

    /// Calendars that cannot be read, and services whose webhooks seem not to reach this daemon. It stays ready,
    /// or none ever could again.
    pub fn warnings(&self) -> Troubles {
        let slack = self.slack.iter().map(|hook| ("Slack", &hook.is_unheard));
        let github = self.github.iter().map(|hook| ("GitHub", &hook.is_unheard));
        let unheard = slack
            .chain(github)
            .filter(|(_, is_unheard)| is_unheard.load(Ordering::Relaxed));
        let warning = |(service, _): (&str, _)| {
            let text = format!(
                "requests from {service} are found only by searching; check its webhook's URL and secret"
            );
            (format!("{}-webhooks", service.to_lowercase()), text)
        };
        unheard.map(warning).chain(self.feeds.troubles()).collect()
    }

    /// Why some requests cannot be taken now.
    pub fn problems(&self) -> Vec<String> {
        let workspace = self.slack.iter().flat_map(|hook| hook.problems());
        workspace
            .chain(self.connections.troubles().into_values())
            .collect()
    }
}
