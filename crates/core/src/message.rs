//! Messages on their way out, and the record of how far each has got.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::event::{ForgeEventKind, Origin, RedBranch, Repository, Tick, Timestamp};
use crate::id::{MessageKey, QuestionId, RunId, ThreadId, ThreadKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    pub key: MessageKey,
    pub run: RunId,
    pub thread: ThreadId,
    /// The thread's previous message, which must leave first.
    pub after: Option<MessageKey>,
    pub to: Destination,
    pub markdown: String,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Of a run that ended with this status.
    Answer(String),
    /// One that anybody may answer in words.
    Question,
    /// One that has buttons, where there can be any.
    Decision(QuestionId),
    /// Something that no reply continues.
    Note,
    /// Rewrites the last part of the message `of`, with `footer` under it.
    Edit { of: MessageKey, footer: String },
    /// Posts nothing, and removes this branch from the destination's repository.
    RemoveBranch(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// `channel` is an ID, a `#name`, or a member's ID.
    #[serde(rename = "slack")]
    Chat {
        channel: String,
        thread_ts: Option<String>,
    },
    #[serde(rename = "github")]
    Forge(Conversation),
    Mail(Envelope),
    /// One of `[webhooks]`.
    Webhook(String),
    File(PathBuf),
    Nats(String),
    /// The message's text is its JSON.
    AlertWebhook,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// The one of `[mailboxes]` that sends it.
    pub mailbox: String,
    pub to: String,
    pub subject: String,
    /// The thread's message IDs. The last is the one that is answered.
    pub references: Vec<String>,
}

impl Envelope {
    /// Names a reply of ours, which only `to` may continue.
    pub fn reply_name(id: &str, to: &str) -> String {
        format!("{id}/{}", to.to_lowercase())
    }
}

/// An issue or a pull request, or one line's discussion on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub repo: Repository,
    pub number: u64,
    pub line_comment: Option<u64>,
}

impl Destination {
    /// What a limit on posting applies to.
    pub fn place(&self) -> String {
        match self {
            Self::Chat { channel, .. } => channel.clone(),
            Self::Forge(conversation) => conversation.repo.name.to_string(),
            Self::Mail(envelope) => envelope.to.clone(),
            Self::Webhook(name) => format!("the webhook {name}"),
            Self::File(path) => path.display().to_string(),
            Self::Nats(subject) => subject.clone(),
            Self::AlertWebhook => "the alert webhook".to_owned(),
        }
    }

    /// Whether people can answer there, and a message can be changed.
    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Chat { .. } | Self::Forge(_))
    }

    /// Where the answer to a request from `origin` belongs.
    pub fn of(origin: &Origin) -> Option<Self> {
        match origin {
            Origin::Chat(message) => Some(Self::Chat {
                channel: message.channel.clone(),
                thread_ts: Some(message.thread_ts.clone()),
            }),
            Origin::Forge(comment) => Some(Self::Forge(Conversation {
                repo: comment.repo.clone(),
                number: comment.number,
                line_comment: match comment.kind {
                    ForgeEventKind::Line { root } => Some(root),
                    ForgeEventKind::Conversation
                    | ForgeEventKind::Review
                    | ForgeEventKind::Push { .. }
                    | ForgeEventKind::Issue { .. }
                    | ForgeEventKind::FailedCheck { .. } => None,
                },
            })),
            Origin::ChatCommand { to, .. } => Some(to.clone()),
            Origin::Mail(reply) => Some(Self::Mail(reply.clone())),
            Origin::Schedule(Tick { to, .. })
            | Origin::RedBranch(RedBranch { to, .. })
            | Origin::Calendar { to, .. }
            | Origin::Webhook { to, .. } => to.clone(),
            Origin::Terminal | Origin::Trial { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub at: Timestamp,
    pub first_at: Timestamp,
    pub state: DeliveryState,
    /// How many parts of a long message are known to have arrived.
    pub parts: usize,
    pub faults: u32,
    /// The service's ID for the last of them.
    pub post: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    /// Written before posting. Whoever finds it later cannot know whether the post arrived.
    Sending,
    Failed {
        cause: String,
        may_have_arrived: bool,
    },
    Sent,
    Dead,
}

/// A message whose sender was taken for dead, and may yet have posted it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overtaken {
    pub thread: ThreadKey,
    pub key: MessageKey,
    /// When it was first tried.
    pub first_at: Timestamp,
    /// When a copy last became likely.
    pub at: Timestamp,
}

impl Purpose {
    /// Whether it makes a post of its own.
    pub fn is_post(&self) -> bool {
        match self {
            Self::Answer(_) | Self::Question | Self::Decision(_) | Self::Note => true,
            Self::Edit { .. } | Self::RemoveBranch(_) => false,
        }
    }
}

impl DeliveryState {
    pub fn is_final(&self) -> bool {
        match self {
            Self::Sent | Self::Dead => true,
            Self::Sending | Self::Failed { .. } => false,
        }
    }
}
