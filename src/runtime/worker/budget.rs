//! Holds runs to their limits on tokens and dollars. Calls that are in flight when one is reached still finish.

use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Limits};
use ratchetd_core::run::{Run, Stop};

use super::Worker;
use super::perform::Interruption;
use crate::store::Error;

impl Worker {
    /// Today's, and not those that the run began with, so that raising one helps a run that is retried.
    fn daily_limits(&self, run: &Run) -> Option<&Limits> {
        self.harnesses
            .limits(run.request.agent())
            .filter(|limits| limits.has_daily())
    }

    /// To be asked before each call that costs money.
    pub(super) async fn afford(&self, run: &Run, harness: &Harness) -> Result<(), Interruption> {
        let mut halt = run.over_budget(harness);
        if let (None, Some(limits)) = (&halt, self.daily_limits(run)) {
            let today = self
                .store
                .spent_today(run.request.agent())
                .await
                .map_err(Fault::from)?;
            halt = today.halt(&run.request.requester(), limits);
        }
        halt.map_or(Ok(()), |halt| Err(Interruption::Stop(Stop::Halted(halt))))
    }

    /// Before the journal has the call: one that is lost and made again was paid for twice.
    pub(super) async fn charge(&self, run: &Run, usage: Usage) -> Result<(), Error> {
        if usage == Usage::default() || self.daily_limits(run).is_none() {
            return Ok(());
        }
        // In turn, or a daemon's runs would keep spoiling each other's updates of the one record.
        let _turn = self.till.lock().await;
        self.store
            .charge(run.request.agent(), &run.request.requester(), &usage)
            .await
    }
}
