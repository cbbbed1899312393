//! An error as the API answers with it: a status, and `{"error": …}`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::runtime::ops::Missing;
use crate::store;

pub struct Failure(StatusCode, String);

impl Failure {
    pub fn new(status: StatusCode, why: impl ToString) -> Self {
        Self(status, why.to_string())
    }

    pub fn no_action(action: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            format!("there is no action {action:?}; /api/openapi.json lists them"),
        )
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match () {
            () if error.is::<Missing>() => StatusCode::NOT_FOUND,
            () if error.is::<store::Error>() => StatusCode::SERVICE_UNAVAILABLE,
            () => StatusCode::BAD_REQUEST,
        };
        Self(status, format!("{error:#}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
