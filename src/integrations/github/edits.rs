//! Finds out what the author of a comment wrote.
//!
//! Anyone who can write to a repository can edit a comment, and it still bears its author's name. The REST API
//! does not say who edited it, so the comment's revisions are read through GraphQL.

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use serde_json::{Value, json};

use super::client::Client;
use super::response::timestamp;
use crate::net::json::{items, some_text, text};

const REVISIONS: &str = "query($id: ID!) { node(id: $id) { ... on Comment { body lastEditedAt \
    userContentEdits(first: 100) { totalCount nodes { editedAt deletedAt diff editor { login } } } } } }";

impl Client {
    /// Returns a listed comment or review with only its author's own words, or `None` if those cannot be known.
    pub(super) async fn without_others_edits(
        &self,
        repo: &Repository,
        mut comment: Value,
    ) -> Result<Option<Value>, Fault> {
        let has_changed = comment["updated_at"] != comment["created_at"];
        // A review has neither time, so nothing in a list shows whether it was edited.
        if !has_changed && comment["created_at"].is_string() {
            return Ok(Some(comment));
        }
        let Some(id) = some_text(&comment["node_id"]) else {
            return Ok(if has_changed { None } else { Some(comment) });
        };
        let Some(history) = self.edit_history(repo, &id).await? else {
            return Ok(None);
        };
        let Some(body) = authors_text(&history, &comment["user"]["login"]) else {
            tracing::warn!(repo = %repo.name, id, "ignoring a comment, because what its author wrote is unknown");
            return Ok(None);
        };
        comment["body"] = json!(body);
        if history["lastEditedAt"].is_null() {
            // Submitting a review updates its line comments, and that is not an edit.
            comment["updated_at"] = comment["created_at"].clone();
        }
        Ok(Some(comment))
    }

    /// Returns `None` if the comment no longer exists.
    async fn edit_history(&self, repo: &Repository, node_id: &str) -> Result<Option<Value>, Fault> {
        let response = self
            .graphql(repo, REVISIONS, json!({ "id": node_id }))
            .await?;
        let error = &response["errors"][0];
        if error["type"] == "NOT_FOUND" {
            return Ok(None);
        }
        if error.is_object() {
            let reason = text(&error["message"]);
            return Err(Fault::transient(format!(
                "GitHub did not say who edited a comment: {reason}"
            )));
        }
        Ok(Some(response["data"]["node"].clone()))
    }
}

/// Returns the text as it was before anyone else edited it. The author's later edits do not count, because they may
/// keep that person's words.
fn authors_text(history: &Value, author: &Value) -> Option<String> {
    if history["lastEditedAt"].is_null() {
        return some_text(&history["body"]);
    }
    let edits = &history["userContentEdits"];
    // They come newest first. The oldest is the comment as it was posted, and each `diff` is a whole text.
    let mut revisions: Vec<_> = items(&edits["nodes"]).iter().rev().collect();
    revisions.sort_by_key(|revision| timestamp(&revision["editedAt"]));
    if edits["totalCount"] != revisions.len() {
        return None;
    }
    let last_by_author = revisions
        .into_iter()
        .take_while(|revision| revision["editor"]["login"] == *author)
        .last()?;
    if !last_by_author["deletedAt"].is_null() {
        return None;
    }
    some_text(&last_by_author["diff"])
}
