//! The stand-in GitHub's routes for the pull request that the `docs` agent opens, and for a maintainer's review of it.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, patch, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::fixtures::{REVIEW_COMMENT, REVIEW_SUMMARY};
use super::stand_ins::{REVIEWED_LINE, StandIns, without_marker};

const REVIEW_ID: u64 = 2001;

pub fn review() -> Value {
    json!({
        "id": REVIEW_ID,
        "state": "CHANGES_REQUESTED",
        "body": REVIEW_SUMMARY,
        "user": { "login": "maintainer", "type": "User" },
    })
}

pub fn routes() -> Router<Arc<StandIns>> {
    let line_comment = json!({
        "id": 3001,
        "pull_request_review_id": REVIEW_ID,
        "path": "docs/install.md",
        "line": 5,
        "body": REVIEW_COMMENT,
        "user": review()["user"],
    });
    let pull = async |State(stand_ins): State<Arc<StandIns>>| Json(stand_ins.opened_pull());
    let comment = Json(json!({ "id": 4001 }));
    Router::new()
        .route(
            "/collaborators/{login}/permission",
            get(Json(json!({ "permission": "write" }))),
        )
        .route("/issues/1", get(Json(json!({ "body": null }))))
        .route("/issues/1/reactions", post(Json(json!({}))))
        .route(
            "/issues/1/comments",
            get(Json(json!([]))).post(comment.clone()),
        )
        .route("/issues/comments/{id}", patch(comment))
        .route("/pulls/1", get(pull).patch(pull))
        .route("/pulls/1/reviews", get(Json(json!([review()]))))
        .route("/pulls/1/comments", get(Json(json!([line_comment]))))
        .route("/pulls/1/comments/{id}/replies", post(reply_on_line))
}

async fn reply_on_line(
    State(stand_ins): State<Arc<StandIns>>,
    Json(comment): Json<Value>,
) -> Json<Value> {
    stand_ins.record_post(REVIEWED_LINE, without_marker(&comment));
    Json(json!({}))
}
