//! Notices that live runs have done clearly worse since a promotion, and rolls it back if the agent allows that.

use ratchetd_core::run::{Outline, Status};
use ratchetd_core::trial::Version;
use ratchetd_core::trial::stats::drop_test;

use super::Background;
use super::endings::RecentEndings;
use crate::config::Agent;
use crate::improve::review;

/// These two bound the number of runs that are compared, on each side of a promotion.
const MIN_COMPARED: usize = 10;
const MAX_COMPARED: usize = 200;
/// This is far below the customary 0.05, because the test is repeated after every run.
const SIGNIFICANCE_LEVEL: f64 = 0.002;

#[derive(Default)]
struct Tally {
    passed: usize,
    runs: usize,
}

impl Background {
    /// Returns a warning if there is a regression that has not been rolled back.
    pub(super) async fn check_for_regression(
        &self,
        agent: &Agent,
        endings: &mut RecentEndings,
    ) -> anyhow::Result<Option<String>> {
        let name = &agent.name;
        let Some(version) = self.store.harnesses().versions(name).await?.pop() else {
            return Ok(None);
        };
        // Once the agent has changed again, a regression may be that change's doing.
        let id = match &version.proposal {
            Some(id) if version.cause == Version::PROMOTION => id,
            Some(_) | None => return Ok(None),
        };
        endings.catch_up(&self.store, name).await?;
        let newest_first = endings.oldest_first().rev();
        let before = Tally::of(newest_first.filter(|run| run.at < version.at));
        let after = Tally::of(endings.oldest_first().filter(|run| run.at >= version.at));
        if !after.is_clearly_worse_than(&before) {
            return Ok(None);
        }
        // A stricter rubric is meant to pass fewer runs.
        let promotion = review::last_promotion(&self.store, name).await?;
        if promotion.is_none_or(|promotion| promotion.id != *id || promotion.is_for_rubric()) {
            return Ok(None);
        }
        let summary = format!(
            "Since the promotion {id}, {} of {} runs of {name} have passed, against {} of {} before it.",
            after.passed, after.runs, before.passed, before.runs
        );
        if !agent.improve.auto_rollback {
            return Ok(Some(format!(
                "{summary} To undo it: `ratchetd harness rollback {name} {id}`"
            )));
        }
        let operator = self.operator("auto_rollback");
        if let Err(error) = review::roll_back(&operator, id, Some(summary.clone())).await {
            return Ok(Some(format!(
                "{summary} It could not be rolled back: {error:#}"
            )));
        }
        self.activity
            .note("rollback", format!("{summary} It has been rolled back."));
        Ok(None)
    }
}

impl Tally {
    fn of<'a>(runs: impl Iterator<Item = &'a Outline>) -> Self {
        let mut tally = Self::default();
        for run in runs.take(MAX_COMPARED) {
            tally.runs += 1;
            tally.passed += usize::from(run.status == Status::Passed);
        }
        tally
    }

    fn is_clearly_worse_than(&self, before: &Self) -> bool {
        if self.runs.min(before.runs) < MIN_COMPARED {
            return false;
        }
        drop_test((before.passed, before.runs), (self.passed, self.runs)) <= SIGNIFICANCE_LEVEL
    }
}
