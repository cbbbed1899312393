//! Parses Markdown for the dashboard, which builds its elements from the trees.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::{HeaderMap, StatusCode};
use ratchetd_core::markdown::tree;
use serde::Deserialize;
use serde_json::json;

use super::error::ApiError;
use super::{AdminState, ApiResult, auth};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Texts {
    texts: Vec<String>,
}

/// This is a `POST` only because the texts are long. It reads and changes nothing, so a read-only token may use it.
pub async fn parse(
    State(admin): AdminState,
    headers: HeaderMap,
    body: Result<Json<Texts>, JsonRejection>,
) -> ApiResult {
    if auth::access(&admin, &headers).await?.is_none() {
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "sign in first"));
    }
    let Json(Texts { texts }) =
        body.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;
    let parse_all = move || {
        let trees: Vec<_> = texts.iter().map(|text| tree(text)).collect();
        json!({ "trees": trees })
    };
    Ok(Json(tokio::task::spawn_blocking(parse_all).await?))
}
