//! Opens the daemon's ports, and serves HTTP on them.

use std::net::SocketAddr;

use anyhow::Context;
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};

use crate::os::shutdown::Shutdown;

/// This leaves room for a burst of webhooks. A connection that finds the queue full waits a second to try again.
const BACKLOG: u32 = 4096;

/// Listens on `address`. An error names `setting`, which is where the address came from.
pub fn bind(setting: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    listen(address).with_context(|| {
        format!("cannot listen on {address}; stop what is using it, or change `{setting}`")
    })
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub fn serve(listener: TcpListener, routes: Router, shutdown: &Shutdown) {
    let listener = listener.tap_io(|connection| {
        connection.set_nodelay(true).ok();
    });
    let stopped = shutdown.stop.clone().cancelled_owned();
    let server = axum::serve(listener, routes).with_graceful_shutdown(stopped);
    shutdown.tasks.spawn(server.into_future());
}
