//! The overview's figures. Each is computed here and nowhere else, so a page only shows it.
//!
//! A run counts on the day that it was received, which is also what a list's `since` and `until` go by. So a list can
//! show exactly the runs behind a figure.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono_tz::Tz;
use ratchetd_core::conversation::add_costs;
use ratchetd_core::run::{Outline, Status};
use serde::Serialize;

use super::index::Index;

#[derive(Serialize)]
pub struct Overview {
    /// The period's first day.
    since: NaiveDate,
    zone: &'static str,
    total: Figures,
    /// The key is the agent's name. An agent with no run in the period is left out.
    agents: BTreeMap<String, Figures>,
    days: Vec<DayFigures>,
}

/// The figures of one agent's runs of one day.
#[derive(Serialize)]
struct DayFigures {
    day: NaiveDate,
    agent: String,
    #[serde(flatten)]
    figures: Figures,
}

/// All but `received` count only the runs that have ended.
#[derive(Default, Serialize)]
struct Figures {
    received: u64,
    runs: u64,
    statuses: BTreeMap<Status, u64>,
    /// The runs that got a verdict, which are those that passed or are unmet.
    graded: u64,
    passed: u64,
    pass_rate: Option<f64>,
    attempts: u64,
    /// The runs that made an attempt. One that was ignored, or that died or was cancelled early, made none.
    attempted: u64,
    attempts_per_run: Option<f64>,
    tokens: u64,
    cost_usd: Option<f64>,
}

impl Overview {
    /// Adds up the runs that were received from the day `since` on. Days begin at midnight in `zone`.
    pub fn of(index: &Index, since: NaiveDate, zone: Tz) -> Self {
        let mut total = Figures::default();
        let mut agents = BTreeMap::<&str, Figures>::new();
        let mut days = BTreeMap::<(NaiveDate, &str), Figures>::new();
        for (listing, ending) in index.live_endings() {
            let day = listing.at.with_timezone(&zone).date_naive();
            if day < since {
                continue;
            }
            let agent = listing.thread.agent.as_str();
            total.add(ending);
            agents.entry(agent).or_default().add(ending);
            days.entry((day, agent)).or_default().add(ending);
        }
        let agents = agents
            .into_iter()
            .map(|(agent, figures)| (agent.to_owned(), figures));
        let days = days.into_iter().map(|((day, agent), figures)| DayFigures {
            day,
            agent: agent.to_owned(),
            figures,
        });
        Self {
            since,
            zone: zone.name(),
            total,
            agents: agents.collect(),
            days: days.collect(),
        }
    }
}

impl Figures {
    /// Counts one run. It has an `ending` if it has ended.
    fn add(&mut self, ending: Option<&Outline>) {
        self.received += 1;
        let Some(ending) = ending else {
            return;
        };
        self.runs += 1;
        *self.statuses.entry(ending.status).or_default() += 1;
        self.graded += u64::from(matches!(ending.status, Status::Passed | Status::Unmet));
        self.passed += u64::from(ending.status == Status::Passed);
        self.pass_rate = ratio(self.passed, self.graded);
        self.attempts += ending.attempts as u64;
        self.attempted += u64::from(ending.attempts > 0);
        self.attempts_per_run = ratio(self.attempts, self.attempted);
        self.tokens = self.tokens.saturating_add(ending.tokens);
        self.cost_usd = add_costs(self.cost_usd, ending.cost_usd);
    }
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
