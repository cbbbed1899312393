//! GitHub's REST API, under an Enterprise Server's path, and the signed webhooks that it sends.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::{Trouble, Violations, World, eventually, sign, text};

pub const SECRET: &str = "github-webhook-secret";
pub const TOKEN: &str = "github-token-0123456789";
/// Made for these tests, and registered nowhere.
pub const APP_KEY: &str = include_str!("../fixtures/test-only-app-key.pem");

pub struct Fake {
    state: Mutex<Site>,
    violations: Violations,
    pub(super) remotes: PathBuf,
}

#[derive(Default)]
pub struct Site {
    /// Each has the `path` that it was posted to.
    pub comments: Vec<Value>,
    taken: usize,
    /// `METHOD path`
    pub calls: Vec<String>,
    pub troubles: VecDeque<Trouble>,
    /// Only the newest is valid.
    pub tokens_granted: u32,
    /// Of `acme/docs`.
    pub pulls: Vec<Value>,
    pub issues: Vec<Value>,
    pub pull_troubles: VecDeque<Trouble>,
    pub push_troubles: VecDeque<Trouble>,
    pub check_runs: Vec<Value>,
    pub statuses: Vec<Value>,
    /// Those that the daemon set, each with its `sha`.
    pub statuses_set: Vec<Value>,
    pub refuses_statuses: bool,
    /// Every try at delivering a webhook, oldest first.
    pub deliveries: Vec<Value>,
    pub may_read_hooks: bool,
    /// What people wrote.
    pub history: Vec<Value>,
    /// Every version of each comment or review that was edited, by its `node_id`. The oldest comes first.
    pub revisions: HashMap<String, Vec<Value>>,
    pub refuses_revisions: bool,
    /// On the comments that the daemon posted, each with the `comment`'s ID.
    pub reactions: Vec<Value>,
    /// What a GET of each path under `repos/acme/docs` gives, with an ETag.
    pub pages: HashMap<String, Value>,
    pub not_modified: usize,
    /// What LFS serves, by ID.
    pub lfs: HashMap<String, String>,
}

impl Fake {
    pub fn new(violations: &Violations, remotes: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            violations: violations.clone(),
            remotes,
        })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/github/api/v3/{*path}", axum::routing::any(Self::serve))
            .route(
                "/github/api/graphql",
                axum::routing::post(Self::serve_graphql),
            )
            .route("/git/{*path}", axum::routing::any(Self::serve_git))
            .route("/lfs/{oid}", axum::routing::get(Self::serve_lfs_object))
            .route("/logs", axum::routing::get(Self::serve_log))
            .with_state(self.clone())
    }

    pub fn state(&self) -> MutexGuard<'_, Site> {
        self.state.lock().unwrap()
    }

    pub fn untaken(&self) -> Vec<Value> {
        let state = self.state();
        state.comments[state.taken..].to_vec()
    }

    /// Where the next comment was posted, and its whole body.
    pub async fn next_comment(&self) -> (String, String) {
        let comment = eventually("a comment", async || self.untaken().into_iter().next()).await;
        self.state().taken += 1;
        (text(&comment["path"]), text(&comment["body"]))
    }

    pub(super) fn accepts(&self, token: &str) -> bool {
        token == TOKEN || token == format!("installation-{}", self.state().tokens_granted)
    }

    fn repositories(&self) -> Value {
        let folders = std::fs::read_dir(self.remotes.join("acme"))
            .unwrap()
            .flatten();
        let repository = |folder: std::fs::DirEntry| {
            let name = folder
                .file_name()
                .into_string()
                .unwrap()
                .replace(".git", "");
            json!({ "full_name": format!("acme/{name}"), "archived": name == "archived" })
        };
        folders.map(repository).collect()
    }

    async fn serve_log(State(this): State<Arc<Self>>, headers: HeaderMap) -> String {
        this.violations.require(
            !headers.contains_key("authorization"),
            "the token followed a redirect",
        );
        format!(
            "{}assertion failed with {TOKEN}\n",
            "compiling\n".repeat(50_000)
        )
    }

    async fn serve(
        State(this): State<Arc<Self>>,
        method: Method,
        Path(path): Path<String>,
        uri: axum::http::Uri,
        headers: HeaderMap,
        body: String,
    ) -> Response {
        let has_headers = ["user-agent", "x-github-api-version"]
            .iter()
            .all(|name| headers.contains_key(*name));
        this.violations.require(
            has_headers && headers["accept"] == "application/vnd.github+json",
            "GitHub did not get its headers",
        );
        this.state().calls.push(format!("{method} {path}"));
        let token = headers["authorization"]
            .to_str()
            .unwrap()
            .trim_start_matches("Bearer ");
        let (segments, body): (Vec<&str>, Value) = (
            path.split('/').collect(),
            serde_json::from_str(&body).unwrap_or_default(),
        );
        let is_valid = match segments[..] {
            ["app", ..] | ["repos", _, _, "installation"] => is_app(token),
            _ => this.accepts(token),
        };
        if !is_valid {
            return (
                StatusCode::UNAUTHORIZED,
                Json(json!({ "message": "Bad credentials" })),
            )
                .into_response();
        }
        let query = uri.query().unwrap_or_default();
        if let Some(answer) = this
            .serve_page(&path, query, &headers)
            .filter(|_| method == Method::GET)
        {
            return answer;
        }
        if let Some(answer) = this.serve_history(&segments, query) {
            return answer;
        }
        let login = if token == TOKEN {
            "our-account"
        } else {
            "our-app[bot]"
        };
        Json(match (method.as_str(), &segments[..]) {
            ("GET", ["user"]) => json!({ "login": login }),
            ("GET", ["orgs", owner, "repos"]) if *owner != "acme" => return StatusCode::NOT_FOUND.into_response(),
            ("GET", ["orgs", _, "repos"] | ["user", "repos"]) => this.repositories(),
            ("GET", ["installation", "repositories"]) => json!({ "repositories": this.repositories() }),
            ("GET", ["app", "installations"]) => json!([{ "id": 77, "account": { "login": "Acme" } }]),
            ("GET", ["app"]) => json!({ "slug": "our-app" }),
            ("GET", ["repos", _, _, "installation"]) => json!({ "id": 77 }),
            ("POST", ["app", "installations", _, "access_tokens"]) => {
                let only_lists = body["permissions"] == json!({ "metadata": "read" });
                this.violations
                    .require(body["repositories"].is_array() || only_lists, "an installation's token was not narrowed");
                this.state().tokens_granted += 1;
                json!({ "token": format!("installation-{}", this.state().tokens_granted) })
            }
            ("GET", ["repos", _, _, "collaborators", "stranger", "permission"]) => {
                return StatusCode::NOT_FOUND.into_response();
            }
            ("GET", ["repos", _, _, "collaborators", "forbidden", "permission"]) => {
                return StatusCode::FORBIDDEN.into_response();
            }
            ("GET", ["repos", _, _, "collaborators", who, "permission"]) => {
                json!({ "permission": if *who == "reader" { "read" } else { "write" } })
            }
            ("POST", ["repos", .., "reactions"]) => json!({}),
            ("GET", ["repos", _, _, _, "comments", id, "reactions"]) => {
                let mut reactions = this.state().reactions.clone();
                reactions.retain(|reaction| reaction["comment"] == id.parse::<u64>().unwrap());
                json!(reactions)
            }
            ("DELETE", ["repos", _, _, "issues", "comments", id]) => {
                this.state().comments.retain(|comment| comment["id"] != id.parse::<u64>().unwrap());
                return StatusCode::NO_CONTENT.into_response();
            }
            ("PATCH", ["repos", _, _, "issues", "comments", id]) => {
                let state = &mut *this.state();
                let comment =
                    state.comments.iter_mut().find(|comment| comment["id"] == id.parse::<u64>().unwrap());
                comment.unwrap()["body"] = body["body"].clone();
                json!({})
            }
            ("POST", ["repos", _, _, "issues"]) => {
                this.violations
                    .require(text(&body["title"]).len() <= 256 && body["body"].is_string(), "a bad issue");
                this.state().issues.push(body);
                json!({ "html_url": "https://github.example/acme/docs/issues/90" })
            }
            ("GET", ["repos", .., "comments"]) => json!(
                this.state()
                    .comments
                    .iter()
                    .filter(|comment| text(&comment["path"]).starts_with(&path))
                    .collect::<Vec<_>>()
            ),
            (
                "POST",
                ["repos", _, _, "issues", _, "comments"]
                | ["repos", _, _, "pulls", _, "comments", _, "replies"],
            ) => {
                this.violations
                    .require(text(&body["body"]).chars().count() <= 65_536, "a comment is too long");
                let trouble = this.state().troubles.pop_front();
                let trouble = Trouble::after_delay(trouble).await;
                if trouble.as_ref().is_none_or(Trouble::takes) {
                    let state = &mut *this.state();
                    let id = state.comments.last().map_or(9000, |last| last["id"].as_u64().unwrap() + 1);
                    state.comments.push(
                        json!({ "id": id, "path": path, "body": body["body"], "user": { "login": login } }),
                    );
                }
                match trouble {
                    Some(trouble) => return trouble.respond().await,
                    None => this.state().comments.last().cloned().unwrap(),
                }
            }
            _ => {
                return this.serve_pulls(method.as_str(), &segments[3..], query, body).await;
            }
        })
        .into_response()
    }
}

fn is_app(jwt: &str) -> bool {
    let key =
        DecodingKey::from_rsa_pem(include_bytes!("../fixtures/test-only-app-key.pub.pem")).unwrap();
    let now = chrono::Utc::now().timestamp();
    jsonwebtoken::decode::<Value>(jwt, &key, &Validation::new(Algorithm::RS256)).is_ok_and(
        |token| {
            token.claims["iss"] == "1234"
                && token.claims["iat"].as_i64() <= Some(now)
                && token.claims["exp"].as_i64() <= Some(now + 600)
        },
    )
}

/// An `issue_comment` on pull request 7 of `acme/docs`.
pub fn comment(id: u64, author: &str, body: &str) -> Value {
    json!({
        "action": "created",
        "repository": { "id": 5, "full_name": "acme/docs" },
        "issue": { "number": 7, "title": "Fix the guide", "body": null, "pull_request": {} },
        "comment": { "id": id, "body": body, "author_association": "OWNER", "user": { "login": author, "type": "User" } },
    })
}

pub fn signed(secret: &str, event: &str, body: &[u8]) -> [(&'static str, String); 3] {
    [
        ("X-GitHub-Event", event.to_owned()),
        ("X-GitHub-Delivery", fastrand::u64(..).to_string()),
        (
            "X-Hub-Signature-256",
            format!("sha256={}", sign(secret, &[body])),
        ),
    ]
}

pub fn as_form(payload: &Value) -> String {
    url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish()
}

impl World {
    pub async fn post_github(&self, event: &str, body: impl ToString) -> u16 {
        let body = body.to_string();
        self.post(
            "/hooks/github",
            &signed(SECRET, event, body.as_bytes()),
            body,
        )
        .await
        .0
    }

    /// Delivers a comment, which must be acknowledged.
    pub async fn comment(&self, id: u64, author: &str, body: &str) {
        assert_eq!(
            self.post_github("issue_comment", comment(id, author, body))
                .await,
            200
        );
    }
}
