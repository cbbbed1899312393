//! What a signal does to the run that it names.

use super::{Head, RunRef};
use crate::event::{Answer, Signal, SignalKind, Timestamp};
use crate::run::{Run, Status, Stop};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignalEffect {
    /// The signal is out of date, or does not apply to a run in this state.
    Ignore,
    Cancel,
    Reopen,
}

impl Signal {
    /// Whether it cancels this generation of `run`.
    pub fn cancels(&self, run: &Run) -> bool {
        let is_cancel = matches!(self.kind, SignalKind::Cancel | SignalKind::Withdraw);
        is_cancel && self.is_for(run) && run.ending.is_none()
    }

    fn reopens(&self, run: &Run) -> bool {
        let stop = run.ending.as_ref().map(|ending| &ending.stop);
        let can_go_on = run.status() == Status::Dead || matches!(stop, Some(Stop::Repeat { .. }));
        self.kind == SignalKind::Retry && self.is_for(run) && can_go_on
    }

    fn is_for(&self, run: &Run) -> bool {
        self.run == run.id && self.generation == run.generation
    }
}

impl Head {
    /// What `signal` does to `run`, which is stored at `at` and is in no worker's hands.
    pub fn effect_of(&self, signal: &Signal, run: &Run, at: &RunRef) -> SignalEffect {
        if self.is_merged(at) {
            // Another run has read the request already, so it is too late to say that it was cancelled.
            SignalEffect::Ignore
        } else if signal.cancels(run) {
            SignalEffect::Cancel
        } else if signal.reopens(run) {
            SignalEffect::Reopen
        } else {
            SignalEffect::Ignore
        }
    }

    /// Keeps `answer` for the current run if it is awaited, and wakes that run if it is parked.
    pub fn take_answer(&mut self, answer: &Answer, now: Timestamp) {
        if let Some(awaited) = &mut self.awaited
            && awaited.id == answer.question
        {
            awaited.answer.get_or_insert_with(|| answer.clone());
            if self.wake_at.is_some() {
                self.wake_at = Some(now);
            }
        }
    }
}
