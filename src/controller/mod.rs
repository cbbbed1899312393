//! Decides, from each attempt's error, whether another attempt is worth making. Lower is better, and 0 passes.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    /// Stop at a pass or at the cap.
    #[default]
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Controller {
    pub policy: Policy,
    pub max_attempts: NonZeroU32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Continue,
    Passed,
    OutOfAttempts,
}

impl Controller {
    pub fn decide(&self, errors: &[f64]) -> Decision {
        if errors.last() == Some(&0.0) {
            return Decision::Passed;
        }
        if errors.len() >= self.max_attempts.get() as usize {
            return Decision::OutOfAttempts;
        }
        match self.policy {
            Policy::Fixed => Decision::Continue,
        }
    }
}

/// The attempt to ship: the lowest error, and the earliest on a tie.
pub fn best_index(errors: &[f64]) -> Option<usize> {
    (0..errors.len()).min_by(|&a, &b| errors[a].total_cmp(&errors[b]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_stops_at_a_pass_or_the_cap() {
        let fixed = Controller { policy: Policy::Fixed, max_attempts: NonZeroU32::new(3).unwrap() };
        assert_eq!(fixed.decide(&[1.0, 5.0]), Decision::Continue);
        assert_eq!(fixed.decide(&[1.0, 5.0, 0.0]), Decision::Passed);
        assert_eq!(fixed.decide(&[1.0, 5.0, 1.0]), Decision::OutOfAttempts);
    }

    #[test]
    fn the_earliest_of_the_best_is_shipped() {
        assert_eq!(best_index(&[2.0, 1.0, 1.0, 3.0]), Some(1));
        assert_eq!(best_index(&[]), None);
    }
}
