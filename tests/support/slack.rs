//! Slack's Web API, and the signed events that it sends.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Trouble, Violations, World, eventually, sign, text, with};

pub const SECRET: &str = "slack-signing-secret";
pub const TOKEN: &str = "slack-bot-token-0123";
pub const APP_TOKEN: &str = "slack-app-token-0123";
pub const CHANNEL: &str = "C0DOCS";
pub const PRIVATE_CHANNEL: &str = "C0PRIVATE";
/// Another organisation is in it.
pub const SHARED_CHANNEL: &str = "C0SHARED";

pub struct Fake {
    state: Mutex<Workspace>,
    violations: Violations,
}

#[derive(Default)]
pub struct Workspace {
    pub posts: Vec<Value>,
    taken: Vec<Value>,
    pub reactions: Vec<Value>,
    pub methods: Vec<String>,
    pub troubles: VecDeque<Trouble>,
    pub is_down: bool,
    /// What people wrote in `#docs-plz`, oldest first.
    pub history: Vec<Value>,
    /// While this is set, every other read of history gets 429.
    pub limits_history: Option<bool>,
    pub clock_ahead: chrono::TimeDelta,
    pub deleted: usize,
    pub socket_url: String,
    /// The one channel that has a guest in it.
    pub guest_channel: &'static str,
}

impl Fake {
    pub fn new(violations: &Violations) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            violations: violations.clone(),
        })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/slack/api/{method}", axum::routing::any(Self::serve))
            .route("/slack/files/{name}", axum::routing::get(Self::serve_file))
            .with_state(self.clone())
    }

    pub fn state(&self) -> MutexGuard<'_, Workspace> {
        self.state.lock().unwrap()
    }

    pub fn untaken(&self) -> Vec<Value> {
        let state = self.state();
        state
            .posts
            .iter()
            .filter(|post| !state.taken.contains(&post["ts"]))
            .cloned()
            .collect()
    }

    /// The next post under `thread_ts`, which is null for the channel itself.
    pub async fn next_post(&self, thread_ts: Value) -> Value {
        let post = eventually("a post", async || {
            self.untaken()
                .into_iter()
                .find(|post| post["thread_ts"] == thread_ts)
        })
        .await;
        self.state().taken.push(post["ts"].clone());
        post
    }

    pub async fn next_reply(&self, thread: u32) -> String {
        text(&self.next_post(json!(ts(thread))).await["blocks"][0]["text"])
    }

    /// Waits until `post` has been changed to hold `words`.
    pub async fn until_edited(&self, post: &Value, words: &str) -> Value {
        let is_it = |now: &&Value| {
            now["ts"] == post["ts"] && text(&now["blocks"][0]["text"]).contains(words)
        };
        eventually(words, async || {
            self.state().posts.iter().find(is_it).cloned()
        })
        .await
    }

    pub fn count(&self, method: &str) -> usize {
        self.state()
            .methods
            .iter()
            .filter(|called| *called == method)
            .count()
    }

    async fn serve(
        State(this): State<Arc<Self>>,
        Path(method): Path<String>,
        Query(query): Query<HashMap<String, String>>,
        headers: HeaderMap,
        body: String,
    ) -> Response {
        let token = if method == "apps.connections.open" {
            APP_TOKEN
        } else {
            TOKEN
        };
        this.violations.require(
            headers["authorization"] == format!("Bearer {token}"),
            "Slack got the wrong token",
        );
        this.state().methods.push(method.clone());
        if this.state().is_down {
            return Trouble::Refuse(503, Value::Null, None).respond().await;
        }
        let (body, argument) = (
            serde_json::from_str::<Value>(&body).unwrap_or_default(),
            |name: &str| query.get(name).map_or("", String::as_str),
        );
        let answer = match method.as_str() {
            "auth.test" => {
                let us = json!({ "ok": true, "user_id": "U0BOT", "bot_id": "B0BOT", "team_id": "T0OURS" });
                let time = chrono::Utc::now() + this.state().clock_ahead;
                let scopes = "chat:write,channels:read,groups:read,channels:history,groups:history,users:read";
                return (
                    [("x-oauth-scopes", scopes), ("date", &time.to_rfc2822())],
                    Json(us),
                )
                    .into_response();
            }
            "conversations.info" => {
                let channel = argument("channel");
                json!({ "channel": {
                    "is_member": channel == CHANNEL,
                    "is_private": channel == PRIVATE_CHANNEL,
                    "is_ext_shared": channel == SHARED_CHANNEL,
                } })
            }
            "apps.connections.open" => json!({ "url": this.state().socket_url }),
            "conversations.open" => {
                json!({ "channel": { "id": text(&body["users"]).replacen('U', "D", 1) } })
            }
            "conversations.list" if argument("types") == "im" => {
                json!({ "channels": [{ "id": "D0MEMBER" }] })
            }
            "conversations.list" if argument("cursor").is_empty() => {
                json!({ "channels": [{ "id": "C0TEAM", "name": "team" }], "response_metadata": { "next_cursor": "more=" } })
            }
            "conversations.list" => {
                json!({ "channels": [{ "id": CHANNEL, "name": "docs-plz" }], "response_metadata": { "next_cursor": "" } })
            }
            "conversations.replies" | "conversations.history" => {
                let is_limited = this
                    .state()
                    .limits_history
                    .as_mut()
                    .is_some_and(|was| !std::mem::replace(was, !*was));
                if is_limited {
                    return Trouble::Refuse(429, json!({}), Some(1)).respond().await;
                }
                let mut page = this.page(
                    argument("channel"),
                    argument("ts"),
                    argument("oldest"),
                    argument("cursor"),
                );
                // Slack keeps no Markdown block's ID, and gives metadata only to those who ask.
                for message in page["messages"].as_array_mut().unwrap() {
                    message.pointer_mut("/blocks/0/block_id").map(Value::take);
                    if argument("include_all_metadata") != "true" {
                        message["metadata"].take();
                    }
                }
                page
            }
            "chat.delete" => {
                let state = &mut *this.state();
                let Some(index) = state.posts.iter().position(|post| post["ts"] == body["ts"])
                else {
                    return Json(json!({ "ok": false, "error": "message_not_found" }))
                        .into_response();
                };
                state.posts.remove(index);
                state.deleted += 1;
                json!({})
            }
            "chat.update" => {
                // This method has no documented argument that stops unfurling.
                this.violations.require(
                    !body.to_string().contains("https://") && body["parse"] == "none",
                    "an edit's links would be unfurled",
                );
                let state = &mut *this.state();
                let is_meant = |post: &&mut Value| {
                    post["ts"] == body["ts"] && post["channel"] == body["channel"]
                };
                let Some(post) = state.posts.iter_mut().find(is_meant) else {
                    return Json(json!({ "ok": false, "error": "message_not_found" }))
                        .into_response();
                };
                *post = with(post.take(), body);
                json!({})
            }
            "users.list" => {
                json!({ "members": [{ "id": "U0MEMBER" }, { "id": "U0GUEST", "is_restricted": true }] })
            }
            "conversations.members" => {
                let has_guest = this.state().guest_channel == argument("channel");
                json!({ "members": ["U0MEMBER", if has_guest { "U0GUEST" } else { "U0BOT" }] })
            }
            "users.info" => {
                let user = argument("user");
                json!({ "user": { "id": user, "real_name": user.to_lowercase(), "is_restricted": user == "U0GUEST", "team_id": if user == "U0OUTSIDER" { "T0THEIRS" } else { "T0OURS" } } })
            }
            "usergroups.users.list" => {
                json!({ "users": if argument("usergroup") == "S0WRITERS" { vec!["U0WRITER"] } else { Vec::new() } })
            }
            "reactions.add" => {
                this.state().reactions.push(body["timestamp"].clone());
                json!({})
            }
            "chat.postMessage" => return this.post(body).await,
            _ => panic!("no such method: {method}"),
        };
        Json(with(json!({ "ok": true }), answer)).into_response()
    }

    /// A thread oldest first, or with no `thread` the channel newest first. Pages are small, to be followed.
    fn page(&self, channel: &str, thread: &str, oldest: &str, cursor: &str) -> Value {
        const PAGE: usize = 10;
        let state = self.state();
        let all = || {
            state
                .history
                .iter()
                .chain(&state.posts)
                .filter(|message| message["channel"] == channel)
        };
        let listed = all().filter(|message| {
            message["thread_ts"].as_str().unwrap_or("") == thread
                && text(&message["ts"]).as_str() >= oldest
        });
        let mut messages: Vec<Value> = listed.cloned().collect();
        if thread.is_empty() {
            messages.reverse();
            for parent in &mut messages {
                let replies = all().filter(|reply| reply["thread_ts"] == parent["ts"]);
                parent["latest_reply"] = json!(replies.map(|reply| text(&reply["ts"])).max());
            }
        }
        let skipped = cursor.parse().unwrap_or(0);
        let next = if messages.len() > skipped + PAGE {
            (skipped + PAGE).to_string()
        } else {
            String::new()
        };
        let mut page: Vec<_> = messages.into_iter().skip(skipped).take(PAGE).collect();
        page.iter_mut()
            .for_each(|message| drop(message.as_object_mut().unwrap().remove("channel")));
        json!({ "messages": page, "response_metadata": { "next_cursor": next } })
    }

    async fn serve_file(Path(name): Path<String>, headers: HeaderMap) -> Response {
        assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
        match name.as_str() {
            "error.log" => "it broke; password=hunter2".into_response(),
            "shot.png" => b"\x89PNG\r\n".as_slice().into_response(),
            "huge.txt" => "x".repeat(200_000).into_response(),
            _ => axum::response::Html("Sign in").into_response(),
        }
    }

    async fn post(&self, message: Value) -> Response {
        let (markdown, fallback) = (text(&message["blocks"][0]["text"]), text(&message["text"]));
        self.violations.require(
            message["blocks"][0]["type"] == "markdown" && markdown.chars().count() <= 12_000,
            "invalid_blocks",
        );
        // Each heading becomes a block, and so does the text under it.
        self.violations.require(
            markdown.matches("\n## ").count() < 25,
            "no more than 50 items allowed",
        );
        self.violations.require(
            !fallback.is_empty() && fallback.chars().count() <= 4_000 && !fallback.contains('<'),
            "a bad fallback",
        );
        self.violations.require(
            message["channel"].as_str().unwrap().starts_with(['C', 'D']),
            "a channel's name was not resolved",
        );
        self.violations.require(
            message["unfurl_links"] == false
                && message["unfurl_media"] == false
                && message["link_names"].is_null(),
            "links would be unfurled or names linked",
        );
        let trouble = self.state().troubles.pop_front();
        let trouble = Trouble::after_delay(trouble).await;
        let mut answer = json!({ "ok": true });
        if trouble.as_ref().is_none_or(Trouble::takes) {
            let state = &mut *self.state();
            let ts = format!("9000000000.{:06}", state.posts.len() + state.deleted);
            answer["ts"] = json!(ts);
            state.posts.push(with(
                message,
                json!({ "ts": ts, "user": "U0BOT", "bot_id": "B0BOT" }),
            ));
        }
        match trouble {
            Some(trouble) => trouble.respond().await,
            None => Json(answer).into_response(),
        }
    }
}

pub fn ts(number: u32) -> String {
    format!("1700000000.{number:06}")
}

/// A member's message in `#docs-plz`. `number` makes its `ts`.
pub fn message(number: u32, words: &str) -> Value {
    json!({ "type": "message", "channel": CHANNEL, "user": "U0MEMBER", "ts": ts(number), "text": words })
}

pub fn reply(thread: u32, number: u32, words: &str) -> Value {
    with(message(number, words), json!({ "thread_ts": ts(thread) }))
}

pub fn envelope(event: Value) -> String {
    json!({ "type": "event_callback", "event_id": format!("Ev{}", fastrand::u32(..)), "event": event })
        .to_string()
}

/// The body that Slack sends when `user` presses a button of `post`.
pub fn press(post: &Value, user: &str, action: &str) -> String {
    let buttons = post["blocks"][1]["elements"].as_array().unwrap();
    let payload = json!({
        "type": "block_actions",
        "user": { "id": user, "team_id": "T0OURS" },
        "container": { "type": "message", "channel_id": post["channel"], "message_ts": post["ts"], "thread_ts": post["thread_ts"] },
        "actions": [buttons.iter().find(|button| button["action_id"] == action).unwrap()],
    });
    super::github::as_form(&payload)
}

pub fn signed(secret: &str, age_seconds: i64, body: &[u8]) -> [(&'static str, String); 2] {
    let timestamp = chrono::Utc::now().timestamp() - age_seconds;
    let signature = sign(secret, &[format!("v0:{timestamp}:").as_bytes(), body]);
    [
        ("X-Slack-Request-Timestamp", timestamp.to_string()),
        ("X-Slack-Signature", format!("v0={signature}")),
    ]
}

impl World {
    pub async fn post_slack(&self, body: impl Into<Vec<u8>>) -> (u16, String) {
        let body = body.into();
        self.post("/hooks/slack", &signed(SECRET, 0, &body), body)
            .await
    }

    /// `user` presses a button of `post`.
    pub async fn press(&self, post: &Value, user: &str, action: &str) {
        assert_eq!(self.post_slack(press(post, user, action)).await.0, 200);
    }

    /// Delivers an event, which must be acknowledged.
    pub async fn send(&self, event: Value) {
        assert_eq!(self.post_slack(envelope(event)).await, (200, String::new()));
    }
}
