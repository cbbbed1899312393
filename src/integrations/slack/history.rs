//! Reads a channel's history, as the messages that the Events API would have delivered.

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::client::Client;
use super::events::Message;
use crate::net::json::text;

impl Client {
    /// Returns the messages since `from`, oldest first. Slack lists replies only under their parents, so replies are
    /// found only in the threads that began since `threads_from`.
    pub async fn messages_since(
        &self,
        channel_id: &str,
        from: Timestamp,
        threads_from: Timestamp,
    ) -> Result<Vec<Message>, Fault> {
        let oldest = to_ts(from);
        let oldest_parent = to_ts(threads_from.min(from));
        let is_recent = |ts: &Value| ts.as_str().is_some_and(|ts| ts >= oldest.as_str());

        let arguments = [
            ("channel", channel_id),
            ("oldest", &oldest_parent),
            ("limit", "200"),
        ];
        let parents = self
            .read_all("conversations.history", &arguments, "messages")
            .await?;
        let mut replies = Vec::new();
        for parent in &parents {
            if is_recent(&parent["latest_reply"]) {
                replies.extend(
                    self.replies_since(channel_id, text(&parent["ts"]), &oldest)
                        .await?,
                );
            }
        }

        let mut messages: Vec<_> = parents
            .into_iter()
            .chain(replies)
            .filter(|entry| is_recent(&entry["ts"]))
            .filter_map(|entry| Message::from_history(channel_id, entry))
            .collect();
        messages.sort_by(|a, b| a.ts.cmp(&b.ts));
        messages.dedup_by(|a, b| a.ts == b.ts);
        Ok(messages)
    }

    /// Returns a thread's messages, oldest first, starting with the one that it is under.
    pub async fn thread(&self, channel_id: &str, parent: &str) -> Result<Vec<Message>, Fault> {
        let entries = self
            .replies_since(channel_id, parent, "0")
            .await?
            .into_iter();
        let mut messages: Vec<_> = entries
            .filter_map(|entry| Message::from_thread(channel_id, &entry))
            .collect();
        // Slack repeats the parent at the top of every page.
        messages.sort_by(|a, b| a.ts.cmp(&b.ts));
        messages.dedup_by(|a, b| a.ts == b.ts);
        Ok(messages)
    }

    async fn replies_since(
        &self,
        channel_id: &str,
        parent: &str,
        oldest: &str,
    ) -> Result<Vec<Value>, Fault> {
        let arguments = [
            ("channel", channel_id),
            ("ts", parent),
            ("oldest", oldest),
            ("limit", "200"),
        ];
        self.read_all("conversations.replies", &arguments, "messages")
            .await
    }
}

/// Every `ts` has the same width, so they sort as text.
fn to_ts(time: Timestamp) -> String {
    time.format("%s%.6f").to_string()
}
