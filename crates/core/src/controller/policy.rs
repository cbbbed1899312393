//! The choice of a rule for giving up. Every policy also stops at the target and at the cap.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::weighing::{Weighing, attempts_since_best};
use super::{Adaptive, Error, History, LoopGain, Outcome, State};

/// When to give up before the cap. It is serialised as a table: `name`, and then the policy's settings.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "lowercase")]
pub enum Policy {
    /// Gives up when this agent's history shows that another attempt is not worth its cost.
    Adaptive(Adaptive),
    /// Gives up by the trend of the errors.
    LoopGain(LoopGain),
    /// Gives up after some attempts with no new best.
    Patience(Patience),
    /// Never gives up.
    Fixed,
}

impl Default for Policy {
    fn default() -> Self {
        Self::Adaptive(Adaptive::default())
    }
}

/// Gives up after a number of attempts with no new best: five by default.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patience {
    attempts: NonZeroU32,
}

impl Patience {
    /// Gives up after this many `attempts` with no new best, which must be 1 or more.
    pub fn new(attempts: u32) -> Result<Self, Error> {
        let attempts =
            NonZeroU32::new(attempts).ok_or(Error::BadSetting("patience must be 1 or more"))?;
        Ok(Self { attempts })
    }
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            attempts: const { NonZeroU32::new(5).unwrap() },
        }
    }
}

impl Policy {
    /// Advises whether to stop after `errors`, which must not be empty.
    pub(crate) fn weigh(
        &self,
        errors: &[f64],
        attempts_left: usize,
        history: &History,
        seed: Option<u64>,
    ) -> Weighing {
        let stop = match self {
            Self::Adaptive(adaptive) => {
                return adaptive.weigh(errors, attempts_left, history, seed);
            }
            Self::LoopGain(loopgain) => loopgain.stop(errors),
            Self::Patience(Patience { attempts }) => {
                (attempts_since_best(errors) >= attempts.get() as usize).then_some(Outcome::Stalled)
            }
            Self::Fixed => None,
        };
        Weighing {
            stop,
            ..Weighing::default()
        }
    }

    pub(super) fn state(&self, errors: &[f64]) -> State {
        match self {
            Self::LoopGain(loopgain) => loopgain.label(errors),
            Self::Adaptive(_) | Self::Patience(_) | Self::Fixed
                if attempts_since_best(errors) == 0 =>
            {
                State::Converging
            }
            Self::Adaptive(_) | Self::Patience(_) | Self::Fixed => State::Stalling,
        }
    }
}
