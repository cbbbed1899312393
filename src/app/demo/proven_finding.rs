//! The pull request that the `reviewer` agent reviews, and the stand-in GitHub's routes for it.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use ratchetd_core::text::join;
use serde_json::{Value, json};

use super::stand_ins::{StandIns, pull_request, without_marker};
use crate::net::json::{items, text};

pub const NUMBER: u64 = 43;
pub const PLACE: &str = "acme/widget#43";
pub const BRANCH: &str = "tidy-total";
pub const TASK: &str = "Is this safe to merge?";
/// The repository's own test still passes with this, since it has no negative number.
pub const CHANGE: [(&str, &str); 1] = [("total.sh", "#!/bin/sh\necho $((${1#-} + $2))\n")];
const PATCH: &str = "@@ -1,2 +1,2 @@\n #!/bin/sh\n-echo $(($1 + $2))\n+echo $((${1#-} + $2))";

pub fn routes() -> Router<Arc<StandIns>> {
    let path = |part: &str| format!("/repos/acme/widget/pulls/{NUMBER}{part}");
    let file = json!({ "filename": "total.sh", "status": "modified", "patch": PATCH });
    let nothing_yet = || get(Json(json!([])));
    Router::new()
        .route(&path(""), get(pull))
        .route(&path("/files"), get(Json(json!([file]))))
        .route(&path("/reviews"), nothing_yet().post(record))
        .route(
            &format!("/repos/acme/widget/issues/{NUMBER}/comments"),
            nothing_yet().post(record),
        )
}

async fn pull(State(stand_ins): State<Arc<StandIns>>) -> Json<Value> {
    let mut pull = pull_request("widget", NUMBER, &json!(BRANCH), &json!(false));
    pull["head"]["sha"] = json!(stand_ins.reviewed_head.get());
    Json(pull)
}

/// Records a review, or the comment of a run that could not make one.
async fn record(State(stand_ins): State<Arc<StandIns>>, Json(post): Json<Value>) -> Json<Value> {
    let lines = text(&post["body"]).lines();
    let summary = join(lines.filter(|line| !line.starts_with("<!--")), "\n");
    let mut shown = summary.trim_end().to_owned();
    for comment in items(&post["comments"]) {
        let path = text(&comment["path"]);
        let body = without_marker(comment);
        shown += &format!("\n\nOn {path}:{}:\n\n{body}", comment["line"]);
    }
    stand_ins.record_post(PLACE, &shown);
    Json(json!({}))
}
