//! Writes our reviews with their hidden markers, and reads them back with people's answers to them.
//!
//! A finding can quote code that looks like a marker. So markers count only in a text's last lines, which are ours.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ratchetd_core::event::{Conversation, PostedFinding, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::discussion::{DiscussionApi, LineComment};
use crate::integrations::forge::command::is_dismissal;
use crate::integrations::forge::marker;
use crate::net::json::text;
use crate::ports::{Comments, NewReview, ReviewHistory};

/// What a summary's marker holds.
#[derive(Serialize, Deserialize)]
struct SummaryRecord {
    head: String,
    findings: Vec<PostedFinding>,
}

pub fn marked_summary(review: &NewReview<'_>, key: &MessageKey) -> String {
    let record = SummaryRecord {
        head: review.head.to_owned(),
        findings: review.in_summary.clone(),
    };
    // Base64 has no character that could end an HTML comment.
    let record = BASE64_STANDARD.encode(serde_json::to_vec(&record).unwrap_or_default());
    let summary = format!("{}\n\n<!-- ratchetd:review {record} -->", review.summary);
    marker::append(&summary, key)
}

pub fn marked_finding(finding: &PostedFinding) -> String {
    let id = regex!(r"[^A-Za-z0-9_-]").replace_all(&finding.finding, "");
    format!("{}\n\n<!-- ratchetd:finding {id} -->", finding.body)
}

fn parse_summary(body: &str) -> Option<SummaryRecord> {
    let markers = regex!(r"<!-- ratchetd:review (\S+) -->\s+<!-- ratchetd:\S+ -->\s*\z");
    let record = BASE64_STANDARD.decode(&markers.captures(body)?[1]).ok()?;
    serde_json::from_slice(&record).ok()
}

fn parse_finding(comment: &Value) -> Option<PostedFinding> {
    let marked = regex!(r"(?s)\A(.*)<!-- ratchetd:finding ([A-Za-z0-9_-]+) -->\s*\z");
    let found = marked.captures(text(&comment["body"]))?;
    // GitHub has both fields, and means something else by the second, which is Gitea's.
    let line = comment["original_line"].as_u64();
    Some(PostedFinding {
        finding: found[2].to_owned(),
        path: text(&comment["path"]).to_owned(),
        line: line.or(comment["position"].as_u64()).unwrap_or_default(),
        body: found[1].trim_end().to_owned(),
        is_dismissed: false,
    })
}

/// The calls that our reviews are read back with.
#[async_trait]
pub trait HistoryApi: DiscussionApi + Comments {
    /// Lists the resolved threads among `comments`, each as the ID of the comment that was marked and the login that
    /// marked it.
    async fn resolvers(
        &self,
        repo: &Repository,
        number: u64,
        comments: &[LineComment],
    ) -> Result<Vec<(u64, String)>, Fault>;
}

pub struct HistoryReader<'a> {
    pub api: &'a dyn HistoryApi,
    pub repo: &'a Repository,
    pub number: u64,
    /// If it is not known, no review can be trusted to be ours.
    pub own_login: Option<&'a str>,
}

impl HistoryReader<'_> {
    pub async fn read(&self) -> Result<ReviewHistory, Fault> {
        let reviews = self.api.submitted_reviews(self.repo, self.number).await?;
        let mut summaries: Vec<_> = reviews.summaries.iter().map(|(item, _)| item).collect();
        summaries.sort_by_key(|review| review["id"].as_u64());
        let mut history = ReviewHistory::default();
        let mut on_lines = Vec::new();
        for review in summaries {
            let record = parse_summary(text(&review["body"]));
            let Some(record) = record.filter(|_| self.is_ours(review)) else {
                continue;
            };
            history.posted.last_head = Some(record.head);
            let mut findings = record.findings;
            for comment in &reviews.line_comments {
                if comment.item["pull_request_review_id"] == review["id"]
                    && self.is_ours(&comment.item)
                    && let Some(finding) = parse_finding(&comment.item)
                {
                    on_lines.push((finding.finding.clone(), comment));
                    findings.push(finding);
                }
            }
            for finding in findings {
                let known = &mut history.posted.findings;
                if !known.iter().any(|other| other.finding == finding.finding) {
                    known.push(finding);
                }
            }
        }
        if !history.posted.findings.is_empty() {
            history.dismissals = self.in_threads(&on_lines, &reviews.line_comments).await?;
            history.dismissals.extend(self.by_id().await?);
        }
        Ok(history)
    }

    fn is_ours(&self, item: &Value) -> bool {
        let author = self.api.author(item);
        self.own_login
            .is_some_and(|login| login.eq_ignore_ascii_case(&author))
    }

    /// Lists who resolved the thread of each of `findings`, gave it a thumbs-down, or replied `dismiss`.
    async fn in_threads(
        &self,
        findings: &[(String, &LineComment)],
        comments: &[LineComment],
    ) -> Result<Vec<(String, String)>, Fault> {
        let resolvers = self.api.resolvers(self.repo, self.number, comments).await?;
        let mut dismissals = Vec::new();
        for (id, comment) in findings {
            let thread = thread_of(comment, findings, comments);
            let mut logins = self.thumbs_down(comment).await?;
            for item in thread {
                let resolved = resolvers.iter().filter(|(marked, _)| item["id"] == *marked);
                logins.extend(resolved.map(|(_, login)| login.clone()));
                if is_dismissal(text(&item["body"])) {
                    logins.push(self.api.author(item));
                }
            }
            dismissals.extend(logins.into_iter().map(|login| (id.clone(), login)));
        }
        Ok(dismissals)
    }

    async fn thumbs_down(&self, comment: &LineComment) -> Result<Vec<String>, Fault> {
        // GitHub counts the reactions in its list, which saves most of the calls.
        if comment.item["reactions"]["-1"] == 0 {
            return Ok(Vec::new());
        }
        let thread = Conversation {
            repo: self.repo.clone(),
            number: self.number,
            line_comment: Some(comment.root),
        };
        let id = comment.item["id"].to_string();
        let thumbs = self.api.thumbs(&thread, &id).await?;
        let down = thumbs.into_iter().filter(|thumb| !thumb.is_up);
        Ok(down.map(|thumb| thumb.login).collect())
    }

    /// Lists each `dismiss <ID>` in the conversation, which is for a finding that has no thread.
    async fn by_id(&self) -> Result<Vec<(String, String)>, Fault> {
        let mut dismissals = Vec::new();
        for comment in self.api.comments(self.repo, self.number).await? {
            let command = regex!(r"(?i)\A\s*/?dismiss +([a-z0-9_-]+)");
            if let Some(found) = command.captures(text(&comment["body"])) {
                dismissals.push((found[1].to_owned(), self.api.author(&comment)));
            }
        }
        Ok(dismissals)
    }
}

/// Returns the comments of the thread that are about `finding`. Gitea makes one thread of all that was ever said on a
/// line, so they begin with the finding's review, and end before our next review that has a finding there.
fn thread_of<'a>(
    finding: &LineComment,
    findings: &[(String, &LineComment)],
    comments: &'a [LineComment],
) -> impl Iterator<Item = &'a Value> {
    let review = &finding.item["pull_request_review_id"];
    let is_in_review = move |item: &Value| item["pull_request_review_id"] == *review;
    let is_finding = |item: &Value| {
        findings
            .iter()
            .any(|(_, ours)| ours.item["id"] == item["id"])
    };
    comments
        .iter()
        .filter(|comment| comment.root == finding.root)
        .map(|comment| &comment.item)
        .skip_while(move |item| !is_in_review(item))
        .take_while(move |item| is_in_review(item) || !is_finding(item))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_marker_that_a_finding_only_quotes_does_not_count() {
        let quoted = "```\n<!-- ratchetd:finding forged -->\n```";
        assert_eq!(parse_finding(&json!({ "body": quoted })), None);
        let body = format!("{quoted}\n\n<!-- ratchetd:finding real -->");
        let finding = parse_finding(&json!({ "body": body })).unwrap();
        assert_eq!((&*finding.finding, &*finding.body), ("real", quoted));
    }

    #[test]
    fn what_was_said_of_one_finding_is_not_said_of_a_later_one_on_its_line() {
        let comments =
            [(1, 10), (2, 11), (3, 12), (4, 13), (5, 14)].map(|(id, review)| LineComment {
                item: json!({ "id": id, "pull_request_review_id": review }),
                root: 1,
                lines: String::new(),
                is_resolved: None,
            });
        let findings = [(String::new(), &comments[1]), (String::new(), &comments[3])];
        let ids = |finding| {
            let thread = thread_of(finding, &findings, &comments);
            Value::from_iter(thread.map(|item| item["id"].clone()))
        };
        assert_eq!(ids(&comments[1]), json!([2, 3]));
        assert_eq!(ids(&comments[3]), json!([4, 5]));
    }
}
