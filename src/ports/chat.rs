//! A chat service.
//!
//! A `channel` is an ID, a `#name`, or the ID of the member whom a direct message is for, unless a method says
//! otherwise.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use ratchetd_core::conversation::Attachment;
use ratchetd_core::event::{
    AuthorRule, ChatAuthor, ChatFile, ChatMessage, Discussion, Request, Service, Timestamp,
};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::redact::Redactor;

use super::Access;
use crate::config::Triggers;

pub trait Chat: Posts + Directory + Threads + Files + Send + Sync {
    fn service(&self) -> Service;
}

/// Our own messages. Each carries its key, so that a sender can find it again after a crash.
#[async_trait]
pub trait Posts {
    /// Splits Markdown into parts that each fit in one post.
    fn split(&self, text: &str) -> Vec<String>;

    /// Returns the post's ID. With `buttons`, people can approve or reject that question from the post.
    async fn post(
        &self,
        channel: &str,
        thread_id: Option<&str>,
        key: &MessageKey,
        part: &str,
        buttons: Option<&QuestionId>,
    ) -> Result<Option<String>, Fault>;

    /// Replaces a post's text, and removes its buttons.
    async fn update(
        &self,
        channel: &str,
        id: &str,
        key: &MessageKey,
        part: &str,
    ) -> Result<(), Fault>;

    /// Returns the IDs of our own posts since `since` that carry `key`, oldest first.
    async fn find_posts(
        &self,
        channel: &str,
        thread_id: Option<&str>,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault>;

    async fn delete(&self, channel: &str, id: &str) -> Result<(), Fault>;

    /// Shows the author that their message was taken. It is safe to repeat.
    async fn react(&self, message: &ChatMessage) -> Result<(), Fault>;
}

/// The workspace's people and channels.
#[async_trait]
pub trait Directory {
    /// Grants access if any one of the author's rules does.
    async fn authorize(&self, author: &ChatAuthor) -> Result<Access, Fault>;

    /// Whether the author is neither a guest nor from another organisation, whatever their rules allow.
    async fn is_full_member(&self, author: &ChatAuthor) -> Result<bool, Fault> {
        let by_default_rule = ChatAuthor {
            rules: vec![AuthorRule::default()],
            ..author.clone()
        };
        Ok(self.authorize(&by_default_rule).await? == Access::Granted)
    }

    async fn channel_id(&self, channel: &str) -> Result<String, Fault>;

    async fn visibility(&self, channel_id: &str) -> Result<Visibility, Fault>;

    /// Whether a guest of the workspace is in the channel.
    async fn has_guests(&self, channel_id: &str) -> Result<bool, Fault>;
}

/// What the author of a request was looking at.
#[async_trait]
pub trait Threads {
    /// Fills in the author's name and time zone, and the names of those whom `text` mentions, as far as they are known.
    async fn introduce(&self, author: &ChatAuthor, text: &str, discussion: &mut Discussion);

    /// Adds the thread before `message`, and what that forwards and links to. The agent's `triggers` say who is on the
    /// team. After a fault, `discussion` still has what could be read.
    ///
    /// `publication` may ask a forge, so it is awaited only if a link leads to another channel.
    async fn read_thread(
        &self,
        request: &Request,
        message: &ChatMessage,
        triggers: &Triggers,
        publication: BoxFuture<'_, Result<Publication, Fault>>,
        discussion: &mut Discussion,
    ) -> Result<(), Fault>;
}

/// The files that people attach to their messages.
#[async_trait]
pub trait Files {
    /// A file that cannot be fetched still becomes an attachment, which says why.
    async fn attachments(
        &self,
        files: &[ChatFile],
        takes_images: bool,
        redactor: &Redactor,
    ) -> Vec<Attachment>;
}

/// Who may come to read a run's work in a pull request, beside those who read its reply.
#[derive(Clone, Copy, PartialEq)]
pub enum Publication {
    Nobody,
    Team,
    Outsiders,
}

/// Who can read a channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// It holds one person's messages with the app.
    Direct,
    Private,
    Public,
    /// Another organisation is in it.
    Shared,
}
