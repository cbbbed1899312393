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

pub use authority::Authority;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use head::Head;
use intercept::Interceptor;
use ratchetd_core::harness::Unlisted;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
pub use upstream::has_machine_proxy;
use url::Url;

use super::packages::Gate;
use super::protocol::{self, ProxySockets};
use super::traffic::{host_of, locked};
use crate::net::{self, guard};

const MOST_CONNECTIONS: usize = 256;

/// One command's.
pub struct Proxy<'a> {
    pub unlisted: Unlisted,
    pub may_download_packages: bool,
    pub gate: Gate<'a>,
    pub authority: &'a Authority,
}

type Helper = Arc<Mutex<UnixStream>>;

enum Route {
    /// The command talks to this server as it likes.
    Relay(TcpStream),
    /// The daemon reads each request, and answers those that are for a package.
    Packages {
        may_reach_host: bool,
    },
    Refuse(String),
}

impl Proxy<'_> {
    /// Serves until dropped, and its connections end with it.
    pub async fn serve(&self, sockets: ProxySockets) -> io::Result<()> {
        sockets.listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(sockets.listener)?;
        let helper = Arc::new(Mutex::new(sockets.helper));
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if open.len() < MOST_CONNECTIONS => {
                    open.push(self.attend(accepted?.0, &helper));
                }
                Some(_) = open.next() => {}
            }
        }
    }

    async fn attend(&self, client: TcpStream, helper: &Helper) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        let Some(head) = Head::read(&mut client).await? else {
            let why = "this is a proxy; ask it for an http:// URL, or for a tunnel";
            return refuse(client, why).await;
        };
        match self.route(&head.url, helper).await {
            Route::Relay(mut server) => {
                if head.is_tunnel() {
                    client.write_all(head::TUNNEL_IS_OPEN).await?;
                } else {
                    server.write_all(head.for_server().as_bytes()).await?;
                }
                tokio::io::copy_bidirectional(&mut client, &mut server).await?;
                Ok(())
            }
            Route::Packages { may_reach_host } => {
                let interceptor = Interceptor {
                    gate: &self.gate,
                    authority: self.authority,
                    may_reach_host,
                };
                interceptor.serve(client, head).await
            }
            Route::Refuse(why) => {
                self.gate.traffic.note_refusal(why.clone());
                refuse(client, &format!("ratchetd refused {why}")).await
            }
        }
    }

    /// No name is looked up unless the command may reach it, since a look-up carries data too.
    async fn route(&self, url: &Url, helper: &Helper) -> Route {
        let is_listed = self.gate.hosts.iter().any(|rule| rule.names(url));
        let may_reach_host = is_listed || self.unlisted != Unlisted::Refused;
        if self.gate.has_token_for(url) && (may_reach_host || self.may_download_packages) {
            return Route::Packages { may_reach_host };
        }
        let mut refusal = format!("{}, which is not among this agent's hosts", host_of(url));
        if may_reach_host {
            let is_guarded = self.unlisted != Unlisted::Any && !self.gate.has_index_at(url);
            match upstream::connect(url, self.gate.hosts, is_guarded).await {
                Ok(server) => return Route::Relay(server),
                Err(guard::Error::Failed(why)) => {
                    return Route::Refuse(format!("{}: {why}", host_of(url)));
                }
                // It may hold a private mirror's files, or be one of the command's own servers.
                Err(private @ guard::Error::Refused(_)) => {
                    refusal = format!("{}: {private}", host_of(url));
                }
            }
        }
        if let Some(server) = own_server(url, helper).await {
            return Route::Relay(server);
        }
        match self.may_download_packages {
            true => Route::Packages {
                may_reach_host: false,
            },
            false => Route::Refuse(refusal),
        }
    }
}

/// A connection to the server that the command itself runs at `url`, as a test suite does.
async fn own_server(url: &Url, helper: &Helper) -> Option<TcpStream> {
    if !net::is_loopback(url) {
        return None;
    }
    let port = url.port_or_known_default()?;
    let helper = helper.clone();
    let ask = move || {
        let helper = locked(&helper);
        protocol::ask_for_connection(&helper, port).ok()?
    };
    let connection = tokio::task::spawn_blocking(ask).await.ok()??;
    connection.set_nonblocking(true).ok()?;
    TcpStream::from_std(connection).ok()
}

async fn refuse(mut client: BufReader<TcpStream>, why: &str) -> io::Result<()> {
    let refusal = format!(
        "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{why}",
        why.len()
    );
    client.write_all(refusal.as_bytes()).await
}
