//! The pull requests and checks of `acme/docs` on the fake GitHub.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::github::Fake;
use super::{Trouble, text, with};

impl Fake {
    /// Someone's pull request, which is the first and so number 7. A fork's repository has another ID.
    pub fn open_pull(&self, branch: &str, head_repo: u64) -> Value {
        let pulls = &mut self.state().pulls;
        let number = 7 + pulls.len();
        pulls.push(json!({
            "number": number,
            "html_url": format!("https://github.test/pull/{number}"),
            "node_id": format!("PR_{number}"),
            "state": "open",
            "head": { "ref": branch, "repo": { "id": head_repo } },
            "base": { "ref": "main", "repo": { "id": 5 } },
        }));
        pulls[number - 7].clone()
    }

    fn head_of(&self, branch: &str) -> Option<String> {
        let mut git = std::process::Command::new("git");
        let output = git
            .args(["rev-parse", "--verify", branch])
            .current_dir(self.remotes.join("acme/docs.git"))
            .output()
            .unwrap();
        output
            .status
            .success()
            .then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
    }

    fn change(&self, number: &str, changes: Value) -> Value {
        let pull = &mut self.state().pulls[number.parse::<usize>().unwrap() - 7];
        *pull = with(pull.clone(), changes);
        pull.clone()
    }

    pub(super) async fn serve_graphql(
        State(this): State<Arc<Self>>,
        Json(body): Json<Value>,
    ) -> Json<Value> {
        let node = text(&body["variables"]["id"]);
        if text(&body["query"]).contains("userContentEdits") {
            return Json(this.serve_revisions(&node));
        }
        match node
            .strip_prefix("PR_")
            .filter(|_| text(&body["query"]).contains("markPullRequestReadyForReview"))
        {
            Some(number) => Json(json!({ "data": this.change(number, json!({ "draft": false })) })),
            None => Json(json!({ "errors": [{ "message": "Could not resolve to a node" }] })),
        }
    }

    pub(super) async fn serve_pulls(
        &self,
        method: &str,
        path: &[&str],
        query: &str,
        body: Value,
    ) -> Response {
        let unprocessable = |message| {
            (
                StatusCode::UNPROCESSABLE_ENTITY,
                Json(json!({ "errors": [{ "message": message }] })),
            )
                .into_response()
        };
        let of_branch = |branch: &str| {
            self.state()
                .pulls
                .iter()
                .filter(|pull| pull["head"]["ref"] == branch)
                .cloned()
                .collect::<Vec<_>>()
        };
        Json(match (method, path) {
            ("GET", ["pulls", _]) if self.state().pulls.is_empty() => return StatusCode::NOT_FOUND.into_response(),
            ("GET", ["pulls"]) => {
                let head = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "head").unwrap().1;
                json!(of_branch(head.strip_prefix("acme:").unwrap()))
            }
            ("POST", ["pulls"]) if self.head_of(&text(&body["head"])).is_none() => return unprocessable("No commits between"),
            ("POST", ["pulls"]) if !of_branch(&text(&body["head"])).is_empty() => return unprocessable("A pull request already exists for"),
            ("POST", ["pulls"]) => {
                let trouble = self.state().pull_troubles.pop_front();
                let opened = trouble.as_ref().is_none_or(Trouble::takes).then(|| {
                    let number = self.open_pull(&text(&body["head"]), 5)["number"].to_string();
                    let base = json!({ "ref": body["base"], "repo": { "id": 5 } });
                    self.change(&number, json!({ "title": body["title"], "body": body["body"], "draft": body["draft"], "base": base }))
                });
                match trouble {
                    Some(trouble) => return trouble.respond().await,
                    None => json!(opened),
                }
            }
            ("GET", ["pulls", number]) => {
                let mut pull = self.change(number, json!({}));
                pull["head"]["sha"] = json!(self.head_of(&text(&pull["head"]["ref"])));
                pull
            }
            // Only GraphQL can turn a draft into a pull request that is ready.
            ("PATCH", ["pulls", _]) if !body["draft"].is_null() => return unprocessable("draft is not a permitted key"),
            ("PATCH", ["pulls", number]) | ("POST", ["issues", number, "labels"] | ["pulls", number, "requested_reviewers"]) => self.change(number, body),
            ("GET", ["commits", _, "check-runs"]) => json!({ "check_runs": self.state().check_runs }),
            ("GET", ["commits", _, "status"]) => json!({ "state": "pending", "statuses": self.state().statuses }),
            ("POST", ["statuses", _]) if self.state().refuses_statuses => {
                return (StatusCode::FORBIDDEN, Json(json!({ "message": "Resource not accessible by integration" }))).into_response();
            }
            ("POST", ["statuses", commit]) => {
                let is_valid = ["error", "failure", "pending", "success"].contains(&&*text(&body["state"]))
                    && text(&body["description"]).chars().count() <= 140
                    && self.head_of(&format!("{commit}^{{commit}}")).is_some();
                if !is_valid {
                    return unprocessable("Validation Failed");
                }
                self.state().statuses_set.push(with(body, json!({ "sha": commit })));
                json!({})
            }
            ("GET", ["actions", "jobs", _, "logs"]) => return Redirect::temporary("/logs").into_response(),
            _ => panic!("no such route: {method} {path:?}"),
        })
        .into_response()
    }
}
