//! Sets up the accounts, the repositories, the tokens and the keys of a test's Gitea.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;
use reqwest::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use serde_json::json;
use tokio::process::Command;
use url::form_urlencoded::Serializer;

use super::server::PASSWORD;
use super::{ADMIN, BOT, Gitea, OUTSIDER, OWNER, READER, SECRET, WRITER};
use crate::support::{http_without_redirects, output, text};

/// `issues` and `pull_request` each stand for all of their finer events.
const EVENTS: [&str; 5] = [
    "issues",
    "issue_comment",
    "pull_request",
    "pull_request_review",
    "status",
];

impl Gitea {
    pub(super) async fn create_accounts(&self) {
        for login in [BOT, OWNER, WRITER, READER, OUTSIDER] {
            let account = json!({
                "username": login,
                "email": format!("{login}@private.test"),
                "password": PASSWORD,
                "must_change_password": false,
            });
            self.post(ADMIN, "admin/users", account).await;
        }
        let organisation = json!({ "username": "acme" });
        self.post(OWNER, "orgs", organisation).await;
        let team = json!({
            "name": "writers",
            "permission": "write",
            "includes_all_repositories": true,
            "units": ["repo.code", "repo.issues", "repo.pulls", "repo.actions"],
        });
        let team = self.post(OWNER, "orgs/acme/teams", team).await;
        let membership = format!("teams/{}/members/{WRITER}", team["id"]);
        self.put(OWNER, &membership, json!({})).await;
    }

    /// Makes `acme/<name>` from the branch `main` of the local repository `source`, with its collaborators and webhook.
    pub async fn create_repository(&self, name: &str, source: &Path) {
        let repository = json!({ "name": name, "default_branch": "main" });
        self.post(OWNER, "orgs/acme/repos", repository).await;
        let remote = self.git_url(OWNER, &format!("acme/{name}"));
        self.git_in(source, OWNER, &["push", &remote, "main"]).await;
        for (login, permission) in [(BOT, "write"), (READER, "read")] {
            let path = format!("repos/acme/{name}/collaborators/{login}");
            let access = json!({ "permission": permission });
            self.put(OWNER, &path, access).await;
        }
        let config = json!({ "url": self.webhooks.url, "content_type": "json", "secret": SECRET });
        let hook = json!({ "type": "gitea", "active": true, "events": EVENTS, "config": config });
        let hooks = format!("repos/acme/{name}/hooks");
        self.post(OWNER, &hooks, hook).await;
    }

    /// Makes an access token for `login`.
    pub async fn token(&self, login: &str, scopes: &[&str]) -> String {
        let path = format!("users/{login}/tokens");
        let request = json!({ "name": fastrand::u64(..).to_string(), "scopes": scopes });
        text(&self.post(login, &path, request).await["sha1"])
    }

    /// Adds the SSH key in `private_key` to the bot's account, and proves that the bot holds it.
    ///
    /// Gitea verifies commits only against a key that has this proof, and takes the proof only on its settings page.
    pub async fn add_signing_key(&self, private_key: &Path) {
        let public_key = std::fs::read_to_string(private_key.with_extension("pub")).unwrap();
        let key = json!({ "title": "Signing", "key": public_key });
        let fingerprint = text(&self.post(BOT, "user/keys", key).await["fingerprint"]);

        let mut browser = Browser {
            site: &self.server.url,
            cookies: BTreeMap::new(),
        };
        let credentials = [("user_name", BOT), ("password", PASSWORD)];
        browser.submit("/user/login", &credentials).await;
        let query = encoded(&[("verify_ssh", &fingerprint)]);
        let page = browser.open(&format!("/user/settings/keys?{query}")).await;
        let find = |pattern| Some(Regex::new(pattern).unwrap().captures(&page)?[1].to_owned());
        let challenge = find(r#"value="([0-9a-f]{64})""#).expect(&page);
        let csrf_token = find(r#"name="_csrf" value="([^"]+)""#).unwrap_or_default();

        let file = self.scratch("challenge");
        std::fs::write(&file, challenge).unwrap();
        let mut sign = Command::new("ssh-keygen");
        sign.args(["-Y", "sign", "-n", "gitea", "-f"]);
        let signed = output(sign.arg(private_key).arg(&file)).await;
        assert_eq!(signed.code, Some(0), "{signed:?}");
        let signature = std::fs::read_to_string(file.with_extension("sig")).unwrap();
        let proof = [
            ("_csrf", csrf_token.as_str()),
            ("type", "verify_ssh"),
            ("title", "Signing"),
            ("content", &public_key),
            ("fingerprint", &fingerprint),
            ("signature", &signature),
        ];
        browser.submit("/user/settings/keys", &proof).await;
    }
}

/// As much of a browser as it takes to sign in and send a form.
struct Browser<'a> {
    site: &'a str,
    cookies: BTreeMap<String, String>,
}

impl Browser<'_> {
    async fn open(&mut self, path: &str) -> String {
        let request = http_without_redirects().get(format!("{}{path}", self.site));
        self.send(request).await.text().await.unwrap()
    }

    /// Gitea answers a form that it accepts with a redirect.
    async fn submit(&mut self, path: &str, fields: &[(&str, &str)]) {
        let request = http_without_redirects()
            .post(format!("{}{path}", self.site))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(encoded(fields));
        let status = self.send(request).await.status();
        assert!(status.is_redirection(), "{path} answered {status}");
    }

    async fn send(&mut self, request: reqwest::RequestBuilder) -> reqwest::Response {
        let pairs = self.cookies.iter();
        let pairs = Vec::from_iter(pairs.map(|(name, value)| format!("{name}={value}")));
        let request = request.header(COOKIE, pairs.join("; "));
        let response = request.send().await.unwrap();
        for cookie in response.headers().get_all(SET_COOKIE) {
            let pair = cookie.to_str().unwrap().split(';').next().unwrap();
            let (name, value) = pair.split_once('=').unwrap();
            self.cookies.insert(name.to_owned(), value.to_owned());
        }
        response
    }
}

fn encoded(fields: &[(&str, &str)]) -> String {
    Serializer::new(String::new()).extend_pairs(fields).finish()
}
