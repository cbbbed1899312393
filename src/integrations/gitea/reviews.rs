//! Reads a pull request's reviews and line comments, and replies to a line comment.

use std::collections::HashMap;

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use crate::integrations::forge::rest::discussion::LineComment;
use crate::net::json::{items, text};

impl Client {
    /// Lists the reviews that were submitted. Gitea's list also has drafts, and requests for a review.
    pub(super) async fn reviews(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<Value>, Fault> {
        let path = ["pulls", &number.to_string(), "reviews"];
        let mut reviews = self.list_all(repo, &path).await?;
        reviews.retain(is_submitted);
        Ok(reviews)
    }

    /// Lists the line comments of `reviews`, oldest first.
    pub(super) async fn line_comments(
        &self,
        repo: &Repository,
        number: u64,
        reviews: &[Value],
    ) -> Result<Vec<LineComment>, Fault> {
        let mut listed = Vec::new();
        for review in reviews {
            if review["comments_count"] != 0 {
                listed.extend(self.comments_of_review(repo, number, review).await?);
            }
        }
        Ok(into_threads(listed))
    }

    /// Posts `body` in the thread of the line comment `root`, and returns the new comment. Returns `None` if the thread
    /// has gone.
    pub(super) async fn reply_on_line(
        &self,
        repo: &Repository,
        number: u64,
        root: u64,
        body: &Value,
    ) -> Result<Option<Value>, Fault> {
        let reviews = self.reviews(repo, number).await?;
        let comments = self.line_comments(repo, number, &reviews).await?;
        let Some(first) = comments.iter().find(|comment| comment.item["id"] == root) else {
            return Ok(None);
        };
        let reply = json!({
            "body": body,
            "path": first.item["path"],
            "new_position": first.item["position"],
            "old_position": first.item["original_position"],
        });
        let pull = number.to_string();
        let root = root.to_string();
        let review = first.item["pull_request_review_id"].to_string();
        let in_newer_gitea = ["pulls", &pull, "comments", &root, "replies"];
        let in_forgejo = ["pulls", &pull, "reviews", &review, "comments"];
        for path in [in_newer_gitea, in_forgejo] {
            let response = self
                .call(Method::POST, self.url(repo, &path), Some(&reply))
                .await?;
            if !response.is_unknown_route() {
                return response.into_json().map(Some);
            }
        }
        // Gitea 1.25 has no call for a reply, but shows all the comments on one line of the diff as a thread.
        let fields = json!({ "event": "COMMENT", "comments": [reply] });
        let review = self.submit_review(repo, number, fields).await?;
        let posted = self.comments_of_review(repo, number, &review).await?;
        let posted = posted
            .into_iter()
            .max_by_key(|comment| comment["id"].as_u64());
        Ok(Some(posted.unwrap_or_default()))
    }

    pub(super) async fn comments_of_review(
        &self,
        repo: &Repository,
        number: u64,
        review: &Value,
    ) -> Result<Vec<Value>, Fault> {
        let path = [
            "pulls",
            &number.to_string(),
            "reviews",
            &review["id"].to_string(),
            "comments",
        ];
        // The review may have been deleted since it was listed.
        let comments = self.get_if_found(repo, &path).await?.unwrap_or_default();
        Ok(items(&comments).to_vec())
    }
}

pub(super) fn is_submitted(review: &Value) -> bool {
    matches!(
        text(&review["state"]),
        "APPROVED" | "REQUEST_CHANGES" | "COMMENT"
    )
}

/// Gitea does not say what a comment replies to. The comments on one line of one file are a thread.
fn into_threads(mut listed: Vec<Value>) -> Vec<LineComment> {
    listed.sort_by_key(|comment| comment["id"].as_u64());
    let mut threads = HashMap::new();
    let mut comments = Vec::new();
    for item in listed {
        let lines = describe_line(&item);
        let id = item["id"].as_u64().unwrap_or_default();
        // Only a thread's first comment records who resolved it.
        let as_first = (id, item["resolver"].is_object());
        let (root, is_resolved) = *threads.entry(lines.clone()).or_insert(as_first);
        comments.push(LineComment {
            item,
            root,
            lines,
            is_resolved: Some(is_resolved),
        });
    }
    comments
}

fn describe_line(comment: &Value) -> String {
    let path = text(&comment["path"]);
    match (
        comment["position"].as_u64(),
        comment["original_position"].as_u64(),
    ) {
        (Some(line @ 1..), _) => format!("{path}:{line}"),
        (_, Some(line @ 1..)) => format!("{path}:{line} of the old version"),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_one_side_of_one_line_and_is_resolved_by_its_first_comment() {
        let comments = into_threads(vec![
            json!({ "id": 9, "path": "a", "position": 2, "original_position": 0 }),
            json!({ "id": 5, "path": "a", "position": 0, "original_position": 2 }),
            json!({ "id": 3, "path": "a", "position": 2, "original_position": 0, "resolver": {} }),
        ]);
        let threads: Vec<_> = comments
            .iter()
            .map(|comment| (comment.root, comment.is_resolved))
            .collect();
        assert_eq!(
            threads,
            [(3, Some(true)), (5, Some(false)), (3, Some(true))]
        );
    }
}
