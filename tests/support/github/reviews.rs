//! Reviews and line comments on the fake GitHub, both people's and the daemon's.

use std::collections::BTreeSet;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::pulls::unprocessable;
use super::{FakeGitHub, GitHubState};
use crate::support::{text, with};

/// These keep clear of the IDs that tests choose, and of those of the daemon's other comments.
const FIRST_REVIEW_ID: usize = 20_000;
const FIRST_COMMENT_ID: usize = 30_000;
const MAX_BODY_CHARACTERS: usize = 65_536;

impl FakeGitHub {
    /// Has `who` submit a review, and returns it with its comments. Each of those is a path, a line and a body.
    /// `verdict` is `COMMENTED`, `CHANGES_REQUESTED` or `APPROVED`. No webhook is sent.
    pub fn add_review(
        &self,
        who: &str,
        number: u64,
        verdict: &str,
        summary: &str,
        comments: &[(&str, u64, &str)],
    ) -> (Value, Vec<Value>) {
        let head = self.head_of(number);
        let state = &mut *self.state();
        let id = FIRST_REVIEW_ID + state.reviews.len();
        let review = json!({
            "id": id,
            "node_id": format!("PRR_{id}"),
            "pull_request_url": pull_url(number),
            "user": { "login": who, "type": if who.ends_with("[bot]") { "Bot" } else { "User" } },
            "state": verdict,
            "body": summary,
            "commit_id": head,
            "submitted_at": Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true),
        });
        state.reviews.push(review.clone());
        let add = |(path, line, body): &(&str, u64, &str)| {
            let comment = json!({
                "path": path,
                "line": line,
                "original_line": line,
                "side": "RIGHT",
                "diff_hunk": format!("@@ -{line} +{line} @@"),
                "body": body,
            });
            state.add_line_comment(&review, comment)
        };
        let comments = comments.iter().map(add).collect();
        (review, comments)
    }

    /// Has `who` reply under the line comment `root`. GitHub wraps a reply in a review with no words.
    pub fn add_reply(&self, who: &str, number: u64, root: u64, body: &str) -> Value {
        let (review, _) = self.add_review(who, number, "COMMENTED", "", &[]);
        let state = &mut *self.state();
        let first = with_id(&state.line_comments, &root.to_string()).unwrap();
        let reply = with(first, json!({ "in_reply_to_id": root, "body": body }));
        state.add_line_comment(&review, reply)
    }

    pub fn resolve_thread(&self, who: &str, root: u64) {
        let state = &mut *self.state();
        state.resolved.get_or_insert_default().push((root, true));
        state.resolvers.insert(root, who.to_owned());
    }

    /// `path` is the part after `repos/<owner>/<name>`.
    pub(super) fn serve_reviews(
        &self,
        method: &str,
        path: &[&str],
        login: &str,
        body: &Value,
    ) -> Option<Response> {
        let found = match (method, path) {
            ("POST", ["pulls", number, "reviews"]) => {
                return Some(self.create_review(number.parse().unwrap(), login, body));
            }
            ("GET", ["pulls", "comments", id]) => with_id(&self.state().line_comments, id),
            ("GET", ["pulls", number, "files"]) => {
                Some(json!(self.changed_files(number.parse().unwrap())))
            }
            ("GET", ["pulls", number, "reviews"]) => {
                Some(json!(on_pull(&self.state().reviews, number)))
            }
            ("GET", ["pulls", _, "reviews", id]) => with_id(&self.state().reviews, id),
            ("GET", ["pulls", _, "reviews", id, "comments"]) => {
                let mut comments = self.state().line_comments.clone();
                comments.retain(|comment| {
                    comment["pull_request_review_id"].as_u64() == id.parse().ok()
                });
                Some(json!(comments))
            }
            ("GET", ["pulls", number, "comments"]) => Some(json!(self.state().threads_of(number))),
            _ => return None,
        };
        Some(match found {
            Some(answer) => Json(answer).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        })
    }

    /// One bad comment refuses the whole review, and the answer does not say which it was.
    fn create_review(&self, number: u64, login: &str, request: &Value) -> Response {
        self.violations.require(
            request["event"] == "COMMENT",
            "a review approves, blocks, or is left pending",
        );
        let summary = text(&request["body"]);
        let field = |value: &Value| value.as_str().unwrap().to_owned();
        let listed = request["comments"].as_array().into_iter().flatten();
        let comments: Vec<_> = listed
            .map(|item| {
                (
                    field(&item["path"]),
                    item["line"].as_u64().unwrap(),
                    field(&item["body"]),
                )
            })
            .collect();
        let mut bodies = comments.iter().map(|(_, _, body)| body).chain([&summary]);
        if bodies.any(|body| body.is_empty() || body.chars().count() > MAX_BODY_CHARACTERS) {
            return unprocessable("Body is blank or too long");
        }
        let head = self.head_of(number).unwrap();
        let commit = request["commit_id"].as_str().unwrap_or(&head);
        if self
            .git(&["merge-base", "--is-ancestor", commit, &head])
            .is_none()
        {
            return unprocessable("The commitOID is not part of the pull request");
        }
        for (path, line, _) in &comments {
            if !lines_in(&self.patch(commit, path)).contains(line) {
                return unprocessable("Line could not be resolved");
            }
        }

        let comments = comments
            .iter()
            .map(|(path, line, body)| (&**path, *line, &**body));
        let (review, _) = self.add_review(
            login,
            number,
            "COMMENTED",
            &summary,
            &Vec::from_iter(comments),
        );
        // The test must take a review, as it must any other comment.
        let path = format!("repos/acme/docs/pulls/{number}/reviews");
        self.store_comment(json!({ "path": path, "body": summary }));
        Json(review).into_response()
    }

    fn changed_files(&self, number: u64) -> Vec<Value> {
        let head = self.head_of(number).unwrap();
        let range = format!("main...{head}");
        let listed = self.git(&["diff", "--name-status", "--no-renames", &range]);
        let describe = |line: &str| {
            let (letter, path) = line.split_once('\t').unwrap();
            let status = match letter {
                "A" => "added",
                "D" => "removed",
                _ => "modified",
            };
            json!({ "filename": path, "status": status, "patch": self.patch(&head, path) })
        };
        listed.unwrap().lines().map(describe).collect()
    }

    /// GitHub's patches begin with their first hunk.
    fn patch(&self, commit: &str, path: &str) -> String {
        let range = format!("main...{commit}");
        let diff = self.git(&["diff", &range, "--", path]).unwrap();
        let start = diff.find("\n@@").map_or(diff.len(), |end| end + 1);
        diff[start..].to_owned()
    }
}

impl GitHubState {
    fn add_line_comment(&mut self, review: &Value, comment: Value) -> Value {
        let id = FIRST_COMMENT_ID + self.line_comments.len();
        let from_review = json!({
            "id": id,
            "node_id": format!("PRRC_{id}"),
            "pull_request_review_id": review["id"],
            "pull_request_url": review["pull_request_url"],
            "user": review["user"],
            "commit_id": review["commit_id"],
            "created_at": review["submitted_at"],
            "updated_at": review["submitted_at"],
        });
        let comment = with(comment, from_review);
        self.line_comments.push(comment.clone());
        comment
    }

    /// Lists a pull request's line comments, and then the daemon's replies to them.
    fn threads_of(&self, number: &str) -> Vec<Value> {
        let mut comments = on_pull(&self.line_comments, number);
        let replies = format!("/pulls/{number}/comments/");
        for reply in &self.comments {
            if let Some((_, rest)) = text(&reply["path"]).split_once(&replies) {
                let root = with_id(&self.line_comments, rest.trim_end_matches("/replies"));
                let place = root.map_or(json!({}), |root| {
                    json!({ "in_reply_to_id": root["id"], "path": root["path"], "line": root["line"] })
                });
                comments.push(with(reply.clone(), place));
            }
        }
        comments
    }
}

/// The lines of the new file that `patch` shows.
fn lines_in(patch: &str) -> BTreeSet<u64> {
    let mut lines = BTreeSet::new();
    let mut next = 0;
    for line in patch.lines() {
        if line.starts_with("@@") {
            let (_, new_side) = line.split_once('+').unwrap();
            next = new_side.split([',', ' ']).next().unwrap().parse().unwrap();
        } else if line.starts_with(['+', ' ']) {
            lines.insert(next);
            next += 1;
        }
    }
    lines
}

fn pull_url(number: impl std::fmt::Display) -> String {
    format!("https://github.test/pulls/{number}")
}

fn on_pull(items: &[Value], number: &str) -> Vec<Value> {
    let mut items = items.to_vec();
    items.retain(|item| item["pull_request_url"] == pull_url(number));
    items
}

fn with_id(items: &[Value], id: &str) -> Option<Value> {
    let mut items = items.iter();
    items
        .find(|item| item["id"].as_u64() == id.parse().ok())
        .cloned()
}
