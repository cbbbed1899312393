//! Acts as the target server on a connection to the proxy, and hands each request to the package gateway.

use std::convert::Infallible;
use std::io::{self, Cursor};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use super::authority::CertificateAuthority;
use super::head::{RequestHead, TUNNEL_ESTABLISHED};
use crate::sandbox::packages::Gateway;

/// The first byte of a TLS handshake.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Interceptor<'a> {
    pub gateway: &'a Gateway<'a>,
    pub authority: &'a CertificateAuthority,
    /// Whether the command may make any request of this host, and not only one for a package.
    pub may_reach_host: bool,
}

impl Interceptor<'_> {
    pub async fn serve(
        &self,
        mut client: BufReader<TcpStream>,
        head: RequestHead,
    ) -> io::Result<()> {
        if !head.is_tunnel() {
            let (reader, writer) = tokio::io::split(client);
            let replayed = tokio::io::join(Cursor::new(head.text).chain(reader), writer);
            // The next request on this connection might be for another host, which has another route.
            return self.serve_http(replayed, &head.url, false).await;
        }
        client.write_all(TUNNEL_ESTABLISHED).await?;
        let host = head.url.host_str().unwrap_or_default();
        if client.fill_buf().await?.first() == Some(&TLS_HANDSHAKE) {
            let acceptor = self
                .authority
                .acceptor(host)
                .await
                .map_err(io::Error::other)?;
            return self
                .serve_http(acceptor.accept(client).await?, &head.url, true)
                .await;
        }
        // Some clients ask for a tunnel to a plain HTTP server too.
        let port = head.url.port_or_known_default().unwrap_or_default();
        let origin = Url::parse(&format!("http://{host}:{port}")).map_err(io::Error::other)?;
        self.serve_http(client, &origin, true).await
    }

    async fn serve_http(
        &self,
        client: impl AsyncRead + AsyncWrite + Unpin,
        origin: &Url,
        keep_alive: bool,
    ) -> io::Result<()> {
        let service = service_fn(|request: Request<Incoming>| {
            let mut url = origin.clone();
            url.set_path(request.uri().path());
            url.set_query(None);
            url.set_fragment(None);
            url.set_username("").ok();
            url.set_password(None).ok();
            let response = self.gateway.answer(url, request, self.may_reach_host);
            async move { Ok::<_, Infallible>(response.await) }
        });
        http1::Builder::new()
            .keep_alive(keep_alive)
            .serve_connection(TokioIo::new(client), service)
            .await
            .map_err(io::Error::other)
    }
}
