//! Fetches the comments, the reviews and the line threads of a discussion.

use async_trait::async_trait;
use ratchetd_core::event::{Discussion, ForgeEvent, Repository};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::client::Client;
use crate::integrations::forge::rest::background::read_background;
use crate::integrations::forge::rest::discussion::{
    DiscussionApi, Reader, Reviews, Verdict, login_of,
};
use crate::net::json::{some_text, text};
use crate::ports::{Background, Discussions};

#[async_trait]
impl Discussions for Client {
    async fn read_discussion(
        &self,
        event: &ForgeEvent,
        discussion: &mut Discussion,
    ) -> Result<(), Fault> {
        let reader = Reader {
            api: self,
            event,
            own_login: self.login().await?,
        };
        reader.read(discussion).await
    }

    async fn read_background(
        &self,
        repo: &Repository,
        pull: Option<u64>,
        messages: &str,
    ) -> Result<Background, Fault> {
        read_background(self, repo, pull, messages).await
    }
}

#[async_trait]
impl DiscussionApi for Client {
    async fn issue(&self, repo: &Repository, number: u64) -> Result<Value, Fault> {
        self.get(repo, &["issues", &number.to_string()]).await
    }

    async fn comments(&self, repo: &Repository, number: u64) -> Result<Vec<Value>, Fault> {
        self.list_all(repo, &["issues", &number.to_string(), "comments"])
            .await
    }

    async fn submitted_reviews(&self, repo: &Repository, number: u64) -> Result<Reviews, Fault> {
        let reviews = self.reviews(repo, number).await?;
        let line_comments = self.line_comments(repo, number, &reviews).await?;
        let mut summaries = Vec::new();
        for review in reviews {
            let verdict = match text(&review["state"]) {
                "COMMENT" => Verdict::OnlyComments,
                _ if review["dismissed"] == true => Verdict::Dismissed,
                "APPROVED" => Verdict::Approves,
                _ => Verdict::RequestsChanges,
            };
            summaries.push((review, verdict));
        }
        Ok(Reviews {
            summaries,
            line_comments,
        })
    }

    fn has_one_series_of_ids(&self) -> bool {
        true
    }

    /// What was imported from another site belongs to whoever imported it, and must not be trusted as their words. A
    /// name with a space in it is nobody's login.
    fn author(&self, item: &Value) -> String {
        match some_text(&item["original_author"]) {
            Some(name) => format!("{name} of another site"),
            None => login_of(item).to_owned(),
        }
    }

    /// Anyone who can write may edit a comment, and the API does not say who did.
    fn caveat(&self, comment: &Value) -> Option<&'static str> {
        let is_edited = comment["updated_at"] != comment["created_at"];
        is_edited.then_some("edited since, perhaps by someone else on the team")
    }
}
