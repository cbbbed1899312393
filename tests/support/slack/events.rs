//! The signed events that Slack sends to the daemon.

use serde_json::{Value, json};

use super::{CHANNEL, SECRET};
use crate::support::net::as_form;
use crate::support::{World, sign, with};

/// The timestamp, and so the ID, of the test's message with this number.
pub fn ts(number: u32) -> String {
    format!("1700000000.{number:06}")
}

/// A member's message in `#docs-plz`. It starts the thread `number`.
pub fn message(number: u32, words: &str) -> Value {
    json!({ "type": "message", "channel": CHANNEL, "user": "U0MEMBER", "ts": ts(number), "text": words })
}

/// A member's message in the thread of the message numbered `thread`.
pub fn reply(thread: u32, number: u32, words: &str) -> Value {
    with(message(number, words), json!({ "thread_ts": ts(thread) }))
}

/// The body in which Slack delivers `event`. Each delivery has a new ID.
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
    as_form(&payload)
}

/// The headers that sign `body`.
pub fn signed(secret: &str, age_seconds: i64, body: &[u8]) -> [(&'static str, String); 2] {
    let timestamp = chrono::Utc::now().timestamp() - age_seconds;
    let signature = sign(secret, &[format!("v0:{timestamp}:").as_bytes(), body]);
    [
        ("X-Slack-Request-Timestamp", timestamp.to_string()),
        ("X-Slack-Signature", format!("v0={signature}")),
    ]
}

impl World {
    /// Signs and delivers `body`, and returns the status and the body of the response.
    pub async fn post_slack(&self, body: impl Into<Vec<u8>>) -> (u16, String) {
        let body = body.into();
        self.post("/hooks/slack", &signed(SECRET, 0, &body), body)
            .await
    }

    /// Has `user` press a button of `post`.
    pub async fn press(&self, post: &Value, user: &str, action: &str) {
        assert_eq!(self.post_slack(press(post, user, action)).await.0, 200);
    }

    /// Delivers an event, which must be acknowledged.
    pub async fn send(&self, event: Value) {
        assert_eq!(self.post_slack(envelope(event)).await, (200, String::new()));
    }
}
