//! What has been spent against a budget: by a run, or by an agent and its requesters in one day.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::Halt;
use crate::conversation::Usage;
use crate::harness::{Budget, Limits};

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
    pub fn against(self, budget: Budget) -> Option<(f64, String)> {
        let tokens = budget
            .tokens
            .map(|most| (self.tokens as f64 / most as f64, format!("{most} tokens")));
        let usd = budget.usd.map(|most| (self.usd / most, format!("${most}")));
        tokens
            .into_iter()
            .chain(usd)
            .max_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub fn reached(self, budget: Budget) -> Option<String> {
        self.against(budget)
            .filter(|(share, _)| *share >= 1.0)
            .map(|(_, limit)| limit)
    }
}

/// One agent's, by UTC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Day {
    date: NaiveDate,
    pub total: Spent,
    pub requesters: BTreeMap<String, Spent>,
}

impl Day {
    /// A daemon whose clock is behind cannot bring yesterday back.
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

    pub fn halt(&self, requester: &str, limits: &Limits) -> Option<Halt> {
        let own = || {
            self.requesters
                .get(requester)?
                .reached(limits.for_requester())
        };
        let agents = self
            .total
            .reached(limits.for_day())
            .map(|limit| Halt::DailyLimit { limit });
        agents.or_else(|| own().map(|limit| Halt::RequesterLimit { limit }))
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
