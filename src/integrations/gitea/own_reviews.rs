//! Posts our reviews, and reads them back.
//!
//! Gitea adds a review's comments one by one to the account's draft for that pull request, and then submits the draft.
//! A call that is cut short leaves the draft, and the account's next review would publish what is in it.

use async_trait::async_trait;
use ratchetd_core::event::{PostedFinding, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::client::Client;
use crate::integrations::forge::marker;
use crate::integrations::forge::rest::comments::ids_with_key;
use crate::integrations::forge::rest::discussion::{LineComment, login_of};
use crate::integrations::forge::rest::own_reviews::{
    HistoryApi, HistoryReader, marked_finding, marked_summary,
};
use crate::net::json::{some_text, text};
use crate::ports::{NewReview, OwnReviews, ReviewHistory};

/// Two reviews that were written at once would share a draft. This outlasts a client, which a reload replaces.
static DRAFTING: Mutex<()> = Mutex::const_new(());

#[async_trait]
impl OwnReviews for Client {
    fn applies_suggestions(&self) -> bool {
        false
    }

    async fn post_review(&self, review: &NewReview<'_>, key: &MessageKey) -> Result<(), Fault> {
        let comment = |finding: &PostedFinding| {
            let body = marked_finding(finding);
            json!({ "path": finding.path, "new_position": finding.line, "body": body })
        };
        let fields = json!({
            "event": "COMMENT",
            "commit_id": review.head,
            "body": marked_summary(review, key),
            "comments": Value::from_iter(review.on_lines.iter().map(comment)),
        });
        self.submit_review(review.repo, review.number, fields)
            .await?;
        Ok(())
    }

    async fn has_review(
        &self,
        repo: &Repository,
        number: u64,
        key: &MessageKey,
    ) -> Result<bool, Fault> {
        let reviews = self.reviews(repo, number).await?;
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
        _repo: &Repository,
        _number: u64,
        comments: &[LineComment],
    ) -> Result<Vec<(u64, String)>, Fault> {
        let resolver = |comment: &LineComment| {
            let login = some_text(&comment.item["resolver"]["login"]);
            comment.item["id"].as_u64().zip(login)
        };
        Ok(comments.iter().filter_map(resolver).collect())
    }
}

impl Client {
    /// Submits a review that holds nothing but `fields`, and returns it.
    pub(super) async fn submit_review(
        &self,
        repo: &Repository,
        number: u64,
        fields: Value,
    ) -> Result<Value, Fault> {
        let _turn = DRAFTING.lock().await;
        self.discard_draft(repo, number).await?;
        let path = ["pulls", &number.to_string(), "reviews"];
        self.write(Method::POST, repo, &path, fields).await
    }

    /// Whatever message left the draft has no receipt, and so is sent again in full.
    async fn discard_draft(&self, repo: &Repository, number: u64) -> Result<(), Fault> {
        let own_login = self.login().await?;
        let pull = number.to_string();
        for review in self.list_all(repo, &["pulls", &pull, "reviews"]).await? {
            if review["state"] != "PENDING" || own_login != Some(login_of(&review)) {
                continue;
            }
            let comments = self.comments_of_review(repo, number, &review).await?;
            let is_ours = |comment: &Value| marker::is_marked(text(&comment["body"]));
            if !comments.iter().all(is_ours) {
                return Err(Fault::permanent(
                    format!(
                        "someone has begun a review of pull request {number} as {}, and ours would publish it",
                        login_of(&review)
                    ),
                    "Submit or delete that review, and retry. Give the daemon an account of its own.",
                ));
            }
            let url = self.url(
                repo,
                &["pulls", &pull, "reviews", &review["id"].to_string()],
            );
            self.call(Method::DELETE, url, None).await?.into_json()?;
        }
        Ok(())
    }
}
