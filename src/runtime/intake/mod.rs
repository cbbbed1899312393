//! Turns events into stored requests. Each integration supplies a [`Listener`], and the clock fires schedules.
//!
//! An event is acknowledged only once it is stored, or when it is deliberately ignored. Handling a webhook may
//! read the store, but calls no outside service.

mod commands;
mod health;
mod missed;
mod past_triggers;
mod receiving;
mod schedule;
mod unknown_hooks;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri};
use axum::response::IntoResponse;
use axum::routing::post;
pub use commands::own_pull;
use health::Health;
pub use health::Pace;
pub use missed::{History, RecentWindows, SearchWindow, restart_bookmarks};
use ratchetd_core::event::Request;
use ratchetd_core::run::Symptoms;
pub use receiving::{Refusal, Unverified, in_time, read_body};

use super::activity::Activity;
use crate::config::Config;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::store::{self, Store};

/// Takes one service's events, and hands each request to [`IntakeContext::submit`].
pub trait Listener: Send + Sync {
    /// Starts its background tasks, and returns the routes of its webhooks.
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router>;

    /// Returns the service's history, if that can be searched for events that never arrived.
    fn history(self: Arc<Self>) -> Option<Arc<dyn History>> {
        None
    }

    /// Says why some events cannot be taken now. While there is a reason, the daemon is not ready.
    fn problems(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The listeners of a running daemon.
#[derive(Default)]
pub struct Intake {
    routes: Router,
    listeners: Vec<Arc<dyn Listener>>,
    histories: Vec<Arc<dyn History>>,
    connections: Arc<Health>,
    source_health: Arc<Health>,
}

/// What every kind of trigger works with.
#[derive(Clone)]
pub struct IntakeContext {
    pub config: Arc<Config>,
    pub store: Store,
    pub services: Arc<Services>,
    pub activity: Arc<Activity>,
    /// While one of these is down, the daemon is not ready.
    pub connections: Arc<Health>,
    /// While one of these is down, the daemon only warns.
    pub source_health: Arc<Health>,
}

impl IntakeContext {
    pub fn new(
        config: Arc<Config>,
        store: Store,
        services: Arc<Services>,
        activity: Arc<Activity>,
    ) -> Self {
        Self {
            config,
            store,
            services,
            activity,
            connections: Arc::default(),
            source_health: Arc::default(),
        }
    }

    /// Stores a request, which queues it for a worker. Returns false if it is a duplicate.
    pub async fn submit(&self, request: &Request) -> Result<bool, store::Error> {
        let is_new = self.store.inbox().submit(request).await?;
        tracing::debug!(run = %request.run_id(), event = %request.event, is_new, "request stored");
        if is_new && request.may_follow_another() {
            // A worker that holds the thread may want to take it in as steering.
            self.store
                .signals()
                .nudge_without_waiting(&request.thread.key())
                .await;
        }
        Ok(is_new)
    }

    /// Serves `/hooks/<name>`, and keeps a note of each refusal.
    pub fn route<F, R>(
        &self,
        source: &'static str,
        name: &str,
        receive: impl FnOnce(axum::extract::Request) -> F + Clone + Send + Sync + 'static,
    ) -> Router
    where
        F: Future<Output = Result<R, Refusal>> + Send,
        R: IntoResponse + 'static,
    {
        let path = format!("/hooks/{name}");
        let activity = self.activity.clone();
        let place = path.clone();
        let handle = move |request| async move {
            receive(request).await.inspect_err(|refusal| {
                activity.count("refused", source);
                // Whoever looks for a key records it for each agent that lacks it.
                if !matches!(refusal, Refusal::MissingKey(_)) {
                    activity.record_ignored(source, &place, None, &refusal.kind());
                }
            })
        };
        Router::new().route(&path, post(handle))
    }
}

impl Intake {
    pub async fn start(
        context: IntakeContext,
        listeners: Vec<Arc<dyn Listener>>,
        shutdown: &Shutdown,
    ) -> anyhow::Result<Self> {
        let histories: Vec<_> = listeners
            .iter()
            .cloned()
            .filter_map(Listener::history)
            .collect();
        missed::start(&context, &histories, shutdown).await?;
        let mut routes = Router::new();
        for listener in &listeners {
            routes = routes.merge(listener.clone().start(shutdown)?);
        }
        let activity = context.activity.clone();
        let routes = routes.fallback(move |method: Method, uri: Uri| async move {
            unknown_hooks::refuse(&activity, &method, uri.path())
        });
        schedule::start(&context.config, &context.store, shutdown).await?;
        Ok(Self {
            routes,
            listeners,
            histories,
            connections: context.connections,
            source_health: context.source_health,
        })
    }

    pub fn routes(&self) -> Router {
        self.routes.clone()
    }

    /// Lists the feeds that cannot be read, and the services whose webhooks seem not to reach this daemon. These do not
    /// make it unready, because a load balancer would then never let a webhook through.
    pub fn warnings(&self) -> Symptoms {
        let mut warnings = self.source_health.symptoms();
        for history in self.histories.iter().filter(|history| history.is_unheard()) {
            let service = history.service();
            let text = format!(
                "requests from {} are found only by searching; check its webhook's URL and secret",
                service.name
            );
            warnings.insert(format!("{}-webhooks", service.id), text);
        }
        warnings
    }

    /// Says why some requests cannot be taken now.
    pub fn problems(&self) -> Vec<String> {
        let of_listeners = self
            .listeners
            .iter()
            .flat_map(|listener| listener.problems());
        of_listeners
            .chain(self.connections.symptoms().into_values())
            .collect()
    }
}
