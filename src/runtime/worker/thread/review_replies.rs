//! Sends the reply to a review with several parts, as one message for the conversation and one for each line comment.

use ratchetd_core::event::{Conversation, Destination};
use ratchetd_core::id::MessageKey;
use ratchetd_core::message::Purpose;
use ratchetd_core::run::{Run, Stop};

use super::Thread;
use crate::runtime::worker::wording;

impl Thread<'_> {
    /// Queues the reply of a run that ends with `stop`. Each message has a key of its own, and so is posted once.
    pub(super) fn say_ending(
        &mut self,
        run: &Run,
        stop: &Stop,
        key: MessageKey,
        to: Destination,
        reply: String,
    ) {
        let purpose = Purpose::Answer(stop.status(run).to_string());
        let pull = match to {
            Destination::Forge(pull) if !run.context.review.is_empty() => pull,
            to => return self.say(run, key, to, reply, purpose),
        };
        let under = |line_comment| {
            Destination::Forge(Conversation {
                line_comment,
                ..pull.clone()
            })
        };
        let replies = wording::review_replies(run, stop, &reply);
        self.say(
            run,
            key.clone(),
            under(None),
            replies.in_conversation,
            purpose,
        );
        for (line, text) in replies.on_lines {
            let key = key.and(format_args!("line{}", line.id));
            self.say(run, key, under(Some(line.root)), text, Purpose::Note);
        }
    }
}
