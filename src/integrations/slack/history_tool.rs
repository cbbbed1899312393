use std::collections::HashMap;

use chrono::{DateTime, TimeDelta};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::clip;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::integrations::slack;
use crate::ports::Directory;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

/// Slack lists replies only under their parents.
const OLDEST_THREAD: TimeDelta = TimeDelta::days(7);
const MOST_NAMES: usize = 50;

/// Lists what was said in channels, newest first. It has replies to threads that began up to a week before `since`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// RFC 3339, with an offset.
    since: Instant,
    /// Now, unless given.
    until: Option<Instant>,
    /// All of yours unless given.
    channel: Option<String>,
}

impl Tool for tool::SlackHistory {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let mut findings = Findings::default();
        for channel in choose(
            &context.harness.sources.slack_channels,
            |it| it.as_str().to_owned(),
            arguments.channel.as_deref(),
        )? {
            let reading = async {
                arguments
                    .messages(super::client(context.services)?, channel.as_str())
                    .await
            };
            let messages = findings
                .read(&format!("Slack's {}", channel.as_str()), reading)
                .await;
            findings.items.extend(messages.into_iter().flatten());
        }
        findings
            .items
            .sort_by(|a, b| b["ts"].as_str().cmp(&a["ts"].as_str()));
        Ok(findings.into_output("messages", context.redactor))
    }
}

impl Arguments {
    async fn messages(&self, client: &Client, channel: &str) -> Result<Vec<Value>, Fault> {
        let (since, mut names, mut all) = (self.since.0, HashMap::new(), Vec::new());
        let id = client.channel_id(channel).await?;
        for message in client
            .messages_since(&id, since.to_utc(), since.to_utc() - OLDEST_THREAD)
            .await?
            .iter()
            .rev()
        {
            let seconds = message
                .ts
                .split('.')
                .next()
                .and_then(|seconds| seconds.parse().ok())
                .unwrap_or_default();
            let at = DateTime::from_timestamp(seconds, 0)
                .unwrap_or_default()
                .with_timezone(since.offset());
            if self.until.is_some_and(|until| at >= until.0) {
                continue;
            }
            if let Some(user) = message
                .user
                .as_ref()
                .filter(|user| !names.contains_key(*user) && names.len() < MOST_NAMES)
            {
                names.insert(user.clone(), client.name_of(user).await);
            }
            let name = message
                .user
                .as_ref()
                .and_then(|user| names.get(user)?.as_ref());
            all.push(json!({
                "channel": channel,
                "ts": message.ts,
                "at": at,
                "reply_to": message.parent,
                "from": name.or(message.user.as_ref()).or(message.bot.as_ref()),
                "text": clip(&slack::plain_text(&message.text, ""), 2_000),
            }));
        }
        Ok(all)
    }
}
