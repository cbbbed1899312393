//! A forge as a test sees it: what people do there, and what they then find. It always has the repository `acme/docs`.
//!
//! To let the suite do something new, add a method to [`Host`], and write it for each forge.

mod gitea;
mod github;
mod reviews;

use std::path::Path;

pub use self::gitea::OnGitea;
pub use self::github::OnGitHub;
pub use self::reviews::{PostedReview, ReviewHost};
pub use crate::support::gitea::{OWNER, READER, WRITER};
use crate::support::{Interceptor, World};

/// A pull request, in the terms that all forges share.
#[derive(Debug)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    /// It lacks the prefix with which a forge may mark a draft.
    pub title: String,
    pub body: String,
    pub is_draft: bool,
    pub branch: String,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
}

/// [`WRITER`] does whatever names no one else.
pub trait Host: Sized {
    /// The forge's name in the configuration.
    const ID: &str;

    /// Makes `acme/docs` from the world's `repo`, with the label `docs`. The agent works on it, with these extra settings.
    async fn set_up(world: &mut World, settings: &str) -> Self;

    /// The folder of the forge's own copy of the repository, for [`World::git`] to read.
    fn remote(&self) -> String;

    fn interceptor(&self) -> &Interceptor;

    /// Commits one file on top of the branch `from`, and pushes that to the branch `to`.
    async fn push(&self, world: &World, from: &str, to: &str, path: &str, content: &str);

    async fn open_issue(&self) -> u64;

    async fn open_pull(&self, branch: &str) -> u64;

    /// Opens a pull request that adds one file, from the branch `main` of a fork.
    async fn open_pull_from_fork(&self, world: &World, path: &str, content: &str) -> u64;

    async fn merge(&self, world: &World, number: u64);

    /// Returns once the daemon has acknowledged the comment's webhook.
    async fn comment(&self, world: &World, who: &str, number: u64, body: &str);

    /// Refuses the daemon's pushes to `branch`.
    async fn protect(&self, branch: &str);

    /// Lets the branches that match `pattern` take only commits whose signatures the forge verifies.
    async fn require_signatures(&self, pattern: &str);

    /// Gives the daemon's account the SSH key in this file, to sign with.
    async fn add_signing_key(&self, private_key: &Path);

    /// Takes the daemon's next comment, and returns the path that it was posted to and its body.
    async fn next_comment(&self) -> (String, String);

    /// Every pull request, oldest first.
    async fn pulls(&self) -> Vec<Pull>;

    /// The context and the state of each of the current statuses of `commit`.
    async fn statuses(&self, commit: &str) -> Vec<(String, String)>;

    /// Whether the forge takes `commit` as signed by the daemon's account.
    async fn is_verified(&self, world: &World, commit: &str) -> bool;

    /// The address by which the forge knows `login` in a commit, without giving away their own.
    async fn no_reply_address(&self, login: &str) -> String;

    /// Takes the daemon's next comment, which must be on `number`, and returns its body.
    async fn next_reply(&self, number: u64) -> String {
        let (path, body) = self.next_comment().await;
        let expected = format!("repos/acme/docs/issues/{number}/comments");
        assert_eq!(path, expected, "{body}");
        body
    }

    /// Runs git in the forge's copy of the repository, and returns what it printed, without the last line's end.
    fn git(&self, world: &World, arguments: &[&str]) -> String {
        world.git(&self.remote(), arguments).trim_end().to_owned()
    }

    /// The branches, in alphabetical order.
    fn branches(&self, world: &World) -> Vec<String> {
        let names = self.git(world, &["branch", "--format=%(refname:short)"]);
        names.lines().map(str::to_owned).collect()
    }

    /// How many commits `branch` has that `main` does not.
    fn commits_on(&self, world: &World, branch: &str) -> usize {
        let commits = self.git(world, &["rev-list", &format!("main..{branch}")]);
        commits.lines().count()
    }
}
