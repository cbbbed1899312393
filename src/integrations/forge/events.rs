//! What can happen on a forge, in a form that does not depend on which forge it is.

use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::run::{PullChange, PullState};

use crate::ports::CiCheck;

#[derive(Debug)]
pub enum Event {
    User(UserEvent),
    /// A pull request was closed, merged or reopened.
    PullState {
        repo: RepoName,
        number: u64,
        state: PullState,
    },
    /// A pull request was merged just now, which can start an agent.
    Merge(Merge),
    FailedCheck(FailedCheck),
    /// The event is well formed, but of no interest.
    Other,
}

impl Event {
    pub fn repo(&self) -> Option<&RepoName> {
        match self {
            Self::User(event) => Some(&event.repo.name),
            Self::PullState { repo, .. } => Some(repo),
            Self::Merge(merge) => Some(&merge.repo.name),
            Self::FailedCheck(failure) => Some(&failure.repo.name),
            Self::Other => None,
        }
    }

    /// What it may have changed about a pull request of ours.
    pub fn pull_changes(&self) -> Vec<PullChange> {
        match self {
            Self::User(UserEvent {
                action: Action::Push { head },
                number,
                ..
            }) => {
                vec![PullChange::Pushed {
                    number: *number,
                    head: head.clone(),
                }]
            }
            Self::PullState { number, .. } => vec![PullChange::State(*number)],
            Self::Merge(merge) => vec![
                PullChange::State(merge.number),
                PullChange::Branch(merge.base.clone()),
            ],
            Self::FailedCheck(failure) => vec![PullChange::Checks(failure.commit.clone())],
            _ => Vec::new(),
        }
    }

    pub fn may_mention_someone(&self) -> bool {
        matches!(self, Self::User(event) if event.body.contains('@'))
    }

    /// Whether this is a comment that has changed since it was posted.
    pub fn is_edited(&self) -> bool {
        matches!(self, Self::User(event) if event.is_edited)
    }
}

/// Something that a person or a bot did on an issue or a pull request, which is called its subject.
#[derive(Clone, Debug)]
pub struct UserEvent {
    pub repo: Repository,
    /// Event IDs are built from this. It survives a rename, and it is signed, which the delivery's own ID is not.
    pub repo_id: u64,
    pub action: Action,
    pub author: String,
    pub is_by_bot: bool,

    pub number: u64,
    pub on_pull_request: bool,
    pub title: String,
    pub description: String,
    /// The subject is known to have been opened by somebody who belongs to the repository, provided that `author` does.
    pub is_subject_ours: bool,

    /// The ID of the comment or the review. It is zero for other actions.
    pub id: u64,
    /// The review that it is the summary or a line comment of. All the parts of a review make one request.
    pub review_id: Option<u64>,
    /// It is the summary of a review that approves, or of one that was dismissed.
    pub is_approval: bool,
    /// The forge numbers line comments and other comments in one series. Its webhook may not tell them apart.
    pub comments_share_ids: bool,
    /// The text of the comment or the review. It is empty for other actions.
    pub body: String,
    pub diff_hunk: Option<DiffHunk>,
    pub written_at: Option<Timestamp>,
    pub is_edited: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    Comment,
    /// A comment on a line of a diff. `root` is the first comment on that line.
    LineComment {
        root: u64,
    },
    Review,
    /// The pull request got a new head. Opening it counts too.
    Push {
        head: String,
    },
    /// The issue was opened, or was given this label.
    Issue {
        label: Option<String>,
    },
}

/// The part of a diff that ends with the line which a comment is on.
#[derive(Clone, Debug)]
pub struct DiffHunk {
    pub path: String,
    pub text: String,
}

/// Who merged is left out, because a bot or a merge queue counts as a person does.
#[derive(Debug)]
pub struct Merge {
    pub repo: Repository,
    pub repo_id: u64,
    pub number: u64,
    pub title: String,
    pub description: String,
    pub author: String,
    /// The pull request was opened by somebody who belongs to the repository.
    pub is_subject_ours: bool,
    pub is_fork: bool,
    /// The branch that was merged.
    pub branch: String,
    /// The branch that it was merged into.
    pub base: String,
    pub is_into_default_branch: bool,
}

#[derive(Debug)]
pub struct FailedCheck {
    pub repo: Repository,
    pub repo_id: u64,
    pub commit: String,
    pub check: CiCheck,
    /// The pull requests whose head is `commit`. Those from forks are left out, so a fork's code is never run unasked.
    pub pulls: Vec<u64>,
    /// The branches whose head is `commit`.
    pub branches: Vec<String>,
}
