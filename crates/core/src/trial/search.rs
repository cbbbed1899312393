//! One search for a better version: several candidates on one set of cases, and then the best of them once on another.
//!
//! Only that last trial can put a candidate forward, so trying more of them does not make a lucky one more likely.

use serde::{Deserialize, Serialize};

use super::score::SIGNIFICANCE_LEVEL;
use super::{Comparison, Score};
use crate::controller::{Controller, Decision, Patience, Policy};

/// The search ends after this many rounds in a row with no new best candidate.
const MAX_ROUNDS_WITHOUT_GAIN: u32 = 3;

/// The limits of a search, and what a candidate must satisfy.
pub struct Rules {
    /// The most candidates that are drafted.
    pub rounds: u32,
    /// The most that a candidate may cost, as a multiple of the incumbent's cost.
    pub max_cost_ratio: f64,
    /// Whether a candidate is rejected if any criterion loses more cases than it gains, even insignificantly.
    pub is_strict: bool,
}

/// The two parts into which the held-out cases are split.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Set {
    /// Every candidate runs on these cases, to choose the best.
    Choosing,
    /// Only the best candidate runs on these cases, to confirm its gain.
    Confirming,
}

impl Set {
    /// Returns this part of `unseen`. The larger part confirms, since that is where a true gain can be missed.
    pub fn of<T>(self, unseen: &[T]) -> &[T] {
        let (choosing, confirming) = unseen.split_at(unseen.len() * 3 / 10);
        match self {
            Self::Choosing => choosing,
            Self::Confirming => confirming,
        }
    }
}

/// A candidate that was rejected, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub diff: String,
    pub why: String,
}

/// Drafts candidates and scores them. It does all of the I/O of a search.
#[expect(
    async_fn_in_trait,
    reason = "no caller is generic over it and needs `Send`"
)]
pub trait Evaluator {
    type Candidate;

    /// Drafts a candidate that builds on `best`. The inner error is a draft that is rejected without being run.
    async fn draft(
        &self,
        best: Option<&Self::Candidate>,
        tried: &[Tried],
    ) -> anyhow::Result<Result<Self::Candidate, Tried>>;

    /// Scores `candidate`, or the incumbent for `None`. The scores are in the order of the cases.
    async fn run(
        &self,
        candidate: Option<&Self::Candidate>,
        set: Set,
    ) -> anyhow::Result<Vec<Option<Score>>>;

    fn diff(candidate: &Self::Candidate) -> String;
}

pub struct Climb<Candidate> {
    /// The confirmed candidate, and its result on the cases that confirmed it.
    pub winner: Option<(Candidate, Comparison)>,
    pub tried: Vec<Tried>,
}

pub async fn climb<B: Evaluator>(
    evaluator: &B,
    rules: &Rules,
) -> anyhow::Result<Climb<B::Candidate>> {
    let mut tried = Vec::new();
    let Some(best) = choose_best(evaluator, rules, &mut tried).await? else {
        return Ok(Climb {
            winner: None,
            tried,
        });
    };
    let incumbent_scores = evaluator.run(None, Set::Confirming).await?;
    let scores = evaluator.run(Some(&best), Set::Confirming).await?;
    let comparison = Comparison::of(&incumbent_scores, &scores);
    let why = match rules.objection(&comparison) {
        Some(objection) => objection,
        None if comparison.p_value > SIGNIFICANCE_LEVEL => {
            format!("its gain was not confirmed: {}", comparison.summary())
        }
        None => {
            let winner = Some((best, comparison));
            return Ok(Climb { winner, tried });
        }
    };
    let diff = B::diff(&best);
    tried.push(Tried { diff, why });
    Ok(Climb {
        winner: None,
        tried,
    })
}

/// Drafts and scores candidates until they stop improving. Those that are rejected are added to `tried`.
async fn choose_best<B: Evaluator>(
    evaluator: &B,
    rules: &Rules,
    tried: &mut Vec<Tried>,
) -> anyhow::Result<Option<B::Candidate>> {
    let policy = Policy::Patience(Patience::new(MAX_ROUNDS_WITHOUT_GAIN)?);
    // The controller counts the incumbent as the first attempt.
    let mut controller = Controller::new(policy).with_max_attempts(rules.rounds + 1)?;
    let incumbent_scores = evaluator.run(None, Set::Choosing).await?;
    let mut best = None;
    let mut best_loss = total_loss(&incumbent_scores);
    while controller.observe(best_loss)? == Decision::Continue {
        let candidate = match evaluator.draft(best.as_ref(), tried).await? {
            Ok(candidate) => candidate,
            Err(rejected) => {
                tried.push(rejected);
                continue;
            }
        };
        let scores = evaluator.run(Some(&candidate), Set::Choosing).await?;
        let comparison = Comparison::of(&incumbent_scores, &scores);
        let loss = total_loss(&scores);
        let why = match rules.objection(&comparison) {
            Some(objection) => objection,
            None if loss >= best_loss => {
                format!("it did not beat the best so far: {}", comparison.summary())
            }
            None => {
                best = Some(candidate);
                best_loss = loss;
                continue;
            }
        };
        let diff = B::diff(&candidate);
        tried.push(Tried { diff, why });
    }
    Ok(best)
}

/// Sums how far each case is from a pass at the first attempt. A case with no score counts as a failure.
fn total_loss(scores: &[Option<Score>]) -> f64 {
    scores
        .iter()
        .map(|score| 1.0 - score.as_ref().map_or(0.0, Score::rank))
        .sum()
}

impl Rules {
    /// Says why a candidate is rejected, whatever it gains.
    fn objection(&self, comparison: &Comparison) -> Option<String> {
        if let Some(regression) = comparison.regression() {
            return Some(regression);
        }
        let mut criteria = comparison.criteria.iter();
        if self.is_strict
            && let Some((id, _)) = criteria.find(|(_, tally)| tally.worse > tally.better)
        {
            return Some(format!("it is worse on `{id}`"));
        }
        let ratio = comparison.cost_ratio();
        let max_ratio = self.max_cost_ratio;
        (ratio > max_ratio)
            .then(|| format!("it costs {ratio:.2} times as much, and the bound is {max_ratio}"))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures_util::FutureExt;

    use super::*;

    const INCUMBENT: f64 = 0.6;

    /// 100 unseen cases, none easier than another, which is where pairing helps least.
    struct Simulation {
        random: RefCell<fastrand::Rng>,
        /// Every candidate's true pass rate, on each set.
        rates: [f64; 2],
        /// The share of grades that are wrong.
        noise: f64,
    }

    impl Evaluator for Simulation {
        type Candidate = ();

        async fn draft(&self, _: Option<&()>, _: &[Tried]) -> anyhow::Result<Result<(), Tried>> {
            Ok(Ok(()))
        }

        async fn run(
            &self,
            candidate: Option<&()>,
            set: Set,
        ) -> anyhow::Result<Vec<Option<Score>>> {
            let rate = match candidate {
                Some(()) => self.rates[set as usize],
                None => INCUMBENT,
            };
            let mut random = self.random.borrow_mut();
            let score = |_| {
                let passed = (random.f64() < rate) != (random.f64() < self.noise);
                Some(Score {
                    passed,
                    attempts: 1,
                    criteria: [("all".to_owned(), passed)].into(),
                    ..Score::default()
                })
            };
            Ok(set.of(&[(); 100]).iter().map(score).collect())
        }

        fn diff((): &()) -> String {
            String::new()
        }
    }

    /// Counts how many of 1,000 whole searches end with a winner.
    fn count_winners(rates: [f64; 2], noise: f64, rounds: u32) -> usize {
        let simulation = Simulation {
            random: fastrand::Rng::with_seed(1).into(),
            rates,
            noise,
        };
        let rules = Rules {
            rounds,
            max_cost_ratio: 1.5,
            is_strict: false,
        };
        let wins = (0..1_000)
            .filter(|_| {
                climb(&simulation, &rules)
                    .now_or_never()
                    .unwrap()
                    .unwrap()
                    .winner
                    .is_some()
            })
            .count();
        println!("{rates:?}, noise {noise}, {rounds} rounds: {wins}");
        wins
    }

    #[test]
    fn a_candidate_that_is_no_better_rarely_wins_however_many_are_tried() {
        assert!(count_winners([INCUMBENT; 2], 0.05, 4) <= 50);
        assert!(count_winners([INCUMBENT; 2], 0.05, 20) <= 50);
    }

    #[test]
    fn a_truly_better_candidate_usually_wins() {
        assert!(count_winners([0.85; 2], 0.05, 4) >= 800);
        assert!(count_winners([0.85; 2], 0.1, 4) >= 700);
    }

    #[test]
    fn a_harmful_or_overfitted_candidate_does_not_win() {
        assert_eq!(count_winners([0.35; 2], 0.05, 4), 0);
        assert!(count_winners([1.0, INCUMBENT], 0.05, 4) <= 50);
    }
}
