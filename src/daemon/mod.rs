//! Wires the parts together, and takes them down in an order that loses nothing.

mod vitals;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use vitals::Vitals;

use crate::activity::Activity;
use crate::config::{Config, Duty};
use crate::intake::Intake;
use crate::model::Models;
use crate::outbox::Outbox;
use crate::services::Services;
use crate::shutdown::Shutdown;
use crate::store::{Connection, Role, Store};
use crate::watchdog::Watchdog;
use crate::worker::Worker;

const GOODBYE_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
const FIRST_SWEEP: Duration = Duration::from_secs(60);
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
    id: String,
}

impl Daemon {
    pub async fn start(config: Arc<Config>, duty: Duty) -> anyhow::Result<Self> {
        let (settings, work, edges) = (&config.settings, Shutdown::default(), Shutdown::default());
        ensure!(
            duty == Duty::All || settings.nats.url.is_some(),
            "daemons with different roles share one store; set nats.url, or leave --role out"
        );
        config.check_environment(duty)?;
        let (redactor, activity) = (Arc::new(config.redactor()), Arc::new(Activity::default()));
        let (services, models) =
            (Arc::new(Services::new(settings)?), Models::new(settings, |_| duty.works())?);
        raise_open_file_limit();

        let connection = Connection::open(settings, Role::Daemon).await?;
        let store = &connection.store;
        let listener = bind("listen", settings.listen)?;
        let admin_listener =
            settings.admin_listen.map(|address| bind("admin_listen", address)).transpose()?;
        let address = listener.local_addr()?;

        let intake = match duty.takes_in() {
            true => Intake::start(&config, store, &services, &activity, &edges).await?,
            false => Intake::default(),
        };
        let (hooks, host) = (intake.routes(), rustix::system::uname());
        let id = format!("{}:{}", host.nodename().to_string_lossy(), settings.data_dir.display());
        let vitals = Arc::new(Vitals {
            id: id.clone(),
            address,
            duty,
            config: config.clone(),
            store: store.clone(),
            intake,
            activity: activity.clone(),
            stopping: work.stop.clone(),
            redactor: redactor.clone(),
        });
        let heart = vitals.clone();
        edges.spawn_until_stop(store.announce(move || heart.beat()).await?);
        work.spawn_until_stop(
            Watchdog::new(config.clone(), store.clone(), services.clone(), id.clone())?.watch(),
        );
        let agents: Vec<_> = config.agents.values().collect();
        if duty.works() {
            work.spawn_until_stop(sweep_old_runs(config.clone(), store.clone(), activity.clone()));
            let worker = Worker::new(
                &config,
                &agents,
                store.clone(),
                services.clone(),
                work.clone(),
                models,
                activity,
            );
            worker.await?.serve_all().await?;
        }
        // In every role, or nobody would send the alert that the workers have gone.
        Outbox::start(settings, store.clone(), services, redactor, &edges).await?;

        serve_http(listener, hooks.merge(vitals.routes()), &edges);
        if let Some(listener) = admin_listener {
            serve_http(listener, vitals.routes(), &edges);
        }
        tracing::info!(%address, agents = agents.len(), nats = store.server_version(), "listening");
        sd_notify::notify(false, &[sd_notify::NotifyState::Ready]).ok();
        Ok(Self { id, address, drain: settings.worker.drain, connection, work, edges })
    }

    pub fn store(&self) -> &Store {
        &self.connection.store
    }

    /// Hands every run back at its next step. Steps in flight get `worker.drain`, or until `impatience`.
    pub async fn stop(self, impatience: impl Future<Output = ()>) {
        self.work.stop.cancel();
        tokio::time::timeout(GOODBYE_TIMEOUT, self.store().say_goodbye(&self.id)).await.ok();
        self.work.drain(async { tokio::time::timeout(self.drain, impatience).await.unwrap_or(()) }).await;
        self.edges.drain(tokio::time::sleep(CLOSING_CONNECTIONS)).await;
        self.connection.close().await;
    }
}

async fn sweep_old_runs(config: Arc<Config>, store: Store, activity: Arc<Activity>) {
    let retention = &config.settings.retention;
    let interval = (retention.runs / 4).min(LONGEST_BETWEEN_SWEEPS);
    tokio::time::sleep(interval.min(FIRST_SWEEP)).await;
    loop {
        match store.sweep(retention).await {
            Ok(()) => activity.clear("retention"),
            Err(error) => activity.warn("retention", format!("old runs cannot be removed: {error}")),
        }
        tokio::time::sleep(interval).await;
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
