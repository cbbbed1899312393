//! Matches a slash command against the agents' triggers, and submits the requests that it makes.

use chrono::Utc;
use ratchetd_core::command::ThreadCommand;
use ratchetd_core::event::{Destination, Origin, Request};
use ratchetd_core::id::{EventId, ThreadId};
use serde_json::{Value, json};

use super::workspace::{Workspace, WorkspaceLookup};
use super::{SOURCE, triggers};
use crate::config::{Agent, SlackTrigger, has_keyword};
use crate::integrations::slack::events::SlashCommand;
use crate::integrations::slack::markup;
use crate::runtime::intake::{IntakeContext, Refusal, in_time};
use crate::store::Error;

/// Returns what Slack shows at once to the person who typed the command.
pub async fn handle(
    context: &IntakeContext,
    lookup: &WorkspaceLookup,
    command: &SlashCommand,
) -> Result<Value, Refusal> {
    if let Some(ThreadCommand::Stop | ThreadCommand::Status) =
        ThreadCommand::parse(&command.message.text)
    {
        let text =
            "A slash command names no thread. Write that word as a reply in the run's thread.";
        return Ok(json!({ "text": text }));
    }
    let workspace = lookup.get().await?;
    let mut answer_channels = Vec::new();
    for agent in context.config.agents.values() {
        answer_channels
            .extend(in_time(submit_if_matched(context, &workspace, agent, command)).await?);
    }
    if answer_channels.is_empty() {
        let reason = "no agent takes this command from this person in this channel";
        context
            .activity
            .record_ignored(SOURCE, &command.name, None, reason);
        return Ok(json!({ "text": "No agent answers this command from you here." }));
    }
    if answer_channels.contains(&command.message.channel) {
        // This shows the command to the channel, which would otherwise see an answer to nothing.
        return Ok(json!({ "response_type": "in_channel" }));
    }
    Ok(json!({ "text": "I have your request, and will answer in a direct message." }))
}

/// Returns the channel that the agent will answer in. A shadow agent takes the request, but posts no answer.
async fn submit_if_matched(
    context: &IntakeContext,
    workspace: &Workspace,
    agent: &Agent,
    command: &SlashCommand,
) -> Result<Option<String>, Error> {
    let message = &command.message;
    let text = markup::plain_text(&message.text, &workspace.app.user);
    let mut matching: Vec<_> = agent.on.slack.iter().collect();
    matching.retain(|trigger| is_match(trigger, workspace, command, &text));
    let Some(trigger) = matching.first() else {
        return Ok(None);
    };
    let Some(author) = triggers::author(&matching, message, &workspace.app) else {
        return Ok(None);
    };
    // The app may not be in the conversation where a command was typed, unless the trigger names that channel.
    let channel = match trigger.channel {
        Some(_) => message.channel.clone(),
        None => author.user.clone(),
    };
    let to = Destination::Chat {
        channel: channel.clone(),
        thread: None,
    };
    let request = Request::new(
        EventId::new(SOURCE, "command", format_args!("{}", message.ts)),
        ThreadId::new(
            &agent.name,
            SOURCE,
            format_args!("{}/command/{}", message.channel, message.ts),
        ),
        Origin::ChatCommand { author, to },
        triggers::task(trigger, message, &text),
        agent.is_shadow,
        Utc::now(),
    );
    context.submit(&request).await?;
    if agent.is_shadow {
        return Ok(None);
    }
    Ok(Some(channel))
}

fn is_match(
    trigger: &SlackTrigger,
    workspace: &Workspace,
    command: &SlashCommand,
    text: &str,
) -> bool {
    let message = &command.message;
    let has_name = trigger
        .command
        .as_ref()
        .is_some_and(|name| name.eq_ignore_ascii_case(&command.name));
    let is_here = trigger
        .channel
        .as_ref()
        .is_none_or(|channel| workspace.resolves_to(channel, &message.channel));
    has_name
        && is_here
        && triggers::admits_author(trigger, message, &workspace.app)
        && has_keyword(&trigger.keywords, text)
}
