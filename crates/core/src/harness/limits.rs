//! `[limits]`: what one run, and one day, of an agent may use.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::positive_duration;

/// What one run, and one day, of the agent may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most model calls that the agent makes in one run.
    pub steps: NonZeroU32,
    pub tokens: NonZeroU64,
    usd: Option<Dollars>,
    /// The longest that a run may work. Waiting to retry does not count.
    #[serde(
        deserialize_with = "positive_duration",
        serialize_with = "humantime_serde::serialize"
    )]
    #[schemars(with = "String")]
    pub time: Duration,
    daily_tokens: Option<NonZeroU64>,
    daily_usd: Option<Dollars>,
    requester_daily_tokens: Option<NonZeroU64>,
    requester_daily_usd: Option<Dollars>,
    pub thread_runs_per_hour: NonZeroU32,
    /// The most runs of the agent that work at once, on all daemons together.
    pub concurrency: Option<NonZeroU16>,
}

impl Default for Limits {
    fn default() -> Self {
        const {
            Self {
                steps: NonZeroU32::new(200).unwrap(),
                tokens: NonZeroU64::new(5_000_000).unwrap(),
                usd: None,
                time: Duration::from_secs(3600),
                daily_tokens: None,
                daily_usd: None,
                requester_daily_tokens: None,
                requester_daily_usd: None,
                thread_runs_per_hour: NonZeroU32::new(30).unwrap(),
                concurrency: None,
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount.is_finite() && amount > 0.0 {
            Ok(Self(amount))
        } else {
            Err("write an amount of dollars above zero")
        }
    }
}

/// The most that may be spent, in tokens and in dollars. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl Budget {
    pub fn of(tokens: Option<NonZeroU64>, usd: Option<Dollars>) -> Self {
        Self {
            tokens: tokens.map(NonZeroU64::get),
            usd: usd.map(|Dollars(amount)| amount),
        }
    }

    pub fn is_set(self) -> bool {
        self != Self::default()
    }
}

impl Limits {
    /// Returns a sub-agent's limits. It keeps its own `steps`, and shares the rest with its parent.
    pub fn under(self, parent: Self) -> Self {
        Self {
            steps: self.steps,
            ..parent
        }
    }

    pub fn for_run(&self) -> Budget {
        Budget::of(Some(self.tokens), self.usd)
    }

    pub fn for_day(&self) -> Budget {
        Budget::of(self.daily_tokens, self.daily_usd)
    }

    /// The budget for one requester's runs in one day.
    pub fn for_requester(&self) -> Budget {
        Budget::of(self.requester_daily_tokens, self.requester_daily_usd)
    }

    pub fn has_daily(&self) -> bool {
        self.for_day().is_set() || self.for_requester().is_set()
    }

    /// Returns the key of the first limit that is set in dollars.
    pub fn dollar_key(&self) -> Option<&'static str> {
        if self.usd.is_some() {
            Some("usd")
        } else if self.daily_usd.is_some() {
            Some("daily_usd")
        } else if self.requester_daily_usd.is_some() {
            Some("requester_daily_usd")
        } else {
            None
        }
    }
}
