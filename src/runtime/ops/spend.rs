//! What the stored runs cost.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::collections::{BTreeMap, HashMap};

use chrono::NaiveDate;
use ratchetd_core::conversation::{Usage, add_costs};
use ratchetd_core::harness::Harness;
use ratchetd_core::id::TRIAL;
use ratchetd_core::run::{Outline, OutlineDetails, Stop};
use serde::Serialize;

use super::scan::detailed_outlines;
use crate::store::{Error, Store};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Dimension {
    Day,
    Agent,
    Model,
    Requester,
}

/// The key of a row. A dimension that the report is not divided by is `None`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Group {
    pub day: Option<NaiveDate>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub requester: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub total: Amount,
    /// The screening of messages is counted here too.
    pub by_agent: Amount,
    pub by_judge: Amount,
    pub by_improvement: Amount,
    /// How many attempts the runs were allowed and did not make.
    pub attempts_saved: usize,
    /// How many of those were saved because the controller's policy stopped a run that had not passed.
    pub attempts_saved_by_policy: usize,
    /// This prices each saved attempt at the mean cost of its run's attempts.
    pub estimated_savings_usd: Option<f64>,
}

#[derive(Default, Serialize)]
pub struct Amount {
    pub tokens: u64,
    /// This is `None` if none of it had a price.
    pub cost_usd: Option<f64>,
    /// Whether some of the counts come from the size of the text.
    pub estimated: bool,
}

impl Amount {
    fn add(&mut self, usage: &Usage) {
        self.tokens = self.tokens.saturating_add(usage.tokens());
        self.cost_usd = add_costs(self.cost_usd, usage.cost_usd);
        self.estimated |= usage.estimated;
    }
}

pub struct Report<'a> {
    pub by: &'a [Dimension],
    pub since: NaiveDate,
    pub agent: Option<&'a str>,
    pub rows: BTreeMap<Group, Totals>,
}

impl Report<'_> {
    /// A run counts by when it made its calls, since an old one may have been retried lately.
    pub async fn gather(&mut self, store: &Store) -> Result<(), Error> {
        let is_wanted = |agent: &str, ending: Option<&Outline>| {
            self.includes_agent(agent.trim_end_matches(TRIAL))
                && ending.is_none_or(|ending| ending.at.date_naive() >= self.since)
        };
        let outlines = detailed_outlines(store, is_wanted).await?;
        let mut harnesses = HashMap::new();
        for (agent, outline) in &outlines {
            let (Some(id), Some(details)) = (&outline.harness, &outline.details) else {
                continue;
            };
            if !harnesses.contains_key(id) {
                harnesses.insert(id.clone(), store.harnesses().get(id).await?);
            }
            self.add_run(agent, outline.attempts, details, &harnesses[id]);
        }
        for spent in store.improvement().usage().await? {
            if spent.day >= self.since && self.includes_agent(&spent.agent) {
                let group = self.group(spent.day, &spent.agent, &spent.model, "trial");
                let totals = self.rows.entry(group).or_default();
                totals.total.add(&spent.usage);
                totals.by_improvement.add(&spent.usage);
            }
        }
        Ok(())
    }

    fn includes_agent(&self, agent: &str) -> bool {
        self.agent.is_none_or(|wanted| wanted == agent)
    }

    fn group(&self, day: NaiveDate, agent: &str, model: &str, requester: &str) -> Group {
        let has = |dimension| self.by.contains(&dimension);
        Group {
            day: has(Dimension::Day).then_some(day),
            agent: has(Dimension::Agent).then(|| agent.to_owned()),
            model: has(Dimension::Model).then(|| model.to_owned()),
            requester: has(Dimension::Requester).then(|| requester.to_owned()),
        }
    }

    fn add_run(&mut self, agent: &str, attempts: usize, run: &OutlineDetails, harness: &Harness) {
        // The run's savings go in the row of the agent's last call.
        let mut last_agent_group = None;
        for charge in &run.charges {
            if charge.day < self.since {
                continue;
            }
            let model = charge.payee.model(harness);
            let model = model.map_or("engine", |model| &model.name);
            let group = self.group(charge.day, &harness.agent, model, &run.requester);
            let totals = self.rows.entry(group.clone()).or_default();
            totals.total.add(&charge.usage);
            if agent.ends_with(TRIAL) {
                totals.by_improvement.add(&charge.usage);
            } else if charge.payee.is_judge() {
                totals.by_judge.add(&charge.usage);
            } else {
                totals.by_agent.add(&charge.usage);
                last_agent_group = Some(group);
            }
        }
        if let Some(group) = last_agent_group {
            let totals = self.rows.entry(group).or_default();
            totals.add_savings(attempts, run, harness);
        }
    }
}

impl Totals {
    /// Counts the attempts that were left when `run` had `made` this many, if it passed or the controller stopped it.
    fn add_savings(&mut self, made: usize, run: &OutlineDetails, harness: &Harness) {
        let Some(stop @ (Stop::Passed | Stop::FellShort { .. })) = &run.stop else {
            return;
        };
        let saved = (harness.max_attempts.get() as usize).saturating_sub(made);
        self.attempts_saved += saved;
        if *stop != Stop::Passed {
            self.attempts_saved_by_policy += saved;
        }
        let cost = run.standing.usage.cost_usd;
        let savings = cost.map(|cost| cost / made as f64 * saved as f64);
        self.estimated_savings_usd = add_costs(self.estimated_savings_usd, savings);
    }
}
