//! Verifies and reads GitHub's webhooks.

use bytes::Bytes;
use ratchetd_core::event::{ForgeEventKind, RepoName, Repository, Timestamp};
use ratchetd_core::run::PullState;
use ratchetd_core::text::{clip, tail};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::failures::{self, Failure};
use super::pulls::fate;
use crate::integrations::signature::{Verified, header};
use crate::runtime::intake::Unverified;

pub fn verify(
    secret: &SecretString,
    headers: &HeaderMap,
    body: Bytes,
) -> Result<Verified, Unverified> {
    let signature = header(headers, "X-Hub-Signature-256")?;
    Verified::from_hex_signature(
        secret,
        "",
        body,
        signature
            .strip_prefix("sha256=")
            .ok_or(Unverified::Mismatch)?,
    )
}

/// Something that a person or a bot just wrote on an issue or a pull request.
#[derive(Debug)]
pub struct Comment {
    pub repo: Repository,
    /// It survives a rename, and it is signed, which the delivery's own ID is not.
    pub repo_id: u64,
    pub number: u64,
    pub on_pull_request: bool,
    pub id: u64,
    pub kind: ForgeEventKind,
    pub author: String,
    pub by_bot: bool,
    pub body: String,
    /// Of the issue or the pull request.
    pub title: String,
    pub context: String,
    /// The issue or the pull request was opened by somebody who belongs to the repository.
    pub is_subject_ours: bool,
    pub written_at: Option<Timestamp>,
    pub is_edited: bool,
}

#[derive(Deserialize)]
struct Envelope {
    action: Option<String>,
}

#[derive(Deserialize)]
struct Payload {
    repository: PayloadRepository,
    installation: Option<Installation>,
    sender: Option<User>,
    issue: Option<Subject>,
    pull_request: Option<Subject>,
    comment: Option<Writing>,
    review: Option<Writing>,
    label: Option<Label>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct PayloadRepository {
    id: u64,
    full_name: RepoName,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

#[derive(Deserialize)]
struct Subject {
    number: u64,
    state: Option<String>,
    author_association: Option<String>,
    title: Option<String>,
    body: Option<String>,
    pull_request: Option<IgnoredAny>,
    merged: Option<bool>,
    head: Option<Head>,
}

#[derive(Deserialize)]
struct Head {
    sha: Option<String>,
}

#[derive(Default, Deserialize)]
struct Writing {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    in_reply_to_id: Option<u64>,
    path: Option<String>,
    diff_hunk: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Debug)]
pub enum Event {
    Comment(Comment),
    /// A pull request got a new head, from the comment's author. The comment has no body.
    Push {
        head: String,
        by: Comment,
    },
    PullState {
        repo: RepoName,
        number: u64,
        fate: PullState,
    },
    Failure(Failure),
    /// Well formed, and of no interest.
    Other,
}

impl Event {
    pub fn repo(&self) -> Option<&RepoName> {
        match self {
            Self::Comment(comment) | Self::Push { by: comment, .. } => Some(&comment.repo.name),
            Self::PullState { repo, .. } => Some(repo),
            Self::Failure(failure) => Some(&failure.repo.name),
            Self::Other => None,
        }
    }

    /// `event` is the `X-GitHub-Event` header.
    pub fn parse(event: &str, body: &Verified) -> Result<Self, String> {
        // GitHub's default is a form with one field.
        let form = body
            .bytes()
            .starts_with(b"payload=")
            .then(|| url::form_urlencoded::parse(body.bytes()).next());
        let json = form.flatten().map(|(_, json)| json);
        Self::read(
            event,
            json.as_ref().map_or(body.bytes(), |json| json.as_bytes()),
        )
        .map(Self::delivered)
    }

    /// A line comment is updated when its review is submitted, so in its own webhook a later time is no edit.
    pub(super) fn delivered(mut self) -> Self {
        if let Self::Comment(Comment {
            kind: ForgeEventKind::Line { .. },
            is_edited,
            ..
        }) = &mut self
        {
            *is_edited = false;
        }
        self
    }

    pub(super) fn is_of_interest(event: &str, action: &str) -> bool {
        matches!(
            (event, action),
            ("issue_comment" | "pull_request_review_comment", "created")
                | ("pull_request_review", "submitted")
                | ("issues", "opened" | "labeled")
                | ("check_run", "completed")
                | ("status", "")
                | (
                    "pull_request",
                    "opened" | "synchronize" | "closed" | "reopened"
                )
        )
    }

    /// For a payload that came from GitHub's own API, or whose signature matched.
    pub(super) fn read(event: &str, json: &[u8]) -> Result<Self, String> {
        let malformed = |error| format!("the body is not a GitHub {event} event: {error}");

        let Envelope { action } = serde_json::from_slice(json).map_err(malformed)?;
        let action = action.unwrap_or_default();
        if !Self::is_of_interest(event, &action) {
            return Ok(Self::Other);
        }
        let misshapen = || format!("the body does not have the fields of a {event} event");
        if matches!(event, "check_run" | "status") {
            return failures::read(&serde_json::from_slice(json).map_err(malformed)?)
                .ok_or_else(misshapen);
        }
        let Payload {
            repository,
            installation,
            sender,
            issue,
            pull_request,
            comment,
            review,
            label,
        } = serde_json::from_slice(json).map_err(malformed)?;
        // The header is not signed, so the body must have that event's shape.
        let (subject, writing, kind) = match (event, issue, pull_request, comment, review) {
            ("issue_comment", Some(issue), _, Some(comment), _) => {
                (issue, comment, ForgeEventKind::Conversation)
            }
            ("pull_request_review_comment", None, Some(pull), Some(comment), _) => {
                let root = comment.in_reply_to_id.unwrap_or(comment.id);
                (pull, comment, ForgeEventKind::Line { root })
            }
            ("pull_request_review", None, Some(pull), _, Some(review)) => {
                (pull, review, ForgeEventKind::Review)
            }
            ("pull_request", None, Some(pull), None, None)
                if matches!(action.as_str(), "closed" | "reopened") =>
            {
                let state = if action == "closed" { "closed" } else { "open" };
                return Ok(Self::PullState {
                    repo: repository.full_name,
                    number: pull.number,
                    fate: fate(&json!({ "merged": pull.merged, "state": state })),
                });
            }
            ("pull_request", None, Some(pull), None, None) => (
                pull,
                Writing {
                    user: sender,
                    body: Some(String::new()),
                    ..Writing::default()
                },
                ForgeEventKind::Review,
            ),
            ("issues", Some(issue), None, None, None)
                if issue.pull_request.is_some() || issue.state.as_deref() == Some("closed") =>
            {
                return Ok(Self::Other);
            }
            ("issues", Some(issue), None, None, None)
                if label.is_some() == (action == "labeled") =>
            {
                (
                    issue,
                    Writing {
                        user: sender,
                        body: Some(String::new()),
                        ..Writing::default()
                    },
                    ForgeEventKind::Issue {
                        label: label.map(|label| label.name),
                    },
                )
            }
            _ => return Err(misshapen()),
        };
        let on_pull_request = !matches!(
            kind,
            ForgeEventKind::Conversation | ForgeEventKind::Issue { .. }
        ) || subject.pull_request.is_some();
        let context = describe(&repository.full_name, &subject, on_pull_request, &writing);
        let (Some(user), Some(body)) = (writing.user, writing.body) else {
            return Ok(Self::Other);
        };
        let comment = Comment {
            repo: Repository {
                name: repository.full_name,
                installation: installation.map(|app| app.id),
            },
            repo_id: repository.id,
            number: subject.number,
            on_pull_request,
            id: writing.id,
            kind,
            by_bot: user.kind.as_deref() == Some("Bot") || user.login.ends_with("[bot]"),
            author: user.login,
            body,
            is_subject_ours: matches!(
                subject.author_association.as_deref(),
                Some("OWNER" | "MEMBER" | "COLLABORATOR")
            ),
            written_at: writing.created_at,
            is_edited: writing.updated_at > writing.created_at,
            title: subject.title.unwrap_or_default(),
            context,
        };
        Ok(match subject.head.and_then(|head| head.sha) {
            Some(head) if event == "pull_request" => Self::Push { head, by: comment },
            _ => Self::Comment(comment),
        })
    }
}

fn describe(
    repo: &RepoName,
    subject: &Subject,
    on_pull_request: bool,
    writing: &Writing,
) -> String {
    let noun = if on_pull_request {
        "pull request"
    } else {
        "issue"
    };
    let title = subject.title.as_deref().unwrap_or_default();
    let mut context = format!(
        "Asked on {noun} #{} of {repo}, titled: {title}",
        subject.number
    );
    if let Some(description) = subject
        .body
        .as_deref()
        .filter(|body| !body.trim().is_empty())
    {
        context += &format!(
            "\n\nIts description, which is background and not part of the request:\n{}",
            clip(description, 8_000)
        );
    }
    if let (Some(path), Some(hunk)) = (&writing.path, &writing.diff_hunk) {
        let tail = tail(hunk, 8_000);
        context += &format!(
            "\n\nThe comment is on the last line of this part of the diff of {path}:\n{tail}"
        );
    }
    context
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integrations::signature::sign;

    #[test]
    fn a_new_line_comment_is_not_taken_for_an_edited_one() {
        let payload = |subject: &str| {
            let comment = json!({
                "id": 1, "user": { "login": "ann" }, "body": "approve",
                "created_at": "2026-05-15T15:20:37Z", "updated_at": "2026-05-15T15:20:38Z",
            });
            let repository = json!({ "id": 5, "full_name": "acme/docs" });
            json!({ "action": "created", "repository": repository, subject: { "number": 7 }, "comment": comment }).to_string()
        };
        let sent = |event: &str, body: String| {
            let signature = hex::encode(sign(b"key", "", body.as_bytes()));
            Event::parse(
                event,
                &Verified::from_hex_signature(&"key".into(), "", body.into(), &signature).unwrap(),
            )
        };
        let is_edited = |event| {
            matches!(
                event,
                Ok(Event::Comment(Comment {
                    is_edited: true,
                    ..
                }))
            )
        };
        let line = sent("pull_request_review_comment", payload("pull_request"));
        assert!(
            matches!(
                line,
                Ok(Event::Comment(Comment {
                    is_edited: false,
                    ..
                }))
            ),
            "{line:?}"
        );
        assert!(is_edited(Event::read(
            "pull_request_review_comment",
            payload("pull_request").as_bytes()
        )));
        assert!(is_edited(sent("issue_comment", payload("issue"))));
    }
}
