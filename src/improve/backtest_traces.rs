//! Reads the runs of an agent's backtests as traces, so that it can be improved before it has done any live work.

use std::collections::HashMap;

use ratchetd_core::event::Timestamp;
use ratchetd_core::id::ThreadId;

use super::Improver;
use super::traces::Trace;

/// What a backtest knows about one of its runs, and the run's journal does not.
pub struct CaseOutcome {
    /// The case's thread, which decides whether the run is seen. The run's own thread is a new one in each trial.
    pub thread: ThreadId,
    pub is_solved: bool,
}

impl Improver<'_> {
    /// Returns the current version's newest run of each case, from the backtests that ended at `since` or later.
    pub(super) async fn backtest_traces(
        &self,
        since: Option<Timestamp>,
        max_runs: usize,
    ) -> anyhow::Result<Vec<Trace>> {
        let name = &self.agent.name;
        let mut reports = self.store.backtests().list(name).await?;
        reports.retain(|report| Some(report.ended_at) >= since);
        if reports.is_empty() {
            return Ok(Vec::new());
        }
        let current = self.versions.harness(self.agent)?.id()?;
        let results = reports
            .iter()
            .flat_map(|report| &report.versions)
            .filter(|version| version.harness == current)
            .flat_map(|version| &version.results)
            .filter(|result| result.fault.is_none());

        let cases = self.store.cases().list(name).await?;
        let mut unread: HashMap<_, _> = cases
            .into_iter()
            .map(|case| (case.id, case.thread))
            .collect();
        let mut traces = Vec::new();
        for result in results {
            if traces.len() >= max_runs {
                break;
            }
            // A case counts once however often it was run, and not at all once it has been removed.
            let Some(thread) = unread.remove(&result.case) else {
                continue;
            };
            if let Some(mut trace) = self.load_trace(&result.run).await? {
                trace.backtest = Some(CaseOutcome {
                    thread,
                    is_solved: result.solved,
                });
                traces.push(trace);
            }
        }
        Ok(traces)
    }
}
