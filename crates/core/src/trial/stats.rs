//! Exact tests, since the samples are small, and 95% intervals.

use serde::{Deserialize, Serialize};

const Z: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// With Wilson's interval.
    pub fn rate(hits: usize, all: usize) -> Self {
        if all == 0 {
            return Self {
                value: 0.0,
                low: 0.0,
                high: 1.0,
            };
        }
        let (n, value) = (all as f64, hits as f64 / all as f64);
        let (centre, scale) = (value + Z * Z / (2.0 * n), 1.0 + Z * Z / n);
        let reach = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
        Self {
            value,
            low: ((centre - reach) / scale).max(0.0),
            high: ((centre + reach) / scale).min(1.0),
        }
    }

    /// Of amounts, which are never below zero.
    pub fn mean(amounts: &[f64]) -> Self {
        let n = amounts.len().max(1) as f64;
        let value = amounts.iter().sum::<f64>() / n;
        let variance = amounts
            .iter()
            .map(|amount| (amount - value).powi(2))
            .sum::<f64>()
            / (n - 1.0).max(1.0);
        let reach = Z * (variance / n).sqrt();
        Self {
            value,
            low: (value - reach).max(0.0),
            high: value + reach,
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

/// The chance of at least this many `wins`, if each pair that differs were a fair toss.
pub fn sign_test(wins: usize, losses: usize) -> f64 {
    let n = wins + losses;
    (wins..=n)
        .map(|k| (ln_choose(n, k) - n as f64 * std::f64::consts::LN_2).exp())
        .sum::<f64>()
        .min(1.0)
}

/// Fisher's: the chance of so few passes `after`, if the rate were as `before`. Each is its passes and its runs.
pub fn fall_test(before: (usize, usize), after: (usize, usize)) -> f64 {
    let (passes, runs) = (before.0 + after.0, before.1 + after.1);
    let chance = |k| {
        (ln_choose(after.1, k) + ln_choose(before.1, passes - k) - ln_choose(runs, passes)).exp()
    };
    (passes.saturating_sub(before.1)..=after.0)
        .map(chance)
        .sum::<f64>()
        .min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_give_the_textbook_values() {
        let close = |found: f64, expected: f64| {
            assert!((found - expected).abs() < 1e-4, "{found} is not {expected}")
        };
        close(sign_test(9, 1), 11.0 / 1024.0);
        close(sign_test(0, 0), 1.0);
        close(fall_test((3, 4), (1, 4)), 17.0 / 70.0);
        let Estimate { low, high, .. } = Estimate::rate(8, 10);
        close(low, 0.4902);
        close(high, 0.9433);
    }
}
