//! What has been spent against a budget: by a run, or by an agent and its requesters in one day.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::conversation::Usage;
use crate::harness::{Budget, Limits};
use crate::run::Halt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub tokens: u64,
    pub usd: f64,
}

impl Spent {
    pub fn add(&mut self, usage: &Usage) {
        self.tokens = self.tokens.saturating_add(usage.tokens());
        self.usd += usage.cost_usd.unwrap_or(0.0);
    }

    /// The share that is used of whichever limit is nearest, and that limit in words.
    pub fn share_of(self, budget: Budget) -> Option<(f64, String)> {
        let mut shares = Vec::new();
        if let Some(max) = budget.tokens {
            shares.push((self.tokens as f64 / max as f64, format!("{max} tokens")));
        }
        if let Some(max) = budget.usd {
            shares.push((self.usd / max, format!("${max}")));
        }
        shares.into_iter().max_by(|(a, _), (b, _)| a.total_cmp(b))
    }

    /// The limit that has been reached, in words.
    pub fn reached(self, budget: Budget) -> Option<String> {
        let (share, limit) = self.share_of(budget)?;
        (share >= 1.0).then_some(limit)
    }
}

/// What one agent has spent on one day, by UTC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Day {
    date: NaiveDate,
    pub total: Spent,
    pub requesters: BTreeMap<String, Spent>,
}

impl Day {
    /// Starts from zero if `today` is a new day. A daemon whose clock is behind cannot bring yesterday back.
    pub fn on(self, today: NaiveDate) -> Self {
        if self.date >= today {
            self
        } else {
            Self {
                date: today,
                ..Self::default()
            }
        }
    }

    pub fn charged(mut self, requester: &str, usage: &Usage) -> Self {
        self.total.add(usage);
        self.requesters
            .entry(requester.to_owned())
            .or_default()
            .add(usage);
        self
    }

    /// Why a run of `requester` may spend no more today.
    pub fn halt(&self, requester: &str, limits: &Limits) -> Option<Halt> {
        if let Some(limit) = self.total.reached(limits.for_day()) {
            return Some(Halt::DailyLimit { limit });
        }
        let spent = self.requesters.get(requester)?;
        let limit = spent.reached(limits.for_requester())?;
        Some(Halt::RequesterLimit { limit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_ends_once_and_each_requester_has_their_own_share() {
        let limits: Limits = toml::from_str("daily_usd = 3\nrequester_daily_tokens = 10").unwrap();
        let [monday, tuesday] = [2, 3].map(|day| NaiveDate::from_ymd_opt(2026, 3, day).unwrap());
        let usage = Usage {
            input: 10,
            cost_usd: Some(1.5),
            ..Usage::default()
        };
        let day = Day::default().on(monday).charged("a", &usage);
        assert_eq!(
            day.halt("a", &limits),
            Some(Halt::RequesterLimit {
                limit: "10 tokens".into()
            })
        );
        assert_eq!(day.halt("b", &limits), None);
        let day = day.charged("b", &usage);
        assert_eq!(
            day.halt("c", &limits),
            Some(Halt::DailyLimit { limit: "$3".into() })
        );
        let next = day.on(tuesday);
        assert_eq!(next.halt("a", &limits), None);
        assert_eq!(next.charged("a", &usage).on(monday).total.tokens, 10);
    }
}
