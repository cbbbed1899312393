//! Just enough of Slack and GitHub, over real HTTP on loopback.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::extract::{Path, State};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use ratchetd_core::text::join;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{model, stage};

pub const SLACK_SECRET: &str = "stand-in-signing-secret";
pub const GITHUB_SECRET: &str = "stand-in-webhook-secret";
pub const DOCS_CHANNEL: &str = "#docs-plz";
pub const TEAM_CHANNEL: &str = "#team";
pub const PULL_REQUEST: &str = "acme/widget#42";
pub const PULL_REQUEST_BRANCH: &str = "add-total";
pub const NEW_PULL_REQUEST: &str = "acme/docs#1";

pub const REQUESTER: &str = "U0MEMBER";
pub const APPROVER: &str = "U0LEAD";
pub const PULL_REQUEST_NUMBER: u64 = 42;

pub const CHANNELS: [(&str, &str); 2] = [("C0DOCS", DOCS_CHANNEL), ("C0TEAM", TEAM_CHANNEL)];

pub struct StandIns {
    pub url: String,
    /// What was last posted, by place.
    posts: watch::Sender<HashMap<&'static str, String>>,
}

impl StandIns {
    pub async fn start(address: SocketAddr) -> anyhow::Result<Arc<Self>> {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {address}; stop what is using it"))?;
        let stand_ins = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            posts: watch::Sender::default(),
        });
        let failing = json!({ "context": "tests", "state": "failure", "description": "sh check.sh: total 2 3 gave -1, not 5" });
        let waiting = json!({
            "number": PULL_REQUEST_NUMBER,
            "title": "Add a cart total",
            "html_url": "https://github.example/acme/widget/pull/42",
            "requested_reviewers": [{ "login": "maintainer" }],
            "updated_at": chrono::Utc::now(),
        });
        let routes = Router::new()
            .route(
                "/model/chat/completions",
                post(async |Json(request)| Json(model::complete(&request))),
            )
            .route("/slack/chat.postMessage", post(Self::slack_post))
            .route("/slack/{method}", any(Self::slack_method))
            .route(
                "/github/repos/acme/{name}",
                get(Json(
                    json!({ "default_branch": "main", "permissions": { "push": true } }),
                )),
            )
            .route("/team.ics", get(async || stage::calendar()))
            .route(
                "/github/repos/acme/widget/pulls",
                get(Json(json!([waiting]))),
            )
            .route(
                "/github/repos/acme/widget/branches/main",
                get(Json(json!({ "commit": { "sha": "4b825dc" } }))),
            )
            .route(
                "/github/user",
                get(Json(json!({ "login": "ratchetd-bot" }))),
            )
            .route(
                "/github/repos/acme/widget/collaborators/{login}/permission",
                get(Json(json!({ "permission": "write" }))),
            )
            .route(
                "/github/repos/acme/widget/issues/comments/{id}/reactions",
                post(Json(json!({}))),
            )
            .route(
                "/github/repos/acme/widget/issues/{number}/comments",
                post(Self::github_comment),
            )
            .route(
                "/github/repos/acme/widget/pulls/{number}",
                get(Json(pull(
                    "widget",
                    PULL_REQUEST_NUMBER,
                    &json!(PULL_REQUEST_BRANCH),
                    &json!(false),
                ))),
            )
            .route(
                "/github/repos/acme/widget/commits/{commit}/check-runs",
                get(Json(json!({ "check_runs": [] }))),
            )
            .route(
                "/github/repos/acme/widget/commits/{commit}/status",
                get(Json(json!({ "statuses": [failing] }))),
            )
            .route(
                "/github/repos/acme/{repo}/statuses/{commit}",
                post(Json(json!({}))),
            )
            .route(
                "/github/repos/acme/docs/pulls",
                get(Json(json!([]))).post(Self::open_pull),
            );
        tokio::spawn(axum::serve(listener, routes.with_state(stand_ins.clone())).into_future());
        Ok(stand_ins)
    }

    async fn slack_method(Path(method): Path<String>) -> Json<Value> {
        Json(match method.as_str() {
            "auth.test" => {
                json!({ "ok": true, "user_id": "U0BOT", "bot_id": "B0BOT", "team_id": "T0ACME" })
            }
            "conversations.list" => {
                json!({ "ok": true, "channels": CHANNELS.map(|(id, name)| json!({ "id": id, "name": &name[1..] })) })
            }
            "conversations.info" => json!({ "ok": true, "channel": { "is_member": true } }),
            "conversations.history" | "conversations.replies" => {
                json!({ "ok": true, "messages": [] })
            }
            "users.info" => json!({ "ok": true, "user": { "team_id": "T0ACME" } }),
            "reactions.add" | "chat.update" => json!({ "ok": true }),
            _ => json!({ "ok": false, "error": "unknown_method" }),
        })
    }

    async fn slack_post(State(this): State<Arc<Self>>, Json(message): Json<Value>) -> Json<Value> {
        let Some((_, name)) = CHANNELS.iter().find(|(id, _)| message["channel"] == *id) else {
            return Json(json!({ "ok": false, "error": "channel_not_found" }));
        };
        // The tour shows a question as the run asks it.
        if message["blocks"][1].is_null() {
            this.keep(
                name,
                message["blocks"][0]["text"].as_str().unwrap_or_default(),
            );
        }
        Json(json!({ "ok": true, "ts": chrono::Utc::now().format("%s%.6f").to_string() }))
    }

    async fn github_comment(
        State(this): State<Arc<Self>>,
        Json(comment): Json<Value>,
    ) -> Json<Value> {
        // As GitHub shows it, without the hidden marker.
        let body = comment["body"].as_str().unwrap_or_default();
        this.keep(
            PULL_REQUEST,
            body.rsplit_once("\n\n<!--")
                .map_or(body, |(shown, _)| shown),
        );
        Json(json!({}))
    }

    async fn open_pull(State(this): State<Arc<Self>>, Json(opened): Json<Value>) -> Json<Value> {
        let lines = opened["body"]
            .as_str()
            .unwrap_or_default()
            .lines()
            .filter(|line| !line.starts_with("<!--"));
        this.keep(
            NEW_PULL_REQUEST,
            &format!(
                "{}\n\n{}",
                opened["title"].as_str().unwrap_or_default(),
                join(lines, "\n")
            ),
        );
        Json(pull("docs", 1, &opened["head"], &opened["draft"]))
    }

    fn keep(&self, place: &'static str, text: &str) {
        self.posts
            .send_modify(|posts| drop(posts.insert(place, text.to_owned())));
    }

    /// Waits for something to be posted at `place`, and takes it.
    pub async fn post_in(&self, place: &str) -> anyhow::Result<String> {
        let post = self
            .posts
            .subscribe()
            .wait_for(|posts| posts.contains_key(place))
            .await?[place]
            .clone();
        self.posts.send_modify(|posts| drop(posts.remove(place)));
        Ok(post)
    }

    /// Waits for anything to be posted, and takes it.
    pub async fn take_posts(&self) -> anyhow::Result<HashMap<&'static str, String>> {
        self.posts
            .subscribe()
            .wait_for(|posts| !posts.is_empty())
            .await?;
        Ok(self.posts.send_replace(HashMap::new()))
    }
}

fn pull(repo: &str, number: u64, branch: &Value, draft: &Value) -> Value {
    json!({
        "number": number,
        "html_url": format!("https://github.example/acme/{repo}/pull/{number}"),
        "draft": draft,
        "head": { "ref": branch, "repo": { "id": 1 } },
        "base": { "ref": "main", "repo": { "id": 1 } },
    })
}
