//! Posts our messages, and finds a post again by its key. A post's ID is its `ts`.

use std::collections::BTreeSet;

use async_trait::async_trait;
use ratchetd_core::event::{ChatMessage, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::markdown;
use ratchetd_core::text::clip;
use serde_json::{Value, json};

use super::caches::Identity;
use super::client::{Client, OnRateLimit};
use super::markup;
use crate::net::json::text;
use crate::ports::{Directory, Posts};

/// A Markdown block holds 12,000 characters, and whole messages were seen to fail near 13,000.
const MAX_PART_BYTES: usize = 9_000;
/// Slack splits a Markdown block into several blocks, and refuses a message that then has over 50.
const MAX_PART_BLOCKS: usize = 45;
/// The fallback text shows only in notifications.
const MAX_FALLBACK_BYTES: usize = 3_000;

#[async_trait]
impl Posts for Client {
    fn split(&self, text: &str) -> Vec<String> {
        let sections = markdown::sections(text, MAX_PART_BLOCKS);
        sections
            .into_iter()
            .flat_map(|section| markdown::postable(section, MAX_PART_BYTES))
            .collect()
    }

    async fn post(
        &self,
        channel: &str,
        thread_id: Option<&str>,
        key: &MessageKey,
        part: &str,
        buttons: Option<&QuestionId>,
    ) -> Result<Option<String>, Fault> {
        // An alert about the store does not come through the outbox, so it has not been made inert yet.
        let part = markdown::inert(part);
        let channel_id = self.channel_id(channel).await?;
        let mut message = message_json(&channel_id, key, &part, buttons);
        if let Some(thread_id) = thread_id {
            message["thread_ts"] = json!(thread_id);
        }
        let posted = self.write("chat.postMessage", &message).await?;
        Ok(posted["ts"].as_str().map(str::to_owned))
    }

    async fn update(
        &self,
        channel: &str,
        id: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault> {
        // Slack documents no way to keep it from fetching the links of an edit, so an edit has none.
        let part = markdown::without_addresses(&markdown::inert(part));
        let channel_id = self.channel_id(channel).await?;
        let mut message = message_json(&channel_id, key, &part, None);
        message["ts"] = json!(id);
        // By default, an edit makes links of bare host names too.
        message["parse"] = json!("none");
        self.write("chat.update", &message).await?;
        Ok(())
    }

    async fn find_posts(
        &self,
        channel: &str,
        thread_id: Option<&str>,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        let app = self.identity().await?;
        let channel_id = self.channel_id(channel).await?;
        let oldest = since.timestamp().to_string();
        let (method, range) = match thread_id {
            Some(thread_id) => ("conversations.replies", ("ts", thread_id)),
            None => ("conversations.history", ("oldest", oldest.as_str())),
        };
        let arguments = [
            ("channel", channel_id.as_str()),
            range,
            ("include_all_metadata", "true"),
            ("limit", "200"),
        ];
        let messages = self
            .read_all(method, &arguments, "messages", OnRateLimit::Fail)
            .await?;
        // Pages can overlap, and one message must never count as two.
        let ids: BTreeSet<_> = messages
            .iter()
            .filter(|message| is_posted_by(message, app) && has_key(message, key))
            .map(|message| text(&message["ts"]).to_owned())
            .collect();
        Ok(ids.into_iter().collect())
    }

    async fn delete(&self, channel: &str, id: &str) -> Result<(), Fault> {
        let arguments = json!({ "channel": self.channel_id(channel).await?, "ts": id });
        self.write("chat.delete", &arguments).await?;
        Ok(())
    }

    async fn react(&self, message: &ChatMessage) -> Result<(), Fault> {
        let reaction =
            json!({ "channel": message.channel, "timestamp": message.id, "name": "eyes" });
        match self.write("reactions.add", &reaction).await {
            Ok(_) => Ok(()),
            Err(error) if error.code() == Some("already_reacted") => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// The key goes in the metadata too, because Slack does not promise to keep the ID of a Markdown block.
fn message_json(
    channel_id: &str,
    key: &MessageKey,
    part: &str,
    buttons: Option<&QuestionId>,
) -> Value {
    let mut blocks = vec![json!({ "type": "markdown", "block_id": key, "text": part })];
    blocks.extend(buttons.map(buttons_block));
    json!({
        "channel": channel_id,
        "text": clip(&markup::escape(part), MAX_FALLBACK_BYTES),
        "blocks": blocks,
        "unfurl_links": false,
        "unfurl_media": false,
        "metadata": { "event_type": "ratchetd_reply", "event_payload": { "delivery_id": key } },
    })
}

fn buttons_block(question: &QuestionId) -> Value {
    let button = |action: &str, label: &str, style: &str| {
        json!({
            "type": "button",
            "action_id": action,
            "value": question,
            "style": style,
            "text": { "type": "plain_text", "text": label },
        })
    };
    json!({
        "type": "actions",
        "elements": [button("approve", "Approve", "primary"), button("reject", "Reject", "danger")],
    })
}

fn is_posted_by(message: &Value, app: &Identity) -> bool {
    message["user"] == app.user
        || app
            .bot
            .as_ref()
            .is_some_and(|bot| message["bot_id"] == *bot)
}

fn has_key(message: &Value, key: &MessageKey) -> bool {
    let key = json!(key);
    message["metadata"]["event_payload"]["delivery_id"] == key
        || message["blocks"][0]["block_id"] == key
}
