//! Decides, from each attempt's error, whether another attempt is worth making. Lower is better.
//!
//! It does no I/O and reads no clock, so it can steer any loop. It detects convergence, not correctness: the errors
//! mean only what your checks make them mean.
//!
//! ```
//! # use ratchetd_core as ratchetd;
//! use ratchetd::controller::{Controller, Decision, Outcome, Patience, Policy};
//!
//! let mut controller = Controller::new(Policy::Patience(Patience::new(2)?)).with_max_attempts(10)?;
//! for failing_tests in [4.0, 1.0, 3.0, 1.0, 0.0] {
//!     if controller.observe(failing_tests)? != Decision::Continue {
//!         break;
//!     }
//! }
//! assert_eq!(controller.decision(), Decision::Stop(Outcome::Stalled));
//! assert_eq!(controller.best_index(), Some(1));
//! assert_eq!(controller.reason().unwrap(), "stopped after 4 attempts: 4, 1, 3, 1, no longer improving");
//! # Ok::<(), ratchetd::controller::Error>(())
//! ```

mod adaptive;
mod loopgain;
mod policy;

pub use adaptive::{Adaptive, History};
pub use loopgain::LoopGain;
pub use policy::{Patience, Policy};
use serde::{Deserialize, Serialize};

use crate::text::count;

/// Steers one loop. By default it aims for an error of 0, and allows 50 attempts.
#[derive(Clone, Debug)]
pub struct Controller {
    policy: Policy,
    max_attempts: Option<u32>,
    target: Option<f64>,
    history: History,
    seed: Option<u64>,
    errors: Vec<f64>,
    states: Vec<State>,
    decision: Decision,
}

/// What to do after an attempt.
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Make another attempt.
    Continue,
    /// Ship the attempt at [`Controller::best_index`].
    Stop(Outcome),
}

/// Why a loop stopped.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The error met its target.
    Converged,
    /// It is no longer falling.
    Stalled,
    /// It is rising.
    Diverged,
    /// It swings, with no trend.
    Oscillating,
    /// The last attempt was used.
    MaxIterations,
}

/// How a loop looked after one attempt. Policies other than [`LoopGain`] call a new best `Converging`, and anything
/// else `Stalling`.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    /// The error is a small part of the first.
    FastConverge,
    /// It is falling.
    Converging,
    /// It is not.
    Stalling,
    /// It swings, with no trend.
    Oscillating,
    /// It is rising.
    Diverging,
    /// It met its target.
    TargetMet,
    /// The last attempt was used.
    MaxIterations,
}

/// A call that is refused changes nothing.
#[non_exhaustive]
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An error or a target was negative, infinite or not a number.
    #[error("{0} is no measure of error; give a finite number, 0 or above")]
    BadValue(f64),
    /// A setting is out of its range. This says which.
    #[error("{0}")]
    BadSetting(&'static str),
    /// An attempt was reported after the decision to stop.
    #[error("the loop has stopped; start another controller for more attempts")]
    Stopped,
}

impl Controller {
    /// A loop with no attempt yet.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            max_attempts: Some(50),
            target: Some(0.0),
            history: History::default(),
            seed: None,
            errors: Vec::new(),
            states: Vec::new(),
            decision: Decision::Continue,
        }
    }

    /// `None` is no cap.
    pub fn with_max_attempts(self, most: impl Into<Option<u32>>) -> Result<Self, Error> {
        match most.into() {
            Some(0) => Err(Error::BadSetting("the cap on attempts must be 1 or more")),
            max_attempts => Ok(Self {
                max_attempts,
                ..self
            }),
        }
    }

    /// An error at or below `target` stops the loop. `None` is no target.
    pub fn with_target(self, target: impl Into<Option<f64>>) -> Result<Self, Error> {
        Ok(Self {
            target: target.into().map(measure).transpose()?,
            ..self
        })
    }

    /// What [`Adaptive`] knows of this agent's earlier loops.
    pub fn with_history(self, history: History) -> Self {
        Self { history, ..self }
    }

    /// Draws whether this loop is among those that [`Adaptive`] lets go on. With no seed, it is not.
    pub fn with_seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }

    /// Takes the next attempt's error.
    pub fn observe(&mut self, error: f64) -> Result<Decision, Error> {
        if self.decision != Decision::Continue {
            return Err(Error::Stopped);
        }
        self.errors.push(measure(error)?);
        let left = self.max_attempts.map_or(usize::MAX, |most| {
            (most as usize).saturating_sub(self.errors.len())
        });
        let (state, stop) = if self.target.is_some_and(|target| error <= target) {
            (State::TargetMet, Some(Outcome::Converged))
        } else {
            match self
                .policy
                .weigh(&self.errors, left, &self.history, self.seed)
                .stop
            {
                None if left == 0 => (State::MaxIterations, Some(Outcome::MaxIterations)),
                stop => (self.policy.state(&self.errors), stop),
            }
        };
        self.states.push(state);
        self.decision = stop.map_or(Decision::Continue, Decision::Stop);
        Ok(self.decision)
    }

    /// The latest. It is `Continue` before the first attempt.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// One for each attempt.
    pub fn errors(&self) -> &[f64] {
        &self.errors
    }

    /// One for each attempt.
    pub fn states(&self) -> &[State] {
        &self.states
    }

    /// The attempt to ship: the lowest error, and the earliest on a tie.
    pub fn best_index(&self) -> Option<usize> {
        best_index(&self.errors)
    }

    /// Why the loop stopped, for a person to read.
    pub fn reason(&self) -> Option<String> {
        match self.decision {
            Decision::Continue => None,
            Decision::Stop(outcome) => Some(outcome.explain(&self.errors, None)),
        }
    }
}

/// What a policy makes of attempts that have not met their target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Weighing {
    pub stop: Option<Outcome>,
    /// Of a new best, for each further attempt.
    pub chance: Option<f64>,
    /// It goes on only to learn whether stopping would have been right.
    pub is_exploring: bool,
}

impl Outcome {
    /// `unit` says what the errors count.
    pub(crate) fn explain(self, errors: &[f64], unit: Option<&str>) -> String {
        // Sums of weights such as 0.1 would show their rounding.
        self.explain_with(
            errors,
            errors
                .iter()
                .map(|error| (*error as f32).to_string())
                .collect(),
            unit,
        )
    }

    #[doc(hidden)]
    pub fn explain_with(
        self,
        errors: &[f64],
        mut shown: Vec<String>,
        unit: Option<&str>,
    ) -> String {
        const MOST_SHOWN: usize = 12;
        if shown.len() > MOST_SHOWN {
            shown.splice(..shown.len() - MOST_SHOWN, ["…".to_owned()]);
        }
        let numbers = shown.join(", ");
        let why = match self {
            Self::Converged => "target met",
            Self::Stalled if since_best(errors) == 0 => "unlikely to improve further",
            Self::Stalled => "no longer improving",
            Self::Diverged => "getting worse",
            Self::Oscillating => "going back and forth",
            Self::MaxIterations => "no attempts left",
        };
        let unit = unit.map(|unit| format!(" {unit}")).unwrap_or_default();
        let unit = if numbers == "1" {
            unit.replace("failures", "failure").replace("links", "link")
        } else {
            unit
        };
        format!(
            "stopped after {}: {numbers}{unit}, {why}",
            count(errors.len(), "attempt")
        )
    }
}

fn measure(value: f64) -> Result<f64, Error> {
    // `abs` turns -0 into 0, which would otherwise sort below it.
    if value.is_finite() && value >= 0.0 {
        Ok(value.abs())
    } else {
        Err(Error::BadValue(value))
    }
}

#[doc(hidden)]
pub fn best_index(errors: &[f64]) -> Option<usize> {
    (0..errors.len()).min_by(|&a, &b| errors[a].total_cmp(&errors[b]))
}

/// How many attempts have followed the best one.
fn since_best(errors: &[f64]) -> usize {
    best_index(errors).map_or(0, |best| errors.len() - 1 - best)
}

#[cfg(test)]
mod tests;
