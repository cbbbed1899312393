//! Reads what has been said on an issue or a pull request: its comments, its reviews, and the issues that it closes.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use ratchetd_core::event::{Comment, Discussion, ForgeEvent, ForgeEventKind, Repository, Standing};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::fenced;
use serde_json::{Value, json};

use super::client::Client;
use super::response::timestamp;
use crate::integrations::forge::closed_issues;
use crate::net::json::{items, text};
use crate::ports::Discussions;

const MAX_CLOSED_ISSUES: usize = 5;
/// How many lines of the diff are shown above a line comment.
const HUNK_LINES: usize = 6;
const MAX_THREAD_PAGES: usize = 10;
const REVIEW_THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) { \
    repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) { \
    pageInfo { hasNextPage endCursor } nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } } } } } }";

#[async_trait]
impl Discussions for Client {
    async fn read_discussion(
        &self,
        event: &ForgeEvent,
        discussion: &mut Discussion,
    ) -> Result<(), Fault> {
        let reader = Reader {
            client: self,
            event,
            own_login: self.login().await?,
        };
        let number = event.number.to_string();
        let mut comments = self
            .list_all(&event.repo, &["issues", &number, "comments"])
            .await?;
        if event.kind == ForgeEventKind::Conversation {
            comments.retain(|comment| comment["id"] != event.id);
        }
        let mut threads: Vec<_> = comments
            .iter()
            .map(|comment| vec![reader.comment(comment, None)])
            .collect();
        if event.on_pull_request {
            threads.extend(reader.reviews(&number).await?);
            threads.extend(reader.line_threads(&number).await?);
            reader.add_closed_issues(&number, discussion).await;
        }
        // A thread stays together, and stands where it was last active.
        threads.sort_by_key(|thread| thread.last().and_then(|comment| comment.at));
        discussion.comments.extend(threads.into_iter().flatten());
        Ok(())
    }
}

struct Reader<'a> {
    client: &'a Client,
    event: &'a ForgeEvent,
    own_login: Option<&'a str>,
}

impl Reader<'_> {
    /// Reads a comment, a review or an issue.
    fn comment(&self, item: &Value, place: Option<String>) -> Comment {
        let author = item["user"]["login"].as_str().unwrap_or("ghost");
        let is_ours = self
            .own_login
            .is_some_and(|login| login.eq_ignore_ascii_case(author));
        Comment {
            author: author.to_owned(),
            standing: if is_ours {
                Standing::Ourselves
            } else {
                Standing::Outsider
            },
            at: timestamp(&item["created_at"]).or_else(|| timestamp(&item["submitted_at"])),
            place,
            text: text(&item["body"]).to_owned(),
        }
    }

    async fn reviews(&self, number: &str) -> Result<Vec<Vec<Comment>>, Fault> {
        let mut reviews = Vec::new();
        for review in self
            .client
            .list_all(&self.event.repo, &["pulls", number, "reviews"])
            .await?
        {
            let place = match text(&review["state"]) {
                "PENDING" => continue,
                "APPROVED" => "in a review that approves",
                "CHANGES_REQUESTED" => "in a review that requests changes",
                "DISMISSED" => "in a review that was dismissed",
                // GitHub wraps each single line comment in a review with no words.
                _ if text(&review["body"]).is_empty() => continue,
                _ => "in a review",
            };
            let is_the_request =
                self.event.kind == ForgeEventKind::Review && review["id"] == self.event.id;
            if !is_the_request {
                reviews.push(vec![self.comment(&review, Some(place.to_owned()))]);
            }
        }
        Ok(reviews)
    }

    async fn line_threads(&self, number: &str) -> Result<Vec<Vec<Comment>>, Fault> {
        let listed = self
            .client
            .list_all(&self.event.repo, &["pulls", number, "comments"])
            .await?;
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let resolutions = self
            .client
            .resolutions(&self.event.repo, self.event.number)
            .await;
        let mut threads: BTreeMap<u64, Vec<Comment>> = BTreeMap::new();
        for item in &listed {
            if matches!(self.event.kind, ForgeEventKind::Line { .. }) && item["id"] == self.event.id
            {
                continue;
            }
            let root = item["in_reply_to_id"]
                .as_u64()
                .or(item["id"].as_u64())
                .unwrap_or_default();
            let thread = threads.entry(root).or_default();
            let mut place = format!(
                "{} {}",
                if thread.is_empty() {
                    "on"
                } else {
                    "in reply on"
                },
                describe_lines(item)
            );
            place += match resolutions.get(&root) {
                Some(true) => ", resolved",
                Some(false) => ", unresolved",
                None => "",
            };
            if self.event.kind == (ForgeEventKind::Line { root }) {
                place += ", in the thread of the request";
            } else if self.event.kind == ForgeEventKind::Review
                && item["pull_request_review_id"] == self.event.id
            {
                place += ", in the review that makes the request";
            }
            let mut comment = self.comment(item, Some(place));
            let hunk: Vec<&str> = text(&item["diff_hunk"]).lines().collect();
            if thread.is_empty() && !hunk.is_empty() {
                let last_lines = hunk[hunk.len().saturating_sub(HUNK_LINES)..].join("\n");
                comment.text = format!("{}\n\n{}", fenced("diff", &last_lines), comment.text);
            }
            thread.push(comment);
        }
        Ok(threads.into_values().collect())
    }

    async fn add_closed_issues(&self, number: &str, discussion: &mut Discussion) {
        let repo = &self.event.repo;
        let pull = match self.client.get(repo, &["issues", number]).await {
            Ok(pull) => pull,
            Err(fault) => {
                discussion.gaps.push(format!(
                    "the issues that this closes are not known: {}",
                    fault.cause()
                ));
                return;
            }
        };
        for (index, (owner, issue)) in closed_issues(text(&pull["body"]), &repo.name)
            .into_iter()
            .enumerate()
        {
            // The readers of this repository may have no access to another.
            let result = if !owner.is(&repo.name) {
                Err("it is in another repository".to_owned())
            } else if index >= MAX_CLOSED_ISSUES {
                Err(format!("only {MAX_CLOSED_ISSUES} issues are read"))
            } else {
                self.issue(issue)
                    .await
                    .map_err(|fault| fault.cause().to_owned())
            };
            match result {
                Ok(comments) => discussion.comments.extend(comments),
                Err(why) => discussion.gaps.push(format!(
                    "issue {issue} of {owner}, which this closes, was not read: {why}"
                )),
            }
        }
    }

    async fn issue(&self, number: u64) -> Result<Vec<Comment>, Fault> {
        let repo = &self.event.repo;
        let number = number.to_string();
        let issue = self.client.get(repo, &["issues", &number]).await?;
        let mut opening = self.comment(
            &issue,
            Some(format!(
                "opening issue #{number}, which this pull request closes"
            )),
        );
        // The label keeps the title from opening a code block, in which hidden text would be kept.
        opening.text = format!("Title: {}\n\n{}", text(&issue["title"]), opening.text);
        let mut comments = vec![opening];
        for comment in self
            .client
            .list_all(repo, &["issues", &number, "comments"])
            .await?
        {
            comments.push(self.comment(&comment, Some(format!("on issue #{number}"))));
        }
        Ok(comments)
    }
}

impl Client {
    /// Says of each line thread, by the ID of its first comment, whether it is resolved. Only GraphQL knows, and not
    /// every token may ask it, so the answer may lack any of them.
    async fn resolutions(&self, repo: &Repository, number: u64) -> HashMap<u64, bool> {
        let (owner, name) = repo.name.owner_and_name();
        let mut resolutions = HashMap::new();
        let mut after = Value::Null;
        for _ in 0..MAX_THREAD_PAGES {
            let variables =
                json!({ "owner": owner, "name": name, "number": number, "after": after });
            let response = self
                .graphql(repo, REVIEW_THREADS, variables)
                .await
                .unwrap_or_default();
            let threads = &response["data"]["repository"]["pullRequest"]["reviewThreads"];
            for thread in items(&threads["nodes"]) {
                if let Ok(id) = text(&thread["comments"]["nodes"][0]["fullDatabaseId"]).parse() {
                    resolutions.insert(id, thread["isResolved"] == true);
                }
            }
            if threads["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = threads["pageInfo"]["endCursor"].clone();
        }
        resolutions
    }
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
