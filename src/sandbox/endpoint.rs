//! An HTTP server in the daemon that one command reaches on its own loopback, with no proxy and no grant.
//!
//! The port is taken on the machine's loopback first, so that the command can be told its address. A command with a
//! network namespace cannot reach that listener, so its supervisor opens the same port inside and hands it over.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ratchetd_core::fault::Fault;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

const MAX_CONNECTIONS: usize = 128;
/// How long to wait when a connection cannot be accepted, as when the daemon has run out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A router, and the address at which one command finds it.
///
/// Without a network namespace, the machine's other programs can connect too. So the router must demand a token.
pub struct Endpoint {
    router: Router,
    /// The listener on the machine's loopback.
    listener: TcpListener,
    port: u16,
    was_reached: Arc<AtomicBool>,
}

/// Dropping this stops a server and closes its connections.
pub(super) type Server = AbortOnDropHandle<()>;

impl Endpoint {
    pub fn new(router: Router) -> Result<Self, Fault> {
        let open = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            io::Result::Ok(Self {
                router,
                port: listener.local_addr()?.port(),
                listener,
                was_reached: Arc::default(),
            })
        };
        open().map_err(|error| {
            Fault::transient(format!("cannot open a port on the loopback: {error}"))
        })
    }

    /// Returns the start of its URLs, such as `http://127.0.0.1:40123`.
    pub fn origin(&self) -> String {
        format!("http://{}:{}", Ipv4Addr::LOCALHOST, self.port)
    }

    pub(super) fn port(&self) -> u16 {
        self.port
    }

    /// Whether anything has connected to it.
    pub(super) fn was_reached(&self) -> bool {
        self.was_reached.load(Ordering::Relaxed)
    }

    /// Serves a command that shares the machine's network.
    pub(super) fn serve_on_machine(&self) -> io::Result<Server> {
        self.serve_on(self.listener.try_clone()?)
    }

    /// Serves in a task of its own, so that requests go on while the command's owner is busy with one of them.
    pub(super) fn serve_on(&self, listener: TcpListener) -> io::Result<Server> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let serve = accept_connections(listener, self.router.clone(), self.was_reached.clone());
        Ok(AbortOnDropHandle::new(tokio::spawn(serve)))
    }
}

async fn accept_connections(
    listener: tokio::net::TcpListener,
    router: Router,
    was_reached: Arc<AtomicBool>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((client, _)) => {
                    was_reached.store(true, Ordering::Relaxed);
                    connections.spawn(serve_connection(client, router.clone()));
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn serve_connection(client: TcpStream, router: Router) {
    // A stream's small events must not wait for each other.
    client.set_nodelay(true).ok();
    let service = service_fn(move |request| router.clone().oneshot(request));
    let served = http1::Builder::new().serve_connection(TokioIo::new(client), service);
    if let Err(error) = served.await {
        tracing::debug!(%error, "a command's connection to the daemon broke");
    }
}
