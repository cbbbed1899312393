//! Takes the requester's later messages into the run that is under way.
//!
//! Each is a stored request like any other. If the run does not get to it, it starts the thread's next run.

use std::time::Duration;

use ratchetd_core::event::{Origin, Request};
use ratchetd_core::harness::{FollowUp, Harness};
use ratchetd_core::run::{Fact, Run};

use super::{Thread, Worker};
use crate::store::{Error, Stored};

const MAX_LATER_REQUESTS: usize = 200;

impl Thread<'_> {
    /// Lists the requests that wait behind the current run.
    pub(super) async fn later_requests(&self) -> Result<Vec<Stored<Request>>, Error> {
        let mut after = self.head.cursor;
        let mut later = Vec::new();
        while later.len() < MAX_LATER_REQUESTS
            && let Some(next) = self.store.inbox().next(&self.key, after).await?
        {
            after = next.sequence;
            if !self.head.merged.contains_key(&after) && !self.head.withdrawn.contains(&after) {
                later.push(next);
            }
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
        let started_at = start.map(|entry| entry.at);
        let current = run.request.clone();
        if harness.follow_up == FollowUp::Queue
            || !current.is_from_person()
            || current.origin == Origin::Terminal
        {
            return Ok(());
        }
        let mut follow_ups = thread.later_requests().await?;
        follow_ups.retain(|later| later.value.requester() == current.requester());
        // If the budget allows no more model calls, nobody would read them, so they must stay requests.
        if follow_ups.is_empty() || self.afford(run, harness).await.is_err() {
            return Ok(());
        }
        for Stored { sequence, value } in follow_ups {
            // Stop at the first that cannot steer, so that a later message does not overtake it.
            if Some(value.received_at) <= started_at || !value.can_steer(&current) {
                break;
            }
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
