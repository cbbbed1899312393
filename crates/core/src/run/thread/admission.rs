//! Holds a thread to its hourly cap. A request past the cap waits, or is kept as a dead letter. None is dropped.

use chrono::TimeDelta;

use super::Head;
use crate::event::Timestamp;
use crate::harness::Harness;
use crate::run::{Fact, Run, Status, Stop};

const HOUR: TimeDelta = TimeDelta::hours(1);
/// The reason of a wait for room. It is stored, and is all that tells such a wait from others, so it must not change.
const THREAD_IS_AT_CAP: &str = "the thread is at its limit of runs an hour";

pub(in crate::run) enum Admission {
    Granted,
    Delayed { until: Timestamp },
    Refused(Stop),
}

impl Head {
    pub(in crate::run) fn admission(
        &self,
        run: &Run,
        harness: &Harness,
        now: Timestamp,
    ) -> Admission {
        if let Some(limit) = &run.request.past_limit
            && !run.is_exempt_from_caps()
        {
            let limit = limit.clone();
            return Admission::Refused(Stop::PastLimit { limit });
        }
        match self.delay_for(run, harness, now) {
            None => Admission::Granted,
            // A delay would only slow a loop of bots down, and not end it.
            Some(_) if run.request.may_be_in_a_loop() => Admission::Refused(Stop::ThreadCapped {
                per_hour: harness.limits.thread_runs_per_hour.get(),
            }),
            Some(until) => Admission::Delayed { until },
        }
    }

    /// When the cap will have room for `run`. It is `None` if there is room now.
    pub(in crate::run) fn delay_for(
        &self,
        run: &Run,
        harness: &Harness,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let until = self.full_until(harness.limits.thread_runs_per_hour.get())?;
        (until > now && !run.is_exempt_from_caps()).then_some(until)
    }

    /// Counts `run` against the cap, and returns the fact that admits it.
    pub fn admit(&mut self, run: &Run, harness: &Harness) -> Fact {
        if !run.is_exempt_from_caps() {
            let per_hour = harness.limits.thread_runs_per_hour.get();
            self.count_run(run.request.received_at, per_hour);
        }
        Fact::Admitted
    }

    /// Takes the current run out of the count if it ends as chatter, which gets no reply and so cannot feed a loop.
    pub fn uncount_if_chatter(&mut self, stop: &Stop) {
        if let Stop::NotARequest { .. } = stop {
            self.admitted.pop();
        }
    }

    /// Whether the thread is told that `run` ends with `stop`. Replies that the cap does not count are rationed.
    pub fn may_tell_ending(&mut self, run: &Run, stop: &Stop, now: Timestamp) -> bool {
        let is_uncounted = matches!(stop, Stop::ThreadCapped { .. } | Stop::PastLimit { .. })
            || (stop.status(run) == Status::Dead && run.awaits_authorization());
        !is_uncounted || self.take_warning(now)
    }

    /// Whether the requester is told that `run` has to wait.
    pub fn may_tell_delay(&mut self, run: &Run, now: Timestamp) -> bool {
        run.request.is_from_person() && !run.request.is_dry && self.take_warning(now)
    }

    /// This is true at most once an hour, because answering a looping bot each time would keep the loop going.
    fn take_warning(&mut self, now: Timestamp) -> bool {
        let is_allowed = self.warned_at.is_none_or(|last| now - last >= HOUR);
        if is_allowed {
            self.warned_at = Some(now);
        }
        is_allowed
    }

    /// When a cap of `per_hour` next has room, if it has ever been reached.
    fn full_until(&self, per_hour: u32) -> Option<Timestamp> {
        let oldest = self.admitted.len().checked_sub(per_hour as usize)?;
        Some(self.admitted[oldest] + HOUR)
    }

    /// Counts a run at the first moment since `asked_at` at which there was room for it. So a backlog that came
    /// slowly is not held up for being worked through quickly.
    fn count_run(&mut self, asked_at: Timestamp, per_hour: u32) {
        let not_before = self.admitted.last().copied().max(self.full_until(per_hour));
        let at = not_before.map_or(asked_at, |earliest| earliest.max(asked_at));
        self.admitted.retain(|earlier| at - *earlier < HOUR);
        self.admitted.push(at);
    }
}

impl Fact {
    /// The fact that a run waits for room under its thread's cap.
    pub fn delayed(until: Timestamp) -> Self {
        let why = THREAD_IS_AT_CAP.to_owned();
        Self::Waiting { until, why }
    }
}

impl Run {
    /// Whether the run had to wait because its thread had reached the hourly cap.
    pub fn was_delayed(&self) -> bool {
        self.facts()
            .any(|fact| matches!(fact, Fact::Waiting { why, .. } if why == THREAD_IS_AT_CAP))
    }

    /// An operator who retries a run has chosen to let it past.
    fn is_exempt_from_caps(&self) -> bool {
        self.generation > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + TimeDelta::minutes(minute)
    }

    #[test]
    fn the_cap_is_a_sliding_hour() {
        let mut thread = Head::default();
        let full_until = [0, 30, 40, 41, 200, 201].map(|minute| {
            thread.count_run(at(minute), 2);
            thread.full_until(2)
        });
        let expected = [None, Some(60), Some(90), Some(120), None, Some(260)];
        assert_eq!(full_until, expected.map(|minute| minute.map(at)));
    }

    #[test]
    fn a_thread_is_warned_once_an_hour() {
        let mut thread = Head::default();
        assert_eq!(
            [40, 59, 61, 100].map(|minute| thread.take_warning(at(minute))),
            [true, false, false, true]
        );
    }
}
