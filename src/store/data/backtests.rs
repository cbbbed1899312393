//! The reports of each agent's latest backtests.

use std::cmp::Reverse;

use ratchetd_core::backtest::report::Report;

use crate::store::state::{Key, keys};
use crate::store::{Error, Store};

const KEPT_FOR_EACH_AGENT: usize = 5;

#[derive(Clone, Copy)]
pub struct Backtests<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Backtests<'_> {
    /// Stores `report` in place of any with its ID, and removes the agent's oldest.
    pub async fn save(self, report: &Report) -> Result<(), Error> {
        self.store.state().set(&key(report), report).await?;
        let reports = self.list(&report.agent).await?;
        for old in reports.iter().skip(KEPT_FOR_EACH_AGENT) {
            let subject = key(old).subject();
            let state = &self.store.streams().state;
            let removal = state.remove_through(&subject, u64::MAX);
            self.store.census().while_removing(removal).await?;
        }
        Ok(())
    }

    /// Returns the reports of `agent`, or of all agents for `*`, newest first.
    pub async fn list(self, agent: &str) -> Result<Vec<Report>, Error> {
        let mut reports = self.store.state().list::<keys::Backtest>(&[agent]).await?;
        reports.sort_by_key(|report| Reverse(report.ended_at));
        Ok(reports)
    }
}

fn key(report: &Report) -> keys::Backtest<'_> {
    keys::Backtest {
        agent: &report.agent,
        id: &report.id,
    }
}
