//! Posts our reviews, each in one call, and reads them back.

use async_trait::async_trait;
use ratchetd_core::event::{PostedFinding, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use reqwest::Method;
use serde_json::json;

use super::client::Client;
use super::discussion::first_comment_id;
use crate::integrations::forge::rest::comments::ids_with_key;
use crate::integrations::forge::rest::discussion::LineComment;
use crate::integrations::forge::rest::own_reviews::{
    HistoryApi, HistoryReader, marked_finding, marked_summary,
};
use crate::net::json::some_text;
use crate::ports::{NewReview, OwnReviews, ReviewHistory};

#[async_trait]
impl OwnReviews for Client {
    fn applies_suggestions(&self) -> bool {
        true
    }

    async fn post_review(&self, review: &NewReview<'_>, key: &MessageKey) -> Result<(), Fault> {
        let mut fields = json!({ "event": "COMMENT", "body": marked_summary(review, key) });
        // GitHub refuses a commit that a forced push has removed, so it is named only if a line needs it.
        if !review.on_lines.is_empty() {
            let comment = |finding: &PostedFinding| {
                let body = marked_finding(finding);
                json!({ "path": finding.path, "line": finding.line, "side": "RIGHT", "body": body })
            };
            fields["commit_id"] = json!(review.head);
            fields["comments"] = review.on_lines.iter().map(comment).collect();
        }
        let path = ["pulls", &review.number.to_string(), "reviews"];
        self.write(Method::POST, review.repo, &path, fields).await?;
        Ok(())
    }

    async fn has_review(
        &self,
        repo: &Repository,
        number: u64,
        key: &MessageKey,
    ) -> Result<bool, Fault> {
        let path = ["pulls", &number.to_string(), "reviews"];
        let mut reviews = self.list_all(repo, &path).await?;
        reviews.retain(|review| review["state"] != "PENDING");
        Ok(!ids_with_key(&reviews, key, self.login().await?).is_empty())
    }

    async fn review_history(&self, repo: &Repository, number: u64) -> Result<ReviewHistory, Fault> {
        let reader = HistoryReader {
            api: self,
            repo,
            number,
            own_login: self.login().await?,
        };
        reader.read().await
    }
}

#[async_trait]
impl HistoryApi for Client {
    async fn resolvers(
        &self,
        repo: &Repository,
        number: u64,
        _comments: &[LineComment],
    ) -> Result<Vec<(u64, String)>, Fault> {
        let threads = match self.review_threads(repo, number).await {
            Err(fault @ Fault::Permanent { .. }) => {
                tracing::warn!(%fault, "cannot tell which findings were resolved");
                Vec::new()
            }
            outcome => outcome?,
        };
        let mut resolvers = Vec::new();
        for thread in threads {
            if thread["isResolved"] == true {
                let login = some_text(&thread["resolvedBy"]["login"]);
                resolvers.extend(first_comment_id(&thread).zip(login));
            }
        }
        Ok(resolvers)
    }
}
