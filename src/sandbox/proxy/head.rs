//! Reads the request line and the headers of the first request on a connection to the proxy.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use url::{Position, Url};

const MAX_HEAD_BYTES: u64 = 32 << 10;
pub const TUNNEL_ESTABLISHED: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

pub struct RequestHead {
    /// The head exactly as the client sent it.
    pub text: String,
    method: String,
    /// The target. For a tunnel, this is an `https` URL with no path.
    pub url: Url,
}

/// Reads the head of a request or a response, up to the empty line. Returns `None` if it is cut short or too long.
pub async fn read_head_text(peer: impl AsyncBufRead + Unpin) -> io::Result<Option<String>> {
    let mut text = String::new();
    let mut limited = peer.take(MAX_HEAD_BYTES);
    while !text.ends_with("\r\n\r\n") {
        if limited.read_line(&mut text).await? == 0 {
            return Ok(None);
        }
    }
    Ok(Some(text))
}

impl RequestHead {
    /// Returns `None` if the client did not send a proxy request.
    pub async fn read(client: impl AsyncBufRead + Unpin) -> io::Result<Option<Self>> {
        Ok(read_head_text(client).await?.and_then(Self::parse))
    }

    fn parse(text: String) -> Option<Self> {
        let mut words = text.split(' ');
        let method = words.next()?.to_owned();
        let target = words.next()?;
        let url = match method.as_str() {
            "CONNECT" => Url::parse(&format!("https://{target}")).ok()?,
            _ => Url::parse(target)
                .ok()
                .filter(|url| url.scheme() == "http")?,
        };
        Some(Self { text, method, url })
    }

    pub fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    /// Rewrites the head for the target server. It asks the server to close the connection after one response, because
    /// the next request might be for another host.
    pub fn to_origin_form(&self) -> String {
        let is_replaced = |line: &str| {
            let line = line.to_lowercase();
            ["connection:", "proxy-", "host:"]
                .iter()
                .any(|name| line.starts_with(name))
        };
        let headers: String = self
            .text
            .trim_end()
            .lines()
            .skip(1)
            .filter(|line| !is_replaced(line))
            .flat_map(|line| [line, "\r\n"])
            .collect();
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        let path = &self.url[Position::BeforePath..Position::AfterQuery];
        let first_line = self.text.lines().next().unwrap_or_default();
        let version = first_line.rsplit(' ').next().unwrap_or_default();
        let method = &self.method;
        format!("{method} {path} {version}\r\nHost: {host}\r\n{headers}Connection: close\r\n\r\n")
    }
}
