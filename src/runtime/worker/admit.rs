//! Holds a thread to its hourly cap. A request past the cap waits, or is kept as a dead letter. None is dropped.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::Harness;
use ratchetd_core::id::MessageKey;
use ratchetd_core::message::{Destination, Purpose};
use ratchetd_core::run::{Fact, Run, Stop, THREAD_IS_AT_CAP};

use super::{Thread, wording};
use crate::store::Error;

impl Thread<'_> {
    /// Records that `run` is admitted or has to wait, or else returns why it must stop.
    pub(super) fn admit(
        &mut self,
        run: &mut Run,
        harness: &Harness,
    ) -> Result<Option<Stop>, Error> {
        let per_hour = harness.limits.thread_runs_per_hour.get();
        // An operator who retries a run has chosen to let it past.
        if run.generation == 0 {
            if let Some(limit) = run.request.past_limit.clone() {
                return Ok(Some(Stop::PastLimit { limit }));
            } else if run.request.may_be_in_a_loop() && self.full_until(per_hour).is_some() {
                return Ok(Some(Stop::ThreadCapped { per_hour }));
            } else if self.delay(run, harness)? {
                return Ok(None);
            }
            self.head.admit(run.request.received_at, per_hour);
        }
        self.record(run, Fact::Admitted, Duration::ZERO)?;
        Ok(None)
    }

    /// Records that `run` waits until the cap has room. False if it has room now.
    pub(super) fn delay(&mut self, run: &mut Run, harness: &Harness) -> Result<bool, Error> {
        let per_hour = harness.limits.thread_runs_per_hour.get();
        let Some(until) = self.full_until(per_hour).filter(|_| run.generation == 0) else {
            return Ok(false);
        };
        let has_reader = run.request.is_from_person() && !run.request.is_dry;
        if let Some(to) = Destination::of(&run.request.origin).filter(|_| has_reader)
            && self.head.may_warn(Utc::now())
        {
            let key = MessageKey::new(&run.id, run.generation).and("delayed");
            let text = wording::delayed(per_hour, until);
            self.say(run, key, to, text, Purpose::Note);
        }
        let why = THREAD_IS_AT_CAP.to_owned();
        self.record(run, Fact::Waiting { until, why }, Duration::ZERO)?;
        Ok(true)
    }

    fn full_until(&self, per_hour: u32) -> Option<Timestamp> {
        let until = self.head.full_until(per_hour);
        until.filter(|until| *until > Utc::now())
    }
}
