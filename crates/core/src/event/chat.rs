//! A chat message as the origin of a request.

use serde::{Deserialize, Serialize};

use super::Service;
use crate::id::{EventId, ThreadId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatMessage {
    pub channel: String,
    #[serde(rename = "ts")]
    pub id: String,
    /// The ID of the message that began the thread, which may be this one.
    #[serde(rename = "thread_ts")]
    pub thread: String,
    /// `None` for a bot that the trigger lists.
    pub author: Option<ChatAuthor>,
    pub files: Vec<ChatFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quotes: Vec<Quote>,
    /// It is a reply in a channel that does not mention the app, so it may be meant for another person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unaddressed: bool,
    /// It links to another message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_links: bool,
}

/// Somebody else's words that came with a message: a forwarded message, or the preview of a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub is_message: bool,
    pub author_id: Option<String>,
    pub author_name: String,
    /// The ID of the forwarded message.
    pub id: Option<String>,
    pub url: Option<String>,
    /// The text is still in the service's markup.
    pub text: String,
}

impl ChatMessage {
    /// Stored messages name no service, because there is only one.
    pub const SERVICE: Service = Service::SLACK;

    /// Names this message as a restricted reply, which is a second request beside the one that was refused.
    pub fn restricted_event(&self) -> EventId {
        EventId::new(
            Self::SERVICE.id,
            "restricted",
            format_args!("{}/{}", self.channel, self.id),
        )
    }

    /// Whether its text is all that there is to it.
    pub fn is_text_only(&self) -> bool {
        self.files.is_empty() && self.quotes.is_empty() && !self.has_links
    }

    pub fn starts_thread(&self) -> bool {
        self.id == self.thread
    }

    /// Names the message that began its thread.
    pub fn parent(&self) -> String {
        format!("{}/{}", self.channel, self.thread)
    }

    /// Restricted replies to a post have a thread apart from the post's own. So nothing that the post's runs knew
    /// reaches them, and nothing that they say reaches those runs.
    pub fn restricted_thread(&self, agent: &str) -> ThreadId {
        ThreadId::new(
            agent,
            Self::SERVICE.id,
            format_args!("{}/restricted", self.parent()),
        )
    }

    pub fn thread_url(&self) -> String {
        format!(
            "https://slack.com/archives/{}/p{}",
            self.channel,
            self.thread.replace('.', "")
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatFile {
    pub name: String,
    pub media_type: String,
    pub size: u64,
    pub url: Option<String>,
}

/// The person who wrote a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChatAuthor {
    pub user: String,
    /// The event itself placed them in another workspace.
    pub foreign: bool,
    /// There is one rule for each trigger that matched.
    pub rules: Vec<AuthorRule>,
}

/// What a trigger asks of an author that only the chat service can confirm. The default admits any full member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AuthorRule {
    pub allow_guests: bool,
    pub allow_external: bool,
    /// They must be in one of these user groups, unless there is none.
    pub groups: Vec<String>,
}
