//! Reads what has been said on an issue or a pull request: its comments, its reviews, and the issues that it closes.

use std::collections::BTreeMap;

use async_trait::async_trait;
use ratchetd_core::event::{Comment, Discussion, ForgeEvent, ForgeEventKind, Repository, Standing};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::{fenced, join};
use serde_json::Value;

use super::timestamp;
use crate::integrations::forge::closing::closed_issues;
use crate::net::json::text;

const MAX_CLOSED_ISSUES: usize = 5;
/// How many lines of the diff are shown above a line comment.
const HUNK_LINES: usize = 6;

/// The calls that a discussion is read with.
#[async_trait]
pub trait DiscussionApi: Sync {
    /// A pull request is an issue too.
    async fn issue(&self, repo: &Repository, number: u64) -> Result<Value, Fault>;

    async fn comments(&self, repo: &Repository, number: u64) -> Result<Vec<Value>, Fault>;

    async fn submitted_reviews(&self, repo: &Repository, number: u64) -> Result<Reviews, Fault>;

    /// Whether line comments and other comments never have the same ID. Such a forge may report a reply under a line
    /// comment as a comment in the conversation.
    fn has_one_series_of_ids(&self) -> bool {
        false
    }

    /// Names the author of a comment, a review or an issue.
    fn author(&self, item: &Value) -> String {
        login_of(item).to_owned()
    }

    /// Returns a doubt about a comment or a line comment, which is shown beside it.
    fn caveat(&self, _comment: &Value) -> Option<&'static str> {
        None
    }
}

pub struct Reviews {
    pub summaries: Vec<(Value, Verdict)>,
    /// They come oldest first.
    pub line_comments: Vec<LineComment>,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Approves,
    RequestsChanges,
    Dismissed,
    OnlyComments,
}

pub struct LineComment {
    pub item: Value,
    /// The ID of the first comment of its thread.
    pub root: u64,
    /// Says where it is, as in `src/lib.rs:10`.
    pub lines: String,
    /// It is `None` if the forge did not say.
    pub is_resolved: Option<bool>,
}

/// A deleted account has no login.
pub fn login_of(item: &Value) -> &str {
    item["user"]["login"].as_str().unwrap_or("ghost")
}

pub struct Reader<'a> {
    pub api: &'a dyn DiscussionApi,
    pub event: &'a ForgeEvent,
    pub own_login: Option<&'a str>,
}

impl Reader<'_> {
    pub async fn read(&self, discussion: &mut Discussion) -> Result<(), Fault> {
        let event = self.event;
        let mut comments = self.api.comments(&event.repo, event.number).await?;
        if event.kind == ForgeEventKind::Conversation {
            comments.retain(|comment| comment["id"] != event.id);
        }
        let mut threads: Vec<_> = comments
            .iter()
            .map(|comment| vec![self.comment_with_caveat(comment, None)])
            .collect();
        if event.on_pull_request {
            let reviews = self
                .api
                .submitted_reviews(&event.repo, event.number)
                .await?;
            threads.extend(self.summaries(&reviews.summaries));
            threads.extend(self.line_threads(&reviews.line_comments));
            self.add_closed_issues(discussion).await;
        }
        // A thread stays together, and stands where it was last active.
        threads.sort_by_key(|thread| thread.last().and_then(|comment| comment.at));
        discussion.comments.extend(threads.into_iter().flatten());
        Ok(())
    }

    /// Reads a comment, a review or an issue.
    fn comment(&self, item: &Value, place: Option<String>) -> Comment {
        let author = self.api.author(item);
        let is_ours = self
            .own_login
            .is_some_and(|login| login.eq_ignore_ascii_case(&author));
        Comment {
            author,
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

    fn comment_with_caveat(&self, item: &Value, place: Option<String>) -> Comment {
        let mut comment = self.comment(item, place);
        // Others can edit our comments too, and that looks the same as our own edit of a progress comment.
        if let Some(caveat) = self.api.caveat(item) {
            let place = comment.place.iter().map(String::as_str);
            comment.place = Some(join(place.chain([caveat]), ", "));
        }
        comment
    }

    fn summaries(&self, reviews: &[(Value, Verdict)]) -> Vec<Vec<Comment>> {
        let mut summaries = Vec::new();
        for (review, verdict) in reviews {
            let place = match verdict {
                Verdict::Approves => "in a review that approves",
                Verdict::RequestsChanges => "in a review that requests changes",
                Verdict::Dismissed => "in a review that was dismissed",
                // A single line comment is wrapped in a review with no words.
                Verdict::OnlyComments if text(&review["body"]).is_empty() => continue,
                Verdict::OnlyComments => "in a review",
            };
            let is_the_request =
                self.event.kind == ForgeEventKind::Review && review["id"] == self.event.id;
            if !is_the_request {
                summaries.push(vec![self.comment(review, Some(place.to_owned()))]);
            }
        }
        summaries
    }

    fn line_threads(&self, listed: &[LineComment]) -> Vec<Vec<Comment>> {
        let request_root = self.request_root(listed);
        let mut threads: BTreeMap<u64, Vec<Comment>> = BTreeMap::new();
        for line_comment in listed {
            let item = &line_comment.item;
            if request_root.is_some() && item["id"] == self.event.id {
                continue;
            }
            let thread = threads.entry(line_comment.root).or_default();
            let place = self.describe_place(line_comment, thread.is_empty(), request_root);
            let mut comment = self.comment_with_caveat(item, Some(place));
            let hunk: Vec<&str> = text(&item["diff_hunk"]).lines().collect();
            if thread.is_empty() && !hunk.is_empty() {
                let last_lines = hunk[hunk.len().saturating_sub(HUNK_LINES)..].join("\n");
                comment.text = format!("{}\n\n{}", fenced("diff", &last_lines), comment.text);
            }
            thread.push(comment);
        }
        threads.into_values().collect()
    }

    /// Returns the root of the line thread that the request is in, if it is in one.
    fn request_root(&self, listed: &[LineComment]) -> Option<u64> {
        if let ForgeEventKind::Line { root } = self.event.kind {
            return Some(root);
        }
        if self.event.kind != ForgeEventKind::Conversation || !self.api.has_one_series_of_ids() {
            return None;
        }
        let request = listed
            .iter()
            .find(|comment| comment.item["id"] == self.event.id)?;
        Some(request.root)
    }

    fn describe_place(
        &self,
        comment: &LineComment,
        is_first: bool,
        request_root: Option<u64>,
    ) -> String {
        let relation = if is_first { "on" } else { "in reply on" };
        let mut place = format!("{relation} {}", comment.lines);
        place += match comment.is_resolved {
            Some(true) => ", resolved",
            Some(false) => ", unresolved",
            None => "",
        };
        if request_root == Some(comment.root) {
            place += ", in the thread of the request";
        } else if self.event.kind == ForgeEventKind::Review
            && comment.item["pull_request_review_id"] == self.event.id
        {
            place += ", in the review that makes the request";
        }
        place
    }

    async fn add_closed_issues(&self, discussion: &mut Discussion) {
        let repo = &self.event.repo;
        let pull = match self.api.issue(repo, self.event.number).await {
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
        let issue = self.api.issue(repo, number).await?;
        let mut opening = self.comment(
            &issue,
            Some(format!(
                "opening issue #{number}, which this pull request closes"
            )),
        );
        // The label keeps the title from opening a code block, in which hidden text would be kept.
        opening.text = format!("Title: {}\n\n{}", text(&issue["title"]), opening.text);
        let mut comments = vec![opening];
        for comment in self.api.comments(repo, number).await? {
            comments.push(self.comment_with_caveat(&comment, Some(format!("on issue #{number}"))));
        }
        Ok(comments)
    }
}
