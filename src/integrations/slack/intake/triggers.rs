//! Matches a message against one agent's triggers, and submits the request that it makes.
//!
//! Intake calls no service, so it checks only what the message itself shows. The request carries the rules of the
//! triggers that matched, and the worker authorizes the author by those rules before it starts any work.

use chrono::Utc;
use ratchetd_core::command::Goal;
use ratchetd_core::event::{ChatAuthor, ChatMessage, Origin, Request};
use ratchetd_core::id::{EventId, ThreadId};
use serde_json::json;

use super::SOURCE;
use super::workspace::Workspace;
use crate::config::{Agent, SlackTrigger, has_keyword};
use crate::integrations::slack::caches::Identity;
use crate::integrations::slack::events::Message;
use crate::integrations::slack::links::find_links;
use crate::integrations::slack::{asides, markup};
use crate::runtime::intake::IntakeContext;
use crate::store::{Error, Store};

pub const NO_TEXT: &str = "it has no text";
pub const AUTHOR_NOT_ADMITTED: &str = "its author is not among the trigger's `users` or `bots`";
pub const FOR_SOMEONE_ELSE: &str =
    "it is addressed to another person, and does not mention the app";
const NO_MATCH: &str = "it lacks the mention or the keyword that the trigger asks for";

/// Submits a request if one of the agent's triggers matches the message, or if the message continues one of the agent's
/// threads. Returns true if the request is new.
pub async fn submit_if_matched(offer: &Offer<'_>) -> Result<bool, Error> {
    if offer.listening.is_empty() {
        return Ok(false);
    }
    if offer.is_blank() {
        offer.note_ignored(NO_TEXT);
        return Ok(false);
    }
    let thread = thread_id(&offer.agent.name, offer.message);
    if offer.is_for_someone_else(&thread).await? {
        offer.note_ignored(FOR_SOMEONE_ELSE);
        return Ok(false);
    }
    if offer.admitting.is_empty() {
        offer.note_ignored(AUTHOR_NOT_ADMITTED);
        return Ok(false);
    }
    let matching = offer.matching_triggers(&thread).await?;
    let Some(trigger) = matching.first() else {
        offer.note_ignored(NO_MATCH);
        return Ok(false);
    };
    // Today's triggers supply the rules, so someone whom an edit has shut out stays out, even if they wrote before it.
    let authorizing = match offer.arrival.past_triggers() {
        Some(_) => &offer.admitting,
        None => &matching,
    };
    let author = author(authorizing, offer.message, offer.app);
    let task = task(trigger, offer.message, &offer.text);
    let mut request = request(offer.agent, offer.message, thread, author, task);
    request.intent.clone_from(&trigger.intent);
    if trigger.task.is_some() {
        request.said = Some(offer.text.clone());
    }
    offer.submit(request).await
}

/// One message, as one agent sees it.
pub struct Offer<'a> {
    pub context: &'a IntakeContext,
    pub app: &'a Identity,
    pub agent: &'a Agent,
    pub message: &'a Message,
    pub arrival: Arrival<'a>,
    /// If the message replies to one of this agent's posts, this is the thread that made the post.
    pub post_thread: Option<&'a ThreadId>,
    /// The message's text, without Slack's markup and without the mention of the app.
    pub text: String,
    is_mention: bool,
    /// The agent's triggers that listen where the message was written.
    listening: Vec<&'a SlackTrigger>,
    /// The listening triggers that admit the author.
    pub admitting: Vec<&'a SlackTrigger>,
}

/// How a message reached the daemon.
#[derive(Clone, Copy)]
pub enum Arrival<'a> {
    /// A webhook or a socket delivered it.
    Live,
    /// A search found it in the channel's history.
    Late {
        /// If the agent's triggers have been edited since it was written, these listened there at the time.
        past_triggers: Option<&'a [&'a SlackTrigger]>,
    },
}

impl<'a> Arrival<'a> {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Live)
    }

    fn past_triggers(self) -> Option<&'a [&'a SlackTrigger]> {
        match self {
            Self::Live => None,
            Self::Late { past_triggers } => past_triggers,
        }
    }
}

impl<'a> Offer<'a> {
    pub fn new(
        context: &'a IntakeContext,
        workspace: &'a Workspace,
        agent: &'a Agent,
        message: &'a Message,
        post_thread: Option<&'a ThreadId>,
        arrival: Arrival<'a>,
    ) -> Self {
        let app = &workspace.app;
        let post_thread = post_thread.filter(|thread| thread.agent() == agent.name);
        let listens = |trigger: &&SlackTrigger| {
            let is_here = match &trigger.channel {
                Some(channel) => workspace.resolves_to(channel, &message.channel),
                None => message.is_direct(),
            };
            // A slash command's answer is a post, and the replies to it are the only messages that its trigger hears.
            is_here && (trigger.command.is_none() || post_thread.is_some())
        };
        let listening: Vec<_> = agent.on.slack.iter().filter(listens).collect();
        Self {
            context,
            app,
            agent,
            message,
            arrival,
            post_thread,
            text: markup::plain_text(&message.text, &app.user),
            is_mention: message.is_mention || markup::mentions(&message.text, &app.user),
            admitting: admitting_author(&listening, message, app),
            listening,
        }
    }

    pub async fn submit(&self, mut request: Request) -> Result<bool, Error> {
        if let Origin::Chat(message) = &mut request.origin {
            message.is_unaddressed = self.is_unaddressed();
        }
        let is_new = self.context.submit(&request).await?;
        if !is_new {
            self.note_ignored(
                "it repeats an event that already has its run; Slack sends each mention twice, so this is usual",
            );
        }
        Ok(is_new)
    }

    pub fn is_own_message(&self) -> bool {
        let is_our_user = self.message.user.as_ref() == Some(&self.app.user);
        let is_our_bot = self.app.bot.is_some() && self.message.bot == self.app.bot;
        is_our_user || is_our_bot
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
            && !self.is_mention
            && self.message.files.is_empty()
            && self.message.quotes.is_empty()
    }

    /// Whether it is a reply in a channel that does not mention the app.
    fn is_unaddressed(&self) -> bool {
        self.message.parent.is_some() && !self.is_mention && !self.message.is_direct()
    }

    /// Whether it is a reply in which one person speaks to another.
    pub async fn is_for_someone_else(&self, thread: &ThreadId) -> Result<bool, Error> {
        let text = &self.message.text;
        if !self.is_unaddressed()
            || self.message.bot.is_some()
            || asides::addressees(text).is_empty()
        {
            return Ok(false);
        }
        if !asides::is_only_names(text) {
            return Ok(true);
        }
        // A name alone may answer the agent's question, such as who should review.
        let record = self
            .context
            .store
            .journal()
            .last_record(&thread.key())
            .await?;
        Ok(record.is_none_or(|record| record.value.head.awaited.is_none()))
    }

    /// Records the reason for operators. A search meets the same messages many times, so it records nothing.
    pub fn note_ignored(&self, reason: &'static str) {
        if !self.arrival.is_live() {
            return;
        }
        let configured_channel = self
            .listening
            .first()
            .and_then(|trigger| trigger.channel.as_ref());
        let place = match configured_channel {
            Some(channel) => channel.as_str(),
            None => &self.message.channel,
        };
        self.context
            .activity
            .record_ignored(SOURCE, place, Some(&self.agent.name), reason);
    }

    /// Returns the triggers that want the message, out of those that were in force when it was written.
    async fn matching_triggers(&self, thread: &ThreadId) -> Result<Vec<&'a SlackTrigger>, Error> {
        let candidates = match self.arrival.past_triggers() {
            Some(past) => admitting_author(past, self.message, self.app),
            None => self.admitting.clone(),
        };
        let mut matching = candidates.clone();
        matching.retain(|trigger| {
            (self.is_mention || !trigger.mention) && has_keyword(&trigger.keywords, &self.text)
        });
        // A reply in one of the agent's threads needs no mention and no keyword.
        if matching.is_empty() && self.continues(thread).await? {
            return Ok(candidates);
        }
        Ok(matching)
    }

    async fn continues(&self, thread: &ThreadId) -> Result<bool, Error> {
        let store = &self.context.store;
        if self.message.parent.is_none() || !is_agents_thread(store, thread).await? {
            return Ok(false);
        }
        // A search also finds what people said among themselves before they called the agent in, which is no request.
        Ok(self.arrival.is_live() || began_before(store, thread, &self.message.ts).await?)
    }
}

/// A thread whose requests were all refused or ignored is not the agent's.
async fn is_agents_thread(store: &Store, thread: &ThreadId) -> Result<bool, Error> {
    let key = thread.key();
    let newest_request = store.inbox().newest_sequence(&key);
    let last_record = store.journal().last_record(&key);
    let (newest, record) = futures_util::future::try_join(newest_request, last_record).await?;
    let head = record.map(|record| record.value.head).unwrap_or_default();
    Ok(newest > head.cursor || head.current.is_some() || head.previous.is_some())
}

/// Whether the thread's first request was written before `ts`.
async fn began_before(store: &Store, thread: &ThreadId, ts: &str) -> Result<bool, Error> {
    let first = store.inbox().next(&thread.key(), 0).await?;
    let origin = first.map(|request| request.value.origin);
    Ok(matches!(origin, Some(Origin::Chat(first)) if first.id.as_str() < ts))
}

fn admitting_author<'t>(
    triggers: &[&'t SlackTrigger],
    message: &Message,
    app: &Identity,
) -> Vec<&'t SlackTrigger> {
    let triggers = triggers.iter().copied();
    triggers
        .filter(|trigger| admits_author(trigger, message, app))
        .collect()
}

/// Whether the author can be a requester, as far as is known without asking Slack.
pub fn admits_author(trigger: &SlackTrigger, message: &Message, app: &Identity) -> bool {
    const SLACKBOT: &str = "USLACKBOT";
    match (&message.bot, &message.user) {
        (_, Some(user)) if *user == app.user || user == SLACKBOT => false,
        (Some(bot), _) => trigger.bots.contains(bot) && Some(bot) != app.bot.as_ref(),
        (None, Some(user)) => trigger.may_admit(user),
        (None, None) => false,
    }
}

/// Returns the person to authorize, with one rule for each trigger. A bot's message has no such person.
pub fn author(triggers: &[&SlackTrigger], message: &Message, app: &Identity) -> Option<ChatAuthor> {
    if message.bot.is_some() {
        return None;
    }
    let user = message.user.clone()?;
    let team = &message.author_team;
    Some(ChatAuthor {
        foreign: team.is_some() && *team != message.our_team && *team != app.team,
        rules: triggers
            .iter()
            .map(|trigger| trigger.rule_for(&user))
            .collect(),
        user,
    })
}

/// Returns what the agent is asked to do: the trigger's `task` filled in with `text`, or else `text` itself.
pub fn task(trigger: &SlackTrigger, message: &Message, text: &str) -> String {
    let task = match &trigger.task {
        // A goal is recognized only at the start of the text, so no template may go around it.
        Some(template) if Goal::parse(text).is_none() => template
            .fill(&json!({ "text": text, "user": message.user, "channel": message.channel })),
        _ => text.to_owned(),
    };
    if task.is_empty() {
        return "(The message has no text.)".to_owned();
    }
    task
}

pub fn request(
    agent: &Agent,
    message: &Message,
    thread: ThreadId,
    author: Option<ChatAuthor>,
    task: String,
) -> Request {
    // Slack's `event_id` would not do, because it differs between a message, its mention and its edits.
    let event = EventId::new(
        SOURCE,
        "message",
        format_args!("{}/{}", message.channel, message.ts),
    );
    let origin = Origin::Chat(chat_message(message, author));
    Request::new(event, thread, origin, task, agent.is_shadow, Utc::now())
}

pub fn chat_message(message: &Message, author: Option<ChatAuthor>) -> ChatMessage {
    ChatMessage {
        channel: message.channel.clone(),
        id: message.ts.clone(),
        thread: message.thread_ts().to_owned(),
        author,
        files: message.files.clone(),
        quotes: message.quotes.clone(),
        is_unaddressed: false,
        has_links: !find_links(&message.text).is_empty(),
    }
}

/// Returns the agent's thread for the Slack thread that `message` is in.
pub fn thread_id(agent: &str, message: &Message) -> ThreadId {
    ThreadId::new(
        agent,
        SOURCE,
        format_args!("{}/{}", message.channel, message.thread_ts()),
    )
}
