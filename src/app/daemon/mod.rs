//! Wires the parts together, and takes them down in an order that loses nothing.

mod damage;
mod generation;
mod health;
mod http;
mod shared;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use axum::Router;
use damage::Inspector;
use futures_util::StreamExt;
use futures_util::future::join_all;
use generation::{Generation, Tasks};
use ratchetd_core::event::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use shared::Shared;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::config::{Config, DaemonRole, Problems};
use crate::integrations;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake;
use crate::store::{Connection, Role, Store, Topic};

/// How long a stopping daemon tries to tell the store that it has left on purpose.
const DEREGISTER_TIMEOUT: Duration = Duration::from_secs(2);
/// How long open connections and replies in flight get, once the runs have been handed back.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Daemon {
    shared: Arc<Shared>,
    connection: Connection,
    generation: watch::Sender<Generation>,
    /// The tasks of the current generation, and of earlier ones that still have a step in flight.
    tasks: Vec<Tasks>,
    /// The tasks that outlast a reload, such as the HTTP servers.
    listeners: Shutdown,
    /// When the store was last repaired.
    repaired_at: watch::Receiver<Option<Timestamp>>,
    /// The last repair that the daemon has started or restarted after.
    handled_repair: Option<Timestamp>,
}

impl Daemon {
    pub async fn start(config: Arc<Config>, role: DaemonRole) -> anyhow::Result<Self> {
        let settings = &config.settings;
        ensure!(
            role == DaemonRole::All || settings.nats.url.is_some(),
            "daemons with different roles share one store; set nats.url, or leave --role out"
        );
        config.check_environment(role)?;
        raise_open_file_limit();

        let connection = Connection::open(settings, Role::Daemon).await?;
        let listener = http::bind("listen", settings.listen)?;
        let admin_listener = match settings.admin_listen {
            Some(address) => Some(http::bind("admin_listen", address)?),
            None => None,
        };
        let mut inspector = Inspector::new(settings, connection.store.clone());
        let handled_repair = inspector.inspect_at_start().await;
        let (on_repair, repaired_at) = watch::channel(handled_repair);
        let shared = Arc::new(Shared {
            id: settings.daemon_id(),
            role,
            address: listener.local_addr()?,
            admin_address: admin_listener
                .as_ref()
                .map(TcpListener::local_addr)
                .transpose()?,
            store: connection.store.clone(),
            activity: Arc::default(),
            run_cache: Arc::default(),
            slots_by_count: Default::default(),
        });
        let generation = Generation::start(&shared, config.clone()).await?;
        let daemon = Self {
            shared,
            connection,
            tasks: vec![generation.tasks.clone()],
            generation: watch::Sender::new(generation),
            listeners: Shutdown::default(),
            repaired_at,
            handled_repair,
        };
        daemon
            .listeners
            .spawn_until_stop(inspector.keep_inspecting(on_repair));
        daemon.answer_queries().await?;
        daemon.remove_unused_export_queue(&config).await;
        daemon.serve_http(listener, admin_listener);

        let address = daemon.address();
        let nats = daemon.store().server_version();
        tracing::info!(%address, agents = config.agents.len(), nats, "listening");
        sd_notify::notify(false, &[sd_notify::NotifyState::Ready]).ok();
        Ok(daemon)
    }

    /// Answers what commands and other daemons ask through the store.
    async fn answer_queries(&self) -> anyhow::Result<()> {
        let daemons = self.store().daemons();
        let generation = self.generation.subscribe();
        let presence = move || generation.borrow().health.presence();
        let roll_calls = daemons.answer_roll_calls(presence).await?;
        self.listeners.spawn_until_stop(roll_calls);

        let shared = self.shared.clone();
        let mut searches = daemons.queries(Topic::FindRuns).await?;
        self.listeners.spawn_until_stop(async move {
            while let Some(query) = searches.next().await {
                let answer = match query.question() {
                    Some(asked) => shared.run_cache.find(&shared.store, &asked).await.ok(),
                    None => None,
                };
                // With no answer, the command reads the store itself.
                query.answer(&answer).await;
            }
        });

        let activity = self.shared.activity.clone();
        let id = self.shared.id.clone();
        let mut queries = daemons.queries(Topic::IgnoredEvents).await?;
        self.listeners.spawn_until_stop(async move {
            while let Some(query) = queries.next().await {
                query.answer(&activity.ignored_events(&id)).await;
            }
        });
        Ok(())
    }

    async fn remove_unused_export_queue(&self, config: &Config) {
        if config.settings.telemetry.describe().is_empty() {
            self.store().run_index().remove_export_queue().await;
        }
    }

    fn serve_http(&self, listener: TcpListener, admin_listener: Option<TcpListener>) {
        let routes = self.current_routes(|generation| &generation.routes);
        http::serve(listener, routes, &self.listeners);
        if let Some(listener) = admin_listener {
            let routes = self.current_routes(|generation| &generation.admin_routes);
            http::serve(listener, routes, &self.listeners);
            let shared = self.shared.clone();
            self.listeners
                .spawn_until_stop(async move { shared.run_cache.keep_fresh(&shared.store).await });
        }
    }

    /// Returns a router that passes each request to the generation that is current when it arrives.
    fn current_routes(&self, routes_of: fn(&Generation) -> &Router) -> Router {
        let generation = self.generation.subscribe();
        Router::new().fallback(move |request: axum::extract::Request| {
            routes_of(&generation.borrow()).clone().oneshot(request)
        })
    }

    pub fn id(&self) -> &str {
        &self.shared.id
    }

    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }

    pub fn store(&self) -> &Store {
        &self.connection.store
    }

    /// Returns the configuration that is in use.
    pub fn config(&self) -> Arc<Config> {
        self.generation.borrow().config.clone()
    }

    /// Switches to new settings. If they cannot be used, the old ones stay, and an incident is open until a reload works.
    pub async fn reload(&mut self, loaded: Result<Config, Problems>) -> anyhow::Result<()> {
        let result = match loaded {
            Ok(config) => self.switch_to(Arc::new(config)).await,
            Err(problems) => Err(problems.into()),
        };
        let activity = &self.shared.activity;
        match &result {
            Ok(()) => {
                activity.clear("reload");
                tracing::info!("reloaded");
            }
            Err(error) => activity.warn("reload", format!("the old settings are kept: {error:#}")),
        }
        result
    }

    /// Returns once the store has had a repair that the daemon has not restarted after.
    pub async fn until_repaired(&mut self) {
        while self.repaired_at.changed().await.is_ok() {
            if *self.repaired_at.borrow() != self.handled_repair {
                return;
            }
        }
        std::future::pending().await
    }

    /// Starts a new generation, which stores its harnesses again, fires overdue schedules and searches for missed events.
    pub async fn restart_after_repair(&mut self) {
        let repaired_at = *self.repaired_at.borrow();
        match self.switch_to(self.config()).await {
            Ok(()) => self.handled_repair = repaired_at,
            Err(error) => tracing::warn!("cannot restart after a repair yet: {error:#}"),
        }
    }

    async fn switch_to(&mut self, config: Arc<Config>) -> anyhow::Result<()> {
        let old_config = self.config();
        if let Some(key) = config.change_that_needs_restart(&old_config) {
            bail!("`{key}` has changed, which takes a restart; restart, or change it back");
        }
        config.check_environment(self.shared.role)?;
        if self.shared.role.runs_intake() {
            self.prepare_intake(&old_config, &config).await?;
        }
        let generation = Generation::start(&self.shared, config.clone()).await?;
        let new_tasks = generation.tasks.clone();
        self.generation.send_replace(generation);
        for tasks in &self.tasks {
            tasks.retire();
        }
        self.tasks.retain(|tasks| !tasks.have_ended());
        self.tasks.push(new_tasks);
        self.remove_unused_export_queue(&config).await;
        Ok(())
    }

    /// Checks the new settings with each service, and restarts the bookmarks of the agents that were added.
    async fn prepare_intake(&self, old: &Config, new: &Config) -> anyhow::Result<()> {
        for integration in integrations::ALL {
            integration.check_before_reload(&new.settings).await?;
        }
        for agent in new.agents.values() {
            if old.agents.contains_key(&agent.name) {
                continue;
            }
            let places = integrations::ALL
                .iter()
                .flat_map(|integration| integration.places(&agent.on));
            intake::restart_bookmarks(self.store(), &agent.name, places.collect()).await?;
        }
        Ok(())
    }

    /// Hands every run back at its next step. Steps in flight get `worker.drain` to finish, or until `force` completes.
    pub async fn stop(self, force: impl Future<Output = ()>) {
        for tasks in &self.tasks {
            tasks.work.stop.cancel();
        }
        let deregister = self.store().incidents().forget_daemon(self.id());
        timeout(DEREGISTER_TIMEOUT, deregister).await.ok();
        self.drain_work(force).await;

        let mut remaining: Vec<_> = self.tasks.iter().map(|tasks| &tasks.io).collect();
        remaining.push(&self.listeners);
        let drains = remaining
            .into_iter()
            .map(|group| group.drain(sleep(CLOSE_TIMEOUT)));
        join_all(drains).await;
        self.connection.close().await;
    }

    async fn drain_work(&self, force: impl Future<Output = ()>) {
        let drain_time = self.config().settings.worker.drain;
        let time_is_up = CancellationToken::new();
        let timer = async {
            timeout(drain_time, force).await.ok();
            time_is_up.cancel();
            std::future::pending().await
        };
        let drains = self
            .tasks
            .iter()
            .map(|tasks| tasks.work.drain(time_is_up.cancelled()));
        tokio::select! {
            _ = join_all(drains) => {}
            () = timer => {}
        }
    }
}

/// Each run in flight holds a connection to its model, and the soft limit is commonly 1,024.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit {
        current: maximum,
        maximum,
    };
    setrlimit(Resource::Nofile, limit).ok();
}
