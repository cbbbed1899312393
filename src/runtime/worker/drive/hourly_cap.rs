//! Records that a run is admitted under its thread's hourly cap, or that it has to wait for room.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::Harness;
use ratchetd_core::id::MessageKey;
use ratchetd_core::message::Purpose;
use ratchetd_core::run::{Fact, Run};

use crate::runtime::worker::thread::Thread;
use crate::runtime::worker::{Worker, wording};
use crate::store::Error;

impl Thread<'_> {
    pub(super) fn admit(&mut self, run: &mut Run, harness: &Harness) -> Result<(), Error> {
        let admitted = self.head.admit(run, harness);
        self.record(run, admitted, Duration::ZERO)
    }
}

impl Worker {
    /// Records that `run` waits. A person is told so in the thread. For a webhook, the operators are.
    pub(super) fn delay(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        harness: &Harness,
        until: Timestamp,
    ) -> Result<(), Error> {
        if let Some(to) = run.request.origin.destination()
            && thread.head.may_tell_delay(run, Utc::now())
        {
            let key = MessageKey::new(&run.id, run.generation).and("delayed");
            let text = wording::delayed(harness.limits.thread_runs_per_hour.get(), until);
            thread.say(run, key, to, text, Purpose::Note);
        }
        if run.is_from_webhook() {
            let text = format!(
                "events in {} wait, because it is at `limits.thread_runs_per_hour`",
                run.request.thread
            );
            self.activity.note("thread-cap", text);
        }
        thread.record(run, Fact::delayed(until), Duration::ZERO)
    }
}
