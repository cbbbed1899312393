//! Answers a request that matches no route, and notes it if it looks like a webhook with a wrong URL.

use axum::http::{Method, StatusCode};

use crate::runtime::activity::Activity;

const MAX_PATH_LEN: usize = 80;
const REASON: &str = "there is no hook at this path; correct the sender's URL, or configure the hook in ratchetd.toml and reload";

pub fn refuse(activity: &Activity, method: &Method, path: &str) -> (StatusCode, &'static str) {
    if method != Method::POST {
        return (StatusCode::NOT_FOUND, "");
    }
    activity.record_unknown_hook(printable(path), REASON);
    (StatusCode::NOT_FOUND, REASON)
}

/// Anyone can choose the path, so operators are shown only one that is short and plain.
fn printable(path: &str) -> &str {
    let is_plain = path
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    if is_plain && path.len() <= MAX_PATH_LEN {
        path
    } else {
        "a long or unusual path"
    }
}
