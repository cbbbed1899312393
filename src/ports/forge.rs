//! A forge: a service that hosts git repositories, with their pull requests and checks.

use async_trait::async_trait;
use ratchetd_core::event::{
    Conversation, Discussion, ForgeEvent, RepoName, RepoPattern, Repository, Service, Timestamp,
};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use ratchetd_core::id::MessageKey;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Pull, PullState};
use ratchetd_core::text::{clip, tail};
use secrecy::SecretString;

use super::ReviewParts;
use super::{Access, OwnReviews};
use crate::config::Secret;

const MAX_LOGS_SHOWN: usize = 5;
const MAX_LOG_BYTES: usize = 12_000;

pub trait Forge:
    Repositories
    + GitAccess
    + Comments
    + Discussions
    + ReviewParts
    + Pulls
    + OwnReviews
    + Checks
    + Send
    + Sync
{
    fn service(&self) -> Service;
}

#[async_trait]
pub trait Repositories {
    /// Whether the login alone shows that it is a bot's.
    fn is_bot(&self, _login: &str) -> bool {
        false
    }

    /// Lists the repositories that match and that we may read, without archived ones.
    async fn repositories(&self, pattern: &RepoPattern) -> Result<Vec<RepoName>, Fault>;

    /// Whether it can be read without signing in.
    async fn is_public(&self, repo: &Repository) -> Result<bool, Fault>;

    /// Whether every account on the forge can read it. This is asked only of one that is not public.
    async fn is_open_to_every_account(&self, _repo: &Repository) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn default_branch(&self, repo: &Repository) -> Result<String, Fault>;

    async fn branch_head(&self, repo: &Repository, branch: &str) -> Result<String, Fault>;

    /// Asks whether the event's author has its permission now. What a webhook says about the author is not trusted.
    async fn authorize(&self, event: &ForgeEvent) -> Result<Access, Fault>;

    /// Returns how a commit credits the account `login`, or `None` if the forge shows no such account. The address is
    /// the forge's no-reply one, because a commit would publish a private one for ever.
    async fn identity_of(&self, login: &str) -> Result<Option<Author>, Fault>;
}

/// What git needs in order to fetch and push.
#[async_trait]
pub trait GitAccess {
    fn git_url(&self, repo: &RepoName) -> String;

    /// The token may be good for only a few minutes, so ask for it at the moment of use.
    async fn token(&self, repo: &Repository) -> Result<SecretString, Fault>;

    /// Drops a token that the forge refused. Returns true if asking again can give another.
    async fn forget_token(&self, repo: &Repository) -> bool;

    /// Returns the private SSH key that signs our commits, if one is configured.
    fn signing_key(&self) -> Option<&Secret>;

    /// Returns our account, with an address that the forge verifies a signature against. It is `None` if we have no
    /// account that can own a key.
    async fn own_identity(&self) -> Result<Option<Author>, Fault>;
}

/// Our own comments. Each carries its key, so that a sender can find it again after a crash.
#[async_trait]
pub trait Comments {
    /// Splits Markdown into parts that each fit in one comment.
    fn split(&self, text: &str) -> Vec<String>;

    /// Returns the comment's ID.
    async fn comment(
        &self,
        to: &Conversation,
        key: &MessageKey,
        part: &str,
    ) -> Result<Option<String>, Fault>;

    async fn update_comment(
        &self,
        to: &Conversation,
        id: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault>;

    /// Returns the IDs of our own comments since `since` that carry `key`, oldest first. Anyone can type a key, so
    /// other people's comments must not count.
    async fn find_comments(
        &self,
        to: &Conversation,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault>;

    async fn delete_comment(&self, from: &Conversation, id: &str) -> Result<(), Fault>;

    /// Shows the author that their request was taken. It is safe to repeat.
    async fn react(&self, event: &ForgeEvent) -> Result<(), Fault>;

    /// Lists the thumbs that people gave to a comment. Those of bots are left out.
    async fn thumbs(&self, on: &Conversation, id: &str) -> Result<Vec<Thumb>, Fault>;

    /// Returns the issue's URL.
    async fn open_issue(&self, repo: &Repository, title: &str, body: &str)
    -> Result<String, Fault>;
}

#[async_trait]
pub trait Discussions {
    /// Adds the comments and reviews around `event`, and the issues that its pull request closes, each as it was written.
    /// Every author but ourselves is given as an outsider, and the caller finds out who is not.
    async fn read_discussion(
        &self,
        event: &ForgeEvent,
        discussion: &mut Discussion,
    ) -> Result<(), Fault>;

    /// Reads the pull request of the number `pull`, and the issues that it or a commit's `messages` close.
    async fn read_background(
        &self,
        repo: &Repository,
        pull: Option<u64>,
        messages: &str,
    ) -> Result<Background, Fault>;
}

/// Every method here is safe to repeat.
#[async_trait]
pub trait Pulls {
    async fn pull(&self, repo: &Repository, number: u64) -> Result<PullDetails, Fault>;

    /// Lists what a pull request changes, even after it was merged and its branch deleted.
    async fn changed_files(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<ChangedFile>, Fault>;

    /// Opens a pull request. If the branch has ever had one, it returns that one instead.
    async fn propose(&self, repo: &Repository, pull: NewPull<'_>) -> Result<Pull, Fault>;

    /// Marks a draft as ready for review.
    async fn mark_ready(&self, repo: &Repository, pull: &PullDetails) -> Result<(), Fault>;

    async fn set_pull_body(&self, repo: &Repository, number: u64, body: &str) -> Result<(), Fault>;

    async fn label(&self, repo: &Repository, number: u64, labels: &[String]) -> Result<(), Fault>;

    /// A reviewer is a login, or `organisation/team`.
    async fn request_reviews(
        &self,
        repo: &Repository,
        number: u64,
        reviewers: &[String],
    ) -> Result<(), Fault>;
}

#[async_trait]
pub trait Checks {
    /// Lists the checks on `commit`, without our own status. If only some can be read, an entry that is
    /// [`CheckState::Unreadable`] stands for the rest.
    async fn checks(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault>;

    /// Returns the end of a check's log, or `None` if it cannot be fetched.
    async fn check_log(&self, repo: &Repository, log_id: &str) -> Option<String>;

    /// Asks for the failed `checks` to be run again on the same commit. Returns false if the forge can do that for none.
    async fn rerun_checks(&self, _repo: &Repository, _checks: &[CiCheck]) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Sets our status on `commit`, in place of any that it has.
    async fn set_status(
        &self,
        repo: &Repository,
        commit: &str,
        has_passed: bool,
        description: &str,
        url: &str,
    ) -> Result<(), Fault>;
}

/// What people wrote about why a commit was made. Each text is a title, and then a body.
#[derive(Default)]
pub struct Background {
    pub pull: Option<String>,
    pub issues: Vec<String>,
}

pub struct Thumb {
    pub login: String,
    pub is_up: bool,
}

/// A pull request as it is now.
pub struct PullDetails {
    pub pull: Pull,
    pub state: PullState,
    /// The commit at its head.
    pub head: String,
    pub title: String,
    pub body: String,
    /// The forge's internal ID, which some of its calls take in place of the number.
    pub id: String,
}

pub struct ChangedFile {
    pub path: String,
    /// What happened to it, such as `added` or `renamed from a.txt`.
    pub change: String,
    /// A forge gives none for a file that is binary or very large.
    pub patch: Option<String>,
}

pub struct NewPull<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

/// One check that CI ran on a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct CiCheck {
    pub name: String,
    pub state: CheckState,
    pub ended: Option<Timestamp>,
    /// A cancelled check did not pass, but shows nothing wrong with the commit.
    pub was_cancelled: bool,
    /// A skipped check counts as passed, but has checked nothing.
    pub was_skipped: bool,
    pub url: String,
    /// The summary that it reported to the forge.
    pub output: String,
    /// Names its log, in a form that only its forge reads.
    pub log_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// The entry stands for checks that the token may not read. There may be none, or some that failed.
    Unreadable,
}

impl dyn Forge + '_ {
    /// Writes a line for each check, and then the output and the log of the first few that failed.
    pub async fn describe_checks(
        &self,
        repo: &Repository,
        checks: &[CiCheck],
        redactor: &Redactor,
    ) -> String {
        let mut lines = String::new();
        for check in checks {
            let state = format!("{:?}", check.state).to_lowercase();
            lines += &format!("{}: {state}\n", check.name);
        }
        let mut description = clip(&redactor.redact(&lines), MAX_LOG_BYTES).into_owned();
        let failed = checks
            .iter()
            .filter(|check| check.state == CheckState::Failed);
        for check in failed.take(MAX_LOGS_SHOWN) {
            let log = match &check.log_id {
                Some(id) => self
                    .check_log(repo, id)
                    .await
                    .unwrap_or_else(|| "[its log could not be fetched]".to_owned()),
                None => String::new(),
            };
            description += &format!(
                "\n--- {} ---\n{}\n{}\n",
                redactor.redact(&check.name),
                clip(&redactor.redact(check.output.trim()), MAX_LOG_BYTES / 3),
                tail(&redactor.redact(log.trim()), MAX_LOG_BYTES)
            );
        }
        description
    }
}
