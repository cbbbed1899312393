//! Something that an agent was asked to do.

use serde::{Deserialize, Serialize};

use super::ReviewRequest;
use super::{AuthorRule, CHECKS, ChatMessage, ForgeEventKind, Origin, Tick, Timestamp};
use crate::command::Goal;
use crate::id::{EventId, RunId, ThreadId};

/// A request carries the rules of the trigger that matched, so a worker needs nothing else to authorize it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub event: EventId,
    pub thread: ThreadId,
    pub received_at: Timestamp,
    pub origin: Origin,
    pub text: String,
    /// The person's own words, if a template made `text` of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
    /// What the model should know about where the request was made.
    pub context: Option<String>,
    /// When set, a model first decides by this sentence whether the text is a request at all.
    pub intent: Option<String>,
    /// A dry run is worked on and graded, but nothing of it is posted or pushed.
    pub is_dry: bool,
    /// The post of ours that it replies to, if it does not continue the thread that made the post.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post: Option<Post>,
    /// The rate limit of its trigger that it exceeded. It is then kept as a dead letter, for an operator to retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past_limit: Option<String>,
    /// Its context holds an attachment or a forwarded mail, without which its text makes no sense.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_enclosures: bool,
    /// The review that it stands for. Its `text` is then only one part of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Box<ReviewRequest>>,
    /// Nobody asked for a change, so on a person's pull request one is offered in the reply, and not pushed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_offers: bool,
}

/// A result that an agent sent out, such as a briefing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    /// What its readers see.
    pub text: String,
    /// No trigger admits the author of the reply there, so the answer may draw on nothing but the post.
    pub is_restricted: bool,
}

impl Request {
    pub fn new(
        event: EventId,
        thread: ThreadId,
        origin: Origin,
        text: String,
        is_dry: bool,
        received_at: Timestamp,
    ) -> Self {
        Self {
            event,
            thread,
            received_at,
            origin,
            text,
            said: None,
            context: None,
            intent: None,
            is_dry,
            post: None,
            past_limit: None,
            has_enclosures: false,
            review: None,
            only_offers: false,
        }
    }

    /// Makes a request for an operator. The same `key` is the same request.
    pub fn direct(
        agent: &str,
        source: &str,
        key: &str,
        text: String,
        is_dry: bool,
        received_at: Timestamp,
    ) -> Self {
        let event = EventId::new(source, "run", format_args!("{key}"));
        let thread = ThreadId::new(agent, source, format_args!("{key}"));
        Self::new(event, thread, Origin::Terminal, text, is_dry, received_at)
    }

    pub fn with_context(self, context: String) -> Self {
        Self {
            context: Some(context),
            ..self
        }
    }

    pub fn agent(&self) -> &str {
        self.thread.agent()
    }

    /// Returns what the person wrote, without any template. This is what counts as an answer or as steering.
    pub fn words(&self) -> &str {
        self.said.as_ref().unwrap_or(&self.text)
    }

    /// Whether it gets an answer from a post alone, and none of the agent's tools or knowledge.
    pub fn is_restricted(&self) -> bool {
        self.post.as_ref().is_some_and(|post| post.is_restricted)
    }

    /// Turns this chat reply into a restricted request, which any full member may make. `text` is that of the post.
    pub fn restricted_to_post(mut self, text: Option<String>) -> Self {
        if let Origin::Chat(message) = &mut self.origin {
            self.thread = message.restricted_thread(self.thread.agent());
            if let Some(author) = &mut message.author {
                author.rules = vec![AuthorRule::default()];
            }
        }
        let text = text.unwrap_or_else(|| "(The text of this post is no longer kept.)".to_owned());
        self.post = Some(Post {
            text,
            is_restricted: true,
        });
        self
    }

    /// Names the owner of the `STATE.md` that it uses. A schedule's instants are separate threads, and share one.
    pub fn notes_owner(&self) -> String {
        match self.origin.tick() {
            Some(tick) => tick.name.clone(),
            None => self.thread.to_string(),
        }
    }

    /// Whether a program may have sent it in reaction to our own reply or push. Delaying such a request would only
    /// slow the loop down.
    pub fn may_be_in_a_loop(&self) -> bool {
        match &self.origin {
            Origin::Chat(message) => message.author.is_none(),
            Origin::Forge(_) | Origin::RedBranch(_) | Origin::Merge(_) | Origin::Mail(_) => true,
            Origin::ChatCommand { .. }
            | Origin::Schedule(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. }
            | Origin::Trial { .. }
            | Origin::Terminal => false,
        }
    }

    pub fn is_trial(&self) -> bool {
        self.origin.fixture().is_some()
    }

    pub fn run_id(&self) -> RunId {
        RunId::new(self.agent(), &self.event)
    }

    /// Whether a person wrote its text, in a conversation.
    pub fn is_from_person(&self) -> bool {
        match &self.origin {
            Origin::Chat(message) => message.author.is_some(),
            Origin::Forge(comment) => matches!(
                comment.kind,
                ForgeEventKind::Conversation | ForgeEventKind::Line { .. } | ForgeEventKind::Review
            ),
            Origin::ChatCommand { .. } | Origin::Mail(_) | Origin::Terminal => true,
            Origin::RedBranch(_)
            | Origin::Merge(_)
            | Origin::Schedule(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. }
            | Origin::Trial { .. } => false,
        }
    }

    /// Whether it can be taken into a run that is under way. A `/goal` or `/rubric` cannot, nor can an operator's rerun.
    pub fn is_follow_up(&self) -> bool {
        self.is_from_person()
            && !self.event.is_from("operator")
            && Goal::parse(&self.text).is_none()
            && !self.may_have_more_parts()
    }

    /// Whether it stands for a review that only a run of its own would read. A reply under a line stands for itself.
    fn may_have_more_parts(&self) -> bool {
        let Origin::Forge(event) = &self.origin else {
            return false;
        };
        let is_reply = matches!(event.kind, ForgeEventKind::Line { root } if root != event.id);
        self.review.is_some() && !is_reply
    }

    /// Names the person or the trigger that is charged for it, such as `slack:U012AB3CD`.
    pub fn requester(&self) -> String {
        let chat = ChatMessage::SERVICE.id;
        match &self.origin {
            Origin::Chat(ChatMessage { author: None, .. }) => format!("{chat}:bots"),
            Origin::Chat(ChatMessage {
                author: Some(author),
                ..
            })
            | Origin::ChatCommand { author, .. } => format!("{chat}:{}", author.user),
            Origin::Forge(event) => {
                format!("{}:{}", event.repo.forge().id, event.author.to_lowercase())
            }
            Origin::RedBranch(branch) => format!("{}:{CHECKS}", branch.repo.forge().id),
            Origin::Merge(merge) => format!("{}:(merges)", merge.repo.forge().id),
            Origin::Mail(reply) => format!("mail:{}", reply.to.to_lowercase()),
            Origin::Calendar { name, .. } => format!("calendar:{name}"),
            Origin::Webhook { name, .. } => format!("webhook:{name}"),
            Origin::Schedule(Tick { name, .. }) => format!("schedule:{name}"),
            Origin::Terminal => "terminal".to_owned(),
            Origin::Trial { .. } => "trial".to_owned(),
        }
    }

    /// Whether it may have come into a thread that already has a run under way.
    pub fn may_follow_another(&self) -> bool {
        match &self.origin {
            Origin::Chat(message) => !message.starts_thread(),
            Origin::Forge(_) => true,
            Origin::Merge(_)
            | Origin::ChatCommand { .. }
            | Origin::RedBranch(_)
            | Origin::Mail(_)
            | Origin::Schedule(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. }
            | Origin::Trial { .. }
            | Origin::Terminal => false,
        }
    }

    /// Whether `self` can be merged into the run for `current` as a steering message.
    pub fn can_steer(&self, current: &Self) -> bool {
        // Only a run of its own reads what a message brings with it.
        let brings_more = match &self.origin {
            Origin::Chat(message) => !message.is_text_only(),
            Origin::Forge(event) => event.kind == ForgeEventKind::Review,
            _ => self.has_enclosures,
        };
        self.is_follow_up() && self.is_answered_like(current) && !brings_more
    }

    /// Whether the replies to both would go to the same place, so that one reply can do for both.
    pub fn is_answered_like(&self, other: &Self) -> bool {
        self.is_dry == other.is_dry && self.origin.destination() == other.origin.destination()
    }
}
