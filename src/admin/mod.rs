//! What `admin_listen` serves: the dashboard, its API and the metrics.

mod api;
mod auth;
mod catalogue;
mod failure;
mod improvement;
mod metrics;
mod parameters;
mod sessions;
pub mod telemetry;

use std::sync::Arc;

pub use auth::Token;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
pub use catalogue::Catalogue;
use include_dir::{Dir, include_dir};
use ratchetd_core::redact::Redactor;

use crate::config::Config;
use crate::runtime::activity::Activity;
use crate::store::Store;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/admin/assets");

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Admin {
    pub config: Arc<Config>,
    pub store: Store,
    pub redactor: Arc<Redactor>,
    pub activity: Arc<Activity>,
    pub catalogue: Arc<Catalogue>,
    pub token: Token,
}

impl Admin {
    pub fn routes(self) -> Router {
        let admin = Arc::new(self);
        Router::new()
            .nest("/api", api::routes())
            .route(
                "/metrics",
                get(async |State(admin): State<Arc<Self>>| metrics::page(&admin).await),
            )
            .route_layer(from_fn_with_state(admin.clone(), auth::require_token))
            .route("/", get(sessions::front_page))
            .route("/login", post(sessions::sign_in))
            .route("/logout", post(sessions::sign_out))
            .route(
                "/assets/{name}",
                get(async |Path(name): Path<String>| asset(&name)),
            )
            .layer(from_fn(finish_actions))
            .layer(from_fn(auth::refuse_other_sites))
            .layer(map_response(async |mut response: Response| {
                for (name, value) in HEADERS {
                    response
                        .headers_mut()
                        .insert(name, HeaderValue::from_static(value));
                }
                response
            }))
            .with_state(admin)
    }
}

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
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match ASSETS.get_file(name) {
        Some(file) => ([(header::CONTENT_TYPE, kind)], file.contents()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
