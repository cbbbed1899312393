//! Reads the review that a request stands for.

use async_trait::async_trait;
use ratchetd_core::event::{ForgeEvent, Repository, ReviewPart, ReviewRequest};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::client::Client;
use crate::integrations::forge::review_parts::{OriginalWords, ReviewReader};
use crate::net::json::some_text;
use crate::ports::ReviewParts;

#[async_trait]
impl ReviewParts for Client {
    async fn review_parts(
        &self,
        event: &ForgeEvent,
        words: &str,
        review: &ReviewRequest,
    ) -> Result<Vec<ReviewPart>, Fault> {
        let reader = ReviewReader {
            api: self,
            own_login: self.login().await?,
            event,
            words,
            review,
        };
        reader.read().await
    }
}

#[async_trait]
impl OriginalWords for Client {
    /// A review has no time of creation, and keeps its author's summary when that is edited.
    async fn original_words(&self, _: &Repository, item: &Value) -> Result<Option<String>, Fault> {
        let is_edited = item["created_at"].is_string() && item["updated_at"] != item["created_at"];
        Ok(some_text(&item["body"]).filter(|_| !is_edited))
    }
}
