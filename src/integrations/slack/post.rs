//! Posts to Slack, and finds a post again by its key.

use std::collections::BTreeSet;

use async_trait::async_trait;
use ratchetd_core::event::{ChatMessage, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::markdown;
use ratchetd_core::text::clip;
use serde_json::{Value, json};

use super::client::{OnLimit, is_error};
use super::{Client, markup};
use crate::ports::{Directory, Posts};

/// A Markdown block holds 12,000 characters, and whole messages were seen to fail near 13,000.
const PART_BYTES: usize = 9_000;
/// Slack makes several blocks of a Markdown one, and refuses a message that then has over 50.
const PART_BLOCKS: usize = 45;
/// The fallback shows in notifications only.
const FALLBACK_BYTES: usize = 3_000;

#[async_trait]
impl Posts for Client {
    fn split(&self, text: &str) -> Vec<String> {
        let sections = markdown::sections(text, PART_BLOCKS);
        sections
            .into_iter()
            .flat_map(|section| markdown::postable(section, PART_BYTES))
            .collect()
    }

    async fn post(
        &self,
        channel: &str,
        thread_ts: Option<&str>,
        key: &MessageKey,
        part: &str,
        buttons: Option<&QuestionId>,
    ) -> Result<Option<String>, Fault> {
        // An alert about the store does not come through the outbox, so it has not been made inert yet.
        let part = markdown::inert(part);
        let mut message = self.message(channel, key, &part, buttons).await?;
        if let Some(thread_ts) = thread_ts {
            message["thread_ts"] = json!(thread_ts);
        }
        Ok(self.write("chat.postMessage", &message).await?["ts"]
            .as_str()
            .map(str::to_owned))
    }

    async fn update(
        &self,
        channel: &str,
        ts: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault> {
        // Slack documents no way to keep it from fetching the links of an edit, so an edit has none.
        let part = markdown::without_addresses(&markdown::inert(part));
        let mut message = self.message(channel, key, &part, None).await?;
        message["ts"] = json!(ts);
        // By default, an edit makes links of bare host names too.
        message["parse"] = json!("none");
        self.write("chat.update", &message).await.map(drop)
    }

    async fn find_posts(
        &self,
        channel: &str,
        thread_ts: Option<&str>,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        let (us, channel, oldest) = (
            self.identity().await?,
            self.channel_id(channel).await?,
            since.timestamp().to_string(),
        );
        let (method, scope) = match thread_ts {
            Some(thread_ts) => ("conversations.replies", ("ts", thread_ts)),
            None => ("conversations.history", ("oldest", oldest.as_str())),
        };
        let arguments = [
            ("channel", channel.as_str()),
            scope,
            ("include_all_metadata", "true"),
            ("limit", "200"),
        ];
        let key = json!(key);
        let is_ours = |message: &Value| {
            message["user"] == us.user
                || us.bot.as_ref().is_some_and(|bot| message["bot_id"] == *bot)
        };
        let has_key = |message: &Value| {
            message["metadata"]["event_payload"]["delivery_id"] == key
                || message["blocks"][0]["block_id"] == key
        };
        let messages = self
            .read_all(method, &arguments, "messages", OnLimit::Fail)
            .await?;
        let copies = messages
            .iter()
            .filter(|message| is_ours(message) && has_key(message));
        // Pages can overlap, and one message must never pass for two.
        let copies: BTreeSet<_> = copies
            .map(|copy| copy["ts"].as_str().unwrap_or_default().to_owned())
            .collect();
        Ok(copies.into_iter().collect())
    }

    async fn delete(&self, channel: &str, ts: &str) -> Result<(), Fault> {
        let message = json!({ "channel": self.channel_id(channel).await?, "ts": ts });
        self.write("chat.delete", &message).await.map(drop)
    }

    async fn react(&self, message: &ChatMessage) -> Result<(), Fault> {
        let reaction =
            json!({ "channel": message.channel, "timestamp": message.ts, "name": "eyes" });
        match self.write("reactions.add", &reaction).await {
            Err(fault) if is_error(&fault, &["already_reacted"]) => Ok(()),
            result => result.map(drop),
        }
    }
}

impl Client {
    async fn message(
        &self,
        channel: &str,
        key: &MessageKey,
        part: &str,
        buttons: Option<&QuestionId>,
    ) -> Result<Value, Fault> {
        let buttons = buttons.map(|question| {
            let button = |action: &str, label: &str, style: &str| {
                json!({ "type": "button", "action_id": action, "value": question, "style": style, "text": { "type": "plain_text", "text": label } })
            };
            json!({ "type": "actions", "elements": [button("approve", "Approve", "primary"), button("reject", "Reject", "danger")] })
        });
        // A post is found by its metadata. Slack does not promise to keep the ID of a Markdown block.
        let blocks: Value = [json!({ "type": "markdown", "block_id": key, "text": part })]
            .into_iter()
            .chain(buttons)
            .collect();
        Ok(json!({
            "channel": self.channel_id(channel).await?,
            "text": clip(&markup::escape(part), FALLBACK_BYTES),
            "blocks": blocks,
            "unfurl_links": false,
            "unfurl_media": false,
            "metadata": { "event_type": "ratchetd_reply", "event_payload": { "delivery_id": key } },
        }))
    }
}
