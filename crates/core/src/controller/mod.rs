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
pub(crate) mod weighing;

pub use adaptive::{Adaptive, History};
pub use loopgain::LoopGain;
pub use policy::{Patience, Policy};
use serde::{Deserialize, Serialize};
use weighing::attempts_since_best;
pub(crate) use weighing::{Weighing, best_index};

use crate::text::count;

/// A reason for stopping shows only this many of the latest errors.
const MAX_ERRORS_SHOWN: usize = 12;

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
    /// The error is no longer falling.
    Stalled,
    /// The error is rising.
    Diverged,
    /// The error swings, with no trend.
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
    /// The error is a small fraction of the first attempt's.
    FastConverge,
    /// The error is falling.
    Converging,
    /// The error is not falling.
    Stalling,
    /// The error swings, with no trend.
    Oscillating,
    /// The error is rising.
    Diverging,
    /// The error met its target.
    TargetMet,
    /// The last attempt was used.
    MaxIterations,
}

/// Why a call was refused. A refused call changes nothing.
#[non_exhaustive]
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An error or a target was negative, infinite or not a number.
    #[error("{0} is no measure of error; give a finite number, 0 or above")]
    BadValue(f64),
    /// A setting is out of its range. The text says which.
    #[error("{0}")]
    BadSetting(&'static str),
    /// An attempt was reported after the decision to stop.
    #[error("the loop has stopped; start another controller for more attempts")]
    Stopped,
}

impl Controller {
    /// Starts a loop that has made no attempt yet.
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

    /// Sets the cap on attempts, which must be 1 or more. `None` removes the cap.
    pub fn with_max_attempts(self, cap: impl Into<Option<u32>>) -> Result<Self, Error> {
        match cap.into() {
            Some(0) => Err(Error::BadSetting("the cap on attempts must be 1 or more")),
            max_attempts => Ok(Self {
                max_attempts,
                ..self
            }),
        }
    }

    /// Sets the error at or below which the loop stops. `None` removes the target.
    pub fn with_target(self, target: impl Into<Option<f64>>) -> Result<Self, Error> {
        Ok(Self {
            target: target.into().map(validate_error).transpose()?,
            ..self
        })
    }

    /// Gives [`Adaptive`] the history of this agent's earlier loops.
    pub fn with_history(self, history: History) -> Self {
        Self { history, ..self }
    }

    /// Seeds the draw by which [`Adaptive`] picks the loops that go on only to explore. With no seed, this loop
    /// is never picked.
    pub fn with_seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }

    /// Records the next attempt's error, and decides whether to make another.
    pub fn observe(&mut self, error: f64) -> Result<Decision, Error> {
        if self.decision != Decision::Continue {
            return Err(Error::Stopped);
        }
        self.errors.push(validate_error(error)?);
        let (state, decision) = self.assess(&self.errors);
        self.states.push(state);
        self.decision = decision;
        Ok(decision)
    }

    /// Applies the target, the policy and the cap, in that order, to the errors of one attempt or more.
    pub(crate) fn assess(&self, errors: &[f64]) -> (State, Decision) {
        if let (Some(target), Some(latest)) = (self.target, errors.last())
            && *latest <= target
        {
            return (State::TargetMet, Decision::Stop(Outcome::Converged));
        }
        let attempts_left = match self.max_attempts {
            Some(cap) => (cap as usize).saturating_sub(errors.len()),
            None => usize::MAX,
        };
        let weighing = self
            .policy
            .weigh(errors, attempts_left, &self.history, self.seed);
        match weighing.stop {
            Some(outcome) => (self.policy.state(errors), Decision::Stop(outcome)),
            None if attempts_left == 0 => {
                (State::MaxIterations, Decision::Stop(Outcome::MaxIterations))
            }
            None => (self.policy.state(errors), Decision::Continue),
        }
    }

    /// Returns the latest decision, which is `Continue` before the first attempt.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Returns the error of each attempt so far.
    pub fn errors(&self) -> &[f64] {
        &self.errors
    }

    /// Returns the state after each attempt so far.
    pub fn states(&self) -> &[State] {
        &self.states
    }

    /// Returns the attempt to ship: the one with the lowest error, and the earliest on a tie.
    pub fn best_index(&self) -> Option<usize> {
        best_index(&self.errors)
    }

    /// Says why the loop stopped, for a person to read. Returns `None` while it goes on.
    pub fn reason(&self) -> Option<String> {
        match self.decision {
            Decision::Continue => None,
            Decision::Stop(outcome) => Some(outcome.explain(&self.errors, None)),
        }
    }
}

impl Outcome {
    /// Says why a loop with these errors stopped. `unit` says what the errors count.
    pub(crate) fn explain(self, errors: &[f64], unit: Option<&str>) -> String {
        // As `f64`, sums of weights such as 0.1 would show their rounding.
        let labels = errors.iter().map(|error| (*error as f32).to_string());
        self.explain_with_labels(errors, labels.collect(), unit)
    }

    /// As [`Self::explain`], with each error shown as its label.
    pub(crate) fn explain_with_labels(
        self,
        errors: &[f64],
        mut labels: Vec<String>,
        unit: Option<&str>,
    ) -> String {
        // A list such as "1, 1 failures" reads badly, so an error that never changed is said once.
        let is_constant =
            unit.is_some() && labels.len() > 1 && labels.iter().all(|label| *label == labels[0]);
        if is_constant {
            labels.truncate(1);
        }
        if labels.len() > MAX_ERRORS_SHOWN {
            labels.splice(..labels.len() - MAX_ERRORS_SHOWN, ["…".to_owned()]);
        }
        let numbers = labels.join(", ");
        let why = match self {
            Self::Converged => "target met",
            Self::Stalled if attempts_since_best(errors) == 0 => "unlikely to improve further",
            Self::Stalled => "no longer improving",
            Self::Diverged => "getting worse",
            Self::Oscillating => "going back and forth",
            Self::MaxIterations => "no attempts left",
        };
        let mut unit = unit.map(|unit| format!(" {unit}")).unwrap_or_default();
        if numbers == "1" {
            unit = unit.replace("failures", "failure").replace("links", "link");
        }
        if is_constant {
            unit += " each time";
        }
        format!(
            "stopped after {}: {numbers}{unit}, {why}",
            count(errors.len(), "attempt")
        )
    }
}

/// Accepts a value that can be an error or a target.
fn validate_error(value: f64) -> Result<f64, Error> {
    // `abs` turns -0 into 0, which would otherwise sort below it.
    if value.is_finite() && value >= 0.0 {
        Ok(value.abs())
    } else {
        Err(Error::BadValue(value))
    }
}

#[cfg(test)]
mod tests;
