//! Where a reply goes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Repository;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// `channel` is an ID, a `#name`, or a member's ID.
    #[serde(rename = "slack")]
    Chat {
        channel: String,
        #[serde(rename = "thread_ts")]
        thread: Option<String>,
    },
    #[serde(rename = "github")]
    Forge(Conversation),
    Mail(Envelope),
    /// It names one of `[webhooks]`.
    Webhook(String),
    File(PathBuf),
    Nats(String),
    /// The message's text is sent as it is, and must be JSON.
    AlertWebhook,
}

impl Destination {
    /// Names what a rate limit on posting applies to.
    pub fn place(&self) -> String {
        match self {
            Self::Chat { channel, .. } => channel.clone(),
            Self::Forge(conversation) => conversation.repo.name.qualified(),
            Self::Mail(envelope) => envelope.to.clone(),
            Self::Webhook(name) => format!("the webhook {name}"),
            Self::File(path) => path.display().to_string(),
            Self::Nats(subject) => subject.clone(),
            Self::AlertWebhook => "the alert webhook".to_owned(),
        }
    }

    /// Whether a question that is sent there can get an answer.
    pub fn takes_answers(&self) -> bool {
        self.is_interactive() || matches!(self, Self::Mail(_))
    }

    /// Whether it is a conversation, and not a place that only waits for a result.
    pub fn is_thread(&self) -> bool {
        match self {
            Self::Chat {
                thread: thread_ts, ..
            } => thread_ts.is_some(),
            Self::Forge(_) => true,
            Self::Mail(_)
            | Self::Webhook(_)
            | Self::File(_)
            | Self::Nats(_)
            | Self::AlertWebhook => false,
        }
    }

    /// Whether people can reply there, and a post can be found, edited and deleted.
    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::Chat { .. } | Self::Forge(_))
    }
}

/// An issue or a pull request, or one line's discussion on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub repo: Repository,
    pub number: u64,
    pub line_comment: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// It names the entry of `[mailboxes]` that sends the mail.
    pub mailbox: String,
    pub to: String,
    /// The name that `to` gave themselves in the mail that is answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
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
