//! What the fake GitHub lets a fine-grained token or an App do.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::FakeGitHub;

impl FakeGitHub {
    /// Describes the App's installation. Unless a test says otherwise, it has everything.
    pub(super) fn installation(&self) -> Value {
        let state = self.state();
        let permissions = state.permissions.clone().unwrap_or(json!({
            "metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write",
            "statuses": "write", "checks": "read", "actions": "read", "members": "read",
        }));
        let events = state.events.clone().unwrap_or(vec![
            "check_run",
            "issue_comment",
            "issues",
            "pull_request",
            "pull_request_review",
            "pull_request_review_comment",
            "status",
        ]);
        json!({ "id": 77, "permissions": permissions, "events": events })
    }

    /// Refuses a call that needs a permission which was not granted. This comes before any other check of it.
    pub(super) fn refuse_unpermitted(
        &self,
        method: &str,
        path: &[&str],
        is_app: bool,
    ) -> Option<Response> {
        let granted = self.state().permissions.clone()?;
        let ["repos", _, _, path @ ..] = path else {
            return None;
        };
        let any_of: &[&str] = match path {
            // No fine-grained token has this permission.
            ["commits", _, "check-runs"] if !is_app => &[],
            ["commits", _, "check-runs"] => &["checks"],
            ["commits", _, "status"] | ["statuses", _] => &["statuses"],
            ["commits" | "git" | "branches" | "activity", ..] => &["contents"],
            ["actions", ..] => &["actions"],
            ["pulls", ..] => &["pull_requests"],
            ["issues"] => &["issues"],
            ["issues", ..] => &["issues", "pull_requests"],
            _ => return None,
        };
        let allows = |name: &&str| {
            granted[*name] == "write" || (granted[*name] == "read" && method == "GET")
        };
        if any_of.iter().any(allows) {
            return None;
        }
        let caller = if is_app {
            "integration"
        } else {
            "personal access token"
        };
        let refusal = json!({ "message": format!("Resource not accessible by {caller}") });
        Some((StatusCode::FORBIDDEN, Json(refusal)).into_response())
    }
}
