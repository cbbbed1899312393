//! How a version did on each case, and whether another did better on the same ones. These fields are public.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stats::{Estimate, sign_test};
use crate::conversation::Usage;
use crate::run::{GradeOutcome, Run, Status, Stop};

/// A difference is clear if chance alone would give it no more often than this.
pub const CLEAR: f64 = 0.05;

#[derive(Clone, Debug, Default)]
pub struct Score {
    pub passed: bool,
    pub attempts: usize,
    pub usage: Usage,
    /// Whether each passed, in the attempt that would have been published.
    pub criteria: BTreeMap<String, bool>,
}

impl Score {
    /// `Err` with the cause if a fault, and not the agent, ended the run.
    pub fn of(run: &Run) -> Result<Self, String> {
        match run.ending.as_ref().map(|ending| &ending.stop) {
            Some(stop @ (Stop::Failed(_) | Stop::GraderFailed { .. } | Stop::Cancelled { .. })) => {
                Err(stop.to_string())
            }
            _ => {
                let grades = run.best().into_iter().flat_map(|best| &best.grades);
                let graded = grades.filter(|grade| {
                    grade.outcome == GradeOutcome::Passed || grade.outcome.is_failure()
                });
                Ok(Self {
                    passed: run.status() == Status::Passed,
                    attempts: run.attempts.len().max(1),
                    usage: run.usage,
                    criteria: graded
                        .map(|grade| (grade.id.clone(), grade.outcome == GradeOutcome::Passed))
                        .collect(),
                })
            }
        }
    }

    /// From 0 to 1. Any pass is above a failure, and one in fewer attempts is above one in more.
    pub fn merit(&self) -> f64 {
        if self.passed {
            0.5 + 0.5 / self.attempts as f64
        } else {
            0.0
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub cases: usize,
    pub pass_rate: Estimate,
    pub first_attempt_pass_rate: Estimate,
    /// This and those below are for one case.
    pub attempts: Estimate,
    pub tokens: Estimate,
    pub cost_usd: Option<Estimate>,
}

impl Report {
    pub fn of(scores: &[&Score]) -> Self {
        let rate = |holds: fn(&Score) -> bool| {
            Estimate::rate(scores.iter().filter(|it| holds(it)).count(), scores.len())
        };
        let mean = |amount: fn(&Score) -> f64| {
            Estimate::mean(&Vec::from_iter(scores.iter().map(|it| amount(it))))
        };
        let is_priced = scores.iter().any(|score| score.usage.cost_usd.is_some());
        Self {
            cases: scores.len(),
            pass_rate: rate(|score| score.passed),
            first_attempt_pass_rate: rate(|score| score.passed && score.attempts == 1),
            attempts: mean(|score| score.attempts as f64),
            tokens: mean(|score| score.usage.tokens() as f64),
            cost_usd: is_priced.then(|| mean(|score| score.usage.cost_usd.unwrap_or(0.0))),
        }
    }

    /// Each measure's name and value. A judge has only its agreement with people, and its cost.
    pub fn rows(&self, is_of_judge: bool) -> Vec<[String; 2]> {
        let rows = [
            (
                if is_of_judge {
                    "agreement with people"
                } else {
                    "pass rate"
                },
                Some(self.pass_rate.in_percent()),
            ),
            (
                "first-attempt pass rate",
                (!is_of_judge).then(|| self.first_attempt_pass_rate.in_percent()),
            ),
            (
                "attempts",
                (!is_of_judge).then(|| self.attempts.to_places(2)),
            ),
            ("tokens", Some(self.tokens.to_places(0))),
            (
                "dollars",
                Some(
                    self.cost_usd
                        .map_or("-".to_owned(), |cost| cost.to_places(4)),
                ),
            ),
        ];
        rows.into_iter()
            .filter_map(|(name, value)| Some([name.to_owned(), value?]))
            .collect()
    }
}

/// The cases on which the second version did better, and worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub better: usize,
    pub worse: usize,
}

impl Tally {
    fn of<T: PartialOrd>(pairs: impl Iterator<Item = (T, T)>) -> Self {
        pairs.fold(
            Self::default(),
            |Self { better, worse }, (before, after)| match after.partial_cmp(&before) {
                Some(Ordering::Greater) => Self {
                    better: better + 1,
                    worse,
                },
                Some(Ordering::Less) => Self {
                    better,
                    worse: worse + 1,
                },
                Some(Ordering::Equal) | None => Self { better, worse },
            },
        )
    }

    pub fn is_clearly_worse(&self) -> bool {
        sign_test(self.worse, self.better) <= CLEAR
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub before: Report,
    pub after: Report,
    /// By passes, and then by attempts.
    pub overall: Tally,
    /// The chance of so many better cases, were the two alike.
    pub p_value: f64,
    pub passes: Tally,
    pub criteria: BTreeMap<String, Tally>,
}

impl Comparison {
    /// A case that the first version has no score on is left out. One that only the second has none on, it has failed.
    pub fn of(before: &[Option<Score>], after: &[Option<Score>]) -> Self {
        let failure = Score {
            attempts: 1,
            ..Score::default()
        };
        let (before, after): (Vec<_>, Vec<_>) = before
            .iter()
            .zip(after)
            .filter_map(|(a, b)| Some((a.as_ref()?, b.as_ref().unwrap_or(&failure))))
            .unzip();
        let pairs = || before.iter().zip(&after);
        let ids: BTreeSet<_> = before
            .iter()
            .flat_map(|score| score.criteria.keys())
            .collect();
        let on =
            |id| Tally::of(pairs().filter_map(|(a, b)| a.criteria.get(id).zip(b.criteria.get(id))));
        let overall = Tally::of(pairs().map(|(a, b)| (a.merit(), b.merit())));
        Self {
            overall,
            p_value: sign_test(overall.better, overall.worse),
            passes: Tally::of(pairs().map(|(a, b)| (a.passed, b.passed))),
            criteria: ids.into_iter().map(|id| (id.clone(), on(id))).collect(),
            before: Report::of(&before),
            after: Report::of(&after),
        }
    }

    /// What the second version does clearly worse.
    pub fn harm(&self) -> Option<String> {
        let criterion = self
            .criteria
            .iter()
            .find(|(_, tally)| tally.is_clearly_worse());
        let is_worse = self.passes.is_clearly_worse() || self.overall.is_clearly_worse();
        criterion
            .map(|(id, _)| format!("it is clearly worse on `{id}`"))
            .or(is_worse.then(|| format!("it is clearly worse: {}", self.summary())))
    }

    /// In dollars, or in tokens if either has no price.
    pub fn cost_ratio(&self) -> f64 {
        let (before, after) = self
            .before
            .cost_usd
            .zip(self.after.cost_usd)
            .unwrap_or((self.before.tokens, self.after.tokens));
        if before.value > 0.0 {
            after.value / before.value
        } else {
            1.0
        }
    }

    pub fn summary(&self) -> String {
        let Self {
            overall: Tally { better, worse },
            before,
            p_value,
            ..
        } = self;
        let chance = if *p_value < 0.001 {
            "p < 0.001".to_owned()
        } else {
            format!("p = {p_value:.3}")
        };
        format!(
            "better on {better} and worse on {worse} of {} cases ({chance})",
            before.cases
        )
    }

    /// Each measure, before and after.
    pub fn rows(&self, is_of_judge: bool) -> impl Iterator<Item = [String; 3]> {
        let both = self
            .before
            .rows(is_of_judge)
            .into_iter()
            .zip(self.after.rows(is_of_judge));
        both.map(|([name, before], [_, after])| [name, before, after])
    }
}
