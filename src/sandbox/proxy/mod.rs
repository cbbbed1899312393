//! The HTTP proxy through which a command reaches its package indexes and the hosts that it was granted.
//!
//! A client follows a redirect by asking again, so each one is checked too.

mod authority;
mod head;
mod intercept;
mod upstream;

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

pub use authority::CertificateAuthority;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use head::RequestHead;
use intercept::Interceptor;
use ratchetd_core::harness::Unlisted;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
pub use upstream::has_machine_proxy;
use url::Url;

use super::lock;
use super::packages::Gateway;
use super::protocol::{self, ProxySockets};
use super::traffic::host_of;
use crate::net::{self, guard};

const MAX_CONNECTIONS: usize = 256;

/// The proxy of one command.
pub struct Proxy<'a> {
    /// Which hosts it passes besides those that the command was granted.
    pub unlisted: Unlisted,
    pub may_download_packages: bool,
    /// The port of the command's endpoint, for a client that sends even its requests for the loopback here.
    pub endpoint_port: Option<u16>,
    pub gateway: Gateway<'a>,
    pub authority: &'a CertificateAuthority,
}

type SupervisorSocket = Arc<Mutex<UnixStream>>;

enum Route {
    /// Bytes are copied to and from this server, unread.
    Relay(TcpStream),
    /// The daemon reads each request, and answers those that are for a package.
    Packages { may_reach_host: bool },

    /// The text completes the sentence "ratchetd refused …".
    Refuse(String),
}

impl Proxy<'_> {
    /// Serves until the future is dropped, which also closes its connections.
    pub async fn serve(&self, sockets: ProxySockets) -> io::Result<()> {
        sockets.listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(sockets.listener)?;
        let supervisor = Arc::new(Mutex::new(sockets.supervisor));
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    connections.push(self.serve_connection(accepted?.0, &supervisor));
                }
                Some(_) = connections.next() => {}
            }
        }
    }

    async fn serve_connection(
        &self,
        client: TcpStream,
        supervisor: &SupervisorSocket,
    ) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        let Some(head) = RequestHead::read(&mut client).await? else {
            let reason = "this is a proxy; ask it for an http:// URL, or for a tunnel";
            return refuse(client, reason).await;
        };
        match self.route(&head.url, supervisor).await {
            Route::Relay(mut server) => {
                if head.is_tunnel() {
                    client.write_all(head::TUNNEL_ESTABLISHED).await?;
                } else {
                    server.write_all(head.to_origin_form().as_bytes()).await?;
                }
                tokio::io::copy_bidirectional(&mut client, &mut server).await?;
                Ok(())
            }
            Route::Packages { may_reach_host } => {
                let interceptor = Interceptor {
                    gateway: &self.gateway,
                    authority: self.authority,
                    may_reach_host,
                };
                interceptor.serve(client, head).await
            }
            Route::Refuse(reason) => {
                self.gateway.traffic.note_refusal(reason.clone());
                refuse(client, &format!("ratchetd refused {reason}")).await
            }
        }
    }

    /// Decides what to do with a request for `url`.
    ///
    /// A name is resolved only if the command may reach it, because a DNS query can carry data out too.
    async fn route(&self, url: &Url, supervisor: &SupervisorSocket) -> Route {
        let is_for_endpoint = self.endpoint_port.is_some() && url.port() == self.endpoint_port;
        if is_for_endpoint && let Some(server) = connect_to_own_server(url, supervisor).await {
            return Route::Relay(server);
        }
        let is_listed = self.gateway.hosts.iter().any(|rule| rule.names(url));
        let is_granted = is_listed || self.unlisted != Unlisted::Refused;
        let may_reach_host = is_granted && !self.gateway.must_filter(url).await;
        if self.gateway.has_token_for(url) && (may_reach_host || self.may_download_packages) {
            return Route::Packages { may_reach_host };
        }
        let mut refusal = format!("{}, which is not among this agent's hosts", host_of(url));
        if may_reach_host {
            let is_guarded = self.unlisted != Unlisted::Any && !self.gateway.has_index_at(url);
            match upstream::connect(url, self.gateway.hosts, is_guarded).await {
                Ok(server) => return Route::Relay(server),
                Err(guard::Error::Failed(reason)) => {
                    return Route::Refuse(format!("{}: {reason}", host_of(url)));
                }
                // The private address may still hold a mirror's files, or be one of the command's own servers.
                Err(private @ guard::Error::Refused(_)) => {
                    refusal = format!("{}: {private}", host_of(url));
                }
            }
        }
        if let Some(server) = connect_to_own_server(url, supervisor).await {
            return Route::Relay(server);
        }
        if self.may_download_packages {
            Route::Packages {
                may_reach_host: false,
            }
        } else {
            Route::Refuse(refusal)
        }
    }
}

/// Connects to a server that the command itself runs at `url`, as test suites do.
async fn connect_to_own_server(url: &Url, supervisor: &SupervisorSocket) -> Option<TcpStream> {
    if !net::is_loopback(url) {
        return None;
    }
    let port = url.port_or_known_default()?;
    let supervisor = supervisor.clone();
    let ask = move || {
        let supervisor = lock(&supervisor);
        protocol::request_connection(&supervisor, port).ok()?
    };
    let connection = tokio::task::spawn_blocking(ask).await.ok()??;
    connection.set_nonblocking(true).ok()?;
    TcpStream::from_std(connection).ok()
}

async fn refuse(mut client: BufReader<TcpStream>, reason: &str) -> io::Result<()> {
    let refusal = format!(
        "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reason}",
        reason.len()
    );
    client.write_all(refusal.as_bytes()).await
}
