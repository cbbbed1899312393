//! Replies under an agent's own posts, such as a briefing.
//!
//! Someone whom a trigger admits in that channel continues the post's thread. Any other member's reply is
//! restricted: it is answered from the post alone. That includes someone who is admitted only elsewhere, because
//! everyone in the channel reads the answer.

use ratchetd_core::id::ThreadId;

use super::SlackIntake;
use super::offer::{admits_author, author, origin_of, own_thread, request_from, task};
use crate::config::{Agent, SlackTrigger};
use crate::integrations::slack::{self, Identity, Message};
use crate::store::Error;

/// Whether `message` can be a restricted reply. Its run may not use an engine, so it needs a model.
pub(super) fn may_discuss_post(agent: &Agent, message: &Message, us: &Identity) -> bool {
    agent.model.is_some() && admits_author(&SlackTrigger::default(), message, us)
}

impl SlackIntake {
    /// The thread of our own post that `message` is a reply under.
    pub(super) async fn thread_of_parent(
        &self,
        message: &Message,
    ) -> Result<Option<ThreadId>, Error> {
        let Some(parent) = message.parent.as_ref().filter(|_| self.has_posts) else {
            return Ok(None);
        };
        let Some(thread) = self
            .context
            .store
            .thread_of_post(&format!("{}/{parent}", message.channel))
            .await?
        else {
            return Ok(None);
        };
        // A reply that came before the link was stored began a thread of its own, and an event has only one.
        let own = own_thread(thread.agent(), message).key();
        Ok((self.context.store.newest_request(&own).await? == 0).then_some(thread))
    }

    /// `posted` is the post's thread, and `admitting` are the triggers that admit the author there. True if the
    /// request is new.
    pub(super) async fn take_post_reply(
        &self,
        agent: &Agent,
        message: &Message,
        posted: &ThreadId,
        admitting: &[&SlackTrigger],
        us: &Identity,
    ) -> Result<bool, Error> {
        let (store, words) = (
            &self.context.store,
            slack::plain_text(&message.text, &us.user),
        );
        // A trigger's `task` is for new requests, so the reply is taken as it was written.
        let text = task(&SlackTrigger::default(), message, words);
        let mut request = request_from(
            agent,
            message,
            posted.clone(),
            author(admitting, message, us),
            text,
        );
        // An edit of the triggers can send a second delivery to the other thread, which would not refuse it.
        if store.find_request(&request.run_id()).await?.is_some() {
            return Ok(false);
        }
        match admitting.first() {
            Some(trigger) => request.intent.clone_from(&trigger.intent),
            None => {
                let post = origin_of(message, None).parent();
                request = request.restricted_to_post(store.post_text(&post).await?);
            }
        }
        self.context.submit(&request).await
    }

    /// The thread that a decision under a post is about: the post's own, unless only a restricted reply waits.
    pub(super) async fn thread_to_decide(
        &self,
        message: &Message,
        posted: &ThreadId,
    ) -> Result<ThreadId, Error> {
        let restricted = origin_of(message, None).restricted_thread(posted.agent());
        let is_for_reply =
            self.awaits_answer(&restricted).await? && !self.awaits_answer(posted).await?;
        Ok(if is_for_reply {
            restricted
        } else {
            posted.clone()
        })
    }

    async fn awaits_answer(&self, thread: &ThreadId) -> Result<bool, Error> {
        let last = self.context.store.last_record(&thread.key()).await?;
        Ok(last.is_some_and(|last| last.value.head.awaited.is_some()))
    }
}
