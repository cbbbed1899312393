//! A fake GitHub Enterprise Server: its state, and the ways in which a test takes the daemon's comments from it.

mod api;
mod branches;
mod events;
mod git_http;
mod history;
mod permissions;
mod pulls;
mod reviews;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

// Each binary that includes this module uses a different part of it.
use super::{Fault, Interceptor, Violations, eventually, text};
#[allow(unused_imports)]
pub use {
    self::events::{comment, signed},
    super::net::as_form,
};

pub const SECRET: &str = "github-webhook-secret";
pub const TOKEN: &str = "github-token-0123456789";
/// This key was made for these tests, and is registered nowhere.
pub const APP_KEY: &str = include_str!("../../fixtures/test-only-app-key.pem");

pub struct FakeGitHub {
    pub interceptor: Interceptor,
    state: Mutex<GitHubState>,
    violations: Violations,
    /// The folder of bare repositories that it serves.
    remotes: PathBuf,
}

#[derive(Default)]
pub struct GitHubState {
    /// Each request, as `METHOD path`.
    pub calls: Vec<String>,
    /// How many installation tokens were granted. Only the newest is valid.
    pub tokens_granted: u32,
    /// What the App or the token was granted, as a manifest lists it. With this, the token is a fine-grained one.
    pub permissions: Option<Value>,
    /// The events that the App gets, if not all of them.
    pub events: Option<Vec<&'static str>>,
    /// A classic token's scopes, if they are not `repo`.
    pub scopes: Option<&'static str>,
    /// While this is set, every call of the REST API gets 503.
    pub is_down: bool,

    /// The daemon's comments, each with the `path` that it was posted to.
    pub comments: Vec<Value>,
    /// How many of `comments` the test has taken, and so expected.
    taken: usize,
    /// People's reactions to the daemon's comments, each with the `comment`'s ID.
    pub reactions: Vec<Value>,
    /// The pull requests of `acme/docs`, numbered from 7.
    pub pulls: Vec<Value>,
    /// The issues that the daemon opened.
    pub issues: Vec<Value>,

    /// Each comment meets the next of these.
    pub faults: VecDeque<Fault>,
    /// Each request to open a pull request meets the next of these.
    pub pull_faults: VecDeque<Fault>,
    /// Each push meets the next of these.
    pub push_faults: VecDeque<Fault>,
    /// Each push is rejected for the next of these reasons.
    pub push_refusals: VecDeque<&'static str>,

    /// The check runs that every commit has.
    pub check_runs: Vec<Value>,
    /// The runs of GitHub Actions that every commit has, each with its `jobs`.
    pub workflow_runs: Vec<Value>,
    /// The statuses that every commit has.
    pub statuses: Vec<Value>,
    /// The statuses that the daemon set, each with its `sha`.
    pub statuses_set: Vec<Value>,
    pub refuses_statuses: bool,

    /// Every try at delivering a webhook, oldest first.
    pub deliveries: Vec<Value>,
    pub may_read_hooks: bool,
    /// The comments that people wrote.
    pub history: Vec<Value>,
    /// Every version of each comment or review that was edited, by its `node_id`. The oldest comes first.
    pub revisions: HashMap<String, Vec<Value>>,
    pub refuses_revisions: bool,
    /// Whether each line thread is resolved, by its first comment's ID. Without this, GraphQL refuses to say.
    pub resolved: Option<Vec<(u64, bool)>>,
    /// Who resolved each line thread, by its first comment's ID.
    resolvers: HashMap<u64, String>,
    /// The reviews of every pull request, both people's and the daemon's.
    pub reviews: Vec<Value>,
    /// The comments of those reviews.
    pub line_comments: Vec<Value>,
    /// What a GET of each path under `repos/acme/docs` gives, with an ETag.
    pub pages: HashMap<String, Value>,
    /// How many requests were answered with 304.
    pub not_modified: usize,
    /// The content of each LFS object, by its ID.
    pub lfs: HashMap<String, String>,
}

impl FakeGitHub {
    pub fn new(violations: &Violations, remotes: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            interceptor: Interceptor::default(),
            state: Mutex::default(),
            violations: violations.clone(),
            remotes,
        })
    }

    pub fn state(&self) -> MutexGuard<'_, GitHubState> {
        self.state.lock().unwrap()
    }

    /// The comments that the test has not taken. Any that are left at the end fail the test.
    pub fn untaken(&self) -> Vec<Value> {
        let state = self.state();
        state.comments[state.taken..].to_vec()
    }

    /// Takes every comment so far, for a test that asserts on them together.
    #[must_use]
    pub fn take_all(&self) -> Vec<Value> {
        let comments = self.untaken();
        self.state().taken += comments.len();
        comments
    }

    /// Takes the next comment, and returns the path that it was posted to and its body.
    pub async fn next_comment(&self) -> (String, String) {
        let comment = eventually("a comment", async || self.untaken().into_iter().next()).await;
        self.state().taken += 1;
        (text(&comment["path"]), text(&comment["body"]))
    }

    /// Takes the next `count` comments. Each must contain `words`.
    pub async fn expect_comments(&self, count: usize, words: &str) {
        for _ in 0..count {
            let (_, body) = self.next_comment().await;
            assert!(body.contains(words), "{words:?} is not in:\n{body}");
        }
    }

    fn accepts(&self, token: &str) -> bool {
        token == TOKEN || token == format!("installation-{}", self.state().tokens_granted)
    }
}
