//! What people do on Gitea, through its API and with git. `who` is a login, and a `path` is what follows `/api/v1/`.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use super::server::PASSWORD;
use super::{Gitea, OWNER};
use crate::support::{eventually, http, output, text};

impl Gitea {
    /// Returns the status and the body, whatever they are. A body that is not JSON is a string.
    pub async fn call(&self, who: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        let url = format!("{}/api/v1/{path}", self.server.url);
        let mut request = http().request(method, url).basic_auth(who, Some(PASSWORD));
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let content = response.text().await.unwrap();
        (status, content.parse().unwrap_or(Value::String(content)))
    }

    /// As [`Self::call`], for a request that must succeed.
    pub async fn expect(&self, who: &str, method: Method, path: &str, body: Value) -> Value {
        let (status, answer) = self.call(who, method.clone(), path, body).await;
        assert!(status < 300, "{who}: {method} {path}: {status} {answer}");
        answer
    }

    /// Reads as the owner.
    pub async fn get(&self, path: &str) -> Value {
        self.expect(OWNER, Method::GET, path, Value::Null).await
    }

    pub async fn post(&self, who: &str, path: &str, body: Value) -> Value {
        self.expect(who, Method::POST, path, body).await
    }

    pub async fn put(&self, who: &str, path: &str, body: Value) -> Value {
        self.expect(who, Method::PUT, path, body).await
    }

    pub async fn patch(&self, who: &str, path: &str, body: Value) -> Value {
        self.expect(who, Method::PATCH, path, body).await
    }

    /// Opens an issue in `acme/docs`, and returns its number. Issues and pull requests are numbered together, from 1.
    pub async fn open_issue(&self, who: &str, title: &str, body: &str) -> u64 {
        let issue = json!({ "title": title, "body": body });
        let issue = self.post(who, "repos/acme/docs/issues", issue).await;
        issue["number"].as_u64().unwrap()
    }

    /// Opens a pull request into `main`, and returns its number. `head` is a branch, or `login:branch` for a fork's.
    pub async fn open_pull(&self, who: &str, head: &str) -> u64 {
        let pull = json!({ "title": "Fix the guide", "head": head, "base": "main" });
        let pull = self.post(who, "repos/acme/docs/pulls", pull).await;
        pull["number"].as_u64().unwrap()
    }

    /// Comments on an issue or a pull request, and returns the comment. Its webhook follows a moment later.
    pub async fn comment(&self, who: &str, number: u64, body: &str) -> Value {
        let path = format!("repos/acme/docs/issues/{number}/comments");
        self.post(who, &path, json!({ "body": body })).await
    }

    /// Submits a review that only comments, and returns it. Each line comment is a path, a line and a body.
    pub async fn review(
        &self,
        who: &str,
        number: u64,
        summary: &str,
        line_comments: &[(&str, u64, &str)],
    ) -> Value {
        let comments = line_comments
            .iter()
            .map(|(path, line, body)| json!({ "path": path, "new_position": line, "body": body }));
        let review =
            json!({ "event": "COMMENT", "body": summary, "comments": Value::from_iter(comments) });
        let path = format!("repos/acme/docs/pulls/{number}/reviews");
        self.post(who, &path, review).await
    }

    /// Reports a check of `commit`, as a CI server would.
    pub async fn set_status(&self, commit: &str, context: &str, state: &str, description: &str) {
        let status = json!({ "context": context, "state": state, "description": description });
        let path = format!("repos/acme/docs/statuses/{commit}");
        self.post(OWNER, &path, status).await;
    }

    pub async fn merge(&self, who: &str, number: u64) {
        let path = format!("repos/acme/docs/pulls/{number}/merge");
        // Gitea refuses with 405 until it has worked out, in the background, that the branch can be merged.
        let (status, answer) = eventually("the pull request to be mergeable", async || {
            let request = json!({ "Do": "merge" });
            let outcome = self.call(who, Method::POST, &path, request).await;
            (outcome.0 != 405).then_some(outcome)
        })
        .await;
        assert_eq!(status, 200, "{answer}");
    }

    /// Forks `acme/docs`, and returns the name of the fork.
    pub async fn fork(&self, who: &str) -> String {
        let fork = self.post(who, "repos/acme/docs/forks", json!({})).await;
        text(&fork["full_name"])
    }

    /// Commits one file on top of the branch `from` of `acme/docs`, pushes that to the branch `to`, and returns the commit.
    pub async fn push(&self, who: &str, from: &str, to: &str, path: &str, content: &str) -> String {
        self.push_to("acme/docs", who, from, to, (path, content))
            .await
    }

    /// As [`Self::push`], in any repository.
    pub async fn push_to(
        &self,
        repository: &str,
        who: &str,
        from: &str,
        to: &str,
        (path, content): (&str, &str),
    ) -> String {
        let clone = tempfile::tempdir_in(self.server.folder()).unwrap();
        let git = async |arguments: &[&str]| self.git_in(clone.path(), who, arguments).await;
        let remote = self.git_url(who, repository);
        git(&["clone", "--branch", from, &remote, "."]).await;
        let file = clone.path().join(path);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
        git(&["add", "."]).await;
        git(&["commit", "-m", "Change"]).await;
        git(&["push", "origin", &format!("HEAD:refs/heads/{to}")]).await;
        git(&["rev-parse", "HEAD"]).await.trim().to_owned()
    }

    pub(super) fn git_url(&self, who: &str, repository: &str) -> String {
        let credentials = format!("://{who}:{PASSWORD}@");
        let site = self.server.url.replace("://", &credentials);
        format!("{site}/{repository}.git")
    }

    /// Runs git without blocking, since the proxy and the relay share the test's thread. It must succeed.
    pub(super) async fn git_in(&self, folder: &Path, who: &str, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("no_proxy", "127.0.0.1")
            .args(["-c", "gc.auto=0"])
            .args(["-c", &format!("user.name={who}")])
            .args(["-c", &format!("user.email={who}@private.test")])
            .args(arguments)
            .current_dir(folder);
        let output = output(&mut git).await;
        assert_eq!(output.code, Some(0), "{output:?}");
        output.stdout
    }
}
