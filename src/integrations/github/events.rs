//! Verifies GitHub's webhooks, and parses their payloads into the events that all forges share.

use bytes::Bytes;
use ratchetd_core::event::{RepoName, Repository, Service, Timestamp};
use ratchetd_core::run::PullState;
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::failed_checks;
use crate::integrations::forge::intake::json_of_webhook;
use crate::integrations::forge::{Action, DiffHunk, Event, Merge, UserEvent};
use crate::integrations::signature::{Verified, header};
use crate::runtime::intake::Unverified;

pub fn verify(
    secret: &SecretString,
    headers: &HeaderMap,
    body: Bytes,
) -> Result<Verified, Unverified> {
    let signature = header(headers, "X-Hub-Signature-256")?
        .strip_prefix("sha256=")
        .ok_or(Unverified::Mismatch)?;
    Verified::from_hex_signature(secret, "", body, signature)
}

/// Parses the body of a webhook. `name` is its `X-GitHub-Event` header.
pub fn parse_webhook(name: &str, body: &Verified) -> Result<Event, String> {
    let event = parse(name, &json_of_webhook(body))?;
    Ok(as_delivered(event))
}

/// Parses a payload from the log of a webhook's deliveries.
pub fn parse_logged(name: &str, payload: &Value) -> Event {
    as_delivered(parse_listed(name, payload))
}

/// Parses a payload that came from GitHub's API. A malformed one is ignored: it would have been refused as a webhook
/// too, and it must not hold up those after it.
pub fn parse_listed(name: &str, payload: &Value) -> Event {
    parse(name, payload.to_string().as_bytes()).unwrap_or_else(|problem| {
        tracing::warn!(problem, "ignoring a missed event");
        Event::Other
    })
}

pub fn is_of_interest(name: &str, action: &str) -> bool {
    match name {
        "issue_comment" | "pull_request_review_comment" => action == "created",
        "pull_request_review" => action == "submitted",
        "pull_request" => matches!(action, "opened" | "synchronize" | "closed" | "reopened"),
        "issues" => matches!(action, "opened" | "labeled"),
        "check_run" => action == "completed",
        "status" => action.is_empty(),
        _ => false,
    }
}

/// A line comment is updated when its review is submitted, so in its own webhook a later time does not mean an edit.
fn as_delivered(mut event: Event) -> Event {
    if let Event::User(comment) = &mut event
        && matches!(comment.action, Action::LineComment { .. })
    {
        comment.is_edited = false;
    }
    event
}

fn parse(name: &str, json: &[u8]) -> Result<Event, String> {
    let malformed = |error| format!("the body is not a GitHub {name} event: {error}");
    let envelope: Envelope = serde_json::from_slice(json).map_err(malformed)?;
    let action = envelope.action.unwrap_or_default();
    if !is_of_interest(name, &action) {
        return Ok(Event::Other);
    }
    let event = if matches!(name, "check_run" | "status") {
        let payload: Value = serde_json::from_slice(json).map_err(malformed)?;
        failed_checks::parse(&payload)
    } else {
        let payload: Payload = serde_json::from_slice(json).map_err(malformed)?;
        payload.into_event(name, &action)
    };
    event.ok_or_else(|| format!("the body does not have the fields of a {name} event"))
}

#[derive(Deserialize)]
struct Envelope {
    action: Option<String>,
}

/// The payload of any event about an issue or a pull request.
#[derive(Deserialize)]
struct Payload {
    repository: PayloadRepository,
    installation: Option<Installation>,
    sender: Option<User>,
    issue: Option<Subject>,
    pull_request: Option<Subject>,
    comment: Option<Comment>,
    review: Option<Comment>,
    label: Option<Label>,
}

impl Payload {
    /// Returns `None` unless the payload has the shape that goes with `name`. The name comes from a header, which is
    /// not signed.
    fn into_event(mut self, name: &str, action: &str) -> Option<Event> {
        let issue = self.issue.take();
        let pull = self.pull_request.take();
        let comment = self.comment.take();
        let review = self.review.take();
        match (name, issue, pull, comment, review) {
            ("issue_comment", Some(issue), _, Some(comment), _) => {
                Some(self.user_event(Action::Comment, issue, comment))
            }
            ("pull_request_review_comment", None, Some(pull), Some(comment), _) => {
                let root = comment.in_reply_to_id.unwrap_or(comment.id);
                Some(self.user_event(Action::LineComment { root }, pull, comment))
            }
            ("pull_request_review", None, Some(pull), _, Some(review)) => {
                Some(self.user_event(Action::Review, pull, review))
            }
            ("pull_request", None, Some(pull), None, None) => Some(self.pull_event(action, pull)),
            ("issues", Some(issue), None, None, None) => self.issue_event(action, issue),
            _ => None,
        }
    }

    fn pull_event(mut self, action: &str, mut pull: Subject) -> Event {
        if action == "closed" && pull.merged == Some(true) {
            return self.merge_event(pull);
        }
        if matches!(action, "closed" | "reopened") {
            let state = if action == "closed" {
                PullState::Closed
            } else {
                PullState::Open
            };
            return Event::PullState {
                repo: self.repository.full_name,
                number: pull.number,
                state,
            };
        }
        let action = match pull.head.take().and_then(|head| head.sha) {
            Some(head) => Action::Push { head },
            // Without a head it cannot be a push. An empty review starts nothing, and is recorded as ignored.
            None => Action::Review,
        };
        let comment = Comment::empty(self.sender.take());
        self.user_event(action, pull, comment)
    }

    fn merge_event(self, pull: Subject) -> Event {
        let is_subject_ours = pull.is_ours();
        let head = pull.head.unwrap_or_default();
        let base = pull.base.and_then(|base| base.name).unwrap_or_default();
        Event::Merge(Merge {
            repo_id: self.repository.id,
            number: pull.number,
            title: pull.title.unwrap_or_default(),
            description: pull.body.unwrap_or_default(),
            author: pull.user.and_then(|user| user.login).unwrap_or_default(),
            is_subject_ours,
            // A deleted fork is null.
            is_fork: head.repo.and_then(|repo| repo.id) != Some(self.repository.id),
            branch: head.name.unwrap_or_default(),
            is_into_default_branch: self.repository.default_branch.as_ref() == Some(&base),
            base,
            repo: Repository {
                name: self.repository.full_name,
                installation: self.installation.map(|installation| installation.id),
            },
        })
    }

    fn issue_event(mut self, action: &str, issue: Subject) -> Option<Event> {
        if issue.pull_request.is_some() || issue.state.as_deref() == Some("closed") {
            return Some(Event::Other);
        }
        let label = self.label.take().map(|label| label.name);
        let needs_label = action == "labeled";
        if label.is_some() != needs_label {
            return None;
        }
        let comment = Comment::empty(self.sender.take());
        Some(self.user_event(Action::Issue { label }, issue, comment))
    }

    fn user_event(self, action: Action, subject: Subject, comment: Comment) -> Event {
        let Some(user) = comment.user else {
            return Event::Other;
        };
        // A review need not have a summary.
        let Some(body) = comment.body else {
            return Event::Other;
        };
        let on_pull_request = match action {
            Action::Comment | Action::Issue { .. } => subject.pull_request.is_some(),
            Action::LineComment { .. } | Action::Review | Action::Push { .. } => true,
        };
        let is_subject_ours = subject.is_ours();
        let diff_hunk = match (comment.path, comment.diff_hunk) {
            (Some(path), Some(text)) => Some(DiffHunk { path, text }),
            _ => None,
        };
        let review_id = match action {
            Action::Review => Some(comment.id),
            Action::LineComment { .. } => comment.pull_request_review_id,
            Action::Comment | Action::Push { .. } | Action::Issue { .. } => None,
        };
        // A webhook has the state in lower case, and a list in upper case.
        let state = comment.state.unwrap_or_default().to_lowercase();
        Event::User(UserEvent {
            repo: Repository {
                name: self.repository.full_name,
                installation: self.installation.map(|installation| installation.id),
            },
            repo_id: self.repository.id,
            action,
            is_by_bot: user.is_bot(),
            author: user.login,
            number: subject.number,
            on_pull_request,
            title: subject.title.unwrap_or_default(),
            description: subject.body.unwrap_or_default(),
            is_subject_ours,
            id: comment.id,
            review_id,
            is_approval: matches!(state.as_str(), "approved" | "dismissed"),
            comments_share_ids: false,
            body,
            diff_hunk,
            written_at: comment.created_at,
            is_edited: comment.updated_at > comment.created_at,
        })
    }
}

#[derive(Deserialize)]
struct PayloadRepository {
    id: u64,
    #[serde(deserialize_with = "name_on_github")]
    full_name: RepoName,
    default_branch: Option<String>,
}

/// A name can say which forge it is on, and GitHub's webhook must not speak for another.
fn name_on_github<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RepoName, D::Error> {
    let name = String::deserialize(deserializer)?;
    RepoName::parse_on(Service::GITHUB, &name).map_err(D::Error::custom)
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

/// An issue or a pull request.
#[derive(Deserialize)]
struct Subject {
    number: u64,
    state: Option<String>,
    author_association: Option<String>,
    title: Option<String>,
    body: Option<String>,
    /// An issue has this field if it is really a pull request.
    pull_request: Option<IgnoredAny>,
    merged: Option<bool>,
    user: Option<Author>,
    head: Option<Branch>,
    base: Option<Branch>,
}

impl Subject {
    fn is_ours(&self) -> bool {
        matches!(
            self.author_association.as_deref(),
            Some("OWNER" | "MEMBER" | "COLLABORATOR")
        )
    }
}

#[derive(Deserialize)]
struct Author {
    login: Option<String>,
}

/// One end of a pull request.
#[derive(Default, Deserialize)]
struct Branch {
    sha: Option<String>,
    #[serde(rename = "ref")]
    name: Option<String>,
    repo: Option<BranchRepository>,
}

#[derive(Deserialize)]
struct BranchRepository {
    id: Option<u64>,
}

/// A comment, or the summary of a review.
#[derive(Default, Deserialize)]
struct Comment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    in_reply_to_id: Option<u64>,
    pull_request_review_id: Option<u64>,
    state: Option<String>,
    path: Option<String>,
    diff_hunk: Option<String>,
}

impl Comment {
    /// Stands in for the comment of an event that has none, such as a push.
    fn empty(user: Option<User>) -> Self {
        Self {
            user,
            body: Some(String::new()),
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl User {
    fn is_bot(&self) -> bool {
        self.kind.as_deref() == Some("Bot") || self.login.ends_with("[bot]")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::integrations::fuzz::verified;

    /// Returns a payload whose comment was updated a second after it was created.
    fn updated_comment(subject: &str) -> Value {
        json!({
            "action": "created",
            "repository": { "id": 5, "full_name": "acme/docs" },
            subject: { "number": 7 },
            "comment": {
                "id": 1,
                "user": { "login": "ann" },
                "body": "approve",
                "created_at": "2026-05-15T15:20:37Z",
                "updated_at": "2026-05-15T15:20:38Z",
            },
        })
    }

    fn deliver(name: &str, payload: &Value) -> Event {
        parse_webhook(name, &verified(payload.to_string().as_bytes())).unwrap()
    }

    #[test]
    fn a_new_line_comment_is_not_taken_for_an_edited_one() {
        let line_comment = updated_comment("pull_request");
        let delivered = deliver("pull_request_review_comment", &line_comment);
        assert!(
            matches!(&delivered, Event::User(comment) if !comment.is_edited),
            "{delivered:?}"
        );
        assert!(parse_listed("pull_request_review_comment", &line_comment).is_edited());
        assert!(deliver("issue_comment", &updated_comment("issue")).is_edited());
    }
}
