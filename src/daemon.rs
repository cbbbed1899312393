//! Wires the parts together, and takes them down in an order that loses nothing.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::intake::Intake;
use crate::model::Models;
use crate::outbox::Outbox;
use crate::redact::Redactor;
use crate::services::Services;
use crate::shutdown::Shutdown;
use crate::store::{Connection, Presence, Role, Store};
use crate::worker::Worker;

const PING_TIMEOUT: Duration = Duration::from_secs(2);
const CLOSING_CONNECTIONS: Duration = Duration::from_secs(3);
/// Room for a burst of webhooks. A connection that finds the queue full waits a second before trying again.
const BACKLOG: u32 = 4096;

pub struct Daemon {
    pub address: SocketAddr,
    connection: Connection,
    work: Shutdown,
    /// Webhooks are taken, and replies sent, for as long as runs are being handed back.
    edges: Shutdown,
    drain: Duration,
}

impl Daemon {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        config.check_environment()?;
        let (config, work, edges) = (Arc::new(config), Shutdown::default(), Shutdown::default());
        let (settings, redactor) = (&config.settings, Arc::new(config.redactor()));
        let (services, models) = (Arc::new(Services::new(settings)?), Models::new(settings, |_| true)?);
        raise_open_file_limit();

        let connection = Connection::open(settings, Role::Daemon).await?;
        let store = &connection.store;
        let listener = bind("listen", settings.listen)?;
        let admin_listener =
            settings.admin_listen.map(|address| bind("admin_listen", address)).transpose()?;
        let address = listener.local_addr()?;

        let intake = Intake::start(&config, store, &services, &edges).await?;
        let hooks = intake.routes();
        let health = Arc::new(Health {
            store: store.clone(),
            intake,
            stopping: work.stop.clone(),
            redactor: redactor.clone(),
        });
        let (described, agent_names) = (health.clone(), config.agents.keys().cloned().collect::<Vec<_>>());
        let roll_call = store.announce(move || Presence {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            listen: address.to_string(),
            agents: agent_names.clone(),
            problems: described.problems(),
        });
        edges.spawn_until_stop(roll_call.await?);

        let agents: Vec<_> = config.agents.values().collect();
        let worker =
            Worker::new(&config, &agents, store.clone(), services.clone(), work.clone(), models).await?;
        worker.serve_all().await?;
        Outbox::new(settings, store.clone(), services, redactor).serve(&edges);

        serve_http(listener, hooks.merge(health.routes()), &edges);
        if let Some(listener) = admin_listener {
            serve_http(listener, health.routes(), &edges);
        }
        tracing::info!(%address, agents = agents.len(), nats = store.server_version(), "listening");
        Ok(Self { address, drain: settings.worker.drain, connection, work, edges })
    }

    pub fn store(&self) -> &Store {
        &self.connection.store
    }

    /// Hands every run back at its next step. Steps in flight get `worker.drain`, or until `impatience`.
    pub async fn stop(self, impatience: impl Future<Output = ()>) {
        self.work.drain(async { tokio::time::timeout(self.drain, impatience).await.unwrap_or(()) }).await;
        self.edges.drain(tokio::time::sleep(CLOSING_CONNECTIONS)).await;
        self.connection.close().await;
    }
}

/// Each run in flight holds a connection to its model, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}

fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address}; stop what is using it, or change `{key}`"))
}

fn serve_http(listener: TcpListener, routes: Router, shutdown: &Shutdown) {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    shutdown.tasks.spawn(
        axum::serve(listener, routes)
            .with_graceful_shutdown(shutdown.stop.clone().cancelled_owned())
            .into_future(),
    );
}

struct Health {
    store: Store,
    intake: Intake,
    stopping: CancellationToken,
    redactor: Arc<Redactor>,
}

impl Health {
    fn routes(self: &Arc<Self>) -> Router {
        let health = self.clone();
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(async move || health.readiness().await))
    }

    fn problems(&self) -> Vec<String> {
        let stopping = self.stopping.is_cancelled().then(|| "the daemon is stopping".to_owned());
        self.intake.problems().iter().map(|problem| self.redactor.redact(problem)).chain(stopping).collect()
    }

    async fn readiness(&self) -> (StatusCode, String) {
        let mut problems = self.problems();
        if !self.store.is_connected()
            || !matches!(tokio::time::timeout(PING_TIMEOUT, self.store.ping()).await, Ok(Ok(())))
        {
            problems.push("the store is not answering".to_owned());
        }
        match problems.is_empty() {
            true => (StatusCode::OK, "ready\n".to_owned()),
            false => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
        }
    }
}
