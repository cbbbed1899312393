//! Decides whether a message or a slash command is a request to an agent.

use chrono::Utc;
use ratchetd_core::command::Goal;
use ratchetd_core::event::{ChatAuthor, ChatMessage, Origin, Request};
use ratchetd_core::id::{EventId, ThreadId};
use ratchetd_core::message::Destination;
use serde_json::json;

use super::posts::may_discuss_post;
use super::workspace::Workspace;
use super::{Arrival, SlackIntake};
use crate::config::{Agent, SlackTrigger, has_keyword};
use crate::integrations::slack::{self, Command, Identity, Message};
use crate::store::Error;

impl SlackIntake {
    /// Stores a request if one of the agent's triggers wants the message, or if it continues one of its threads.
    /// `posted` is the thread of the post that it is under. True if the request is new.
    pub(super) async fn offer(
        &self,
        agent: &Agent,
        message: &Message,
        posted: Option<&ThreadId>,
        workspace: &Workspace,
        arrival: Arrival<'_>,
    ) -> Result<bool, Error> {
        let (Message { channel, ts, .. }, us) = (message, &workspace.us);
        let is_ours =
            message.user.as_ref() == Some(&us.user) || (us.bot.is_some() && message.bot == us.bot);
        if is_ours {
            return Ok(false);
        }
        let posted = posted.filter(|thread| thread.agent() == agent.name);
        let listens = |trigger: &&SlackTrigger| {
            let is_here = trigger
                .channel
                .as_ref()
                .map_or(message.is_direct(), |its| workspace.is(its, channel));
            is_here && (trigger.command.is_none() || posted.is_some())
        };
        let triggers: Vec<_> = agent.on.slack.iter().filter(listens).collect();
        let admits = |trigger: &&SlackTrigger| admits_author(trigger, message, us);
        let admitting: Vec<_> = triggers.iter().copied().filter(admits).collect();
        let is_order = self
            .offer_order(agent, message, (posted, &admitting), (workspace, arrival))
            .await?;
        if is_order || (triggers.is_empty() && posted.is_none()) {
            return Ok(false);
        }
        let written = triggers.first().and_then(|first| first.channel.as_ref());
        let place = written.map_or(channel.as_str(), |written| written.as_str());
        let pass_over = |reason| {
            if arrival.is_live() {
                self.context
                    .activity
                    .pass_over("slack", place, Some(&agent.name), reason);
            }
            Ok(false)
        };
        let text = slack::plain_text(&message.text, &us.user);
        let is_mention = message.is_mention || slack::mentions(&message.text, &us.user);
        if text.is_empty() && !is_mention && message.files.is_empty() {
            return pass_over("it has no text");
        }
        let is_restricted = posted.is_some() && admitting.is_empty();
        if admitting.is_empty() && !(is_restricted && may_discuss_post(agent, message, us)) {
            return pass_over("its author is not among the trigger's `users` or `bots`");
        } else if let Some(thread) = posted {
            return self
                .take_post_reply(agent, message, thread, &admitting, us)
                .await;
        }

        let thread = own_thread(&agent.name, message);
        let past = arrival.past_triggers();
        let candidates = match past {
            Some(past) => past.iter().copied().filter(admits).collect(),
            None => admitting.clone(),
        };
        let wants = |trigger: &&SlackTrigger| {
            (is_mention || !trigger.mention) && has_keyword(&trigger.keywords, &text)
        };
        let mut matching: Vec<&SlackTrigger> = candidates.iter().copied().filter(wants).collect();
        if matching.is_empty()
            && message.parent.is_some()
            && self.has_thread(&thread).await?
            && (arrival.is_live() || self.joined_before(&thread, ts).await?)
        {
            matching = candidates;
        }
        let Some(trigger) = matching.first() else {
            return pass_over("it lacks the mention or the keyword that the trigger asks for");
        };
        // Someone whom an edit has shut out stays out, even if they wrote before the edit.
        let author = author(
            if past.is_some() {
                &admitting
            } else {
                &matching
            },
            message,
            us,
        );
        let said = trigger.task.as_ref().map(|_| text.clone());
        let request = request_from(agent, message, thread, author, task(trigger, message, text));
        self.context
            .submit(&Request {
                intent: trigger.intent.clone(),
                said,
                ..request
            })
            .await
    }

    /// Returns where the answer will go, if the agent takes the command.
    pub(super) async fn offer_command(
        &self,
        agent: &Agent,
        Command { name, message }: &Command,
        workspace: &Workspace,
    ) -> Result<Option<String>, Error> {
        let text = slack::plain_text(&message.text, &workspace.us.user);
        let wants = |trigger: &&SlackTrigger| {
            trigger
                .command
                .as_ref()
                .is_some_and(|command| command.eq_ignore_ascii_case(name))
                && trigger
                    .channel
                    .as_ref()
                    .is_none_or(|its| workspace.is(its, &message.channel))
                && admits_author(trigger, message, &workspace.us)
                && has_keyword(&trigger.keywords, &text)
        };
        let matching: Vec<_> = agent.on.slack.iter().filter(wants).collect();
        let Some((trigger, author)) =
            matching
                .first()
                .zip(author(&matching, message, &workspace.us))
        else {
            return Ok(None);
        };
        // The app may not be in the conversation where a command was typed.
        let channel = if trigger.channel.is_some() {
            &message.channel
        } else {
            &author.user
        }
        .clone();
        let to = Destination::Chat {
            channel: channel.clone(),
            thread_ts: None,
        };
        let request = Request::new(
            EventId::new("slack", "command", format_args!("{}", message.ts)),
            ThreadId::new(
                &agent.name,
                "slack",
                format_args!("{}/command/{}", message.channel, message.ts),
            ),
            Origin::ChatCommand { author, to },
            task(trigger, message, text),
            agent.is_shadow,
            Utc::now(),
        );
        self.context
            .submit(&request)
            .await
            .map(|_| Some(channel).filter(|_| !agent.is_shadow))
    }

    /// What people said among themselves before they called the agent in is no request.
    async fn joined_before(&self, thread: &ThreadId, ts: &str) -> Result<bool, Error> {
        let first = self
            .context
            .store
            .next_request(&thread.key(), 0)
            .await?
            .map(|first| first.value.origin);
        Ok(matches!(first, Some(Origin::Chat(first)) if first.ts.as_str() < ts))
    }

    /// A thread whose requests were all refused or ignored is not the agent's.
    async fn has_thread(&self, thread: &ThreadId) -> Result<bool, Error> {
        let (key, store) = (thread.key(), &self.context.store);
        let (newest, record) =
            tokio::try_join!(store.newest_request(&key), store.last_record(&key))?;
        let head = record.map(|record| record.value.head).unwrap_or_default();
        Ok(newest > head.cursor || head.current.is_some() || head.previous.is_some())
    }
}

/// Whether the author can be a requester, as far as is known without asking Slack.
pub(super) fn admits_author(trigger: &SlackTrigger, message: &Message, us: &Identity) -> bool {
    const SLACKBOT: &str = "USLACKBOT";
    match (&message.bot, &message.user) {
        (_, Some(user)) if *user == us.user || user == SLACKBOT => false,
        (Some(bot), _) => trigger.bots.contains(bot) && Some(bot) != us.bot.as_ref(),
        (None, Some(user)) => trigger.may_admit(user),
        (None, None) => false,
    }
}

pub(super) fn author(
    triggers: &[&SlackTrigger],
    message: &Message,
    us: &Identity,
) -> Option<ChatAuthor> {
    let user = message.user.clone().filter(|_| message.bot.is_none())?;
    let team = &message.author_team;
    let foreign = team.is_some() && *team != message.our_team && *team != us.team;
    Some(ChatAuthor {
        foreign,
        rules: triggers
            .iter()
            .map(|trigger| trigger.rule_for(&user))
            .collect(),
        user,
    })
}

pub(super) fn origin_of(message: &Message, author: Option<ChatAuthor>) -> ChatMessage {
    ChatMessage {
        channel: message.channel.clone(),
        ts: message.ts.clone(),
        thread_ts: message.parent.as_ref().unwrap_or(&message.ts).clone(),
        author,
        files: message.files.clone(),
    }
}

pub(super) fn request_from(
    agent: &Agent,
    message: &Message,
    thread: ThreadId,
    author: Option<ChatAuthor>,
    text: String,
) -> Request {
    let (Message { channel, ts, .. }, origin) = (message, origin_of(message, author));
    // Not `event_id`, which differs between a message, its mention and its edits.
    let event = EventId::new("slack", "message", format_args!("{channel}/{ts}"));
    Request::new(
        event,
        thread,
        Origin::Chat(origin),
        text,
        agent.is_shadow,
        Utc::now(),
    )
}

pub(super) fn own_thread(
    agent: &str,
    Message {
        channel,
        ts,
        parent,
        ..
    }: &Message,
) -> ThreadId {
    ThreadId::new(
        agent,
        "slack",
        format_args!("{channel}/{}", parent.as_ref().unwrap_or(ts)),
    )
}

pub(super) fn task(trigger: &SlackTrigger, message: &Message, text: String) -> String {
    // A command must stay at the start.
    let filled = trigger
        .task
        .as_ref()
        .filter(|_| Goal::parse(&text).is_none())
        .map(|task| {
            task.fill(&json!({ "text": text, "user": message.user, "channel": message.channel }))
        });
    Some(filled.unwrap_or(text))
        .filter(|task| !task.is_empty())
        .unwrap_or_else(|| "(The message has no text.)".to_owned())
}
