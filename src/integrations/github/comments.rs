//! Posts comments, and finds one again by the marker hidden at its end.

use std::collections::BTreeSet;

use async_trait::async_trait;
use chrono::SecondsFormat;
use ratchetd_core::event::{Conversation, ForgeEvent, ForgeEventKind, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use ratchetd_core::markdown;
use reqwest::Method;
use serde_json::json;

use super::Client;
use super::paging::List;
use crate::ports::Comments;

/// GitHub refuses a comment of over 65,536 characters.
const PART_BYTES: usize = 55_000;
const MARKER: &str = "<!-- ratchetd:";

/// Whether a comment ends as ours do. One that only quotes ours does not.
pub fn is_marked(body: &str) -> bool {
    body.trim_end()
        .lines()
        .next_back()
        .is_some_and(|line| line.starts_with(MARKER))
}

fn marker(key: &MessageKey) -> String {
    format!("{MARKER}{key} -->")
}

fn marked(part: &str, key: &MessageKey) -> serde_json::Value {
    json!({ "body": format!("{part}\n\n{}", marker(key)) })
}

fn series(conversation: &Conversation) -> &'static str {
    if conversation.line_comment.is_some() {
        "pulls"
    } else {
        "issues"
    }
}

#[async_trait]
impl Comments for Client {
    fn split(&self, text: &str) -> Vec<String> {
        markdown::postable(text, PART_BYTES)
    }

    async fn comment(
        &self,
        to: &Conversation,
        key: &MessageKey,
        part: &str,
    ) -> Result<Option<String>, Fault> {
        let number = to.number.to_string();
        let url = match to.line_comment {
            Some(root) => self.url(
                &to.repo,
                &["pulls", &number, "comments", &root.to_string(), "replies"],
            ),
            None => self.url(&to.repo, &["issues", &number, "comments"]),
        };
        let posted = self
            .call(Method::POST, &to.repo, url, Some(&marked(part, key)))
            .await?
            .into_json()?;
        Ok(posted["id"].as_u64().map(|id| id.to_string()))
    }

    async fn update_comment(
        &self,
        to: &Conversation,
        id: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault> {
        self.write(
            Method::PATCH,
            &to.repo,
            &[series(to), "comments", id],
            marked(part, key),
        )
        .await
    }

    async fn find_comments(
        &self,
        to: &Conversation,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        let (us, marker) = (self.login().await?, marker(key));
        let mut url = self.url(&to.repo, &[series(to), &to.number.to_string(), "comments"]);
        url.query_pairs_mut()
            .append_pair("since", &since.to_rfc3339_opts(SecondsFormat::Secs, true));
        let comments = self.list(List::of(&to.repo, url)).await?;
        let copies = comments.iter().filter(|comment| {
            us.is_none_or(|us| comment["user"]["login"] == us)
                && comment["body"]
                    .as_str()
                    .is_some_and(|body| body.trim_end().ends_with(&marker))
        });
        let ids: BTreeSet<u64> = copies
            .map(|copy| copy["id"].as_u64().unwrap_or_default())
            .collect();
        Ok(ids.iter().map(u64::to_string).collect())
    }

    async fn delete_comment(&self, from: &Conversation, id: &str) -> Result<(), Fault> {
        let url = self.url(&from.repo, &[series(from), "comments", id]);
        self.call(Method::DELETE, &from.repo, url, None)
            .await?
            .into_json()
            .map(drop)
    }

    async fn react(&self, comment: &ForgeEvent) -> Result<(), Fault> {
        let (id, number) = (comment.id.to_string(), comment.number.to_string());
        let path: &[&str] = match comment.kind {
            ForgeEventKind::Conversation => &["issues", "comments", &id, "reactions"],
            ForgeEventKind::Line { .. } => &["pulls", "comments", &id, "reactions"],
            // A review's summary takes no reaction, so the pull request gets it.
            ForgeEventKind::Review | ForgeEventKind::Issue { .. } => {
                &["issues", &number, "reactions"]
            }
            ForgeEventKind::Push { .. } | ForgeEventKind::FailedCheck { .. } => return Ok(()),
        };
        self.write(
            Method::POST,
            &comment.repo,
            path,
            json!({ "content": "eyes" }),
        )
        .await
    }

    async fn open_issue(
        &self,
        repo: &Repository,
        title: &str,
        body: &str,
    ) -> Result<String, Fault> {
        let fields = json!({ "title": title, "body": body });
        let issue = self
            .call(
                Method::POST,
                repo,
                self.url(repo, &["issues"]),
                Some(&fields),
            )
            .await?
            .into_json()?;
        Ok(issue["html_url"].as_str().unwrap_or_default().to_owned())
    }
}

impl Client {
    /// The login of each person who gave it a thumb, with whether the thumb is up.
    pub async fn thumbs(&self, on: &Conversation, id: &str) -> Result<Vec<(String, bool)>, Fault> {
        let url = self.url(&on.repo, &[series(on), "comments", id, "reactions"]);
        let reactions = self.list(List::of(&on.repo, url)).await?;
        let thumbs = reactions.iter().filter_map(|reaction| {
            let is_up = match reaction["content"].as_str()? {
                "+1" => true,
                "-1" => false,
                _ => return None,
            };
            let user = Some(&reaction["user"]).filter(|user| user["type"] != "Bot")?;
            Some((user["login"].as_str()?.to_owned(), is_up))
        });
        Ok(thumbs.collect())
    }
}
