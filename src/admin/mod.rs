//! What `admin_listen` serves: the dashboard, its API and the metrics.

mod api;
mod audit;
mod auth;
mod backtests;
mod cache;
mod error;
mod ignored;
mod improvement;
mod markdown;
mod metrics;
mod overview;
mod parameters;
mod run_parts;
mod sessions;
pub mod telemetry;
mod tokens;

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
pub use cache::RunCache;
use error::ApiError;
use include_dir::{Dir, include_dir};
use ratchetd_core::redact::Redactor;
use serde_json::Value;
pub use tokens::{Token, Tokens};

use crate::config::Config;
use crate::runtime::activity::Activity;
use crate::store::Store;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/admin/assets");

const SECURITY_HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

type AdminState = State<Arc<Admin>>;
type ApiResult = Result<Json<Value>, ApiError>;

pub struct Admin {
    pub config: Arc<Config>,
    pub store: Store,
    pub redactor: Arc<Redactor>,
    pub activity: Arc<Activity>,
    pub run_cache: Arc<RunCache>,
    pub tokens: Tokens,
}

impl Admin {
    pub fn routes(self) -> Router {
        let admin = Arc::new(self);
        Router::new()
            .nest("/api", api::routes())
            .route("/metrics", get(metrics::page))
            // This guards the routes above it, and keeps a read-only token from all but their safe methods.
            .route_layer(from_fn_with_state(admin.clone(), auth::require_token))
            .route("/", get(sessions::front_page))
            .route("/markdown", post(markdown::parse))
            .route("/login", post(sessions::sign_in))
            .route("/logout", post(sessions::sign_out))
            .route(
                "/assets/{name}",
                get(async |Path(name): Path<String>| asset(&name)),
            )
            .layer(from_fn(finish_actions))
            .layer(from_fn(auth::refuse_other_sites))
            .layer(map_response(add_security_headers))
            .with_state(admin)
    }
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for (name, value) in SECURITY_HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Runs each action in a task of its own.
///
/// The server drops a handler when its client goes away, which would leave an action half done.
async fn finish_actions(request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    tokio::spawn(next.run(request))
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn asset(name: &str) -> Response {
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match ASSETS.get_file(name) {
        Some(file) => ([(header::CONTENT_TYPE, content_type)], file.contents()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
