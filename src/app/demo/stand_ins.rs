//! Serves just enough of Slack, GitHub and a model for the demo, over real HTTP on loopback.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use axum::extract::{Path, Query, State};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use ratchetd_core::text::join;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::fixtures::{self, PULL_REQUEST_BRANCH};
use super::{model, own_pull, proven_finding};
use crate::net::json::text;

pub const SLACK_SECRET: &str = "stand-in-signing-secret";
pub const GITHUB_SECRET: &str = "stand-in-webhook-secret";
pub const DOCS_CHANNEL: &str = "#docs-plz";
pub const TEAM_CHANNEL: &str = "#team";
pub const PULL_REQUEST: &str = "acme/widget#42";
pub const NEW_PULL_REQUEST: &str = "acme/docs#1";
pub const REVIEWED_LINE: &str = "acme/docs#1, under the comment on docs/install.md:5";

pub const REQUESTER: &str = "U0MEMBER";
pub const APPROVER: &str = "U0LEAD";
pub const PULL_REQUEST_NUMBER: u64 = 42;

pub const DOCS_CHANNEL_ID: &str = "C0DOCS";
/// Each channel's ID and name.
const CHANNELS: [(&str, &str); 2] = [(DOCS_CHANNEL_ID, DOCS_CHANNEL), ("C0TEAM", TEAM_CHANNEL)];

pub struct StandIns {
    pub url: String,
    /// The commit at the head of the pull request that the reviewer is asked about.
    pub reviewed_head: OnceLock<String>,
    /// What was last posted, by place.
    posts: watch::Sender<HashMap<&'static str, String>>,
    /// The pull request that the daemon opened, or null.
    opened_pull: watch::Sender<Value>,
}

impl StandIns {
    pub async fn start(address: SocketAddr) -> anyhow::Result<Arc<Self>> {
        let listener = tokio::net::TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; stop what is using it"))?;
        let stand_ins = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            reviewed_head: OnceLock::new(),
            posts: watch::Sender::default(),
            opened_pull: watch::Sender::default(),
        });
        let complete = async |Json(request)| Json(model::complete(&request));
        let routes = Router::new()
            .route("/model/chat/completions", post(complete))
            .route("/slack/chat.postMessage", post(slack_post))
            .route("/slack/{method}", any(slack_method))
            .route("/team.ics", get(async || fixtures::calendar()))
            .nest("/github", github_routes())
            .with_state(stand_ins.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(stand_ins)
    }

    /// Waits for something to be posted at `place`, and takes it.
    pub async fn take_post(&self, place: &str) -> anyhow::Result<String> {
        let mut receiver = self.posts.subscribe();
        let post = receiver.wait_for(|posts| posts.contains_key(place)).await?[place].clone();
        self.posts.send_modify(|posts| {
            posts.remove(place);
        });
        Ok(post)
    }

    /// Waits for anything to be posted, and takes all that was.
    pub async fn take_posts(&self) -> anyhow::Result<HashMap<&'static str, String>> {
        let mut receiver = self.posts.subscribe();
        receiver.wait_for(|posts| !posts.is_empty()).await?;
        Ok(self.posts.send_replace(HashMap::new()))
    }

    pub fn opened_pull(&self) -> Value {
        self.opened_pull.borrow().clone()
    }

    pub fn record_post(&self, place: &'static str, text: &str) {
        self.posts.send_modify(|posts| {
            posts.insert(place, text.to_owned());
        });
    }
}

/// The stand-in's people are named for their roles.
pub fn name_of(user: &str) -> String {
    user.trim_start_matches("U0").to_lowercase()
}

fn docs_thread() -> Vec<Value> {
    let timestamps = [fixtures::DOCS_THREAD, "1700000000.000020"];
    let messages = fixtures::DOCS_DISCUSSION.into_iter().zip(timestamps);
    messages
        .map(|((user, words), ts)| json!({ "user": user, "ts": ts, "text": words }))
        .collect()
}

async fn slack_method(
    Path(method): Path<String>,
    Query(query): Query<HashMap<String, String>>,
) -> Json<Value> {
    let argument = |name: &str| query.get(name).map_or("", String::as_str);
    Json(match method.as_str() {
        "auth.test" => {
            json!({ "ok": true, "user_id": "U0BOT", "bot_id": "B0BOT", "team_id": "T0ACME" })
        }
        "users.conversations" => {
            json!({ "ok": true, "channels": CHANNELS.map(|(id, name)| json!({ "id": id, "name": &name[1..] })) })
        }
        "conversations.info" => json!({ "ok": true, "channel": { "is_member": true } }),
        "conversations.replies" if argument("ts") == fixtures::DOCS_THREAD => {
            json!({ "ok": true, "messages": docs_thread() })
        }
        "conversations.history" | "conversations.replies" => {
            json!({ "ok": true, "messages": [] })
        }
        "users.info" => {
            json!({ "ok": true, "user": { "team_id": "T0ACME", "real_name": name_of(argument("user")) } })
        }
        "reactions.add" | "chat.update" => json!({ "ok": true }),
        _ => json!({ "ok": false, "error": "unknown_method" }),
    })
}

async fn slack_post(
    State(stand_ins): State<Arc<StandIns>>,
    Json(message): Json<Value>,
) -> Json<Value> {
    let Some((_, name)) = CHANNELS.iter().find(|(id, _)| message["channel"] == *id) else {
        return Json(json!({ "ok": false, "error": "channel_not_found" }));
    };
    // A question is not recorded, because the tour shows it among the run's steps.
    let is_question = !message["blocks"][1].is_null();
    if !is_question {
        stand_ins.record_post(name, text(&message["blocks"][0]["text"]));
    }
    Json(json!({ "ok": true, "ts": chrono::Utc::now().format("%s%.6f").to_string() }))
}

fn github_routes() -> Router<Arc<StandIns>> {
    let failing = json!({ "context": "tests", "state": "failure", "description": "sh check.sh: total 2 3 gave -1, not 5" });
    let waiting = json!({
        "number": PULL_REQUEST_NUMBER,
        "title": "Add a cart total",
        "html_url": "https://github.example/acme/widget/pull/42",
        "requested_reviewers": [{ "login": "maintainer" }],
        "created_at": chrono::Utc::now() - chrono::TimeDelta::days(2),
        "updated_at": chrono::Utc::now(),
    });
    let widget_pull = pull_request(
        "widget",
        PULL_REQUEST_NUMBER,
        &json!(PULL_REQUEST_BRANCH),
        &json!(false),
    );
    Router::new()
        .route(
            "/repos/acme/{name}",
            get(Json(
                json!({ "default_branch": "main", "permissions": { "push": true } }),
            )),
        )
        .route("/repos/acme/widget/pulls", get(Json(json!([waiting]))))
        .route(
            "/repos/acme/widget/branches/main",
            get(Json(json!({ "commit": { "sha": "4b825dc" } }))),
        )
        .route("/user", get(Json(json!({ "login": "ratchetd-bot" }))))
        .route(
            "/repos/acme/widget/collaborators/{login}/permission",
            get(Json(json!({ "permission": "write" }))),
        )
        .route(
            "/repos/acme/widget/issues/comments/{id}/reactions",
            post(Json(json!({}))),
        )
        .route(
            "/repos/acme/widget/issues/{number}/comments",
            get(Json(json!([]))).post(github_comment),
        )
        .route(
            "/repos/acme/widget/issues/{number}/timeline",
            get(Json(json!([]))),
        )
        .route(
            "/repos/acme/widget/issues/{number}",
            get(Json(json!({ "body": null }))),
        )
        .route(
            "/repos/acme/widget/pulls/{number}/reviews",
            get(Json(json!([]))),
        )
        .route(
            "/repos/acme/widget/pulls/{number}/comments",
            get(Json(json!([]))),
        )
        .route("/repos/acme/widget/pulls/{number}", get(Json(widget_pull)))
        .route(
            "/repos/acme/widget/commits/{commit}/check-runs",
            get(Json(json!({ "check_runs": [] }))),
        )
        .route(
            "/repos/acme/widget/commits/{commit}/status",
            get(Json(json!({ "statuses": [failing] }))),
        )
        .route(
            "/repos/acme/{repo}/statuses/{commit}",
            post(Json(json!({}))),
        )
        .route(
            "/repos/acme/docs/pulls",
            get(Json(json!([]))).post(open_pull),
        )
        .nest("/repos/acme/docs", own_pull::routes())
        .merge(proven_finding::routes())
}

async fn github_comment(
    State(stand_ins): State<Arc<StandIns>>,
    Json(comment): Json<Value>,
) -> Json<Value> {
    stand_ins.record_post(PULL_REQUEST, without_marker(&comment));
    Json(json!({}))
}

/// GitHub does not show the marker at the end of a comment, which is an HTML comment.
pub fn without_marker(comment: &Value) -> &str {
    let body = text(&comment["body"]);
    match body.rsplit_once("\n\n<!--") {
        Some((visible, _marker)) => visible,
        None => body,
    }
}

async fn open_pull(State(stand_ins): State<Arc<StandIns>>, Json(pull): Json<Value>) -> Json<Value> {
    let lines = text(&pull["body"]).lines();
    let visible = join(lines.filter(|line| !line.starts_with("<!--")), "\n");
    let title = text(&pull["title"]);
    stand_ins.record_post(NEW_PULL_REQUEST, &format!("{title}\n\n{visible}"));
    let opened = pull_request("docs", 1, &pull["head"], &pull["draft"]);
    stand_ins.opened_pull.send_replace(opened.clone());
    Json(opened)
}

pub fn pull_request(repo: &str, number: u64, branch: &Value, draft: &Value) -> Value {
    json!({
        "number": number,
        "html_url": format!("https://github.example/acme/{repo}/pull/{number}"),
        "draft": draft,
        "head": { "ref": branch, "repo": { "id": 1 } },
        "base": { "ref": "main", "repo": { "id": 1 } },
    })
}
