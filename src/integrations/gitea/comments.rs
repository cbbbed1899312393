//! Posts comments, and finds one again by the marker hidden at its end.
//!
//! Line comments have the same series of IDs as the others, and are edited, deleted and reacted to in the same way.

use async_trait::async_trait;
use chrono::SecondsFormat;
use ratchetd_core::event::{Conversation, ForgeEvent, ForgeEventKind, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use reqwest::Method;
use serde_json::json;

use super::client::Client;
use super::paging::List;
use crate::integrations::forge::rest::comments::{
    id_of, ids_with_key, marked_body, parse_thumb, split,
};
use crate::net::json::{items, text};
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
        let fields = marked_body(part, key);
        if let Some(root) = to.line_comment
            && let Some(posted) = self
                .reply_on_line(&to.repo, to.number, root, &fields["body"])
                .await?
        {
            return Ok(id_of(&posted));
        }
        let path = ["issues", &to.number.to_string(), "comments"];
        let posted = self.write(Method::POST, &to.repo, &path, fields).await?;
        Ok(id_of(&posted))
    }

    async fn update_comment(
        &self,
        to: &Conversation,
        id: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault> {
        let path = ["issues", "comments", id];
        self.write(Method::PATCH, &to.repo, &path, marked_body(part, key))
            .await?;
        Ok(())
    }

    async fn find_comments(
        &self,
        to: &Conversation,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        let own_login = self.login().await?;
        let mut url = self.url(&to.repo, &["issues", &to.number.to_string(), "comments"]);
        url.query_pairs_mut()
            .append_pair("since", &since.to_rfc3339_opts(SecondsFormat::Secs, true));
        // A reply to a line comment is among these too, if its thread had gone.
        let mut comments = self.list(List::new(url)).await?;
        if to.line_comment.is_some() {
            let reviews = self.reviews(&to.repo, to.number).await?;
            let on_lines = self.line_comments(&to.repo, to.number, &reviews).await?;
            comments.extend(on_lines.into_iter().map(|comment| comment.item));
        }
        Ok(ids_with_key(&comments, key, own_login))
    }

    async fn delete_comment(&self, from: &Conversation, id: &str) -> Result<(), Fault> {
        let url = self.url(&from.repo, &["issues", "comments", id]);
        self.call(Method::DELETE, url, None).await?.into_json()?;
        Ok(())
    }

    async fn react(&self, event: &ForgeEvent) -> Result<(), Fault> {
        let id = event.id.to_string();
        let number = event.number.to_string();
        let path: &[&str] = match event.kind {
            ForgeEventKind::Conversation | ForgeEventKind::Line { .. } => {
                &["issues", "comments", &id, "reactions"]
            }
            // A review's ID is not a comment's, so the pull request gets the reaction.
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
        let path = ["issues", "comments", id, "reactions"];
        let reactions = self.get(&on.repo, &path).await?;
        Ok(items(&reactions).iter().filter_map(parse_thumb).collect())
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
