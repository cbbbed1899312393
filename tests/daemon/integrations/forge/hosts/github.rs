//! [`Host`] on the fake GitHub.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Host, Pull};
use crate::support::github::{self, FakeGitHub};
use crate::support::{Interceptor, REMOTE, World, text};

const REPOSITORY_ID: u64 = 5;
const FORK_ID: u64 = 6;
/// The fake's pull requests have numbers below this.
const FIRST_ISSUE: u64 = 100;
const ACCOUNT: &str = "our-account";

pub struct OnGitHub {
    pub github: Arc<FakeGitHub>,
    /// The next number for an issue, or ID for a comment.
    next_id: Cell<u64>,
    /// The branches that require signatures.
    signed_branches: RefCell<String>,
}

impl OnGitHub {
    fn new_id(&self) -> u64 {
        self.next_id.replace(self.next_id.get() + 1)
    }

    fn open_pull_from(&self, branch: &str, repository: u64) -> u64 {
        let pull = self.github.open_pull(branch, repository);
        pull["number"].as_u64().unwrap()
    }
}

impl Host for OnGitHub {
    const ID: &str = "github";

    async fn set_up(world: &mut World, settings: &str) -> Self {
        world.use_github(settings);
        Self {
            github: world.github.clone(),
            next_id: Cell::new(FIRST_ISSUE),
            signed_branches: RefCell::default(),
        }
    }

    fn remote(&self) -> String {
        REMOTE.to_owned()
    }

    fn interceptor(&self) -> &Interceptor {
        &self.github.interceptor
    }

    async fn push(&self, world: &World, from: &str, to: &str, path: &str, content: &str) {
        world.push(from, to, path, content);
    }

    async fn open_issue(&self) -> u64 {
        self.new_id()
    }

    async fn open_pull(&self, branch: &str) -> u64 {
        self.open_pull_from(branch, REPOSITORY_ID)
    }

    async fn open_pull_from_fork(&self, world: &World, path: &str, content: &str) -> u64 {
        let number = self.open_pull_from("main", FORK_ID);
        world.push("main", &format!("refs/pull/{number}/head"), path, content);
        number
    }

    async fn merge(&self, world: &World, number: u64) {
        let pull = {
            let pulls = &mut self.github.state().pulls;
            let pull = pulls.iter_mut().find(|pull| pull["number"] == number);
            let pull = pull.unwrap();
            pull["state"] = json!("closed");
            pull["merged"] = json!(true);
            pull.clone()
        };
        world.git("repo", &["fetch", &format!("../{REMOTE}"), "main"]);
        world.git("repo", &["checkout", "--detach", "FETCH_HEAD"]);
        let branch = text(&pull["head"]["ref"]);
        let remote = format!("../{REMOTE}");
        world.git(
            "repo",
            &["pull", "--no-rebase", "--no-edit", &remote, &branch],
        );
        world.git("repo", &["push", &remote, "HEAD:main"]);

        let repository = json!({ "id": REPOSITORY_ID, "full_name": "acme/docs" });
        let closed = json!({ "action": "closed", "repository": repository, "pull_request": pull });
        assert_eq!(world.post_github("pull_request", closed).await, 200);
    }

    async fn comment(&self, world: &World, who: &str, number: u64, body: &str) {
        let mut event = github::comment(self.new_id(), who, body);
        if number >= FIRST_ISSUE {
            event["issue"] = json!({ "title": "Docs", "body": null });
        }
        event["issue"]["number"] = json!(number);
        assert_eq!(world.post_github("issue_comment", event).await, 200);
    }

    async fn protect(&self, branch: &str) {
        self.github.protect(branch);
    }

    async fn require_signatures(&self, pattern: &str) {
        self.signed_branches.replace(pattern.to_owned());
        self.github.require_signatures(pattern, &[]);
    }

    async fn add_signing_key(&self, private_key: &Path) {
        let public_key = std::fs::read_to_string(private_key.with_extension("pub")).unwrap();
        let address = self.no_reply_address(ACCOUNT).await;
        self.github
            .require_signatures(&self.signed_branches.borrow(), &[(&address, &public_key)]);
    }

    async fn next_comment(&self) -> (String, String) {
        self.github.next_comment().await
    }

    async fn pulls(&self) -> Vec<Pull> {
        let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let each = |list: &Value| list.as_array().into_iter().flatten().map(text).collect();
        let read = |pull: &Value| Pull {
            number: pull["number"].as_u64().unwrap(),
            url: text(&pull["html_url"]),
            title: words(&pull["title"]),
            body: words(&pull["body"]),
            is_draft: pull["draft"] == true,
            branch: text(&pull["head"]["ref"]),
            labels: each(&pull["labels"]),
            reviewers: each(&pull["reviewers"]),
        };
        self.github.state().pulls.iter().map(read).collect()
    }

    async fn statuses(&self, commit: &str) -> Vec<(String, String)> {
        let state = self.github.state();
        let of_commit = state.statuses_set.iter().filter(|set| set["sha"] == commit);
        // A status replaces an earlier one with the same context.
        let current = of_commit.map(|status| (text(&status["context"]), text(&status["state"])));
        BTreeMap::from_iter(current).into_iter().collect()
    }

    async fn is_verified(&self, world: &World, commit: &str) -> bool {
        let signers = "gpg.ssh.allowedSignersFile=signers";
        let format = "--format=%G? %GS %ce";
        let address = self.no_reply_address(ACCOUNT).await;
        let found = self.git(world, &["-c", signers, "log", "-1", format, commit]);
        found == format!("G {address} {address}")
    }

    async fn no_reply_address(&self, login: &str) -> String {
        format!("1000+{login}@users.noreply.127.0.0.1")
    }
}
