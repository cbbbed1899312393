//! Messages on their way out, and the record of how far each has got.

use serde::{Deserialize, Serialize};

use crate::event::{CommentKind, Origin, Repository, Timestamp};
use crate::id::{MessageKey, RunId, ThreadId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    pub key: MessageKey,
    pub run: RunId,
    pub thread: ThreadId,
    /// The thread's previous message, which must leave first.
    pub after: Option<MessageKey>,
    pub to: Destination,
    pub markdown: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// `channel` is an ID or a `#name`.
    Slack {
        channel: String,
        thread_ts: Option<String>,
    },
    Github(Conversation),
    /// The message's text is its JSON.
    AlertWebhook,
}

/// An issue or a pull request, or one line's discussion on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub repo: Repository,
    pub number: u64,
    pub line_comment: Option<u64>,
}

impl Destination {
    /// The channel or the repository.
    pub fn place(&self) -> String {
        match self {
            Self::Slack { channel, .. } => channel.clone(),
            Self::Github(conversation) => conversation.repo.name.to_string(),
            Self::AlertWebhook => "the alert webhook".to_owned(),
        }
    }

    /// Where the answer to a request from `origin` belongs.
    pub fn of(origin: &Origin) -> Option<Self> {
        match origin {
            Origin::Slack(message) => Some(Self::Slack {
                channel: message.channel.clone(),
                thread_ts: Some(message.thread_ts.clone()),
            }),
            Origin::Github(comment) => Some(Self::Github(Conversation {
                repo: comment.repo.clone(),
                number: comment.number,
                line_comment: match comment.kind {
                    CommentKind::Line { root } => Some(root),
                    CommentKind::Conversation | CommentKind::Review | CommentKind::Push { .. } => None,
                },
            })),
            Origin::Schedule { slack_channel, .. } => {
                slack_channel.clone().map(|channel| Self::Slack { channel, thread_ts: None })
            }
            Origin::Terminal => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub at: Timestamp,
    pub first_at: Timestamp,
    pub state: Progress,
    /// How many parts of a long message are known to have arrived.
    pub parts: usize,
    pub faults: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Written before posting. Whoever finds it later cannot know whether the post arrived.
    Sending,
    Failed {
        cause: String,
        may_have_arrived: bool,
    },
    Sent,
    Dead,
}

impl Progress {
    pub fn is_final(&self) -> bool {
        match self {
            Self::Sent | Self::Dead => true,
            Self::Sending | Self::Failed { .. } => false,
        }
    }
}
