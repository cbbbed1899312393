//! The objects that Gitea's webhooks and its API share, and the events that are built from them.
//!
//! Webhooks and searches both go through here, so an event has the same ID whichever way it came.

use ratchetd_core::event::{RepoName, Repository, Service, Timestamp};
use ratchetd_core::run::PullState;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::integrations::forge::{Action, DiffHunk, Event, Merge, UserEvent};

#[derive(Deserialize)]
pub struct Repo {
    pub id: u64,
    #[serde(rename = "full_name", deserialize_with = "name_on_gitea")]
    pub name: RepoName,
    owner: Option<User>,
    default_branch: Option<String>,
}

impl Repo {
    /// Builds the event of a comment, a line comment or a review's summary.
    pub fn comment_event(&self, subject: &Subject, action: Action, comment: &Comment) -> Event {
        let Some(author) = comment.author() else {
            return Event::Other;
        };
        let diff_hunk = match (comment.path.clone(), comment.diff_hunk.clone()) {
            (Some(path), Some(text)) => Some(DiffHunk { path, text }),
            _ => None,
        };
        Event::User(UserEvent {
            id: comment.id,
            review_id: comment.part_of,
            is_approval: comment.state == "APPROVED" || comment.dismissed,
            body: comment.body.clone(),
            diff_hunk,
            written_at: comment.created_at,
            is_edited: comment.is_edited(),
            ..self.user_event(subject, action, author)
        })
    }

    /// `label` is the label that was added, or `None` if the issue was opened.
    pub fn issue_event(&self, issue: &Subject, label: Option<String>, by: &User) -> Event {
        if issue.is_pull() || issue.is_closed() || issue.is_imported() {
            return Event::Other;
        }
        Event::User(self.user_event(issue, Action::Issue { label }, by))
    }

    pub fn push_event(&self, pull: &Subject, by: &User) -> Event {
        match pull.head_commit() {
            Some(head) if !pull.is_closed() => {
                let head = head.to_owned();
                Event::User(self.user_event(pull, Action::Push { head }, by))
            }
            _ => Event::Other,
        }
    }

    /// Builds the event that left a pull request in its present state.
    pub fn state_event(&self, pull: &Subject) -> Event {
        match pull.state() {
            PullState::Merged => Event::Merge(self.merge(pull)),
            PullState::Open | PullState::Closed => self.bare_state_event(pull),
        }
    }

    /// Reports a pull request's state, and starts nothing.
    pub fn bare_state_event(&self, pull: &Subject) -> Event {
        Event::PullState {
            repo: self.name.clone(),
            number: pull.number,
            state: pull.state(),
        }
    }

    fn merge(&self, pull: &Subject) -> Merge {
        let head = pull.head.clone().unwrap_or_default();
        let base = pull.base.clone().unwrap_or_default().name;
        let author = pull.user.as_ref().map(|user| user.login.clone());
        Merge {
            repo: Repository::named(&self.name),
            repo_id: self.id,
            number: pull.number,
            title: pull.title.clone(),
            description: pull.body.clone(),
            author: author.unwrap_or_default(),
            is_subject_ours: self.is_opened_by_owner(pull),
            // Any reader can open a pull request with no branch, by pushing to `refs/for/`.
            is_fork: u64::try_from(head.repo_id) != Ok(self.id) || head.name.is_empty(),
            branch: head.name,
            is_into_default_branch: self.default_branch.as_ref() == Some(&base),
            base,
        }
    }

    fn user_event(&self, subject: &Subject, action: Action, by: &User) -> UserEvent {
        UserEvent {
            repo: Repository::named(&self.name),
            repo_id: self.id,
            action,
            author: by.login.clone(),
            is_by_bot: by.is_bot(),
            number: subject.number,
            on_pull_request: subject.is_pull(),
            title: subject.title.clone(),
            description: subject.body.clone(),
            // Gitea does not say who belongs to a repository. Only its owner is known to, and whoever is let in to ask.
            is_subject_ours: self.is_opened_by_owner(subject) || subject.is_opened_by(by),
            id: 0,
            review_id: None,
            is_approval: false,
            comments_share_ids: true,
            body: String::new(),
            diff_hunk: None,
            written_at: None,
            is_edited: false,
        }
    }

    fn is_opened_by_owner(&self, subject: &Subject) -> bool {
        let owner = self.owner.as_ref();
        owner.is_some_and(|owner| subject.is_opened_by(owner))
    }
}

fn name_on_gitea<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RepoName, D::Error> {
    let name = String::deserialize(deserializer)?;
    RepoName::parse_on(Service::GITEA, &name).map_err(D::Error::custom)
}

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct Subject {
    pub number: u64,
    pub user: Option<User>,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub merged_at: Option<Timestamp>,
    #[serde(default)]
    original_author: String,
    #[serde(default)]
    title: String,
    #[serde(default)]
    body: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    merged: bool,
    /// An issue has this field if it is really a pull request.
    pull_request: Option<IgnoredAny>,
    head: Option<Branch>,
    base: Option<Branch>,
}

impl Subject {
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some() || self.head.is_some()
    }

    pub fn head_commit(&self) -> Option<&str> {
        let commit = self.head.as_ref()?.sha.as_str();
        (!commit.is_empty()).then_some(commit)
    }

    fn is_closed(&self) -> bool {
        self.state == "closed"
    }

    fn state(&self) -> PullState {
        if self.merged {
            PullState::Merged
        } else if self.is_closed() {
            PullState::Closed
        } else {
            PullState::Open
        }
    }

    /// What was imported from another forge bears the name of an account that did not write it.
    fn is_imported(&self) -> bool {
        !self.original_author.is_empty()
    }

    fn is_opened_by(&self, user: &User) -> bool {
        !self.is_imported() && self.user.as_ref().is_some_and(|own| own.id == user.id)
    }
}

/// One end of a pull request.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Branch {
    /// Unlike `ref`, this keeps the branch's name after the branch is deleted.
    #[serde(rename = "label")]
    name: String,
    sha: String,
    /// It is negative if the fork was deleted.
    repo_id: i64,
}

/// A comment, a line comment, a review or an entry of a timeline.
#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    #[serde(default)]
    pub body: String,
    pub created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    user: Option<User>,
    #[serde(default)]
    original_author: String,
    path: Option<String>,
    diff_hunk: Option<String>,
    #[serde(default)]
    state: String,
    #[serde(default)]
    dismissed: bool,
    /// The review with which it was submitted. Only a search can tell.
    #[serde(skip)]
    pub part_of: Option<u64>,
}

impl Comment {
    /// Returns `None` if it was imported from another forge, since its `user` then did not write it.
    pub fn author(&self) -> Option<&User> {
        let is_imported = !self.original_author.is_empty();
        self.user.as_ref().filter(|_| !is_imported)
    }

    pub fn is_by(&self, user: &User) -> bool {
        self.author().is_some_and(|author| author.id == user.id)
    }

    /// A review has no time of creation, and never counts as edited.
    pub fn is_edited(&self) -> bool {
        self.created_at.is_some() && self.updated_at != self.created_at
    }
}

#[derive(Deserialize)]
pub struct User {
    id: i64,
    login: String,
}

impl User {
    /// The server's own accounts have negative IDs. Actions has one, and so has the stand-in for a deleted account.
    fn is_bot(&self) -> bool {
        self.id <= 0
    }
}
