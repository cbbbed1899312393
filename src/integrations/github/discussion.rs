//! Fetches the comments, the reviews and the line threads of a discussion.

use std::collections::HashMap;

use async_trait::async_trait;
use ratchetd_core::event::{Discussion, ForgeEvent, Repository};
use ratchetd_core::fault::Fault;
use serde_json::{Value, json};

use super::client::Client;
use crate::integrations::forge::rest::background::read_background;
use crate::integrations::forge::rest::discussion::{
    DiscussionApi, LineComment, Reader, Reviews, Verdict,
};
use crate::net::json::{items, text};
use crate::ports::{Background, Discussions};

const MAX_THREAD_PAGES: usize = 10;
const REVIEW_THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) { \
    repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) { \
    pageInfo { hasNextPage endCursor } nodes { isResolved resolvedBy { login } \
    comments(first: 1) { nodes { fullDatabaseId } } } } } } }";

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
        let path = ["pulls", &number.to_string(), "reviews"];
        let mut summaries = Vec::new();
        for review in self.list_all(repo, &path).await? {
            let verdict = match text(&review["state"]) {
                "PENDING" => continue,
                "APPROVED" => Verdict::Approves,
                "CHANGES_REQUESTED" => Verdict::RequestsChanges,
                "DISMISSED" => Verdict::Dismissed,
                _ => Verdict::OnlyComments,
            };
            summaries.push((review, verdict));
        }
        let line_comments = self.line_comments(repo, number).await?;
        Ok(Reviews {
            summaries,
            line_comments,
        })
    }
}

impl Client {
    async fn line_comments(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<LineComment>, Fault> {
        let path = ["pulls", &number.to_string(), "comments"];
        let listed = self.list_all(repo, &path).await?;
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let resolutions = self.resolutions(repo, number).await;
        let mut comments = Vec::new();
        for item in listed {
            let root = item["in_reply_to_id"].as_u64().or(item["id"].as_u64());
            let root = root.unwrap_or_default();
            comments.push(LineComment {
                root,
                lines: describe_lines(&item),
                is_resolved: resolutions.get(&root).copied(),
                item,
            });
        }
        Ok(comments)
    }

    /// Says of each line thread, by the ID of its first comment, whether it is resolved. Only GraphQL knows, and not
    /// every token may ask it, so the answer may lack any of them.
    async fn resolutions(&self, repo: &Repository, number: u64) -> HashMap<u64, bool> {
        let threads = self.review_threads(repo, number).await.unwrap_or_default();
        let resolution =
            |thread: &Value| Some((first_comment_id(thread)?, thread["isResolved"] == true));
        threads.iter().filter_map(resolution).collect()
    }

    pub(super) async fn review_threads(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<Value>, Fault> {
        let (owner, name) = repo.name.owner_and_name();
        let mut threads = Vec::new();
        let mut after = Value::Null;
        for _ in 0..MAX_THREAD_PAGES {
            let variables =
                json!({ "owner": owner, "name": name, "number": number, "after": after });
            let response = self.graphql(repo, REVIEW_THREADS, variables).await?;
            let page = &response["data"]["repository"]["pullRequest"]["reviewThreads"];
            threads.extend_from_slice(items(&page["nodes"]));
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Ok(threads)
    }
}

pub(super) fn first_comment_id(thread: &Value) -> Option<u64> {
    let first = &thread["comments"]["nodes"][0];
    text(&first["fullDatabaseId"]).parse().ok()
}

fn describe_lines(comment: &Value) -> String {
    let path = text(&comment["path"]);
    let side = if comment["side"] == "LEFT" {
        " of the old version"
    } else {
        ""
    };
    match (
        comment["start_line"].as_u64(),
        comment["line"].as_u64(),
        comment["original_line"].as_u64(),
    ) {
        _ if comment["subject_type"] == "file" => path.to_owned(),
        (Some(start), Some(end), _) => format!("{path}:{start}-{end}{side}"),
        (None, Some(line), _) => format!("{path}:{line}{side}"),
        (_, None, Some(line)) => format!("{path}:{line} of an earlier commit"),
        (_, None, None) => path.to_owned(),
    }
}
