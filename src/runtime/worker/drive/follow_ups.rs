//! Takes the requester's later messages into the run that is under way.
//!
//! Each is a stored request like any other. If the run does not get to it, it starts the thread's next run.

use std::time::Duration;

use ratchetd_core::event::Origin;
use ratchetd_core::harness::{FollowUp, Harness};
use ratchetd_core::run::{Fact, Run};

use crate::runtime::worker::Worker;
use crate::runtime::worker::thread::Thread;
use crate::store::{Error, Stored};

impl Worker {
    pub(super) async fn take_follow_ups(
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
        if follow_ups.is_empty() || self.check_budget(run, harness).await.is_err() {
            return Ok(());
        }
        for Stored { sequence, value } in follow_ups {
            // Stop at the first that cannot steer, so that a later message does not overtake it.
            if Some(value.received_at) <= started_at || !value.can_steer(&current) {
                break;
            }
            if !Box::pin(self.needs_no_new_context(&value, run, harness)).await {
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
