//! The pull requests and checks of `acme/docs` on the fake GitHub.

use std::process::Command;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::FakeGitHub;
use crate::support::recording::record;
use crate::support::{text, with};

const FIRST_NUMBER: usize = 7;
const REPOSITORY_ID: u64 = 5;

impl FakeGitHub {
    /// Opens a pull request, as a person would. The first is number 7. `head_repo` is 5, or another ID for a fork.
    pub fn open_pull(&self, branch: &str, head_repo: u64) -> Value {
        let pulls = &mut self.state().pulls;
        let number = FIRST_NUMBER + pulls.len();
        let pull = json!({
            "number": number,
            "html_url": format!("https://github.test/pull/{number}"),
            "node_id": format!("PR_{number}"),
            "state": "open",
            "head": { "ref": branch, "repo": { "id": head_repo } },
            "base": { "ref": "main", "repo": { "id": REPOSITORY_ID } },
        });
        pulls.push(pull.clone());
        pull
    }

    /// `path` is the part after `repos/<owner>/<name>`.
    pub(super) async fn serve_pulls(
        &self,
        method: &str,
        path: &[&str],
        query: &str,
        body: Value,
    ) -> Response {
        let answer = match (method, path) {
            ("GET", ["commits"]) => json!([]),
            ("POST", ["git", "refs"]) => {
                let commit = format!("{}^{{commit}}", text(&body["sha"]));
                self.violations.require(
                    self.resolve(&commit).is_none(),
                    "a branch was made through the API",
                );
                return unprocessable("Object does not exist");
            }
            ("GET", ["actions", "runs"]) => json!({ "workflow_runs": self.state().workflow_runs }),
            ("POST", ["actions", "runs", _, "rerun-failed-jobs"]) => {
                return (StatusCode::CREATED, Json(json!({}))).into_response();
            }
            ("GET", ["actions", "runs", id, "jobs"]) => {
                let runs = &self.state().workflow_runs;
                let run = runs
                    .iter()
                    .find(|run| run["id"].as_u64() == id.parse().ok());
                json!({ "jobs": run.unwrap()["jobs"] })
            }
            ("GET", ["pulls"]) if !query.contains("head=") => json!(self.state().pulls),
            ("GET", ["pulls"]) => {
                let mut arguments = url::form_urlencoded::parse(query.as_bytes());
                let (_, head) = arguments.find(|(key, _)| key == "head").unwrap();
                json!(self.pulls_from(head.strip_prefix("acme:").unwrap()))
            }
            ("GET", ["issues", number]) => {
                json!({ "number": number.parse::<u64>().unwrap(), "body": null })
            }
            ("POST", ["pulls"]) => return self.create_pull(&body).await,
            ("GET", ["pulls", _]) if self.state().pulls.is_empty() => {
                return StatusCode::NOT_FOUND.into_response();
            }
            ("GET", ["pulls", number]) => {
                let mut pull = self.update_pull(number, json!({}));
                pull["head"]["sha"] = json!(self.head_of(number.parse().unwrap()));
                pull
            }
            // Only GraphQL can turn a draft into a pull request that is ready.
            ("PATCH", ["pulls", _]) if !body["draft"].is_null() => {
                return unprocessable("draft is not a permitted key");
            }
            ("PATCH", ["pulls", number])
            | ("POST", ["issues", number, "labels"] | ["pulls", number, "requested_reviewers"]) => {
                self.update_pull(number, body)
            }
            ("GET", ["commits", _, "check-runs"]) => {
                json!({ "check_runs": self.state().check_runs })
            }
            ("GET", ["commits", _, "status"]) => {
                json!({ "state": "pending", "statuses": self.state().statuses })
            }
            ("POST", ["statuses", commit]) => return self.set_status(commit, body),
            ("GET", ["actions", "jobs", _, "logs"]) => {
                return Redirect::temporary("/logs").into_response();
            }
            _ => panic!("no such route: {method} {path:?}"),
        };
        Json(answer).into_response()
    }

    pub(super) async fn serve_graphql(
        State(this): State<Arc<Self>>,
        uri: Uri,
        Json(body): Json<Value>,
    ) -> Json<Value> {
        record("github", "POST", &uri.to_string(), &body);
        let query = text(&body["query"]);
        let node = body["variables"]["id"].as_str().unwrap_or_default();
        if query.contains("userContentEdits") {
            return Json(this.serve_revisions(node));
        }
        if query.contains("reviewThreads")
            && let state = this.state()
            && let Some(resolved) = &state.resolved
        {
            // A `BigInt` is sent as a string.
            let thread = |(id, is_resolved): &(u64, bool)| {
                json!({
                    "isResolved": is_resolved,
                    "resolvedBy": state.resolvers.get(id).map(|login| json!({ "login": login })),
                    "comments": { "nodes": [{ "fullDatabaseId": id.to_string() }] },
                })
            };
            let threads = json!({ "pageInfo": { "hasNextPage": false }, "nodes": Vec::from_iter(resolved.iter().map(thread)) });
            return Json(
                json!({ "data": { "repository": { "pullRequest": { "reviewThreads": threads } } } }),
            );
        }
        if query.contains("markPullRequestReadyForReview")
            && let Some(number) = node.strip_prefix("PR_")
        {
            let pull = this.update_pull(number, json!({ "draft": false }));
            return Json(json!({ "data": pull }));
        }
        Json(json!({ "errors": [{ "message": "Could not resolve to a node" }] }))
    }

    async fn create_pull(&self, request: &Value) -> Response {
        let branch = text(&request["head"]);
        if self.resolve(&branch).is_none() || request["head"] == request["base"] {
            return unprocessable(&format!(
                "No commits between {} and {branch}",
                text(&request["base"])
            ));
        }
        if !self.pulls_from(&branch).is_empty() {
            return unprocessable("A pull request already exists for");
        }
        let open = || {
            let number = self.open_pull(&branch, REPOSITORY_ID)["number"].to_string();
            let fields = json!({
                "title": request["title"],
                "body": request["body"],
                "draft": request["draft"],
                "base": { "ref": request["base"], "repo": { "id": REPOSITORY_ID } },
            });
            self.update_pull(&number, fields)
        };
        let fault = self.state().pull_faults.pop_front();
        let Some(fault) = fault else {
            return Json(open()).into_response();
        };
        if fault.applies_request() {
            open();
        }
        fault.respond().await
    }

    fn update_pull(&self, number: &str, changes: Value) -> Value {
        let index = number.parse::<usize>().unwrap() - FIRST_NUMBER;
        let pull = &mut self.state().pulls[index];
        *pull = with(pull.take(), changes);
        pull.clone()
    }

    fn pulls_from(&self, branch: &str) -> Vec<Value> {
        let mut pulls = self.state().pulls.clone();
        pulls.retain(|pull| pull["head"]["ref"] == branch);
        pulls
    }

    fn set_status(&self, commit: &str, status: Value) -> Response {
        if self.state().refuses_statuses {
            let refusal = Json(json!({ "message": "Resource not accessible by integration" }));
            return (StatusCode::FORBIDDEN, refusal).into_response();
        }
        let is_valid = ["error", "failure", "pending", "success"]
            .contains(&&*text(&status["state"]))
            && status["description"]
                .as_str()
                .is_none_or(|words| words.chars().count() <= 140)
            && self.resolve(&format!("{commit}^{{commit}}")).is_some();
        if !is_valid {
            return unprocessable("Validation Failed");
        }
        self.state()
            .statuses_set
            .push(with(status, json!({ "sha": commit })));
        Json(json!({})).into_response()
    }

    /// The commit that `revision` names in `acme/docs`.
    fn resolve(&self, revision: &str) -> Option<String> {
        self.git(&["rev-parse", "--verify", revision])
    }

    /// The commit at the head of a pull request. A fork's is known here only by the pull request's own ref.
    pub(super) fn head_of(&self, number: u64) -> Option<String> {
        let pulls = self.state().pulls.clone();
        let head = &pulls.iter().find(|pull| pull["number"] == number)?["head"];
        if head["repo"]["id"] != REPOSITORY_ID
            && let Some(commit) = self.resolve(&format!("refs/pull/{number}/head"))
        {
            return Some(commit);
        }
        self.resolve(&text(&head["ref"]))
    }

    /// Runs git in `acme/docs`, and returns what it printed if it succeeds.
    pub(super) fn git(&self, arguments: &[&str]) -> Option<String> {
        let output = Command::new("git")
            .args(arguments)
            .current_dir(self.remotes.join("acme/docs.git"))
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        output.status.success().then(|| printed.trim().to_owned())
    }
}

pub(super) fn unprocessable(message: &str) -> Response {
    let errors = Json(json!({ "errors": [{ "message": message }] }));
    (StatusCode::UNPROCESSABLE_ENTITY, errors).into_response()
}
