//! The figures of one version.

use serde::Serialize;

use super::{CaseResult, VersionResults};
use crate::run::Status;
use crate::trial::stats::Estimate;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// How many cases have a score. Those that ended in a fault are counted apart.
    pub cases: usize,
    pub faults: usize,
    /// How many runs the rubric passed.
    pub passed: usize,
    pub passed_and_solved: usize,
    /// The share of the passed runs that solved their case. It is `None` if none passed.
    pub passed_was_right: Option<Estimate>,
    pub solved: usize,
    pub solved_rate: Estimate,
    pub first_attempt_solved: usize,
    /// How many cases the best attempt solved and the first did not.
    pub gained_by_retries: usize,
    /// How many cases the first attempt solved, and then lost to one that the rubric liked better.
    pub lost_by_retries: usize,
    /// This and the two below divide the total of all scored runs by the number solved, since failures are paid for too.
    pub cost_usd_per_solved: Option<f64>,
    pub tokens_per_solved: Option<f64>,
    pub seconds_per_solved: Option<f64>,
}

impl VersionResults {
    pub fn summary(&self) -> Summary {
        let scored: Vec<_> = self.scored().collect();
        let count = |holds: fn(&CaseResult) -> bool| scored.iter().filter(|r| holds(r)).count();
        let solved = count(|result| result.solved);
        let passed = count(|result| result.status == Status::Passed);
        let passed_and_solved = passed - count(CaseResult::is_false_pass);
        let per_solved = |total: f64| (solved > 0).then(|| total / solved as f64);
        Summary {
            cases: scored.len(),
            faults: self.results.len() - scored.len(),
            passed,
            passed_and_solved,
            passed_was_right: (passed > 0).then(|| Estimate::rate(passed_and_solved, passed)),
            solved,
            solved_rate: Estimate::rate(solved, scored.len()),
            first_attempt_solved: count(|result| result.first_attempt_solved),
            gained_by_retries: count(|result| result.solved && !result.first_attempt_solved),
            lost_by_retries: count(|result| !result.solved && result.first_attempt_solved),
            cost_usd_per_solved: total_cost(&scored).and_then(per_solved),
            tokens_per_solved: total_tokens(&scored).and_then(per_solved),
            seconds_per_solved: per_solved(scored.iter().map(|result| result.seconds).sum()),
        }
    }
}

/// Returns `None` unless every run that used tokens has a cost, because part of a total would pass for all of it.
pub(super) fn total_cost(results: &[&CaseResult]) -> Option<f64> {
    let lacks_cost = |result: &&CaseResult| result.tokens > 0 && result.cost_usd.is_none();
    if results.iter().any(lacks_cost) {
        return None;
    }
    let costs = results.iter().filter_map(|result| result.cost_usd);
    costs.reduce(|total, cost| total + cost)
}

/// Returns `None` if no run has any, or if an engine did not report its own.
pub(super) fn total_tokens(results: &[&CaseResult]) -> Option<f64> {
    if results.iter().any(|result| result.lacks_engine_tokens) {
        return None;
    }
    let total: f64 = results.iter().map(|result| result.tokens as f64).sum();
    (total > 0.0).then_some(total)
}

/// Formats an amount in cents, or more finely if it would round to almost nothing.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 {
        format!("${amount:.4}")
    } else {
        format!("${amount:.2}")
    }
}

impl Summary {
    /// Returns each measure's name and value. Every summary has the same names, in the same order.
    pub fn rows(&self) -> Vec<[String; 2]> {
        let share = |hits: usize, total: usize| match total {
            0 => "-".to_owned(),
            _ => {
                let rate = Estimate::rate(hits, total).in_percent();
                format!("{hits} of {total}, {rate}")
            }
        };
        let per_solved = |amount: Option<f64>, format: fn(f64) -> String| match amount {
            Some(amount) => format(amount),
            None if self.solved == 0 => "-".to_owned(),
            None => "unknown".to_owned(),
        };
        let (gained, lost) = (self.gained_by_retries, self.lost_by_retries);
        let rows = [
            (
                "\"passed\" was right",
                share(self.passed_and_solved, self.passed),
            ),
            ("solved", share(self.solved, self.cases)),
            (
                "solved, but not passed",
                (self.solved - self.passed_and_solved).to_string(),
            ),
            (
                "solved by the first attempt",
                share(self.first_attempt_solved, self.cases),
            ),
            ("retries", format!("{gained} gained, {lost} lost")),
            (
                "cost per solved case",
                per_solved(self.cost_usd_per_solved, dollars),
            ),
            (
                "tokens per solved case",
                per_solved(self.tokens_per_solved, |tokens| format!("{tokens:.0}")),
            ),
            (
                "time per solved case",
                per_solved(self.seconds_per_solved, |seconds| format!("{seconds:.0} s")),
            ),
        ];
        Vec::from(rows.map(|(name, value)| [name.to_owned(), value]))
    }
}
