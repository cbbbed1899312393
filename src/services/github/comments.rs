//! Posts comments, and finds one again by the marker hidden at its end.

use chrono::SecondsFormat;
use reqwest::Method;
use serde_json::json;

use super::Client;
use crate::event::{CommentKind, GithubComment, Timestamp};
use crate::fault::Fault;
use crate::id::MessageKey;
use crate::message::Conversation;
use crate::services::markdown;

/// GitHub refuses a comment of over 65,536 characters.
const PART_BYTES: usize = 55_000;
const MARKER: &str = "<!-- ratchetd:";

pub fn parts(text: &str) -> Vec<String> {
    markdown::postable(text, PART_BYTES)
}

/// Whether a comment ends as ours do. One that only quotes ours does not.
pub fn is_marked(body: &str) -> bool {
    body.trim_end().lines().next_back().is_some_and(|line| line.starts_with(MARKER))
}

fn marker(key: &MessageKey) -> String {
    format!("{MARKER}{key} -->")
}

impl Client {
    pub async fn comment(&self, to: &Conversation, key: &MessageKey, part: &str) -> Result<(), Fault> {
        let number = to.number.to_string();
        let url = match to.line_comment {
            Some(root) => self.url(&to.repo, &["pulls", &number, "comments", &root.to_string(), "replies"]),
            None => self.url(&to.repo, &["issues", &number, "comments"]),
        };
        let body = json!({ "body": format!("{part}\n\n{}", marker(key)) });
        self.call(Method::POST, &to.repo, url, Some(&body)).await?.into_json().map(drop)
    }

    /// Whether one of our own comments since `since` carries `key`. Anyone can type a marker.
    pub async fn has_comment(
        &self,
        to: &Conversation,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<bool, Fault> {
        let (us, marker) = (self.login().await?, marker(key));
        let kind = if to.line_comment.is_some() { "pulls" } else { "issues" };
        let mut url = self.url(&to.repo, &[kind, &to.number.to_string(), "comments"]);
        url.query_pairs_mut().append_pair("since", &since.to_rfc3339_opts(SecondsFormat::Secs, true));
        Ok(self.list(&to.repo, url, None).await?.iter().any(|comment| {
            us.is_none_or(|us| comment["user"]["login"] == us)
                && comment["body"].as_str().is_some_and(|body| body.trim_end().ends_with(&marker))
        }))
    }

    pub async fn react(&self, comment: &GithubComment) -> Result<(), Fault> {
        let (id, number) = (comment.id.to_string(), comment.number.to_string());
        let path: &[&str] = match comment.kind {
            CommentKind::Conversation => &["issues", "comments", &id, "reactions"],
            CommentKind::Line { .. } => &["pulls", "comments", &id, "reactions"],
            // A review's summary takes no reaction, so the pull request gets it.
            CommentKind::Review => &["issues", &number, "reactions"],
            CommentKind::Push { .. } => return Ok(()),
        };
        self.write(Method::POST, &comment.repo, path, json!({ "content": "eyes" })).await
    }
}
