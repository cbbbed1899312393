//! How a version did on each case, and whether another did better on the same ones. The fields of the
//! serialized types are part of the JSON output.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::stats::{Estimate, sign_test};
use crate::conversation::Usage;
use crate::run::{GradeOutcome, Run, Status, Stop};

/// A difference is clear if chance alone would give it no more often than this.
pub const SIGNIFICANCE_LEVEL: f64 = 0.05;
/// A comparison tallies the solved cases as a criterion of this name.
const HIDDEN_TESTS: &str = "hidden tests";

/// How one version did on one case.
#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Whether the rubric passed the work.
    pub passed: bool,
    /// Whether the case's hidden tests passed, if it has any.
    pub solved: Option<bool>,
    pub attempts: usize,
    pub usage: Usage,
    /// Whether each criterion passed, in the attempt that would have been published.
    pub criteria: BTreeMap<String, bool>,
}

impl Score {
    /// Scores a run. Returns the cause instead if a fault or a cancel, and not the agent, ended it.
    pub fn of(run: &Run) -> Result<Self, String> {
        if let Some(ending) = &run.ending
            && matches!(
                ending.stop,
                Stop::Failed(_) | Stop::GraderFailed { .. } | Stop::Cancelled { .. }
            )
        {
            return Err(ending.stop.to_string());
        }
        let grades = run.best().into_iter().flat_map(|best| &best.grades);
        let criteria = grades
            .filter(|grade| grade.outcome == GradeOutcome::Passed || grade.outcome.is_failure())
            .map(|grade| (grade.id.clone(), grade.outcome == GradeOutcome::Passed))
            .collect();
        Ok(Self {
            passed: run.status() == Status::Passed,
            solved: None,
            attempts: run.attempts.len().max(1),
            usage: run.usage,
            criteria,
        })
    }

    /// Whether the case counts as a pass. If it has hidden tests it must be solved too, so that a version gains nothing
    /// by pleasing the rubric alone.
    pub fn is_right(&self) -> bool {
        self.passed && self.solved != Some(false)
    }

    /// Ranks the score from 0 to 1. Any pass is above a failure, and a pass in fewer attempts is above one in more.
    pub fn rank(&self) -> f64 {
        if self.is_right() {
            0.5 + 0.5 / self.attempts as f64
        } else {
            0.0
        }
    }
}

/// How one version did over all of the cases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub cases: usize,
    pub pass_rate: Estimate,
    pub first_attempt_pass_rate: Estimate,
    /// This and the fields below are means for one case.
    pub attempts: Estimate,
    pub tokens: Estimate,
    pub cost_usd: Option<Estimate>,
}

impl Report {
    pub fn of(scores: &[&Score]) -> Self {
        let rate = |holds: fn(&Score) -> bool| {
            Estimate::rate(
                scores.iter().filter(|score| holds(score)).count(),
                scores.len(),
            )
        };
        let mean = |amount: fn(&Score) -> f64| {
            let amounts: Vec<f64> = scores.iter().map(|score| amount(score)).collect();
            Estimate::mean(&amounts)
        };
        let is_priced = scores.iter().any(|score| score.usage.cost_usd.is_some());
        Self {
            cases: scores.len(),
            pass_rate: rate(Score::is_right),
            first_attempt_pass_rate: rate(|score| score.is_right() && score.attempts == 1),
            attempts: mean(|score| score.attempts as f64),
            tokens: mean(|score| score.usage.tokens() as f64),
            cost_usd: is_priced.then(|| mean(|score| score.usage.cost_usd.unwrap_or(0.0))),
        }
    }

    /// Returns each measure's name and value. A judge has only its agreement with people, and its cost.
    pub fn rows(&self, is_judge: bool) -> Vec<[String; 2]> {
        let mut rows = Vec::new();
        let mut add = |name: &str, value: String| rows.push([name.to_owned(), value]);
        if is_judge {
            add("agreement with people", self.pass_rate.in_percent());
        } else {
            add("pass rate", self.pass_rate.in_percent());
            add(
                "first-attempt pass rate",
                self.first_attempt_pass_rate.in_percent(),
            );
            add("attempts", self.attempts.to_places(2));
        }
        add("tokens", self.tokens.to_places(0));
        let dollars = match self.cost_usd {
            Some(cost) => cost.to_places(4),
            None => "-".to_owned(),
        };
        add("dollars", dollars);
        rows
    }
}

/// The numbers of cases on which the second version did better, and worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub better: usize,
    pub worse: usize,
}

impl Tally {
    fn of<T: PartialOrd>(pairs: impl Iterator<Item = (T, T)>) -> Self {
        let mut tally = Self::default();
        for (before, after) in pairs {
            match after.partial_cmp(&before) {
                Some(Ordering::Greater) => tally.better += 1,
                Some(Ordering::Less) => tally.worse += 1,
                Some(Ordering::Equal) | None => {}
            }
        }
        tally
    }

    pub fn is_clearly_worse(&self) -> bool {
        sign_test(self.worse, self.better) <= SIGNIFICANCE_LEVEL
    }
}

/// Two versions, compared case by case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub before: Report,
    pub after: Report,
    /// Cases are compared by whether they passed, and then by their attempts.
    pub overall: Tally,
    /// The chance of so many better cases, if the two versions were equally good.
    pub p_value: f64,
    pub passes: Tally,
    pub criteria: BTreeMap<String, Tally>,
}

impl Comparison {
    /// A case with no score in `before` is left out. A case with no score only in `after` counts as a failure.
    pub fn of(before: &[Option<Score>], after: &[Option<Score>]) -> Self {
        let failure = Score {
            attempts: 1,
            ..Score::default()
        };
        let (before, after): (Vec<_>, Vec<_>) = before
            .iter()
            .zip(after)
            .filter_map(|(old, new)| Some((old.as_ref()?, new.as_ref().unwrap_or(&failure))))
            .unzip();
        let pairs = || before.iter().zip(&after);
        let ids: BTreeSet<_> = before
            .iter()
            .flat_map(|score| score.criteria.keys())
            .collect();
        let tally_criterion = |id| {
            Tally::of(
                pairs().filter_map(|(old, new)| old.criteria.get(id).zip(new.criteria.get(id))),
            )
        };
        let mut criteria: BTreeMap<_, _> = ids
            .into_iter()
            .map(|id| (id.clone(), tally_criterion(id)))
            .collect();
        if before.iter().any(|score| score.solved.is_some()) {
            let solved = pairs().filter_map(|(old, new)| old.solved.zip(new.solved));
            criteria.insert(HIDDEN_TESTS.to_owned(), Tally::of(solved));
        }
        let overall = Tally::of(pairs().map(|(old, new)| (old.rank(), new.rank())));
        Self {
            overall,
            p_value: sign_test(overall.better, overall.worse),
            passes: Tally::of(pairs().map(|(old, new)| (old.is_right(), new.is_right()))),
            criteria,
            before: Report::of(&before),
            after: Report::of(&after),
        }
    }

    /// Describes what the second version does clearly worse, if anything.
    pub fn regression(&self) -> Option<String> {
        let mut criteria = self.criteria.iter();
        if let Some((id, _)) = criteria.find(|(_, tally)| tally.is_clearly_worse()) {
            return Some(format!("it is clearly worse on `{id}`"));
        }
        let is_worse = self.passes.is_clearly_worse() || self.overall.is_clearly_worse();
        is_worse.then(|| format!("it is clearly worse: {}", self.summary()))
    }

    /// Divides the second version's cost by the first's: in dollars, or in tokens if either has no price.
    pub fn cost_ratio(&self) -> f64 {
        let (before, after) = match (self.before.cost_usd, self.after.cost_usd) {
            (Some(before), Some(after)) => (before, after),
            _ => (self.before.tokens, self.after.tokens),
        };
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

    /// Returns each measure's name, and its value before and after.
    pub fn rows(&self, is_judge: bool) -> impl Iterator<Item = [String; 3]> {
        let both = self
            .before
            .rows(is_judge)
            .into_iter()
            .zip(self.after.rows(is_judge));
        both.map(|([name, before], [_, after])| [name, before, after])
    }
}
