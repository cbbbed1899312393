//! The fake's Web API, which holds each call to Slack's documented rules.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{APP_TOKEN, CHANNEL, FakeSlack, PRIVATE_CHANNEL, SHARED_CHANNEL, TOKEN, markdown};
use crate::support::recording::record;
use crate::support::{Fault, text, with};

/// Pages are small, so that the daemon has to follow their cursors.
const PAGE_SIZE: usize = 10;
const SCOPES: &str =
    "chat:write,channels:read,groups:read,channels:history,groups:history,users:read";

struct Arguments(HashMap<String, String>);

impl Arguments {
    /// A missing argument is empty.
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

impl FakeSlack {
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/slack/api/{method}", axum::routing::any(Self::serve))
            .route("/slack/files/{name}", axum::routing::get(serve_file))
            .with_state(self.clone())
    }

    async fn serve(
        State(this): State<Arc<Self>>,
        Path(method): Path<String>,
        Query(query): Query<HashMap<String, String>>,
        verb: Method,
        uri: Uri,
        headers: HeaderMap,
        body: String,
    ) -> Response {
        let body: Value = serde_json::from_str(&body).unwrap_or_default();
        record("slack", verb.as_str(), &uri.to_string(), &body);
        let token = match method.as_str() {
            "apps.connections.open" => APP_TOKEN,
            _ => TOKEN,
        };
        this.violations.require(
            headers["authorization"] == format!("Bearer {token}"),
            "Slack got the wrong token",
        );
        this.state().methods.push(method.clone());
        if this.state().is_down {
            return Fault::Refuse(503, Value::Null, None).respond().await;
        }
        let arguments = Arguments(query);
        if let Some(error) = this.refusal_of_shape(&method, &body) {
            return Json(json!({ "ok": false, "error": error })).into_response();
        }
        match method.as_str() {
            "users.conversations" if this.limits_this_listing() => {
                Fault::Refuse(429, json!({}), Some(1)).respond().await
            }
            "conversations.list" => {
                this.violations
                    .record("every channel was listed, which never ends in a large workspace");
                Fault::Refuse(429, json!({}), Some(60)).respond().await
            }
            "auth.test" => this.identify(),
            "chat.postMessage" => this.post(body).await,
            "chat.update" => this.update(body),
            "chat.delete" => this.delete(&body),
            "reactions.add" => {
                this.state().reactions.push(body["timestamp"].clone());
                ok(json!({}))
            }
            "apps.connections.open" => ok(json!({ "url": this.state().socket_url })),
            "conversations.open" => {
                let direct_channel = text(&body["users"]).replacen('U', "D", 1);
                ok(json!({ "channel": { "id": direct_channel } }))
            }
            "conversations.replies" | "conversations.history" => {
                this.read_history(&arguments).await
            }
            _ => ok(this.read_directory(&method, &arguments)),
        }
    }

    fn identify(&self) -> Response {
        let time = chrono::Utc::now() + self.state().clock_ahead;
        let headers = [("x-oauth-scopes", SCOPES), ("date", &time.to_rfc2822())];
        let bot = json!({ "user_id": "U0BOT", "bot_id": "B0BOT", "team_id": "T0OURS" });
        (headers, ok(bot)).into_response()
    }

    /// Answers the methods that describe the workspace's channels and people.
    fn read_directory(&self, method: &str, arguments: &Arguments) -> Value {
        let channel = arguments.get("channel");
        match method {
            "conversations.info" => json!({ "channel": {
                "name": channel.trim_start_matches("C0").to_lowercase(),
                "is_member": channel == CHANNEL,
                "is_private": channel == PRIVATE_CHANNEL,
                "is_ext_shared": channel == SHARED_CHANNEL,
            } }),
            "users.conversations" if arguments.get("types") == "im" => {
                json!({ "channels": [{ "id": "D0MEMBER" }] })
            }
            "users.conversations" if arguments.get("cursor").is_empty() => json!({
                "channels": [{ "id": "C0TEAM", "name": "team" }],
                "response_metadata": { "next_cursor": "more=" },
            }),
            "users.conversations" => json!({
                "channels": [{ "id": CHANNEL, "name": "docs-plz" }],
                "response_metadata": { "next_cursor": "" },
            }),
            "conversations.members" if self.state().guest_channel == channel => {
                json!({ "members": ["U0MEMBER", "U0GUEST"] })
            }
            "conversations.members" => json!({ "members": ["U0MEMBER", "U0BOT"] }),
            "users.list" => {
                json!({ "members": [{ "id": "U0MEMBER" }, { "id": "U0GUEST", "is_restricted": true }] })
            }
            "users.info" => {
                let user = arguments.get("user");
                json!({ "user": {
                    "id": user,
                    "real_name": user.to_lowercase(),
                    "tz": "Asia/Tokyo",
                    "is_restricted": user == "U0GUEST",
                    "team_id": if user == "U0OUTSIDER" { "T0THEIRS" } else { "T0OURS" },
                } })
            }
            "usergroups.users.list" if arguments.get("usergroup") == "S0WRITERS" => {
                json!({ "users": ["U0WRITER"] })
            }
            "usergroups.users.list" => json!({ "users": [] }),
            _ => panic!("no such method: {method}"),
        }
    }

    async fn read_history(&self, arguments: &Arguments) -> Response {
        if let Some(error) = self.state().history_error {
            return Json(json!({ "ok": false, "error": error })).into_response();
        }
        if self.limits_this_read() {
            return Fault::Refuse(429, json!({}), Some(1)).respond().await;
        }
        let messages = self.messages(
            arguments.get("channel"),
            arguments.get("ts"),
            arguments.get("oldest"),
        );
        let skipped = arguments.get("cursor").parse().unwrap_or(0);
        let next_cursor = if messages.len() > skipped + PAGE_SIZE {
            (skipped + PAGE_SIZE).to_string()
        } else {
            String::new()
        };
        let mut page: Vec<_> = messages.into_iter().skip(skipped).take(PAGE_SIZE).collect();
        // Slack lists no message's channel, keeps no Markdown block's ID, and gives metadata only on request.
        for message in &mut page {
            message.as_object_mut().unwrap().remove("channel");
            if let Some(block_id) = message.pointer_mut("/blocks/0/block_id") {
                *block_id = Value::Null;
            }
            if arguments.get("include_all_metadata") != "true" {
                message["metadata"] = Value::Null;
            }
        }
        ok(json!({ "messages": page, "response_metadata": { "next_cursor": next_cursor } }))
    }

    fn limits_this_read(&self) -> bool {
        let mut state = self.state();
        if !state.limits_history {
            return false;
        }
        state.reads_under_limit += 1;
        state.reads_under_limit.is_multiple_of(2)
    }

    fn limits_this_listing(&self) -> bool {
        self.state().limits_channels && self.count("users.conversations").is_multiple_of(2)
    }

    /// Returns the error for a post or an edit whose shape Slack does not take.
    fn refusal_of_shape(&self, method: &str, message: &Value) -> Option<&'static str> {
        let state = self.state();
        let blocks = message["blocks"].as_array().map_or(&[][..], Vec::as_slice);
        let is_invalid = |block: &Value| {
            let length = block["text"]["text"]
                .as_str()
                .map_or(0, |words| words.chars().count());
            state
                .refused_blocks
                .iter()
                .any(|kind| block["type"] == *kind)
                || (block["type"] == "section" && !(1..=3_000).contains(&length))
        };
        if blocks.iter().any(is_invalid) {
            return Some("invalid_blocks");
        }
        if state.refuses_metadata && message["metadata"].is_object() {
            return Some("invalid_metadata_schema");
        }
        let is_too_long = method == "chat.update" && text(&message["text"]).len() > 4_000;
        is_too_long.then_some("msg_too_long")
    }

    /// Lists a thread oldest first, with its parent however old that is. With an empty `thread`, it lists the channel newest first.
    fn messages(&self, channel: &str, thread: &str, oldest: &str) -> Vec<Value> {
        let state = self.state();
        let everything = state.history.iter().chain(&state.posts);
        let in_channel = everything.filter(|message| message["channel"] == channel);
        let mut messages: Vec<Value> = in_channel
            .clone()
            .filter(|message| {
                let is_listed = message["thread_ts"].as_str().unwrap_or("") == thread;
                message["ts"] == thread || (is_listed && text(&message["ts"]).as_str() >= oldest)
            })
            .cloned()
            .collect();
        if thread.is_empty() {
            messages.reverse();
            for parent in &mut messages {
                let replies = in_channel
                    .clone()
                    .filter(|reply| reply["thread_ts"] == parent["ts"]);
                parent["latest_reply"] = json!(replies.map(|reply| text(&reply["ts"])).max());
            }
        }
        messages
    }

    async fn post(&self, message: Value) -> Response {
        self.check_post(&message);
        let fault = self.state().faults.pop_front();
        let fault = Fault::after_delay(fault).await;
        let Some(fault) = fault else {
            return ok(json!({ "ts": self.store(message) }));
        };
        if fault.applies_request() {
            self.store(message);
        }
        fault.respond().await
    }

    /// Returns the post's `ts`, which is later than that of any message from a person.
    fn store(&self, message: Value) -> String {
        let mut state = self.state();
        let ts = format!("9000000000.{:06}", state.posts.len() + state.deleted);
        let added = json!({ "ts": ts, "user": "U0BOT", "bot_id": "B0BOT" });
        state.posts.push(with(message, added));
        ts
    }

    fn check_post(&self, message: &Value) {
        let markdown = markdown(message);
        let fallback = text(&message["text"]);
        let max_length = if message["blocks"].is_array() {
            4_000
        } else {
            40_000
        };
        self.violations.require(
            message["blocks"][0]["type"] == "markdown" || !self.state().refused_blocks.is_empty(),
            "a post is plain, though its Markdown was not refused",
        );
        self.violations
            .require(markdown.chars().count() <= 12_000, "invalid_blocks");
        self.violations.require(
            message["blocks"].is_array() || message["mrkdwn"] == false,
            "plain text would be read as Slack's markup",
        );
        // Each heading becomes a block, and so does the text under it.
        self.violations.require(
            markdown.matches("\n## ").count() < 25,
            "no more than 50 items allowed",
        );
        self.violations.require(
            !fallback.is_empty()
                && fallback.chars().count() <= max_length
                && !fallback.contains('<'),
            "a bad fallback",
        );
        self.violations.require(
            text(&message["channel"]).starts_with(['C', 'D']),
            "a channel's name was not resolved",
        );
        let is_edit = message.get("ts").is_some();
        let stops_unfurling = message["unfurl_links"] == false && message["unfurl_media"] == false;
        self.violations.require(
            (is_edit || stops_unfurling) && message["link_names"].is_null(),
            "links would be unfurled or names linked",
        );
    }

    fn update(&self, edit: Value) -> Response {
        // This method has no documented argument that stops unfurling.
        self.violations.require(
            !edit.to_string().contains("https://") && edit["parse"] == "none",
            "an edit's links would be unfurled",
        );
        let mut state = self.state();
        let is_target =
            |post: &&mut Value| post["ts"] == edit["ts"] && post["channel"] == edit["channel"];
        let Some(post) = state.posts.iter_mut().find(is_target) else {
            return message_not_found();
        };
        *post = with(post.take(), edit);
        ok(json!({}))
    }

    fn delete(&self, target: &Value) -> Response {
        let mut state = self.state();
        let Some(index) = state
            .posts
            .iter()
            .position(|post| post["ts"] == target["ts"])
        else {
            return message_not_found();
        };
        state.posts.remove(index);
        state.deleted += 1;
        ok(json!({}))
    }
}

async fn serve_file(Path(name): Path<String>, headers: HeaderMap) -> Response {
    assert_eq!(headers["authorization"], format!("Bearer {TOKEN}"));
    match name.as_str() {
        "error.log" => "it broke; password=hunter2".into_response(),
        "shot.png" => b"\x89PNG\r\n".as_slice().into_response(),
        // This is the header of an image of 1,024 by 9,000 pixels.
        "tall.png" => b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x04\0\0\0\x23\x28\x08\x02\0\0\0"
            .as_slice()
            .into_response(),
        "huge.txt" => "x".repeat(200_000).into_response(),
        // Slack sends its sign-in page to a token that may not read files.
        _ => Html("Sign in").into_response(),
    }
}

fn ok(fields: Value) -> Response {
    Json(with(json!({ "ok": true }), fields)).into_response()
}

fn message_not_found() -> Response {
    Json(json!({ "ok": false, "error": "message_not_found" })).into_response()
}
