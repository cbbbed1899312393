//! Finds out what the author of a comment wrote.
//!
//! Anyone who can write to a repository can edit a comment, and it still bears its author's name. The REST API
//! does not say who edited it, so the comment's revisions are read through GraphQL.

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use serde_json::{Value, json};

use super::Client;
use super::client::instant;
use crate::net::json::{items, some_text, text};

const REVISIONS: &str = "query($id: ID!) { node(id: $id) { ... on Comment { body lastEditedAt \
    userContentEdits(first: 100) { totalCount nodes { editedAt deletedAt diff editor { login } } } } } }";

impl Client {
    /// A listed comment or review, with only its author's own words. `None` if those cannot be known.
    pub(super) async fn as_authored(
        &self,
        repo: &Repository,
        mut writing: Value,
    ) -> Result<Option<Value>, Fault> {
        let has_changed = writing["updated_at"] != writing["created_at"];
        // A review has neither time, so nothing in a list shows whether it was edited.
        let is_untouched = !has_changed && writing["created_at"].is_string();
        let Some(id) = some_text(&writing["node_id"]).filter(|_| !is_untouched) else {
            return Ok((!has_changed).then_some(writing));
        };
        let answer = self.graphql(repo, REVISIONS, json!({ "id": id })).await?;
        let (node, error) = (&answer["data"]["node"], &answer["errors"][0]);
        if error["type"] == "NOT_FOUND" {
            return Ok(None);
        } else if error.is_object() {
            let why = text(&error["message"]);
            return Err(Fault::transient(format!(
                "GitHub did not say who edited a comment: {why}"
            )));
        }
        let Some(body) = authors_text(node, &writing["user"]["login"]) else {
            tracing::warn!(repo = %repo.name, id, "passing over a comment, because what its author wrote is unknown");
            return Ok(None);
        };
        writing["body"] = json!(body);
        if node["lastEditedAt"].is_null() {
            // Submitting a review updates its line comments, and that is no edit.
            writing["updated_at"] = writing["created_at"].clone();
        }
        Ok(Some(writing))
    }
}

/// The text as it was before anyone else edited it. A later edit by the author may keep that person's words.
fn authors_text(comment: &Value, author: &Value) -> Option<String> {
    if comment["lastEditedAt"].is_null() {
        return some_text(&comment["body"]);
    }
    let edits = &comment["userContentEdits"];
    // They come newest first. The oldest is the comment as it was posted, and each `diff` is a whole text.
    let mut revisions: Vec<_> = items(&edits["nodes"]).iter().rev().collect();
    revisions.sort_by_key(|revision| instant(&revision["editedAt"]));
    if edits["totalCount"] != revisions.len() {
        return None;
    }
    let is_authors = |revision: &&&Value| revision["editor"]["login"] == *author;
    let last_own = revisions.iter().take_while(is_authors).last()?;
    some_text(&last_own["diff"]).filter(|_| last_own["deletedAt"].is_null())
}
