//! The HTTP proxy through which a command reaches the hosts that it was granted, and no others.
//!
//! A client follows a redirect by asking again, so each one is checked too.

use std::io;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::{Position, Url};

use crate::config::HostRule;
use crate::net::guard;

const LONGEST_HEAD: u64 = 32 << 10;
const MOST_CONNECTIONS: usize = 128;

/// Serves until dropped, and its connections end with it.
pub async fn serve(listener: std::net::TcpListener, hosts: &[HostRule]) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, mut open) = (TcpListener::from_std(listener)?, FuturesUnordered::new());
    loop {
        tokio::select! {
            accepted = listener.accept(), if open.len() < MOST_CONNECTIONS => open.push(relay(accepted?.0, hosts)),
            Some(_) = open.next() => {}
        }
    }
}

async fn relay(client: TcpStream, hosts: &[HostRule]) -> io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    let mut limited = (&mut client).take(LONGEST_HEAD);
    while !head.ends_with("\r\n\r\n") {
        if limited.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let mut lines = head.trim_end().lines();
    let [method, target, version] = lines
        .next()
        .unwrap_or_default()
        .split(' ')
        .collect::<Vec<_>>()
        .try_into()
        .unwrap_or_default();
    let is_tunnel = method == "CONNECT";
    let url = Url::parse(&if is_tunnel {
        format!("https://{target}")
    } else {
        target.to_owned()
    });
    let (url, mut server) = match connect(
        url.ok().filter(|url| is_tunnel || url.scheme() == "http"),
        hosts,
    )
    .await
    {
        Ok(connected) => connected,
        Err(why) => {
            let refusal = format!(
                "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{why}",
                why.len()
            );
            return client.write_all(refusal.as_bytes()).await;
        }
    };
    if is_tunnel {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        // One request to a connection, since the next might be for another host.
        let is_ours = |line: &&str| {
            ["connection:", "proxy-", "host:"]
                .iter()
                .any(|name| line.to_lowercase().starts_with(name))
        };
        let headers: String = lines
            .filter(|line| !is_ours(line))
            .flat_map(|line| [line, "\r\n"])
            .collect();
        let (host, path) = (
            &url[Position::BeforeHost..Position::AfterPort],
            &url[Position::BeforePath..Position::AfterQuery],
        );
        server
            .write_all(
                format!("{method} {path} {version}\r\nHost: {host}\r\n{headers}Connection: close\r\n\r\n")
                    .as_bytes(),
            )
            .await?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}

async fn connect(url: Option<Url>, hosts: &[HostRule]) -> Result<(Url, TcpStream), String> {
    let url = url.ok_or("this is a proxy; ask it for an http:// URL, or for a tunnel")?;
    if !hosts.iter().any(|rule| rule.names(&url)) {
        return Err(format!(
            "{} is not among this agent's hosts",
            &url[Position::BeforeHost..Position::AfterPort]
        ));
    }
    let addresses = guard::resolve(&url, hosts)
        .await
        .map_err(|refusal| refusal.to_string())?;
    let server = TcpStream::connect(addresses.as_slice())
        .await
        .map_err(|error| format!("cannot connect: {error}"))?;
    Ok((url, server))
}
