//! Reads what was said in a channel, as the events that it would have been.

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use serde_json::{Value, json};

use super::client::OnLimit;
use super::{Client, Delivery, Message};

impl Client {
    /// Messages since `from`, oldest first. Slack lists replies only under their parents, so those are found
    /// in threads that began since `threads_from`.
    pub async fn messages_since(
        &self,
        channel: &str,
        from: Timestamp,
        threads_from: Timestamp,
    ) -> Result<Vec<Message>, Fault> {
        let [oldest, oldest_thread] = [from, threads_from.min(from)].map(as_ts);
        let is_recent = |ts: &Value| ts.as_str().is_some_and(|ts| ts >= oldest.as_str());
        let history = [
            ("channel", channel),
            ("oldest", &oldest_thread),
            ("limit", "200"),
        ];
        let mut all = self
            .read_all("conversations.history", &history, "messages", OnLimit::Wait)
            .await?;
        let mut replies = Vec::new();
        for parent in all
            .iter()
            .filter(|message| is_recent(&message["latest_reply"]))
        {
            let ts = parent["ts"].as_str().unwrap_or_default();
            let thread = [
                ("channel", channel),
                ("ts", ts),
                ("oldest", &oldest),
                ("limit", "200"),
            ];
            replies.extend(
                self.read_all("conversations.replies", &thread, "messages", OnLimit::Wait)
                    .await?,
            );
        }
        all.extend(replies);
        let read = |mut event: Value| {
            event
                .as_object_mut()?
                .insert("channel".to_owned(), json!(channel));
            match Delivery::of_event(&json!({ "event": event })) {
                Ok(Delivery::Message(message)) => Some(message),
                Ok(
                    Delivery::Challenge(_)
                    | Delivery::Command(_)
                    | Delivery::Press(_)
                    | Delivery::Thumb(_)
                    | Delivery::Other,
                )
                | Err(_) => None,
            }
        };
        let mut messages: Vec<_> = all
            .into_iter()
            .filter(|event| is_recent(&event["ts"]))
            .filter_map(read)
            .collect();
        messages.sort_by(|a, b| a.ts.cmp(&b.ts));
        messages.dedup_by(|a, b| a.ts == b.ts);
        Ok(messages)
    }
}

/// These have one width, so they sort as text.
fn as_ts(time: Timestamp) -> String {
    time.format("%s%.6f").to_string()
}
