//! The `slack_history` tool, which lets an agent read the channels that are listed among its sources.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::clip;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::events::Message;
use super::markup;
use crate::ports::Directory;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

/// Slack lists replies only under their parents, so parents are read from this long before `since`.
const MAX_THREAD_AGE: TimeDelta = TimeDelta::days(7);
/// Each name costs a call to Slack. Any further authors in a channel are shown by their IDs.
const MAX_NAMES: usize = 50;
const MAX_TEXT_BYTES: usize = 2_000;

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
        let sources = &context.harness.sources.slack_channels;
        let channels = choose(
            sources,
            |channel| channel.as_str().to_owned(),
            arguments.channel.as_deref(),
        )?;
        let mut findings = Findings::default();
        for channel in channels {
            let channel = channel.as_str();
            let reading = async {
                let client = Client::from_services(context.services)?;
                read_channel(client, channel, &arguments).await
            };
            if let Some(messages) = findings.read(&format!("Slack's {channel}"), reading).await {
                findings.items.extend(messages);
            }
        }
        findings
            .items
            .sort_by(|a, b| b["ts"].as_str().cmp(&a["ts"].as_str()));
        Ok(findings.into_output("messages", context.redactor))
    }
}

async fn read_channel(
    client: &Client,
    channel: &str,
    arguments: &Arguments,
) -> Result<Vec<Value>, Fault> {
    let since = arguments.since.0;
    let from = since.to_utc();
    let channel_id = client.channel_id(channel).await?;
    let messages = client
        .messages_since(&channel_id, from, from - MAX_THREAD_AGE)
        .await?;
    let mut names = DisplayNames::default();
    let mut entries = Vec::new();
    for message in messages.iter().rev() {
        let written_at = time_in_whole_seconds(message).with_timezone(since.offset());
        if arguments.until.is_some_and(|until| written_at >= until.0) {
            continue;
        }
        let author = match &message.user {
            Some(user) => Some(names.name_or_id(client, user).await),
            None => message.bot.clone(),
        };
        entries.push(json!({
            "channel": channel,
            "ts": message.ts,
            "at": written_at,
            "reply_to": message.parent,
            "from": author,
            "text": clip(&markup::plain_text(&message.text, ""), MAX_TEXT_BYTES),
        }));
    }
    Ok(entries)
}

fn time_in_whole_seconds(message: &Message) -> Timestamp {
    let seconds = message.ts.split('.').next().unwrap_or_default();
    DateTime::from_timestamp(seconds.parse().unwrap_or_default(), 0).unwrap_or_default()
}

/// The users who have been looked up, with the name of each who has one.
#[derive(Default)]
struct DisplayNames(HashMap<String, Option<String>>);

impl DisplayNames {
    async fn name_or_id(&mut self, client: &Client, user: &str) -> String {
        if !self.0.contains_key(user) && self.0.len() < MAX_NAMES {
            self.0
                .insert(user.to_owned(), client.display_name(user).await);
        }
        match self.0.get(user) {
            Some(Some(name)) => name.clone(),
            _ => user.to_owned(),
        }
    }
}
