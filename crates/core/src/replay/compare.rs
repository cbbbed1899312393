//! Scores every policy on the same cases.

use serde::Serialize;

use super::{Case, Histories, LoopStatus, play};
use crate::controller::{Error, LoopGain, Outcome, Patience, Policy};
use crate::id::digest;

/// Cross-validation splits the cases into this many parts.
const FOLDS: usize = 5;

/// One policy's totals over all the cases.
#[derive(Default, Serialize)]
pub struct Score {
    pub policy: &'static str,
    pub cases: usize,
    pub attempts: usize,
    pub cost: f64,
    /// The cost of every recorded attempt up to the cap, whether or not an earlier one passed.
    pub full_cost: f64,
    pub solved: usize,
    /// The cases that stopped although a later attempt would have been better.
    pub false_stops: usize,
}

/// Scores each policy on `cases`.
///
/// `tuned` replaces the default settings of its policy. With no `given` history, `adaptive` is cross-validated.
pub fn compare(
    cases: &[Case],
    tuned: Policy,
    given: Option<&Histories>,
) -> Result<Vec<Score>, Error> {
    let folds: Vec<usize> = cases
        .iter()
        .enumerate()
        .map(|(index, case)| fold_of(index, case))
        .collect();
    let cases_outside = |fold| {
        cases
            .iter()
            .zip(&folds)
            .filter(move |(_, case_fold)| **case_fold != fold)
            .map(|(case, _)| case)
    };
    let learnt = (0..FOLDS)
        .map(|fold| Histories::of(cases_outside(fold)))
        .collect::<Result<Vec<_>, _>>()?;
    let no_history = Histories::default();

    let score = |name, default: Policy, cap: Option<u32>, has_history: bool| {
        let is_tuned = std::mem::discriminant(&default) == std::mem::discriminant(&tuned);
        let mut score = Score {
            policy: name,
            ..Score::default()
        };
        for (case, fold) in cases.iter().zip(&folds) {
            let histories = if has_history {
                given.unwrap_or(&learnt[*fold])
            } else {
                &no_history
            };
            score.add(case, if is_tuned { tuned } else { default }, cap, histories)?;
        }
        Ok(score)
    };
    [
        score("adaptive", Policy::default(), None, true),
        score("adaptive, no history", Policy::default(), None, false),
        score(
            "loopgain",
            Policy::LoopGain(LoopGain::default()),
            None,
            false,
        ),
        score(
            "patience",
            Policy::Patience(Patience::default()),
            None,
            false,
        ),
        score("fixed", Policy::Fixed, None, false),
        score("fixed, cap 3", Policy::Fixed, Some(3), false),
    ]
    .into_iter()
    .collect()
}

/// Assigns a case to a fold. Cases of one task always share a fold.
fn fold_of(index: usize, case: &Case) -> usize {
    if case.task.is_null() {
        return index % FOLDS;
    }
    digest(&[&case.task.to_string()])
        .bytes()
        .map(usize::from)
        .sum::<usize>()
        % FOLDS
}

impl Score {
    fn add(
        &mut self,
        case: &Case,
        policy: Policy,
        cap: Option<u32>,
        histories: &Histories,
    ) -> Result<(), Error> {
        let capped = Case {
            max_iterations: cap.into_iter().chain(case.max_iterations).min(),
            ..case.clone()
        };
        let replay = play(&capped, policy, histories)?;
        let allowed = case
            .max_iterations
            .map_or(usize::MAX, |cap| cap as usize)
            .min(case.errors.len());
        let is_solved = replay.outcome == LoopStatus::Stopped(Outcome::Converged);
        let could_improve = case.errors[..allowed]
            .iter()
            .any(|error| Some(*error) < replay.best_error);
        self.cases += 1;
        self.attempts += replay.iterations_used;
        self.cost += case.cost_of_first(replay.iterations_used);
        self.full_cost += case.cost_of_first(allowed);
        self.solved += usize::from(is_solved);
        self.false_stops += usize::from(!is_solved && could_improve);
        Ok(())
    }
}
