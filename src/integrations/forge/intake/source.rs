//! What intake needs from a forge.

use std::borrow::Cow;

use async_trait::async_trait;
use bytes::Bytes;
use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use reqwest::header::HeaderMap;
use secrecy::SecretString;

use super::RepoSearch;
use crate::integrations::forge::{Event, ForgeKind, Interest};
use crate::integrations::signature::Verified;
use crate::ports::Forge;
use crate::runtime::intake::Unverified;

/// Reads a forge's webhooks and its lists. An event must get the same ID from either.
///
/// Only the `async` methods may call the forge. The others are used before a webhook is answered.
#[async_trait]
pub trait EventSource: Forge {
    fn kind(&self) -> ForgeKind;

    fn verify(
        &self,
        secret: &SecretString,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Verified, Unverified>;

    /// An error says what is wrong with the webhook.
    fn parse(&self, headers: &HeaderMap, body: &Verified) -> Result<Delivery, String>;

    /// Finds out which account we post from, unless that is known.
    async fn look_up_own_login(&self) -> Result<(), Fault>;

    fn is_own_login_looked_up(&self) -> bool;

    fn own_login(&self) -> Option<&str>;

    async fn repo_id(&self, repo: &Repository) -> Result<u64, Fault>;

    /// Lists the open pull requests that have changed `since` some time, without those from forks.
    async fn pull_heads(&self, repo: &Repository, since: Timestamp)
    -> Result<Vec<PullHead>, Fault>;

    /// Finds the events in `scope`, apart from failed checks. A comment must have only its author's own words.
    async fn list_events(&self, scope: &Scope<'_>) -> Result<Listing, Fault>;

    /// Whether [`Self::list_events`] cannot see a [`QuickEdit`].
    fn hides_quick_edits(&self) -> bool {
        false
    }

    /// Hands `search` each delivery that failed, and moves `read_to` along. Returns false if there is no log of
    /// deliveries that we may read.
    async fn replay_failed_deliveries(
        &self,
        _search: &RepoSearch<'_>,
        _read_to: &mut Timestamp,
    ) -> Result<bool, Fault> {
        Ok(false)
    }
}

/// What a webhook brought.
#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "each is taken apart as soon as it is parsed"
)]
pub enum Delivery {
    Event(Event),
    /// Something happened in the repository, but the forge must be asked for the details.
    Hint(RepoName, Hint),
    QuickEdit(QuickEdit),
}

/// Says where to look for an event.
#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    /// Something happened on the issue or the pull request with this number.
    Subject(u64),
    /// A check failed on this commit.
    FailedCheck(String),
}

/// Somebody else edited a comment within the second in which it was written, so its times do not show the edit.
#[derive(Debug, PartialEq)]
pub struct QuickEdit {
    pub repo_id: u64,
    pub comment_id: u64,
}

/// The events that a search is after.
pub struct Scope<'a> {
    pub repo: &'a Repository,
    /// If this is given, the other issues and pull requests need not be read.
    pub number: Option<u64>,
    pub from: Timestamp,
    pub interest: &'a Interest<'a>,
}

/// What a search of the lists found.
#[derive(Default)]
pub struct Listing {
    /// Each event comes with its time. The oldest is first.
    pub events: Vec<(Timestamp, Event)>,
    /// How many commands were left out because they were edited, and the forge does not say by whom.
    pub edited_commands: usize,
    /// Says why some events may be missing. The same period must then be searched again.
    pub fault: Option<Fault>,
}

pub struct PullHead {
    pub number: u64,
    pub commit: String,
}

/// Returns a webhook's JSON, which is either its body or the one field of a form.
pub fn json_of_webhook(body: &Verified) -> Cow<'_, [u8]> {
    let body = body.bytes();
    if body.starts_with(b"payload=")
        && let Some((_, json)) = url::form_urlencoded::parse(body).next()
    {
        return Cow::Owned(json.into_owned().into_bytes());
    }
    Cow::Borrowed(body)
}
