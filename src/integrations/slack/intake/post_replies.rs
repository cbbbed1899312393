//! Submits the replies to an agent's own posts, such as a briefing.
//!
//! Someone whom a trigger admits in that channel continues the post's thread. Any other member's reply is
//! restricted: it is answered from the post alone. That includes someone who is admitted only elsewhere, because
//! everyone in the channel reads the answer.

use ratchetd_core::id::ThreadId;

use super::triggers::{self, AUTHOR_NOT_ADMITTED, FOR_SOMEONE_ELSE, NO_TEXT, Offer};
use crate::config::{Agent, SlackTrigger};
use crate::integrations::slack::events::Message;
use crate::store::{Error, Store};

/// Submits a reply to a post that `post_thread` made. Returns true if the request is new.
pub async fn submit(offer: &Offer<'_>, post_thread: &ThreadId) -> Result<bool, Error> {
    if offer.is_blank() {
        offer.note_ignored(NO_TEXT);
        return Ok(false);
    }
    if offer.is_for_someone_else(post_thread).await? {
        offer.note_ignored(FOR_SOMEONE_ELSE);
        return Ok(false);
    }
    if offer.admitting.is_empty() && !may_be_restricted_reply(offer) {
        offer.note_ignored(AUTHOR_NOT_ADMITTED);
        return Ok(false);
    }
    let message = offer.message;
    let author = triggers::author(&offer.admitting, message, offer.app);
    // A trigger's `task` is for new requests, so the reply is taken as it was written.
    let task = triggers::task(&SlackTrigger::default(), message, &offer.text);
    let mut request = triggers::request(offer.agent, message, post_thread.clone(), author, task);
    // An edit of the triggers can send a second delivery to the other thread, which would not refuse it.
    let store = &offer.context.store;
    if store.inbox().find(&request.run_id()).await?.is_some() {
        return Ok(false);
    }
    match offer.admitting.first() {
        Some(trigger) => request.intent.clone_from(&trigger.intent),
        None => {
            let post = triggers::chat_message(message, None).parent();
            request = request.restricted_to_post(store.posts().text(&post).await?);
        }
    }
    offer.submit(request).await
}

/// The run of a restricted reply may not use an engine, so the agent needs a model.
fn may_be_restricted_reply(offer: &Offer<'_>) -> bool {
    offer.agent.model.is_some()
        && triggers::admits_author(&SlackTrigger::default(), offer.message, offer.app)
}

/// Whether the agent posts to Slack outside a thread: it sends results there, or it answers slash commands.
pub fn makes_posts(agent: &Agent) -> bool {
    agent
        .on
        .recipients()
        .any(|recipient| recipient.slack().is_some())
        || agent
            .on
            .slack
            .iter()
            .any(|trigger| trigger.command.is_some())
}

/// Returns the thread that made the post which `message` replies to.
pub async fn find_post_thread(store: &Store, message: &Message) -> Result<Option<ThreadId>, Error> {
    let Some(parent) = &message.parent else {
        return Ok(None);
    };
    let post = format!("{}/{parent}", message.channel);
    let Some(post_thread) = store.posts().thread(&post).await? else {
        return Ok(None);
    };
    // A reply that came before the link was stored began a thread of its own, and an event has only one thread.
    let own_thread = triggers::thread_id(post_thread.agent(), message);
    if store.inbox().newest_sequence(&own_thread.key()).await? != 0 {
        return Ok(None);
    }
    Ok(Some(post_thread))
}
