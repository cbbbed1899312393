//! Tells an order from a request. A message stays whichever it was first stored as, however often it comes.

use chrono::TimeDelta;
use ratchetd_core::command::{StoredCommand, ThreadCommand};
use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::run::Head;

use super::IntakeContext;
use crate::store::Error;

/// An approval this soon after somebody else's decision is taken to be about the same question, and not the next.
const CROSSING: TimeDelta = TimeDelta::seconds(30);

impl IntakeContext {
    /// True if `message` is an order, and is stored. `written_at` is given if it may have been held up.
    pub async fn take_order(
        &self,
        mut order: ThreadCommand,
        message: &Request,
        written_at: Option<Timestamp>,
    ) -> Result<bool, Error> {
        let (store, thread) = (&self.store, message.thread.key());
        let newest = store.newest_request(&thread).await?;
        if store.is_order(message).await? {
            return Ok(true);
        } else if newest == 0
            || store
                .request_in(&thread, &message.run_id())
                .await?
                .is_some()
        {
            return Ok(false);
        }
        if let ThreadCommand::Decide {
            question: question @ None,
            note,
            approves,
        } = &mut order
        {
            let Head {
                awaited,
                last_answer,
                ..
            } = store
                .last_record(&thread)
                .await?
                .map(|last| last.value.head)
                .unwrap_or_default();
            let (by, at) = (
                message.requester(),
                written_at.unwrap_or(message.received_at),
            );
            let crossed =
                last_answer.filter(|last| *approves && last.by != by && at - last.at < CROSSING);
            match awaited {
                Some(awaited) if !awaited.is_decision => return Ok(false),
                // "Reject empty names too" is a remark, unless it is from somebody who can reject.
                Some(awaited)
                    if !note.is_empty()
                        && (awaited.takes_words || !awaited.deciders.contains(&by)) =>
                {
                    return Ok(false);
                }
                Some(_) if let Some(last) = crossed => *question = Some(last.question),
                // What was written before the question was asked is not about it.
                Some(awaited) if at.timestamp() >= awaited.since.timestamp() => {
                    *question = Some(awaited.id)
                }
                None if !note.is_empty() => return Ok(false),
                _ => {}
            }
        }
        store
            .order(&StoredCommand {
                order,
                message: message.clone(),
                newest,
            })
            .await
            .map(|_| true)
    }
}
