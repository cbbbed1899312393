//! The fake's REST API: its routes, signing in, accounts, issues and comments.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::pulls::unprocessable;
use super::{FakeGitHub, TOKEN};
use crate::support::recording::record;
use crate::support::{Fault, text};

/// Every account has this ID, which is a part of its no-reply address.
const ACCOUNT_ID: u64 = 1000;
const APP_PUBLIC_KEY: &[u8] = include_bytes!("../../fixtures/test-only-app-key.pub.pem");

impl FakeGitHub {
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/github/api/v3/{*path}", any(Self::serve))
            .route("/github/api/graphql", post(Self::serve_graphql))
            .route("/git/{*path}", any(Self::serve_git))
            .route("/lfs/{oid}", get(Self::serve_lfs_object))
            .route("/logs", get(Self::serve_log))
            .with_state(self.clone())
    }

    async fn serve(
        State(this): State<Arc<Self>>,
        method: Method,
        Path(path): Path<String>,
        uri: Uri,
        headers: HeaderMap,
        body: String,
    ) -> Response {
        let body: Value = serde_json::from_str(&body).unwrap_or_default();
        record("github", method.as_str(), &uri.to_string(), &body);
        let is_classic_token = headers["authorization"] == format!("Bearer {TOKEN}")
            && this.state().permissions.is_none();
        let mut response = this.answer(method, &path, &uri, &headers, body).await;
        if is_classic_token {
            let scopes = this.state().scopes.unwrap_or("repo");
            response
                .headers_mut()
                .insert("x-oauth-scopes", scopes.parse().unwrap());
        }
        response
    }

    async fn answer(
        &self,
        method: Method,
        path: &str,
        uri: &Uri,
        headers: &HeaderMap,
        body: Value,
    ) -> Response {
        self.violations.require(
            headers.contains_key("user-agent")
                && headers.contains_key("x-github-api-version")
                && headers["accept"] == "application/vnd.github+json",
            "GitHub did not get its headers",
        );
        self.state().calls.push(format!("{method} {path}"));
        let segments: Vec<&str> = path.split('/').collect();
        let authorization = headers["authorization"].to_str().unwrap();
        let token = authorization.trim_start_matches("Bearer ");
        let is_signed_in = match segments[..] {
            ["app", ..] | ["repos", _, _, "installation"] => is_app_token(token),
            _ => self.accepts(token),
        };
        if !is_signed_in {
            let refusal = Json(json!({ "message": "Bad credentials" }));
            return (StatusCode::UNAUTHORIZED, refusal).into_response();
        }
        if self.state().is_down {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        if let Some(refusal) = self.refuse_unpermitted(method.as_str(), &segments, token != TOKEN) {
            return refusal;
        }

        let query = uri.query().unwrap_or_default();
        if method == Method::GET
            && let Some(response) = self.serve_page(path, query, headers)
        {
            return response;
        }
        if let Some(response) = self.serve_history(&segments, query) {
            return response;
        }
        let method = method.as_str();
        let login = if token == TOKEN {
            "our-account"
        } else {
            "our-app[bot]"
        };
        if let Some(response) = self.serve_accounts(method, &segments, login, &body) {
            return response;
        }
        if let Some(response) = self.serve_reviews(method, &segments[3..], login, &body) {
            return response;
        }
        if let Some(response) = self.serve_issues(method, &segments, login, &body).await {
            return response;
        }
        self.serve_pulls(method, &segments[3..], query, body).await
    }

    /// Answers who the daemon is, which repositories it has, and what others may do in them.
    fn serve_accounts(
        &self,
        method: &str,
        path: &[&str],
        login: &str,
        body: &Value,
    ) -> Option<Response> {
        let answer = match (method, path) {
            ("GET", ["user"]) => json!({ "login": login, "id": ACCOUNT_ID }),
            ("GET", ["users", "stranger"]) => return Some(StatusCode::NOT_FOUND.into_response()),
            ("GET", ["users", user]) => {
                json!({ "login": user, "id": ACCOUNT_ID, "email": "private@example.com" })
            }
            ("GET", ["orgs", "acme", "repos"] | ["user", "repos"]) => self.repositories(),
            ("GET", ["orgs", _, "repos"]) => return Some(StatusCode::NOT_FOUND.into_response()),
            ("GET", ["installation", "repositories"]) => {
                json!({ "repositories": self.repositories() })
            }
            ("GET", ["app"]) => json!({ "slug": "our-app" }),
            ("GET", ["app", "installations"]) => {
                json!([{ "id": 77, "account": { "login": "Acme" } }])
            }
            ("GET", ["repos", _, _, "installation"]) => self.installation(),
            ("POST", ["app", "installations", _, "access_tokens"]) => self.grant_token(body),
            ("GET", ["repos", _, _, "collaborators", user, "permission"]) => match *user {
                "stranger" => return Some(StatusCode::NOT_FOUND.into_response()),
                "forbidden" => return Some(StatusCode::FORBIDDEN.into_response()),
                "reader" => json!({ "permission": "read" }),
                _ => json!({ "permission": "write" }),
            },
            _ => return None,
        };
        Some(Json(answer).into_response())
    }

    fn grant_token(&self, request: &Value) -> Value {
        let only_lists = request["permissions"] == json!({ "metadata": "read" });
        self.violations.require(
            request["repositories"].is_array() || only_lists,
            "an installation's token was not narrowed",
        );
        let mut state = self.state();
        state.tokens_granted += 1;
        json!({ "token": format!("installation-{}", state.tokens_granted) })
    }

    fn repositories(&self) -> Value {
        let folders = std::fs::read_dir(self.remotes.join("acme")).unwrap();
        let repository = |folder: std::fs::DirEntry| {
            let name = folder.file_name().to_string_lossy().replace(".git", "");
            json!({ "full_name": format!("acme/{name}"), "archived": name == "archived" })
        };
        folders.flatten().map(repository).collect()
    }

    /// Answers for issues, and for the comments and reactions of both issues and pull requests.
    async fn serve_issues(
        &self,
        method: &str,
        path: &[&str],
        login: &str,
        body: &Value,
    ) -> Option<Response> {
        let number = |id: &str| id.parse::<u64>().unwrap();
        let answer = match (method, &path[3..]) {
            ("POST", [.., "reactions"]) => json!({}),
            ("GET", [_, "comments", id, "reactions"]) => {
                let mut reactions = self.state().reactions.clone();
                reactions.retain(|reaction| reaction["comment"] == number(id));
                json!(reactions)
            }
            ("GET", ["issues"]) => json!([]),
            ("POST", ["issues"]) if body["title"] == "" => {
                return Some(unprocessable("title can't be blank"));
            }
            ("POST", ["issues"]) => {
                let is_valid = text(&body["title"]).len() <= 256 && body["body"].is_string();
                self.violations.require(is_valid, "a bad issue");
                self.state().issues.push(body.clone());
                json!({ "html_url": "https://github.example/acme/docs/issues/90" })
            }
            ("GET", [.., "comments"]) => {
                let mut comments = self.state().comments.clone();
                comments.retain(|comment| text(&comment["path"]).starts_with(&path.join("/")));
                json!(comments)
            }
            ("POST", ["issues", _, "comments"] | ["pulls", _, "comments", _, "replies"]) => {
                let comment = json!({ "path": path.join("/"), "body": body["body"], "user": { "login": login } });
                return Some(self.post_comment(comment).await);
            }
            ("PATCH", ["issues", "comments", id]) => {
                let comments = &mut self.state().comments;
                let comment = comments
                    .iter_mut()
                    .find(|comment| comment["id"] == number(id));
                comment.unwrap()["body"] = body["body"].clone();
                json!({})
            }
            ("DELETE", ["issues", "comments", id]) => {
                self.state()
                    .comments
                    .retain(|comment| comment["id"] != number(id));
                return Some(StatusCode::NO_CONTENT.into_response());
            }
            _ => return None,
        };
        Some(Json(answer).into_response())
    }

    async fn post_comment(&self, comment: Value) -> Response {
        let length = text(&comment["body"]).chars().count();
        self.violations
            .require(length <= 65_536, "a comment is too long");
        let fault = self.state().faults.pop_front();
        let Some(fault) = Fault::after_delay(fault).await else {
            return Json(self.store_comment(comment)).into_response();
        };
        if fault.applies_request() {
            self.store_comment(comment);
        }
        fault.respond().await
    }

    /// Returns the comment with its new ID.
    pub(super) fn store_comment(&self, mut comment: Value) -> Value {
        let comments = &mut self.state().comments;
        comment["id"] = match comments.last() {
            Some(last) => json!(last["id"].as_u64().unwrap() + 1),
            None => json!(9000),
        };
        comments.push(comment.clone());
        comment
    }

    /// Serves a CI job's log, which GitHub keeps on another host and redirects to.
    async fn serve_log(State(this): State<Arc<Self>>, headers: HeaderMap) -> String {
        this.violations.require(
            !headers.contains_key("authorization"),
            "the token followed a redirect",
        );
        let noise = "compiling\n".repeat(50_000);
        format!("{noise}assertion failed with {TOKEN}\n")
    }
}

/// Whether `jwt` is signed by the App, and has the times that GitHub requires.
fn is_app_token(jwt: &str) -> bool {
    let key = DecodingKey::from_rsa_pem(APP_PUBLIC_KEY).unwrap();
    let Ok(token) = jsonwebtoken::decode::<Value>(jwt, &key, &Validation::new(Algorithm::RS256))
    else {
        return false;
    };
    let now = chrono::Utc::now().timestamp();
    token.claims["iss"] == "1234"
        && token.claims["iat"].as_i64() <= Some(now)
        && token.claims["exp"].as_i64() <= Some(now + 600)
}
