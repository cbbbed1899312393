//! Learns, from an agent's finished loops, the chance that one more attempt sets a new best.
//!
//! The estimate is a table of counts by attempt number and plateau, which is the number of attempts since the best.
//! Each cell is shrunk towards its column, and each column towards a prior that is scaled by how the agent has
//! done overall.

use serde::{Deserialize, Serialize};

use super::weighing::{Weighing, attempts_since_best};
use super::{Error, Outcome, validate_error};

/// Later attempts and longer plateaus share the last row and column.
const TABLE_SIZE: usize = 12;
/// A coarser estimate counts as much as this many observed attempts.
const SHRINKAGE: f64 = 4.0;
/// A count loses half its weight over this many loops. A loop that passed at once teaches nothing, and is left out.
const HALF_LIFE_LOOPS: f64 = 100.0;
/// A few impossible tasks must not condemn a new agent, so the table is not used before this many loops.
const WARM_UP_LOOPS: u32 = 8;

/// Goes on while the chance of a new best is worth an attempt. With no [`History`] and default settings, it gives up
/// after eight attempts with no new best.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Settings")]
pub struct Adaptive {
    worth: f64,
    explore: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    worth: Option<f64>,
    explore: Option<f64>,
}

impl TryFrom<Settings> for Adaptive {
    type Error = Error;

    fn try_from(Settings { worth, explore }: Settings) -> Result<Self, Error> {
        let default = Self::default();
        Self::new(
            worth.unwrap_or(default.worth),
            explore.unwrap_or(default.explore),
        )
    }
}

impl Default for Adaptive {
    fn default() -> Self {
        Self {
            worth: 20.0,
            explore: 0.05,
        }
    }
}

impl Adaptive {
    /// `worth` is how many attempts a new best is worth: 20 by default. `explore` is the share of seeded loops that
    /// go on as if there were no history: 0.05 by default.
    pub fn new(worth: f64, explore: f64) -> Result<Self, Error> {
        if !(1.0..=1e6).contains(&worth) {
            Err(Error::BadSetting(
                "worth must be a number of attempts, from 1 to 1000000",
            ))
        } else if !(0.0..=1.0).contains(&explore) {
            Err(Error::BadSetting("explore must be a share, from 0 to 1"))
        } else {
            Ok(Self { worth, explore })
        }
    }

    pub(super) fn weigh(
        &self,
        errors: &[f64],
        attempts_left: usize,
        history: &History,
        seed: Option<u64>,
    ) -> Weighing {
        let plateau = attempts_since_best(errors);
        let chance = history.chance(errors.len(), plateau, attempts_left);
        let is_worth_it = |chance: f64| chance * self.worth >= 1.0;
        // A loop that was stopped cannot show that going on would have helped, so some must go on.
        let is_exploring = !is_worth_it(chance)
            && is_worth_it(prior_chance(plateau))
            && seed.is_some_and(|seed| fastrand::Rng::with_seed(seed).f64() < self.explore);
        let stop = (!is_worth_it(chance) && !is_exploring && attempts_left > 0)
            .then_some(Outcome::Stalled);
        Weighing {
            stop,
            chance: Some(chance),
            is_exploring,
        }
    }
}

/// Returns the chance of a new best that is assumed without a history. It is generous, and falls as the plateau grows.
fn prior_chance(plateau: usize) -> f64 {
    0.4 / (1 + plateau) as f64
}

/// What one agent's finished loops have shown. It is small and bounded, and can be kept with serde.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    loops: u32,
    /// The row is the number of attempts made less one, and the column is the plateau.
    table: [[Tally; TABLE_SIZE]; TABLE_SIZE],
}

/// How many further attempts were made from one position, and how many of them set a new best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    tries: f64,
    new_bests: f64,
}

impl Tally {
    /// Returns the observed rate with one success left out, because among many cells some always have one by luck.
    fn cautious_rate(self) -> f64 {
        (self.new_bests - 1.0).max(0.0) / (self.tries + SHRINKAGE)
    }

    fn shrunk_towards(self, coarser: f64) -> f64 {
        (self.new_bests + SHRINKAGE * coarser) / (self.tries + SHRINKAGE)
    }
}

impl History {
    /// Adds a finished loop, however it was stopped. Later loops weigh more. Attempts after one that met `target`
    /// would never have been made, and are left out.
    pub fn learn(&mut self, errors: &[f64], target: Option<f64>) -> Result<(), Error> {
        errors
            .iter()
            .chain(&target)
            .try_for_each(|value| validate_error(*value).map(drop))?;
        let failed_attempts = errors
            .iter()
            .take_while(|error| target.is_none_or(|target| **error > target))
            .count();
        if failed_attempts == 0 {
            return Ok(());
        }
        let decay = 0.5_f64.powf(1.0 / HALF_LIFE_LOOPS);
        for tally in self.table.as_flattened_mut() {
            *tally = Tally {
                tries: tally.tries * decay,
                new_bests: tally.new_bests * decay,
            };
        }
        self.loops = self.loops.saturating_add(1);
        let mut best = 0;
        for next in 1..errors.len().min(failed_attempts + 1) {
            let tally = &mut self.table[table_index(next - 1)][table_index(next - 1 - best)];
            tally.tries += 1.0;
            if errors[next] < errors[best] {
                best = next;
                tally.new_bests += 1.0;
            }
        }
        Ok(())
    }

    /// Estimates the chance of a new best for each attempt spent, over the best number of further attempts.
    /// Looking only one attempt ahead would stop an agent that always needs two.
    fn chance(&self, attempts: usize, plateau: usize, attempts_left: usize) -> f64 {
        if self.loops < WARM_UP_LOOPS {
            return prior_chance(plateau);
        }
        // Beyond the next attempt only what was seen counts, or a hopeful guess would justify any wait.
        let later = (1..attempts_left.min(TABLE_SIZE))
            .map(|step| self.tally(attempts + step, plateau + step).cautious_rate());
        let mut chance_still_stuck = 1.0;
        let mut expected_attempts = 0.0;
        let mut best_rate = 0.0_f64;
        for chance in [self.next_chance(attempts, plateau)]
            .into_iter()
            .chain(later)
        {
            expected_attempts += chance_still_stuck;
            chance_still_stuck *= 1.0 - chance;
            best_rate = best_rate.max((1.0 - chance_still_stuck) / expected_attempts);
        }
        best_rate
    }

    fn tally(&self, attempts: usize, plateau: usize) -> Tally {
        self.table[table_index(attempts - 1)][table_index(plateau)]
    }

    /// Estimates the chance that the very next attempt sets a new best.
    fn next_chance(&self, attempts: usize, plateau: usize) -> f64 {
        let columns: [Tally; TABLE_SIZE] = std::array::from_fn(|column| Tally {
            tries: self.table.iter().map(|row| row[column].tries).sum(),
            new_bests: self.table.iter().map(|row| row[column].new_bests).sum(),
        });
        let seen: f64 = columns.iter().map(|column| column.new_bests).sum();
        let expected: f64 = (0..TABLE_SIZE)
            .map(|plateau| columns[plateau].tries * prior_chance(plateau))
            .sum();
        let overall = (prior_chance(plateau) * (seen + 1.0) / (expected + 1.0)).min(0.9);
        let by_plateau = columns[table_index(plateau)].shrunk_towards(overall);
        self.tally(attempts, plateau).shrunk_towards(by_plateau)
    }
}

fn table_index(index: usize) -> usize {
    index.min(TABLE_SIZE - 1)
}
