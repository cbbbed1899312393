//! The daemon's own requests to an index.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use hyper::Request;
use hyper::body::Incoming;
use moka::future::Cache;
use reqwest::header::{self, HeaderMap};
use reqwest::{Certificate, Client, StatusCode};
use url::{Origin, Url};

use super::mirrors::extra_certificates;
use super::{Failure, Index};
use crate::net::{self, guard};
use crate::sandbox::traffic::host_of;

const MOST_REDIRECTS: usize = 5;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const LARGEST_PAGE: usize = 256 << 20;
const PASSED_BACK: [header::HeaderName; 5] = [
    header::CONTENT_TYPE,
    header::CONTENT_LENGTH,
    header::CACHE_CONTROL,
    header::ETAG,
    header::LAST_MODIFIED,
];

pub struct Upstream {
    clients: Cache<(Origin, bool), Client>,
}

/// A good answer, whose body has not been read.
pub struct Download(reqwest::Response);

/// A good answer, read whole.
pub struct Page {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub body: Bytes,
    headers: HeaderMap,
}

fn unreachable(url: &Url, why: impl std::fmt::Display) -> Failure {
    Failure::Unreachable(format!("a download from {}: {why}", host_of(url)))
}

impl Upstream {
    pub fn new() -> Self {
        Self {
            clients: Cache::builder()
                .max_capacity(100)
                .time_to_live(super::REMEMBERED_FOR)
                .build(),
        }
    }

    /// `url` is on `index`, or is one that it linked to. The token goes only to the index's own origin.
    pub async fn get(
        &self,
        index: &Index,
        mut url: Url,
        accept: &'static str,
    ) -> Result<Download, Failure> {
        for _ in 0..=MOST_REDIRECTS {
            let is_at_index = url.origin() == index.url.origin();
            let is_trusted = index.may_be_private && (is_at_index || is_private(&index.url).await);
            let mut request = self.client(&url, is_trusted).await?.get(url.clone());
            request = request.header(header::ACCEPT, accept);
            if let Some(token) = index.authorization.as_ref().filter(|_| is_at_index) {
                let value = net::secret_header("", token).map_err(|why| unreachable(&url, why))?;
                request = request.header(header::AUTHORIZATION, value);
            }
            let response = request.send().await;
            let response =
                response.map_err(|error| unreachable(&url, net::unreachable("it", error)))?;
            url = match response.status() {
                StatusCode::OK => return Ok(Download(response)),
                StatusCode::NOT_FOUND | StatusCode::GONE => return Err(Failure::Missing),
                status => redirect(&response)
                    .ok_or_else(|| unreachable(&url, format!("it answered {status}")))?,
            };
        }
        Err(unreachable(&url, "it redirects too often"))
    }

    /// Unless it `is_trusted`, it connects only to the public addresses that were found when it was made.
    async fn client(&self, url: &Url, is_trusted: bool) -> Result<Client, Failure> {
        let build = async {
            let certificates = extra_certificates().iter();
            let mut builder = net::builder(url)
                .tls_certs_merge(certificates.flat_map(|it| Certificate::from_der(it)))
                .read_timeout(LONGEST_SILENCE);
            if !is_trusted {
                let host = url.host_str().unwrap_or_default();
                builder = match guard::resolve(url, &[]).await {
                    Ok(addresses) => builder.resolve_to_addrs(host, &addresses),
                    Err(guard::Error::Refused(_)) => {
                        return Err(
                            "its address is private, and it is no index of this machine's"
                                .to_owned(),
                        );
                    }
                    // Only the machine's proxy can reach it, if there is one.
                    Err(guard::Error::Failed(_)) => builder.resolve_to_addrs(host, &[]),
                };
            }
            builder.build().map_err(|error| error.to_string())
        };
        let client = self.clients.try_get_with((url.origin(), is_trusted), build);
        client.await.map_err(|why| unreachable(url, why))
    }

    /// Passes a request on as it is, with no token of ours. Only for the host of an index of the machine's.
    pub async fn forward(&self, url: Url, request: Request<Incoming>) -> Result<Response, Failure> {
        let (mut head, body) = request.into_parts();
        for name in [
            header::HOST,
            header::PROXY_AUTHORIZATION,
            header::CONNECTION,
        ] {
            head.headers.remove(name);
        }
        let request = self
            .client(&url, true)
            .await?
            .request(head.method, url.clone());
        let request = request
            .headers(head.headers)
            .body(reqwest::Body::wrap(body));
        let response = request.send().await;
        let response =
            response.map_err(|error| unreachable(&url, net::unreachable("it", error)))?;
        Ok(hyper::Response::from(response).map(Body::new))
    }
}

async fn is_private(url: &Url) -> bool {
    let resolved = guard::resolve(url, &[]).await;
    matches!(resolved, Err(guard::Error::Refused(_)))
}

fn redirect(response: &reqwest::Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

fn response(headers: &HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    for name in PASSED_BACK {
        if let Some(value) = headers.get(&name) {
            response.headers_mut().insert(name, value.clone());
        }
    }
    response
}

impl Download {
    pub fn stream(self) -> Response {
        let (head, body) = hyper::Response::from(self.0).into_parts();
        response(&head.headers, Body::new(body))
    }

    pub async fn read(self) -> Result<Page, Failure> {
        let url = self.0.url().clone();
        let whole = net::read_within("it", self.0, LARGEST_PAGE).await;
        let whole = whole.map_err(|why| unreachable(&url, why))?;
        Ok(Page {
            url,
            body: whole.body.into(),
            headers: whole.headers,
        })
    }
}

impl Page {
    pub fn into_response(self) -> Response {
        response(&self.headers, self.body.into())
    }
}
