//! What the stored runs cost. These fields are public: add to them, and never rename one.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use chrono::NaiveDate;
use ratchetd_core::conversation::{Usage, add_costs};
use ratchetd_core::harness::Harness;
use ratchetd_core::id::TRIAL;
use ratchetd_core::run::{Fact, Run, Stop};
use serde::Serialize;

use super::each_run;
use crate::store::{Error, Store};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Dimension {
    Day,
    Agent,
    Model,
    Requester,
}

/// Those that the report is not divided by are `None`.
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
    /// Against each run's cap.
    pub attempts_saved: usize,
    /// Of those, the ones that a policy saved and a pass did not.
    pub attempts_saved_by_policy: usize,
    /// Each saved attempt at the mean cost of its run's attempts.
    pub estimated_savings_usd: Option<f64>,
}

#[derive(Default, Serialize)]
pub struct Amount {
    pub tokens: u64,
    /// `None` if none of it had a price.
    pub cost_usd: Option<f64>,
    /// Some of the counts come from the size of the text.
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
    /// Reads every run, since an old one may have been retried lately.
    pub async fn gather(&mut self, store: &Store) -> Result<(), Error> {
        let mut harnesses = HashMap::new();
        let visit = async |run: Run| {
            if let Some(id) = run.harness.clone().filter(|_| {
                self.agent
                    .is_none_or(|name| name == run.request.agent().trim_end_matches(TRIAL))
            }) {
                let harness = match harnesses.entry(id) {
                    Slot::Occupied(known) => known.into_mut(),
                    Slot::Vacant(unknown) => {
                        let harness = store.harnesses().get(unknown.key()).await?;
                        unknown.insert(harness)
                    }
                };
                self.add(&run, harness)?;
            }
            Ok(ControlFlow::Continue(()))
        };
        each_run(store, visit).await?;
        for outlay in store.improvement().usage().await? {
            if outlay.day >= self.since && self.agent.is_none_or(|name| name == outlay.agent) {
                let group =
                    self.group(outlay.day, &outlay.agent, &outlay.model, "trial".to_owned());
                let totals = self.rows.entry(group).or_default();
                totals.total.add(&outlay.usage);
                totals.by_improvement.add(&outlay.usage);
            }
        }
        Ok(())
    }

    fn group(&self, day: NaiveDate, agent: &str, model: &str, requester: String) -> Group {
        let has = |dimension| self.by.contains(&dimension);
        Group {
            day: has(Dimension::Day).then_some(day),
            agent: has(Dimension::Agent).then(|| agent.to_owned()),
            model: has(Dimension::Model).then(|| model.to_owned()),
            requester: has(Dimension::Requester).then_some(requester),
        }
    }

    /// Folds the run again, because which model answered depends on where it stood.
    fn add(&mut self, whole: &Run, harness: &Harness) -> Result<(), Error> {
        let (mut run, mut last_worked) = (Run::new(whole.request.clone()), None);
        for entry in &whole.entries {
            let (usage, day) = (
                entry.fact.usage().unwrap_or_default(),
                entry.at.date_naive(),
            );
            if usage != Usage::default() && day >= self.since {
                let model = run
                    .charged_model(&entry.fact, harness)
                    .map_or("engine", |model| &model.name);
                let group = self.group(day, &harness.agent, model, whole.request.requester());
                let totals = self.rows.entry(group.clone()).or_default();
                totals.total.add(&usage);
                if whole.request.is_trial() {
                    totals.by_improvement.add(&usage);
                } else if let Fact::Graded { .. } | Fact::Misgraded { .. } | Fact::Voted { .. } =
                    entry.fact.innermost()
                {
                    totals.by_judge.add(&usage);
                } else {
                    totals.by_agent.add(&usage);
                    last_worked = Some(group);
                }
            }
            run.apply(entry.clone())?;
        }
        if let (Some(stop @ (Stop::Passed | Stop::Short { .. })), Some(totals)) = (
            whole.ending.as_ref().map(|ending| &ending.stop),
            last_worked.and_then(|group| self.rows.get_mut(&group)),
        ) {
            let made = whole.attempts.len();
            let saved = (harness.max_attempts.get() as usize).saturating_sub(made);
            totals.attempts_saved += saved;
            totals.attempts_saved_by_policy += if *stop == Stop::Passed { 0 } else { saved };
            let savings = whole
                .usage
                .cost_usd
                .map(|cost| cost / made as f64 * saved as f64);
            totals.estimated_savings_usd = add_costs(totals.estimated_savings_usd, savings);
        }
        Ok(())
    }
}
