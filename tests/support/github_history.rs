//! What the fake GitHub remembers of `acme/docs`: webhook deliveries, and people's comments.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::github::{Fake, comment};
use super::with;

const PAGE: usize = 3;

impl Fake {
    /// Someone commented `ago`, and GitHub's tries at delivering that got these statuses. 0 is no answer.
    pub fn remember(&self, id: u64, body: &str, ago: TimeDelta, statuses: &[u16]) {
        let (payload, state) = (comment(id, "maintainer", body), &mut *self.state());
        let at = (Utc::now() - ago).to_rfc3339_opts(SecondsFormat::Secs, true);
        let listed = json!({ "created_at": at, "updated_at": at, "issue_url": "https://github.test/issues/7" });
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

    pub fn show(&self, path: &str, page: Value) {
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
        const LONGEST: usize = 100;
        let mut state = self.state();
        let (mut page, mut link) = (state.pages.get(path)?.clone(), None);
        if let Value::Array(items) = &mut page {
            let skipped = query
                .split_once("after=")
                .map_or(0, |(_, cursor)| cursor.parse().unwrap());
            let next = format!(
                "<https://github.test/list?after={}>; rel=\"next\"",
                skipped + LONGEST
            );
            link = (items.len() > skipped + LONGEST).then_some(("link", next));
            *items = items.iter().skip(skipped).take(LONGEST).cloned().collect();
        }
        let tag = format!("W/\"{}\"", super::sign("", &[page.to_string().as_bytes()]));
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
        let (state, sample) = (self.state(), comment(0, "", ""));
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
                let page = state.deliveries.iter().rev().skip(skipped).take(PAGE);
                let page: Vec<Value> = page
                    .map(|tried| with(tried.clone(), json!({ "request": null })))
                    .collect();
                let next = format!(
                    "<https://github.test/deliveries?cursor=v1_{}>; rel=\"next\"",
                    skipped + PAGE
                );
                let link = (state.deliveries.len() > skipped + PAGE).then_some(("link", next));
                return Some((AppendHeaders(link), Json(page)).into_response());
            }
            [.., "deliveries", id] => {
                state.deliveries[id.parse::<usize>().unwrap() - (1 << 60)].clone()
            }
            ["repos", _, _, "issues", "comments"] => json!(state.history),
            ["repos", _, _, "pulls", "comments"] => json!([]),
            ["repos", _, _] => sample["repository"].clone(),
            ["repos", _, _, "issues", "7"] => sample["issue"].clone(),
            _ => return None,
        };
        Some(Json(body).into_response())
    }
}
