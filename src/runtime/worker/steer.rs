//! Takes the requester's later messages into the run that is under way.
//!
//! Each is a stored request like any other. One that the run does not get to is simply the thread's next.

use std::time::Duration;

use ratchetd_core::event::{Origin, Request};
use ratchetd_core::harness::{FollowUp, Harness};
use ratchetd_core::message::Destination;
use ratchetd_core::run::{Fact, Run};

use super::{Thread, Worker};
use crate::store::{Error, Stored};

const MOST_LOOKED_AT: usize = 200;

impl Thread<'_> {
    /// Those that wait behind the current run.
    pub(super) async fn later_requests(&self) -> Result<Vec<Stored<Request>>, Error> {
        let (head, mut after, mut later) = (&self.head, self.head.cursor, Vec::new());
        while later.len() < MOST_LOOKED_AT
            && let Some(next) = self.store.next_request(&self.key, after).await?
        {
            after = next.sequence;
            later.extend(
                (!head.merged.contains_key(&after) && !head.withdrawn.contains(&after))
                    .then_some(next),
            );
        }
        Ok(later)
    }
}

impl Worker {
    pub(super) async fn steer(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        harness: &Harness,
    ) -> Result<(), Error> {
        let start = run
            .entries
            .iter()
            .rfind(|entry| matches!(entry.fact, Fact::Started { .. } | Fact::Reopened { .. }));
        let (own, started) = (run.request.clone(), start.map(|entry| entry.at));
        if harness.follow_up == FollowUp::Queue
            || !own.is_from_person()
            || own.origin == Origin::Terminal
        {
            return Ok(());
        }
        let fits = |message: &Request| {
            let has_files = matches!(&message.origin, Origin::Chat(chat) if !chat.files.is_empty());
            let is_alike = message.is_dry == own.is_dry
                && Destination::of(&message.origin) == Destination::of(&own.origin);
            message.is_follow_up() && Some(message.received_at) > started && is_alike && !has_files
        };
        let theirs = thread
            .later_requests()
            .await?
            .into_iter()
            .filter(|later| later.value.requester() == own.requester());
        let mut theirs = theirs.peekable();
        // One that no model would see must stay a request.
        if theirs.peek().is_none() || self.afford(run, harness).await.is_err() {
            return Ok(());
        }
        // None may overtake an earlier one of theirs.
        for Stored { sequence, value } in theirs.take_while(|later| fits(&later.value)) {
            self.react(&value);
            thread.record(
                run,
                Fact::Steered {
                    request: sequence,
                    text: value.words().to_owned(),
                },
                Duration::ZERO,
            )?;
        }
        Ok(())
    }
}
