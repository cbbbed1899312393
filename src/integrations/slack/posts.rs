//! Posts our messages, and finds a post again by its key. A post's ID is its `ts`.

use std::collections::BTreeSet;

use async_trait::async_trait;
use ratchetd_core::event::{ChatMessage, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::markdown;
use serde_json::{Value, json};

use super::caches::Identity;
use super::client::Client;
use super::layout::{Content, Layout};
use crate::net::json::text;
use crate::ports::{Directory, Posts};

/// A Markdown block holds 12,000 characters, and whole messages were seen to fail near 13,000.
const MAX_PART_BYTES: usize = 9_000;
/// Slack splits a Markdown block into several blocks, and refuses a message that then has over 50.
const MAX_PART_BLOCKS: usize = 45;
/// These are Slack's errors for a message whose blocks or text it does not take.
const LAYOUT_REFUSALS: [&str; 7] = [
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_arguments",
    "block_mismatch",
    "msg_blocks_too_long",
    "msg_blocks_too_many",
    "msg_too_long",
];
const METADATA_REFUSALS: [&str; 4] = [
    "invalid_metadata_format",
    "invalid_metadata_schema",
    "metadata_must_be_sent_from_app",
    "metadata_too_large",
];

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
        let mut arguments = json!({ "channel": channel_id });
        if let Some(thread_id) = thread_id {
            arguments["thread_ts"] = json!(thread_id);
        }
        let content = Content {
            key,
            part: &part,
            buttons,
            is_edit: false,
        };
        let posted = self.send("chat.postMessage", arguments, &content).await?;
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
        // By default, an edit makes links of bare host names too.
        let arguments = json!({ "channel": channel_id, "ts": id, "parse": "none" });
        let content = Content {
            key,
            part: &part,
            buttons: None,
            is_edit: true,
        };
        self.send("chat.update", arguments, &content).await?;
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
        let messages = self.read_all(method, &arguments, "messages").await?;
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

impl Client {
    /// Sends `content` with the other `arguments`. If Slack refuses its shape, it is sent again in a plainer one. A
    /// refusal posts nothing, so this makes no copies.
    async fn send(
        &self,
        method: &str,
        arguments: Value,
        content: &Content<'_>,
    ) -> Result<Value, Fault> {
        let mut layout = Layout::Markdown;
        // The key goes in the metadata too, because Slack does not promise to keep the ID of a Markdown block.
        let mut metadata = Some(
            json!({ "event_type": "ratchetd_reply", "event_payload": { "delivery_id": content.key } }),
        );
        loop {
            let mut message = content.arguments(layout);
            for (name, value) in arguments.as_object().into_iter().flatten() {
                message[name] = value.clone();
            }
            if method == "chat.postMessage" {
                message["unfurl_links"] = json!(false);
                message["unfurl_media"] = json!(false);
            }
            if let Some(metadata) = &metadata {
                message["metadata"] = metadata.clone();
            }
            let error = match self.write(method, &message).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let code = error.code().unwrap_or_default();
            if METADATA_REFUSALS.contains(&code) && metadata.is_some() {
                metadata = None;
            } else if LAYOUT_REFUSALS.contains(&code)
                && let Some(plainer) = content.plainer_than(layout)
            {
                layout = plainer;
            } else {
                return Err(error.into());
            }
            tracing::warn!(
                method,
                code,
                ?layout,
                "Slack refused a message's shape, so it is sent in a plainer one"
            );
        }
    }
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
