//! Holds runs to their limits on tokens and dollars. Calls that are in flight when one is reached still finish.

use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Limits};
use ratchetd_core::run::{Run, Stop};

use super::interruption::Interruption;
use crate::runtime::worker::Worker;
use crate::store::Error;

impl Worker {
    /// These come from today's configuration and not from the run's harness, so that raising one helps a retried run.
    fn daily_limits(&self, run: &Run) -> Option<&Limits> {
        self.harnesses
            .limits(run.request.agent())
            .filter(|limits| limits.has_daily())
    }

    /// Stops the run if a limit has been reached. Call it before each call that costs money.
    pub(in crate::runtime::worker) async fn check_budget(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<(), Interruption> {
        let mut halt = run.over_budget(harness);
        if halt.is_none()
            && let Some(limits) = self.daily_limits(run)
        {
            let today = self
                .store
                .agents()
                .spent_today(run.request.agent())
                .await
                .map_err(Fault::from)?;
            halt = today.halt(&run.request.requester(), limits);
        }
        match halt {
            Some(halt) => Err(Interruption::Stop(Stop::Halted(halt))),
            None => Ok(()),
        }
    }

    /// Adds to the daily spending. This comes before the journal has the call, because a call that is lost in a crash
    /// and made again is paid for twice.
    pub(in crate::runtime::worker) async fn charge(
        &self,
        run: &Run,
        usage: Usage,
    ) -> Result<(), Error> {
        if usage == Usage::default() || self.daily_limits(run).is_none() {
            return Ok(());
        }
        // Without the lock, this daemon's runs would keep making each other's updates of the one record conflict.
        let _guard = self.spend_lock.lock().await;
        self.store
            .agents()
            .charge(run.request.agent(), &run.request.requester(), &usage)
            .await
    }
}
