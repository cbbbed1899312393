//! Connects to a host for a command, through the machine's own proxy if it has one.

use std::io;
use std::sync::LazyLock;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ratchetd_core::harness::HostRule;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use super::head;
use crate::net::{self, guard};

/// The proxy settings in `https_proxy`, `http_proxy` and `no_proxy`.
static MACHINE_PROXY: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub fn has_machine_proxy() -> bool {
    ["https_proxy", "HTTPS_PROXY", "http_proxy"]
        .iter()
        .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// Connects to the host of `url`. If `is_guarded`, a private address is refused unless it is `listed`.
pub async fn connect(
    url: &Url,
    listed: &[HostRule],
    is_guarded: bool,
) -> Result<TcpStream, guard::Error> {
    let host = url.host_str().unwrap_or_default();
    let target = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let addresses = if is_guarded {
        Some(guard::resolve(url, listed).await)
    } else {
        None
    };
    let connected = match (addresses, machine_proxy_for(url)) {
        (Some(Err(refused @ guard::Error::Refused(_))), _) => return Err(refused),
        // Behind a proxy, public names often have no address on this machine.
        (_, Some(proxy)) => tunnel(&proxy, &target).await,
        (Some(addresses), None) => TcpStream::connect(addresses?.as_slice()).await,
        (None, None) => TcpStream::connect(&target).await,
    };
    connected.map_err(|error| guard::Error::Failed(format!("cannot connect: {error}")))
}

fn machine_proxy_for(url: &Url) -> Option<Intercept> {
    if net::is_loopback(url) {
        return None;
    }
    MACHINE_PROXY.intercept(&url.origin().ascii_serialization().parse().ok()?)
}

async fn tunnel(proxy: &Intercept, target: &str) -> io::Result<TcpStream> {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(80);
    let mut server = TcpStream::connect(format!("{host}:{port}")).await?;
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some(credentials) = proxy.basic_auth().and_then(|value| value.to_str().ok()) {
        request += &format!("Proxy-Authorization: {credentials}\r\n");
    }
    server
        .write_all(format!("{request}\r\n").as_bytes())
        .await?;
    // The response is read one byte at a time, so that none of the tunnel's own bytes are consumed.
    let response = head::read_head_text(BufReader::with_capacity(1, &mut server)).await?;
    let response = response.unwrap_or_default();
    match response.split_whitespace().nth(1) {
        Some("200") => Ok(server),
        status => Err(io::Error::other(format!(
            "this machine's proxy answered {}",
            status.unwrap_or("nothing")
        ))),
    }
}
