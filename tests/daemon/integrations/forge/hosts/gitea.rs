//! [`Host`] on a real Gitea.

use std::path::Path;
use std::sync::Arc;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Host, Pull};
use crate::support::gitea::{BOT, Gitea, OUTSIDER, OWNER, WRITER};
use crate::support::{Interceptor, World, text};

pub struct OnGitea(pub Arc<Gitea>);

impl OnGitea {
    async fn add_rule(&self, rule: Value) {
        let path = "repos/acme/docs/branch_protections";
        self.0.post(OWNER, path, rule).await;
    }
}

impl Host for OnGitea {
    const ID: &str = "gitea";

    async fn set_up(world: &mut World, settings: &str) -> Self {
        let gitea = world.use_gitea(settings).await;
        let label = json!({ "name": "docs", "color": "#0075ca" });
        gitea.post(OWNER, "repos/acme/docs/labels", label).await;
        Self(gitea)
    }

    fn remote(&self) -> String {
        self.0.remote()
    }

    fn interceptor(&self) -> &Interceptor {
        &self.0.interceptor
    }

    async fn push(&self, _: &World, from: &str, to: &str, path: &str, content: &str) {
        self.0.push(WRITER, from, to, path, content).await;
    }

    async fn open_issue(&self) -> u64 {
        self.0.open_issue(WRITER, "Docs", "").await
    }

    async fn open_pull(&self, branch: &str) -> u64 {
        self.0.open_pull(WRITER, branch).await
    }

    async fn open_pull_from_fork(&self, _: &World, path: &str, content: &str) -> u64 {
        let gitea = &self.0;
        let fork = gitea.fork(OUTSIDER).await;
        let file = (path, content);
        gitea.push_to(&fork, OUTSIDER, "main", "main", file).await;
        gitea.open_pull(OUTSIDER, &format!("{OUTSIDER}:main")).await
    }

    async fn merge(&self, _: &World, number: u64) {
        self.0.merge(WRITER, number).await;
        let delivered = self.0.webhooks.until_delivered(|delivery| {
            let payload = delivery.payload();
            payload["action"] == "closed" && payload["pull_request"]["number"] == number
        });
        assert_eq!(delivered.await.status, 200);
    }

    async fn comment(&self, _: &World, who: &str, number: u64, body: &str) {
        let comment = self.0.comment(who, number, body).await;
        let webhooks = &self.0.webhooks;
        let delivered = webhooks
            .until_delivered(|delivery| delivery.payload()["comment"]["id"] == comment["id"]);
        assert_eq!(delivered.await.status, 200);
    }

    async fn protect(&self, branch: &str) {
        self.add_rule(json!({ "rule_name": branch })).await;
    }

    async fn require_signatures(&self, pattern: &str) {
        let rule =
            json!({ "rule_name": pattern, "enable_push": true, "require_signed_commits": true });
        self.add_rule(rule).await;
    }

    async fn add_signing_key(&self, private_key: &Path) {
        self.0.add_signing_key(private_key).await;
    }

    async fn next_comment(&self) -> (String, String) {
        self.0.next_comment().await
    }

    async fn pulls(&self) -> Vec<Pull> {
        let path = "repos/acme/docs/pulls?state=all&limit=50";
        let listed = self.0.get(path).await;
        let each = |list: &Value, key: &str| {
            let items = list.as_array().into_iter().flatten();
            Vec::from_iter(items.map(|item| text(&item[key])))
        };
        let read = |pull: &Value| Pull {
            number: pull["number"].as_u64().unwrap(),
            url: text(&pull["html_url"]),
            title: text(&pull["title"]).replacen("WIP: ", "", 1),
            body: text(&pull["body"]),
            is_draft: pull["draft"] == true,
            branch: text(&pull["head"]["label"]),
            labels: each(&pull["labels"], "name"),
            reviewers: each(&pull["requested_reviewers"], "login"),
        };
        let mut pulls = Vec::from_iter(listed.as_array().unwrap().iter().map(read));
        pulls.sort_by_key(|pull| pull.number);
        pulls
    }

    async fn statuses(&self, commit: &str) -> Vec<(String, String)> {
        let path = format!("repos/acme/docs/commits/{commit}/status");
        let combined = self.0.get(&path).await;
        let statuses = combined["statuses"].as_array().into_iter().flatten();
        statuses
            .map(|status| (text(&status["context"]), text(&status["status"])))
            .collect()
    }

    async fn is_verified(&self, _: &World, commit: &str) -> bool {
        let path = format!("repos/acme/docs/git/commits/{commit}");
        let commit = self.0.get(&path).await;
        commit["commit"]["verification"]["verified"] == true && commit["committer"]["login"] == BOT
    }

    async fn no_reply_address(&self, login: &str) -> String {
        // Gitea shows this address in place of one that is hidden.
        let hidden = json!({ "hide_email": true });
        self.0.patch(login, "user/settings", hidden).await;
        let path = format!("users/{login}");
        let seen = self.0.expect(OUTSIDER, Method::GET, &path, Value::Null);
        text(&seen.await["email"])
    }
}
