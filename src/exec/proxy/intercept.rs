//! Plays the server on a connection to the proxy, and hands each request to the gate for packages.

use std::convert::Infallible;
use std::io::{self, Cursor};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, header};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::{Position, Url};

use super::Authority;
use super::head::{Head, TUNNEL_IS_OPEN};
use crate::exec::packages::{Asked, Gate};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

pub async fn serve(
    mut client: BufReader<TcpStream>,
    head: Head,
    gate: &Gate<'_>,
    authority: &Authority,
) -> io::Result<()> {
    if !head.is_tunnel() {
        let (reader, writer) = tokio::io::split(client);
        let replayed = tokio::io::join(Cursor::new(head.text).chain(reader), writer);
        // The next request on this connection might be for another host, which has another route.
        return answer(replayed, &head.url, false, gate).await;
    }
    client.write_all(TUNNEL_IS_OPEN).await?;
    let host = head.url.host_str().unwrap_or_default();
    if client.fill_buf().await?.first() == Some(&HANDSHAKE) {
        let acceptor = authority.acceptor(host).await.map_err(io::Error::other)?;
        return answer(acceptor.accept(client).await?, &head.url, true, gate).await;
    }
    // Some clients ask for a tunnel to a plain HTTP server too.
    let port = head.url.port_or_known_default().unwrap_or_default();
    let origin = Url::parse(&format!("http://{host}:{port}")).map_err(io::Error::other)?;
    answer(client, &origin, true, gate).await
}

async fn answer(
    client: impl AsyncRead + AsyncWrite + Unpin,
    origin: &Url,
    keep_alive: bool,
    gate: &Gate<'_>,
) -> io::Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        // The query, the credentials and every other header end here.
        let url = format!(
            "{}://{}{}",
            origin.scheme(),
            &origin[Position::BeforeHost..Position::AfterPort],
            request.uri().path()
        );
        let accept = request.headers().get(header::ACCEPT);
        let asked = Asked {
            is_read: request.method().is_safe(),
            url: url.parse().unwrap_or_else(|_| origin.clone()),
            accept: String::from_utf8_lossy(accept.map_or(&[], |it| it.as_bytes())).into_owned(),
        };
        async move { Ok::<_, Infallible>(gate.answer(&asked).await) }
    });
    http1::Builder::new()
        .keep_alive(keep_alive)
        .serve_connection(TokioIo::new(client), service)
        .await
        .map_err(io::Error::other)
}
