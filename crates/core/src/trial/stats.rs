//! Significance tests and 95% confidence intervals. The tests are exact, because the samples are small.

use serde::{Deserialize, Serialize};

/// The normal quantile for a two-sided 95% interval.
const Z: f64 = 1.96;

/// A value with its 95% confidence interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// Estimates a proportion, with Wilson's interval.
    pub fn rate(hits: usize, total: usize) -> Self {
        if total == 0 {
            return Self {
                value: 0.0,
                low: 0.0,
                high: 1.0,
            };
        }
        let n = total as f64;
        let value = hits as f64 / n;
        let centre = value + Z * Z / (2.0 * n);
        let scale = 1.0 + Z * Z / n;
        let margin = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
        Self {
            value,
            low: ((centre - margin) / scale).max(0.0),
            high: ((centre + margin) / scale).min(1.0),
        }
    }

    /// Estimates the mean of amounts that are never negative.
    pub fn mean(amounts: &[f64]) -> Self {
        let n = amounts.len().max(1) as f64;
        let value = amounts.iter().sum::<f64>() / n;
        let variance = amounts
            .iter()
            .map(|amount| (amount - value).powi(2))
            .sum::<f64>()
            / (n - 1.0).max(1.0);
        let margin = Z * (variance / n).sqrt();
        Self {
            value,
            low: (value - margin).max(0.0),
            high: value + margin,
        }
    }

    pub fn in_percent(&self) -> String {
        format!(
            "{:.0}% ({:.0} to {:.0})",
            self.value * 100.0,
            self.low * 100.0,
            self.high * 100.0
        )
    }

    pub fn to_places(self, places: usize) -> String {
        format!(
            "{:.places$} ({:.places$} to {:.places$})",
            self.value, self.low, self.high
        )
    }
}

fn ln_choose(n: usize, k: usize) -> f64 {
    let ln_factorial = |n: usize| libm::lgamma(n as f64 + 1.0);
    ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k)
}

/// Returns the chance of at least this many `wins`, if each pair that differs were a fair coin toss.
pub fn sign_test(wins: usize, losses: usize) -> f64 {
    let n = wins + losses;
    (wins..=n)
        .map(|k| (ln_choose(n, k) - n as f64 * std::f64::consts::LN_2).exp())
        .sum::<f64>()
        .min(1.0)
}

/// Fisher's exact test: returns the chance of so few passes `after`, if the pass rate were the same as `before`.
///
/// Each argument is a number of passes and a number of runs.
pub fn drop_test(before: (usize, usize), after: (usize, usize)) -> f64 {
    let (passes_before, runs_before) = before;
    let (passes_after, runs_after) = after;
    let passes = passes_before + passes_after;
    let runs = runs_before + runs_after;
    let chance = |k| {
        (ln_choose(runs_after, k) + ln_choose(runs_before, passes - k) - ln_choose(runs, passes))
            .exp()
    };
    (passes.saturating_sub(runs_before)..=passes_after)
        .map(chance)
        .sum::<f64>()
        .min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_intervals_match_textbook_values() {
        let close = |found: f64, expected: f64| {
            assert!((found - expected).abs() < 1e-4, "{found} is not {expected}")
        };
        close(sign_test(9, 1), 11.0 / 1024.0);
        close(sign_test(0, 0), 1.0);
        close(drop_test((3, 4), (1, 4)), 17.0 / 70.0);
        let Estimate { low, high, .. } = Estimate::rate(8, 10);
        close(low, 0.4902);
        close(high, 0.9433);
    }
}
