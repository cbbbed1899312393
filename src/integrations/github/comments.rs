//! Posts comments, and finds one again by the marker hidden at its end.

use async_trait::async_trait;
use chrono::SecondsFormat;
use ratchetd_core::event::{Conversation, ForgeEvent, ForgeEventKind, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use reqwest::Method;
use serde_json::json;

use super::client::Client;
use super::paging::{Caller, List};
use crate::integrations::forge::rest::comments::{
    id_of, ids_with_key, marked_body, parse_thumb, split,
};
use crate::net::json::text;
use crate::ports::{Comments, Thumb};

#[async_trait]
impl Comments for Client {
    fn split(&self, text: &str) -> Vec<String> {
        split(text)
    }

    async fn comment(
        &self,
        to: &Conversation,
        key: &MessageKey,
        part: &str,
    ) -> Result<Option<String>, Fault> {
        let number = to.number.to_string();
        let path: &[&str] = match to.line_comment {
            Some(root) => &["pulls", &number, "comments", &root.to_string(), "replies"],
            None => &["issues", &number, "comments"],
        };
        let body = marked_body(part, key);
        let posted = self.write(Method::POST, &to.repo, path, body).await?;
        Ok(id_of(&posted))
    }

    async fn update_comment(
        &self,
        to: &Conversation,
        id: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault> {
        let path = [collection(to), "comments", id];
        let body = marked_body(part, key);
        self.write(Method::PATCH, &to.repo, &path, body).await?;
        Ok(())
    }

    async fn find_comments(
        &self,
        to: &Conversation,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        let own_login = self.login().await?;
        let mut url = self.url(
            &to.repo,
            &[collection(to), &to.number.to_string(), "comments"],
        );
        url.query_pairs_mut()
            .append_pair("since", &since.to_rfc3339_opts(SecondsFormat::Secs, true));
        let comments = self.list(List::new(Caller::Repo(&to.repo), url)).await?;
        Ok(ids_with_key(&comments, key, own_login))
    }

    async fn delete_comment(&self, from: &Conversation, id: &str) -> Result<(), Fault> {
        let url = self.url(&from.repo, &[collection(from), "comments", id]);
        let response = self.call(Method::DELETE, &from.repo, url, None).await?;
        response.into_json()?;
        Ok(())
    }

    async fn react(&self, event: &ForgeEvent) -> Result<(), Fault> {
        let id = event.id.to_string();
        let number = event.number.to_string();
        let path: &[&str] = match event.kind {
            ForgeEventKind::Conversation => &["issues", "comments", &id, "reactions"],
            ForgeEventKind::Line { .. } => &["pulls", "comments", &id, "reactions"],
            // A review's summary takes no reaction, so the pull request gets it.
            ForgeEventKind::Review | ForgeEventKind::Issue { .. } => {
                &["issues", &number, "reactions"]
            }
            ForgeEventKind::Push { .. }
            | ForgeEventKind::FailedCheck { .. }
            | ForgeEventKind::Conflict { .. } => return Ok(()),
        };
        let reaction = json!({ "content": "eyes" });
        self.write(Method::POST, &event.repo, path, reaction)
            .await?;
        Ok(())
    }

    async fn thumbs(&self, on: &Conversation, id: &str) -> Result<Vec<Thumb>, Fault> {
        let path = [collection(on), "comments", id, "reactions"];
        let reactions = self.list_all(&on.repo, &path).await?;
        Ok(reactions.iter().filter_map(parse_thumb).collect())
    }

    async fn open_issue(
        &self,
        repo: &Repository,
        title: &str,
        body: &str,
    ) -> Result<String, Fault> {
        let fields = json!({ "title": title, "body": body });
        let issue = self.write(Method::POST, repo, &["issues"], fields).await?;
        Ok(text(&issue["html_url"]).to_owned())
    }
}

/// Returns the part of the URL under which the conversation's comments are.
fn collection(conversation: &Conversation) -> &'static str {
    if conversation.line_comment.is_some() {
        "pulls"
    } else {
        "issues"
    }
}
