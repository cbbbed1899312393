//! What the fake GitHub remembers of `acme/docs`: webhook deliveries, and people's comments.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::events::comment;
use super::{FakeGitHub, GitHubState};
use crate::support::{sign, text, with};

const DELIVERIES_PAGE_SIZE: usize = 3;

fn time(ago: TimeDelta) -> String {
    (Utc::now() - ago).to_rfc3339_opts(SecondsFormat::Secs, true)
}

impl GitHubState {
    /// Every copy of a comment or a review that the lists hold.
    fn copies<'a>(&'a mut self, node: &'a str) -> impl Iterator<Item = &'a mut Value> {
        let listed = self
            .pages
            .values_mut()
            .filter_map(Value::as_array_mut)
            .flatten();
        let reviewed = self.reviews.iter_mut().chain(&mut self.line_comments);
        let all = self.history.iter_mut().chain(listed).chain(reviewed);
        all.filter(move |copy| copy["node_id"] == node)
    }

    fn push(&mut self, list: &str, item: Value) {
        let page = self.pages.entry(format!("repos/acme/docs/{list}"));
        page.or_insert(json!([])).as_array_mut().unwrap().push(item);
    }
}

impl FakeGitHub {
    /// Has someone submit review `id` of pull request 7. Its line comment has the ID after that, and keeps the time
    /// of its draft. The review itself has no time but that of its submission.
    pub fn submit_review(
        &self,
        id: u64,
        summary: &str,
        line_comment: &str,
        drafted_ago: TimeDelta,
    ) {
        let state = &mut *self.state();
        let now = time(TimeDelta::zero());
        let user = json!({ "login": "maintainer", "type": "User" });
        let review = json!({ "id": id, "node_id": format!("PRR_{id}"), "body": summary, "user": user, "submitted_at": now });
        let comment = json!({
            "id": id + 1,
            "node_id": format!("PRRC_{}", id + 1),
            "pull_request_review_id": id,
            "pull_request_url": "https://github.test/pulls/7",
            "body": line_comment,
            "user": user,
            "created_at": time(drafted_ago),
            "updated_at": now,
        });
        state.push("pulls/7/reviews", review);
        state.push("pulls/7/comments", comment.clone());
        state.push("pulls/comments", comment);
        let pull = json!({ "number": 7, "state": "open", "updated_at": now });
        state
            .pages
            .insert("repos/acme/docs/pulls".to_owned(), json!([pull]));
    }

    /// Has `editor` change a comment or a review. It keeps its author, and only GraphQL says who edited it.
    pub fn edit(&self, node: &str, editor: &str, body: &str) {
        let state = &mut *self.state();
        let before = state.copies(node).next().unwrap().clone();
        let written = before.get("created_at").unwrap_or(&before["submitted_at"]);
        // Times are whole seconds, and a person takes longer than one to edit.
        let at = time(TimeDelta::seconds(-2));
        let first = json!({ "editedAt": written, "diff": before["body"], "editor": { "login": before["user"]["login"] } });
        let revisions = state
            .revisions
            .entry(node.to_owned())
            .or_insert(vec![first]);
        revisions.push(json!({ "editedAt": at, "diff": body, "editor": { "login": editor } }));
        for copy in state.copies(node) {
            copy["body"] = json!(body);
            if let Some(updated_at) = copy.get_mut("updated_at") {
                *updated_at = json!(at);
            }
        }
    }

    /// Revisions come newest first, and there are none until the first edit.
    pub(super) fn serve_revisions(&self, node: &str) -> Value {
        let state = &mut *self.state();
        if state.refuses_revisions {
            return json!({ "data": { "node": null }, "errors": [{ "type": "FORBIDDEN", "message": "Resource not accessible by integration" }] });
        }
        let Some(body) = state.copies(node).next().map(|copy| text(&copy["body"])) else {
            return json!({ "data": { "node": null }, "errors": [{ "type": "NOT_FOUND", "message": "Could not resolve to a node" }] });
        };
        let revisions: Vec<_> = state
            .revisions
            .get(node)
            .into_iter()
            .flatten()
            .rev()
            .collect();
        let edits = json!({ "totalCount": revisions.len(), "nodes": revisions });
        json!({ "data": { "node": { "body": body, "lastEditedAt": edits["nodes"][0]["editedAt"], "userContentEdits": edits } } })
    }

    /// Adds a comment that was written `ago`. GitHub's tries at delivering it got these statuses, where 0 is no answer.
    pub fn add_comment(&self, id: u64, body: &str, ago: TimeDelta, statuses: &[u16]) {
        let payload = comment(id, "maintainer", body);
        let state = &mut *self.state();
        let at = time(ago);
        let listed = json!({ "node_id": format!("IC_{id}"), "created_at": at, "updated_at": at, "issue_url": "https://github.test/issues/7" });
        state.history.push(with(payload["comment"].clone(), listed));
        for status in statuses {
            state.deliveries.push(json!({
                "id": (1 << 60) + state.deliveries.len(),
                "guid": format!("guid-{id}"),
                "delivered_at": at,
                "status_code": status,
                "event": "issue_comment",
                "action": "created",
                "request": { "payload": payload },
            }));
        }
    }

    /// Sets what a GET of `repos/acme/docs/<path>` gives.
    pub fn set_page(&self, path: &str, page: Value) {
        self.state().pages.insert(
            format!("repos/acme/docs/{path}")
                .trim_end_matches('/')
                .to_owned(),
            page,
        );
    }

    /// A list is paged by cursor alone. The ETag does not cover the link, and "not modified" has none.
    pub(super) fn serve_page(
        &self,
        path: &str,
        query: &str,
        headers: &HeaderMap,
    ) -> Option<Response> {
        const PAGE_SIZE: usize = 100;
        let mut state = self.state();
        let mut page = state.pages.get(path)?.clone();
        let mut link = None;
        if let Value::Array(items) = &mut page {
            let skipped = query
                .split_once("after=")
                .map_or(0, |(_, cursor)| cursor.parse().unwrap());
            let next = format!(
                "<https://github.test/list?after={}>; rel=\"next\"",
                skipped + PAGE_SIZE
            );
            link = (items.len() > skipped + PAGE_SIZE).then_some(("link", next));
            *items = items
                .iter()
                .skip(skipped)
                .take(PAGE_SIZE)
                .cloned()
                .collect();
        }
        let tag = format!("W/\"{}\"", sign("", &[page.to_string().as_bytes()]));
        if headers
            .get("if-none-match")
            .is_some_and(|known| *known == *tag)
        {
            state.not_modified += 1;
            return Some(StatusCode::NOT_MODIFIED.into_response());
        }
        Some(([("etag", tag)], AppendHeaders(link), Json(page)).into_response())
    }

    pub(super) fn serve_history(&self, path: &[&str], query: &str) -> Option<Response> {
        let state = self.state();
        let sample = comment(0, "", "");
        let hook =
            |id: u32, url: &str| json!({ "id": id, "active": true, "config": { "url": url } });
        let body = match path {
            ["repos", _, _, "hooks", ..] if !state.may_read_hooks => {
                return Some(StatusCode::NOT_FOUND.into_response());
            }
            ["repos", _, _, "hooks"] => {
                json!([
                    hook(1, "https://ci.test/"),
                    hook(2, "https://daemon.test/hooks/github")
                ])
            }
            ["repos", _, _, "hooks", "2", "deliveries"] | ["app", "hook", "deliveries"] => {
                let skipped = query
                    .split_once("cursor=v1_")
                    .map_or(0, |(_, cursor)| cursor.parse().unwrap());
                let page = state
                    .deliveries
                    .iter()
                    .rev()
                    .skip(skipped)
                    .take(DELIVERIES_PAGE_SIZE);
                let page: Vec<Value> = page
                    .map(|tried| with(tried.clone(), json!({ "request": null })))
                    .collect();
                let next = format!(
                    "<https://github.test/deliveries?cursor=v1_{}>; rel=\"next\"",
                    skipped + DELIVERIES_PAGE_SIZE
                );
                let link = (state.deliveries.len() > skipped + DELIVERIES_PAGE_SIZE)
                    .then_some(("link", next));
                return Some((AppendHeaders(link), Json(page)).into_response());
            }
            [.., "deliveries", id] => {
                state.deliveries[id.parse::<usize>().unwrap() - (1 << 60)].clone()
            }
            ["repos", _, _, "issues", "comments"] => json!(state.history),
            ["repos", _, _, "pulls", "comments"] => json!(state.line_comments),
            ["repos", _, _, "pulls"] if query.contains("sort=updated") => json!([]),
            ["repos", _, _] => sample["repository"].clone(),
            ["repos", _, _, "issues", "7"] => sample["issue"].clone(),
            _ => return None,
        };
        Some(Json(body).into_response())
    }
}
