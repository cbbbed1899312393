//! Wires the parts together, and takes them down in an order that loses nothing.

mod damage;
mod generation;
mod vitals;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::serve::ListenerExt;
use damage::Inspector;
use futures_util::StreamExt;
use futures_util::future::join_all;
use generation::{Generation, Lasting, Tasks};
use ratchetd_core::event::Timestamp;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::config::{Config, DaemonRole};
use crate::integrations;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake;
use crate::store::{Connection, Role, Store, Topic};

const GOODBYE_TIMEOUT: Duration = Duration::from_secs(2);
const CLOSING_CONNECTIONS: Duration = Duration::from_secs(3);
/// Room for a burst of webhooks. A connection that finds the queue full waits a second before trying again.
const BACKLOG: u32 = 4096;

pub struct Daemon {
    lasting: Arc<Lasting>,
    connection: Connection,
    current: watch::Sender<Generation>,
    /// The current generation's, and those of earlier ones that still have a step in flight.
    tasks: Vec<Tasks>,
    listeners: Shutdown,
    /// When the store was last repaired, and the same as of the current generation's start.
    repaired_at: watch::Receiver<Option<Timestamp>>,
    known_repair: Option<Timestamp>,
}

impl Daemon {
    pub async fn start(config: Arc<Config>, duty: DaemonRole) -> anyhow::Result<Self> {
        let settings = &config.settings;
        ensure!(
            duty == DaemonRole::All || settings.nats.url.is_some(),
            "daemons with different roles share one store; set nats.url, or leave --role out"
        );
        config.check_environment(duty)?;
        raise_open_file_limit();

        let connection = Connection::open(settings, Role::Daemon).await?;
        let listener = bind("listen", settings.listen)?;
        let admin_listener = settings
            .admin_listen
            .map(|address| bind("admin_listen", address))
            .transpose()?;
        let mut inspector = Inspector::new(settings, connection.store.clone());
        let known_repair = inspector.look_at_start().await;
        let (on_repair, repaired_at) = watch::channel(known_repair);
        let lasting = Arc::new(Lasting {
            id: settings.daemon_id(),
            duty,
            address: listener.local_addr()?,
            admin_address: admin_listener
                .as_ref()
                .map(TcpListener::local_addr)
                .transpose()?,
            store: connection.store.clone(),
            activity: Arc::default(),
            catalogue: Arc::default(),
            slots: Default::default(),
        });
        let tasks = Tasks::default();
        let generation = Generation::start(&lasting, config.clone(), &tasks)
            .await
            .inspect_err(|_| tasks.retire())?;
        let current = watch::Sender::new(generation);
        let daemon = Self {
            lasting,
            connection,
            current,
            tasks: vec![tasks],
            listeners: Shutdown::default(),
            repaired_at,
            known_repair,
        };
        daemon
            .listeners
            .spawn_until_stop(inspector.keep_looking(on_repair));
        daemon.answer_questions().await?;
        daemon.stop_exports_unless_wanted(&config).await;
        serve_http(
            listener,
            daemon.routes(|now| &now.routes),
            &daemon.listeners,
        );
        if let Some(listener) = admin_listener {
            serve_http(
                listener,
                daemon.routes(|now| &now.admin_routes),
                &daemon.listeners,
            );
            let lasting = daemon.lasting.clone();
            daemon
                .listeners
                .spawn_until_stop(async move { lasting.catalogue.keep_up(&lasting.store).await });
        }
        let (address, nats) = (daemon.address(), daemon.store().server_version());
        tracing::info!(%address, agents = config.agents.len(), nats, "listening");
        sd_notify::notify(false, &[sd_notify::NotifyState::Ready]).ok();
        Ok(daemon)
    }

    async fn answer_questions(&self) -> anyhow::Result<()> {
        let (current, activity) = (self.current.subscribe(), self.lasting.activity.clone());
        self.listeners.spawn_until_stop(
            self.store()
                .daemons()
                .answer_roll_calls(move || current.borrow().vitals.beat())
                .await?,
        );
        let mut questions = self.store().daemons().queries(Topic::PassedOver).await?;
        self.listeners.spawn_until_stop(async move {
            while let Some(question) = questions.next().await {
                question.answer(&activity.passed_over()).await;
            }
        });
        Ok(())
    }

    async fn stop_exports_unless_wanted(&self, config: &Config) {
        if config.settings.telemetry.describe().is_empty() {
            self.store().run_index().remove_export_queue().await;
        }
    }

    /// Those of whichever generation is current when a request comes.
    fn routes(&self, choose: fn(&Generation) -> &Router) -> Router {
        let current = self.current.subscribe();
        Router::new().fallback(move |request: axum::extract::Request| {
            choose(&current.borrow()).clone().oneshot(request)
        })
    }

    pub fn id(&self) -> &str {
        &self.lasting.id
    }

    pub fn address(&self) -> SocketAddr {
        self.lasting.address
    }

    pub fn store(&self) -> &Store {
        &self.connection.store
    }

    /// If the new settings cannot be used, the old ones stay, and an incident is open until a reload works.
    pub async fn reload(&mut self, read: anyhow::Result<Arc<Config>>) -> anyhow::Result<()> {
        let result = async { self.switch_to(read?).await }.await;
        match &result {
            Ok(()) => {
                self.lasting.activity.clear("reload");
                tracing::info!("reloaded");
            }
            Err(error) => self
                .lasting
                .activity
                .warn("reload", format!("the old settings are kept: {error:#}")),
        }
        result
    }

    /// Returns when the store has been repaired beneath the current generation.
    pub async fn until_repaired(&mut self) {
        while self.repaired_at.changed().await.is_ok() {
            if *self.repaired_at.borrow() != self.known_repair {
                return;
            }
        }
        std::future::pending().await
    }

    /// A new generation stores its harnesses again, fires what its schedules owe, and searches for missed events.
    pub async fn start_afresh(&mut self) {
        let repaired_at = *self.repaired_at.borrow();
        let config = self.current.borrow().vitals.config.clone();
        match self.switch_to(config).await {
            Ok(()) => self.known_repair = repaired_at,
            Err(error) => tracing::warn!("cannot start afresh after a repair yet: {error:#}"),
        }
    }

    async fn switch_to(&mut self, config: Arc<Config>) -> anyhow::Result<()> {
        let old = self.current.borrow().vitals.config.clone();
        if let Some(key) = config.change_that_needs_restart(&old) {
            anyhow::bail!("`{key}` has changed, which takes a restart; restart, or change it back");
        }
        config.check_environment(self.lasting.duty)?;
        if self.lasting.duty.runs_intake() {
            for integration in integrations::ALL {
                integration.check_before_reload(&config.settings).await?;
            }
            let added = config
                .agents
                .values()
                .filter(|agent| !old.agents.contains_key(&agent.name));
            for agent in added {
                let places = integrations::ALL
                    .iter()
                    .flat_map(|integration| integration.places(&agent.on));
                intake::restart_bookmarks(self.store(), &agent.name, places.collect()).await?;
            }
        }
        let tasks = Tasks::default();
        self.current.send_replace(
            Generation::start(&self.lasting, config.clone(), &tasks)
                .await
                .inspect_err(|_| tasks.retire())?,
        );
        self.tasks.iter().for_each(Tasks::retire);
        self.tasks.retain(|old| !old.are_over());
        self.tasks.push(tasks);
        self.stop_exports_unless_wanted(&config).await;
        Ok(())
    }

    /// Hands every run back at its next step. Steps in flight get `worker.drain`, or until `impatience`.
    pub async fn stop(self, impatience: impl Future<Output = ()>) {
        self.tasks.iter().for_each(|tasks| tasks.work.stop.cancel());
        tokio::time::timeout(
            GOODBYE_TIMEOUT,
            self.store().incidents().forget_daemon(self.id()),
        )
        .await
        .ok();
        let (drain, time_is_up) = (
            self.current.borrow().vitals.config.settings.worker.drain,
            CancellationToken::new(),
        );
        let clock = async {
            tokio::time::timeout(drain, impatience).await.ok();
            time_is_up.cancel();
            std::future::pending().await
        };
        tokio::select! {
            _ = join_all(self.tasks.iter().map(|tasks| tasks.work.drain(time_is_up.cancelled()))) => {}
            () = clock => {}
        }
        let edges = self
            .tasks
            .iter()
            .map(|tasks| &tasks.edges)
            .chain([&self.listeners]);
        join_all(edges.map(|edge| edge.drain(tokio::time::sleep(CLOSING_CONNECTIONS)))).await;
        self.connection.close().await;
    }
}

/// Each run in flight holds a connection to its model, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .ok();
}

fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| {
        format!("cannot listen on {address}; stop what is using it, or change `{key}`")
    })
}

fn serve_http(listener: TcpListener, routes: Router, shutdown: &Shutdown) {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    shutdown.tasks.spawn(
        axum::serve(listener, routes)
            .with_graceful_shutdown(shutdown.stop.clone().cancelled_owned())
            .into_future(),
    );
}
