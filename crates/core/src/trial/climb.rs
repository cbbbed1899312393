//! One search for a better version: several candidates on one set of cases, and then the best of them once on another.
//!
//! Only that last trial can put a candidate forward, so trying more of them does not make a lucky one more likely.

use serde::{Deserialize, Serialize};

use super::score::CLEAR;
use super::{Comparison, Score};
use crate::controller::{Controller, Decision, Patience, Policy};

/// Rounds in a row with no new best.
const PATIENCE: u32 = 3;

pub struct Rules {
    pub rounds: u32,
    pub max_cost_ratio: f64,
    /// No criterion may lose more cases than it gains, whether clearly or not.
    pub is_strict: bool,
}

/// The two parts of the unseen cases.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Set {
    Choosing,
    Confirming,
}

impl Set {
    /// The larger part confirms, since that is where a true gain can be missed.
    pub fn of<T>(self, unseen: &[T]) -> &[T] {
        let (choosing, confirming) = unseen.split_at(unseen.len() * 3 / 10);
        if self == Self::Choosing {
            choosing
        } else {
            confirming
        }
    }
}

/// A candidate that did not go forward.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub diff: String,
    pub why: String,
}

#[expect(
    async_fn_in_trait,
    reason = "no caller is generic over it and needs `Send`"
)]
pub trait Bench {
    type Candidate;

    /// One that builds on `best`, or else what was written and why it is refused unrun.
    async fn draft(
        &self,
        best: Option<&Self::Candidate>,
        tried: &[Tried],
    ) -> anyhow::Result<Result<Self::Candidate, Tried>>;

    /// The scores of `candidate`, or of the incumbent, in the order of the set's cases.
    async fn run(
        &self,
        candidate: Option<&Self::Candidate>,
        set: Set,
    ) -> anyhow::Result<Vec<Option<Score>>>;

    fn diff(candidate: &Self::Candidate) -> String;
}

pub struct Climb<Candidate> {
    pub winner: Option<(Candidate, Comparison)>,
    pub tried: Vec<Tried>,
}

fn shortfall(scores: &[Option<Score>]) -> f64 {
    scores
        .iter()
        .map(|score| 1.0 - score.as_ref().map_or(0.0, Score::merit))
        .sum()
}

impl Rules {
    fn objection(&self, trial: &Comparison) -> Option<String> {
        let loses = trial
            .criteria
            .iter()
            .find(|(_, tally)| self.is_strict && tally.worse > tally.better);
        let (ratio, most) = (trial.cost_ratio(), self.max_cost_ratio);
        trial
            .harm()
            .or(loses.map(|(id, _)| format!("it is worse on `{id}`")))
            .or((ratio > most)
                .then(|| format!("it costs {ratio:.2} times as much, and the bound is {most}")))
    }
}

pub async fn climb<B: Bench>(bench: &B, rules: &Rules) -> anyhow::Result<Climb<B::Candidate>> {
    let mut controller = Controller::new(Policy::Patience(Patience::new(PATIENCE)?))
        .with_max_attempts(rules.rounds + 1)?;
    let incumbent = bench.run(None, Set::Choosing).await?;
    let (mut best, mut least, mut tried) = (None, shortfall(&incumbent), Vec::new());
    while controller.observe(least)? == Decision::Continue {
        let candidate = match bench.draft(best.as_ref(), &tried).await? {
            Ok(candidate) => candidate,
            Err(refused) => {
                tried.push(refused);
                continue;
            }
        };
        let scores = bench.run(Some(&candidate), Set::Choosing).await?;
        let (trial, its) = (Comparison::of(&incumbent, &scores), shortfall(&scores));
        match rules
            .objection(&trial)
            .or((its >= least).then(|| format!("it beat nothing: {}", trial.summary())))
        {
            Some(why) => tried.push(Tried {
                diff: B::diff(&candidate),
                why,
            }),
            None => (best, least) = (Some(candidate), its),
        }
    }
    let Some(best) = best else {
        return Ok(Climb {
            winner: None,
            tried,
        });
    };
    let trial = Comparison::of(
        &bench.run(None, Set::Confirming).await?,
        &bench.run(Some(&best), Set::Confirming).await?,
    );
    let is_unproven = trial.p_value > CLEAR;
    match rules
        .objection(&trial)
        .or(is_unproven.then(|| format!("its gain was not confirmed: {}", trial.summary())))
    {
        Some(why) => tried.push(Tried {
            diff: B::diff(&best),
            why,
        }),
        None => {
            return Ok(Climb {
                winner: Some((best, trial)),
                tried,
            });
        }
    }
    Ok(Climb {
        winner: None,
        tried,
    })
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

    impl Bench for Simulation {
        type Candidate = ();

        async fn draft(&self, _: Option<&()>, _: &[Tried]) -> anyhow::Result<Result<(), Tried>> {
            Ok(Ok(()))
        }

        async fn run(
            &self,
            candidate: Option<&()>,
            set: Set,
        ) -> anyhow::Result<Vec<Option<Score>>> {
            let (rate, random) = (
                candidate.map_or(INCUMBENT, |()| self.rates[set as usize]),
                &mut self.random.borrow_mut(),
            );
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

    /// Of 1,000 whole searches.
    fn put_forward(rates: [f64; 2], noise: f64, rounds: u32) -> usize {
        let (bench, rules) = (
            Simulation {
                random: fastrand::Rng::with_seed(1).into(),
                rates,
                noise,
            },
            Rules {
                rounds,
                max_cost_ratio: 1.5,
                is_strict: false,
            },
        );
        let wins = (0..1_000)
            .filter(|_| {
                climb(&bench, &rules)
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
    fn a_candidate_that_is_no_better_rarely_goes_forward_however_many_are_tried() {
        assert!(put_forward([INCUMBENT; 2], 0.05, 4) <= 50);
        assert!(put_forward([INCUMBENT; 2], 0.05, 20) <= 50);
    }

    #[test]
    fn a_true_gain_usually_does() {
        assert!(put_forward([0.85; 2], 0.05, 4) >= 800);
        assert!(put_forward([0.85; 2], 0.1, 4) >= 700);
    }

    #[test]
    fn a_harmful_one_does_not_nor_one_that_fits_only_the_cases_that_chose_it() {
        assert_eq!(put_forward([0.35; 2], 0.05, 4), 0);
        assert!(put_forward([1.0, INCUMBENT], 0.05, 4) <= 50);
    }
}
