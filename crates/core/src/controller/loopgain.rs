//! The rules of LoopGain 0.6.5, written from a description of its behaviour.

use std::f64::consts::{FRAC_2_PI, SQRT_2};
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::weighing::attempts_since_best;
use super::{Outcome, State};

/// This stands in for an error of zero in a ratio or a logarithm.
const MIN_ERROR: f64 = 1e-12;

/// Labels the trend of the errors, as LoopGain 0.6.5 does and with its defaults. It suits large, smooth errors.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LoopGain {
    /// This many [`State::Stalling`] in a row stop the loop.
    pub stall_terminate_count: NonZeroU32,
    /// A best that is this many attempts old no longer counts as progress.
    pub stall_patience: u32,
    /// The cap against which savings are counted. It decides nothing.
    pub assumed_fixed_cap: u32,
    /// The latest error over the first, at or below which progress is fast.
    pub fast_ratio: f64,
    /// The same ratio, at or below which a falling trend needs no significance.
    pub converging_ratio: f64,
    /// The p-value below which a trend is significant.
    pub significance: f64,
    /// How far above 1 the ratio must be for divergence.
    pub growth: f64,
    /// The spread about the trend, in powers of ten, from which a flat loop oscillates.
    pub spread: f64,
    /// The slope, in powers of ten an attempt, below which a loop is flat.
    pub flat_slope: f64,
}

impl Default for LoopGain {
    fn default() -> Self {
        Self {
            stall_terminate_count: const { NonZeroU32::new(2).unwrap() },
            stall_patience: 3,
            assumed_fixed_cap: 10,
            fast_ratio: 0.1,
            converging_ratio: 0.5,
            significance: 0.05,
            growth: 0.1,
            spread: 0.3,
            flat_slope: 0.05,
        }
    }
}

impl LoopGain {
    pub(super) fn stop(&self, errors: &[f64]) -> Option<Outcome> {
        let labels = (1..=errors.len())
            .rev()
            .map(|length| self.label(&errors[..length]));
        let max_stalls = self.stall_terminate_count.get() as usize;
        let stalls = labels
            .take(max_stalls)
            .take_while(|label| *label == State::Stalling)
            .count();
        match self.label(errors) {
            State::Diverging => Some(Outcome::Diverged),
            State::Oscillating => Some(Outcome::Oscillating),
            _ => (stalls == max_stalls).then_some(Outcome::Stalled),
        }
    }

    pub(super) fn label(&self, errors: &[f64]) -> State {
        let [first, between @ .., last] = errors else {
            return State::FastConverge;
        };
        let ratio = last / first.max(MIN_ERROR);
        let is_fast = ratio <= self.fast_ratio;
        let has_grown = ratio > 1.0 + self.growth;
        if between.is_empty() {
            // Two errors are too few for a trend.
            return if is_fast {
                State::FastConverge
            } else if ratio < 1.0 {
                State::Converging
            } else if has_grown {
                State::Diverging
            } else {
                State::Stalling
            };
        }
        let Trend {
            slope,
            spread,
            p_value,
        } = Trend::fit(errors);
        let is_best_recent = attempts_since_best(errors) < self.stall_patience as usize;
        let is_significant = p_value < self.significance;
        if is_best_recent && is_fast {
            State::FastConverge
        } else if is_best_recent
            && slope < 0.0
            && (is_significant || ratio <= self.converging_ratio)
        {
            State::Converging
        } else if slope > 0.0 && is_significant && has_grown {
            State::Diverging
        } else if slope.abs() < self.flat_slope && spread >= self.spread {
            State::Oscillating
        } else {
            State::Stalling
        }
    }
}

/// The least-squares line through the errors' logarithms.
struct Trend {
    slope: f64,
    spread: f64,
    p_value: f64,
}

impl Trend {
    /// Fits the line to three errors or more.
    fn fit(errors: &[f64]) -> Self {
        let logs: Vec<f64> = errors
            .iter()
            .map(|error| error.max(MIN_ERROR).log10())
            .collect();
        let n = logs.len() as f64;
        let mean_x = (n - 1.0) / 2.0;
        let mean_y = logs.iter().sum::<f64>() / n;
        let centred = || {
            logs.iter()
                .enumerate()
                .map(|(x, y)| (x as f64 - mean_x, y - mean_y))
        };
        let sxx: f64 = centred().map(|(x, _)| x * x).sum();
        let slope = centred().map(|(x, y)| x * y).sum::<f64>() / sxx;
        let squared_residuals: f64 = centred().map(|(x, y)| (y - slope * x).powi(2)).sum();
        let p_value = if squared_residuals == 0.0 {
            f64::from(slope == 0.0)
        } else {
            two_sided_p(
                slope.abs() / (squared_residuals / (n - 2.0) / sxx).sqrt(),
                logs.len() - 2,
            )
        };
        Self {
            slope,
            spread: (squared_residuals / n).sqrt(),
            p_value,
        }
    }
}

/// From three degrees of freedom this only approximates Student's t. The exact value would give verdicts that differ
/// from LoopGain's.
fn two_sided_p(t: f64, degrees: usize) -> f64 {
    let d = degrees as f64;
    match degrees {
        1 => 1.0 - FRAC_2_PI * t.atan(),
        2 => 1.0 - t / (2.0 + t * t).sqrt(),
        _ => libm::erfc(t * (1.0 - 1.0 / (4.0 * d)) / (1.0 + t * t / (2.0 * d)).sqrt() / SQRT_2),
    }
}
