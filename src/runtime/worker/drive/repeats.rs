//! Notices a request that repeats, word for word, one that is open in the same channel.
//!
//! Only a message that starts a thread and has nothing but text can be one. The same words elsewhere mean something else.

use ratchetd_core::event::{ChatMessage, Origin, Request};
use ratchetd_core::id::digest;
use ratchetd_core::run::{Run, Status, Stop};
use ratchetd_core::text::join;

use crate::store::{Error, Store, Stored};

/// Returns the stop for `run` if it is a repeat. Otherwise, later requests will be compared with it. `sequence` is
/// that of its request.
pub async fn check(store: &Store, run: &Run, sequence: u64) -> Result<Option<Stop>, Error> {
    let Some(message) = opening_message(&run.request) else {
        return Ok(None);
    };
    let words = digest(&[
        run.request.agent(),
        &message.channel,
        &join(run.request.text.split_whitespace(), " "),
    ]);
    // Nearly always the words are new, so write before reading.
    let mut after = 0;
    loop {
        match store
            .duplicates()
            .set_last_asked(&words, after, sequence)
            .await
        {
            Err(Error::Conflict) => {}
            result => return result.map(|()| None),
        }
        let Stored {
            sequence: latest,
            value: asker,
        } = store
            .duplicates()
            .last_asked(&words)
            .await?
            .unwrap_or_default();
        if asker == sequence {
            return Ok(None);
        }
        if latest > 0
            && let Some(first) = store.inbox().at(asker).await?
            && let first = store.journal().load_run(first, 0).await?
            && was_open(&first, &run.request)
            && let Some(message) = opening_message(&first.request)
        {
            return Ok(Some(Stop::Repeat {
                is_own: first.request.requester() == run.request.requester(),
                url: message.thread_url(),
                of: first.id,
            }));
        }
        after = latest;
    }
}

fn opening_message(request: &Request) -> Option<&ChatMessage> {
    match &request.origin {
        Origin::Chat(message)
            if message.starts_thread() && message.is_text_only() && !request.is_dry =>
        {
            Some(message)
        }
        _ => None,
    }
}

/// A first run that has since ended counts only if it left an answer to point to.
fn was_open(first: &Run, second: &Request) -> bool {
    match first.status() {
        Status::Queued | Status::Running | Status::Waiting => true,
        Status::Passed | Status::Unmet | Status::Ungraded | Status::Done => {
            let ended_at = first.entries.last().map(|ending| ending.at);
            first.has_answered() && ended_at > Some(second.received_at)
        }
        Status::Ignored | Status::Cancelled | Status::Dead => false,
    }
}
