//! Verifies the webhooks of Gitea and Forgejo, and parses them. [`objects`] builds the events.
//!
//! Some webhooks say too little, and become hints: a review has no ID and none of its line comments, a change of labels
//! does not say which was added, and a status names no pull request or branch.

#[cfg(test)]
mod fuzz;
pub mod objects;

use bytes::Bytes;
use objects::{Comment, Repo, Subject, User};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use crate::integrations::forge::checks::OUR_STATUS;
use crate::integrations::forge::intake::{Delivery, Hint, QuickEdit, json_of_webhook};
use crate::integrations::forge::{Action, Event};
use crate::integrations::signature::{Verified, header};
use crate::net::json::text;
use crate::runtime::intake::Unverified;

const NOTHING: Delivery = Delivery::Event(Event::Other);

pub fn verify(
    secret: &SecretString,
    headers: &HeaderMap,
    body: Bytes,
) -> Result<Verified, Unverified> {
    let signature =
        header(headers, "X-Forgejo-Signature").or_else(|_| header(headers, "X-Gitea-Signature"))?;
    Verified::from_hex_signature(secret, "", body, signature)
}

/// A webhook whose body is JSON, of any shape.
pub struct Webhook {
    name: String,
    payload: Value,
}

impl Webhook {
    pub fn read(headers: &HeaderMap, body: &Verified) -> Result<Self, String> {
        let name = header(headers, "X-Forgejo-Event")
            .or_else(|_| header(headers, "X-Gitea-Event"))
            .map_err(|missing| missing.to_string())?;
        let payload = serde_json::from_slice(&json_of_webhook(body))
            .map_err(|error| format!("the body is not JSON, or a form that holds it: {error}"))?;
        Ok(Self {
            name: name.to_owned(),
            payload,
        })
    }

    /// Returns the job of Gitea Actions that it tells of, if any.
    pub fn job(&self) -> Option<&Value> {
        self.payload.get("workflow_job")
    }

    pub fn parse(&self) -> Result<Delivery, String> {
        self.parse_by_name()
            .map_err(|error| format!("the body is not a Gitea {} event: {error}", self.name))
    }

    /// The name comes from a header, which is not signed, so each case also needs the shape that goes with it.
    fn parse_by_name(&self) -> serde_json::Result<Delivery> {
        let payload = &self.payload;
        Ok(match (self.name.as_str(), text(&payload["action"])) {
            ("issue_comment", "created") => CommentPayload::deserialize(payload)?.created(),
            ("issue_comment", "edited") => CommentPayload::deserialize(payload)?.edited(),
            ("issues", "opened") => IssuePayload::deserialize(payload)?.opened(),
            ("issues", "label_updated") => IssuePayload::deserialize(payload)?.labelled(),
            ("pull_request", "opened" | "synchronized") => {
                PullPayload::deserialize(payload)?.pushed()
            }
            ("pull_request", "closed" | "reopened") => {
                PullPayload::deserialize(payload)?.changed_state()
            }
            (
                "pull_request_comment" | "pull_request_approved" | "pull_request_rejected",
                "reviewed",
            ) => PullPayload::deserialize(payload)?.reviewed(),
            ("status", "") => Status::deserialize(payload)?.reported(),
            // Forgejo has no webhook for a status, but has this one for its Actions.
            ("action_run_failure", _) => {
                let run = FailedRun::deserialize(&payload["run"])?;
                Delivery::Hint(run.repository.name, Hint::FailedCheck(run.commit_sha))
            }
            _ => NOTHING,
        })
    }
}

#[derive(Deserialize)]
struct CommentPayload {
    repository: Repo,
    sender: User,
    issue: Subject,
    comment: Comment,
}

impl CommentPayload {
    /// A reply under a line comment comes this way too, and nothing in the payload shows that it is one.
    fn created(self) -> Delivery {
        let event = self
            .repository
            .comment_event(&self.issue, Action::Comment, &self.comment);
        Delivery::Event(event)
    }

    /// A search sees from a comment's times that it was edited, unless that was within its first second.
    fn edited(self) -> Delivery {
        if self.comment.is_edited() || self.comment.is_by(&self.sender) {
            return NOTHING;
        }
        Delivery::QuickEdit(QuickEdit {
            repo_id: self.repository.id,
            comment_id: self.comment.id,
        })
    }
}

#[derive(Deserialize)]
struct IssuePayload {
    repository: Repo,
    sender: User,
    issue: Subject,
}

impl IssuePayload {
    fn opened(self) -> Delivery {
        let event = self.repository.issue_event(&self.issue, None, &self.sender);
        Delivery::Event(event)
    }

    fn labelled(self) -> Delivery {
        Delivery::Hint(self.repository.name, Hint::Subject(self.issue.number))
    }
}

#[derive(Deserialize)]
struct PullPayload {
    repository: Repo,
    sender: User,
    pull_request: Subject,
}

impl PullPayload {
    fn pushed(self) -> Delivery {
        Delivery::Event(self.repository.push_event(&self.pull_request, &self.sender))
    }

    fn changed_state(self) -> Delivery {
        Delivery::Event(self.repository.state_event(&self.pull_request))
    }

    fn reviewed(self) -> Delivery {
        let number = self.pull_request.number;
        Delivery::Hint(self.repository.name, Hint::Subject(number))
    }
}

#[derive(Deserialize)]
struct Status {
    repository: Repo,
    sha: String,
    context: String,
    state: String,
}

impl Status {
    fn reported(self) -> Delivery {
        let is_ours = self.context.eq_ignore_ascii_case(OUR_STATUS);
        if is_ours || matches!(self.state.as_str(), "pending" | "success" | "skipped") {
            return NOTHING;
        }
        Delivery::Hint(self.repository.name, Hint::FailedCheck(self.sha))
    }
}

#[derive(Deserialize)]
struct FailedRun {
    repository: Repo,
    commit_sha: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::integrations::forge::{Merge, UserEvent};
    use crate::integrations::fuzz::verified;

    fn repository() -> Value {
        json!({ "id": 5, "full_name": "acme/docs", "owner": { "id": 4, "login": "acme" }, "default_branch": "main" })
    }

    fn deliver(name: &'static str, mut payload: Value) -> Delivery {
        payload["repository"] = repository();
        let mut headers = HeaderMap::new();
        headers.insert("x-forgejo-event", name.parse().unwrap());
        let body = verified(payload.to_string().as_bytes());
        Webhook::read(&headers, &body).unwrap().parse().unwrap()
    }

    /// Delivers a comment by the user with this ID and login, on an issue that the user `opener` opened.
    fn comment(id: i64, login: &str, opener: i64) -> UserEvent {
        let user = json!({ "id": id, "login": login });
        let payload = json!({
            "action": "created",
            "sender": user,
            "issue": { "number": 7, "user": { "id": opener, "login": "opener" } },
            "comment": { "id": 1, "user": user, "body": "/ratchet go" },
        });
        match deliver("issue_comment", payload) {
            Delivery::Event(Event::User(event)) => event,
            other => panic!("{other:?}"),
        }
    }

    fn merge(head: Value) -> Merge {
        let payload = json!({
            "action": "closed",
            "sender": { "id": 1, "login": "ann" },
            "pull_request": { "number": 7, "state": "closed", "merged": true, "head": head, "base": { "label": "main" } },
        });
        match deliver("pull_request", payload) {
            Delivery::Event(Event::Merge(merge)) => merge,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_servers_own_accounts_are_bots() {
        assert!(comment(-2, "forgejo-actions", 1).is_by_bot);
        assert!(!comment(1, "ann", 1).is_by_bot);
    }

    #[test]
    fn a_subject_is_ours_only_if_its_opener_asks_or_owns_the_repository() {
        let is_ours = [1, 4, 9].map(|opener| comment(1, "ann", opener).is_subject_ours);
        assert_eq!(is_ours, [true, true, false]);
    }

    #[test]
    fn a_merge_names_its_deleted_branch_and_one_with_no_branch_is_a_fork() {
        let deleted = merge(json!({ "label": "fix", "ref": "refs/pull/7/head", "repo_id": 5 }));
        assert_eq!((deleted.branch.as_str(), deleted.is_fork), ("fix", false));
        assert!(merge(json!({ "label": "", "ref": "refs/pull/7/head", "repo_id": 5 })).is_fork);
        assert!(merge(json!({ "label": "fix", "ref": "fix", "repo_id": 6 })).is_fork);
    }

    #[test]
    fn a_failed_run_of_forgejos_actions_points_to_its_commit() {
        let run = json!({ "repository": repository(), "commit_sha": "abc" });
        let payload = json!({ "action": "failure", "run": run });
        let Delivery::Hint(repo, hint) = deliver("action_run_failure", payload) else {
            panic!("it is not a hint");
        };
        assert_eq!(repo.qualified(), "gitea:acme/docs");
        assert_eq!(hint, Hint::FailedCheck("abc".to_owned()));
    }
}
