//! The reverse proxy through which the daemon reaches Gitea. It notes the comments and reviews that Gitea accepts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::{http_without_redirects, with};

/// Many sites are served under a path, so every test has one.
pub(super) const SUB_PATH: &str = "/forge";

pub(super) struct Proxy {
    server_url: String,
    client: reqwest::Client,
    untaken: Mutex<VecDeque<Value>>,
}

impl Proxy {
    pub(super) fn new(server_url: &str) -> Arc<Self> {
        Arc::new(Self {
            server_url: server_url.to_owned(),
            client: http_without_redirects(),
            untaken: Mutex::default(),
        })
    }

    pub(super) fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .fallback(Self::forward)
            .layer(DefaultBodyLimit::disable())
            .with_state(self.clone())
    }

    /// Each is the body of the daemon's request, with the `path` that it was posted to.
    pub(super) fn untaken(&self) -> MutexGuard<'_, VecDeque<Value>> {
        self.untaken.lock().unwrap()
    }

    async fn forward(
        State(this): State<Arc<Self>>,
        method: Method,
        uri: Uri,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Response {
        let uri = uri.to_string();
        let Some(target) = uri.strip_prefix(SUB_PATH) else {
            return StatusCode::NOT_FOUND.into_response();
        };
        // Bodies are passed on whole, in both directions.
        headers.remove(header::TRANSFER_ENCODING);
        let url = format!("{}{target}", this.server_url);
        let request = this.client.request(method.clone(), url).headers(headers);
        let Ok(response) = request.body(body.clone()).send().await else {
            return StatusCode::BAD_GATEWAY.into_response();
        };
        let status = response.status();
        let mut headers = response.headers().clone();
        headers.remove(header::TRANSFER_ENCODING);
        let Ok(content) = response.bytes().await else {
            return StatusCode::BAD_GATEWAY.into_response();
        };

        let is_message = target.ends_with("/comments") || target.ends_with("/reviews");
        if method == Method::POST && is_message && status.is_success() {
            let path = target.trim_start_matches("/api/v1/");
            let posted = serde_json::from_slice(&body).unwrap();
            let message = with(json!({ "path": path, "body": "" }), posted);
            this.untaken().push_back(message);
        }
        (status, headers, content).into_response()
    }
}
