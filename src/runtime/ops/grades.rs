//! How often each criterion passes, and how often people agree with its judges.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::collections::BTreeMap;

use ratchetd_core::harness::Category;
use ratchetd_core::id::TRIAL;
use ratchetd_core::run::{GradeCount, Outline};
use serde::Serialize;

use super::scan::detailed_outlines;
use crate::store::{Error, Store};

#[derive(Default, Serialize)]
pub struct Tally {
    pub agent: String,
    pub criterion: String,
    pub category: Option<Category>,
    /// How many attempts were graded.
    pub graded: u64,
    pub passed: u64,
    /// How many of the judges' verdicts a person looked at: split ones, and the passes that `review` sampled.
    pub seen_by_people: u64,
    pub people_agreed: u64,
}

/// Counts the grades of `agent`, or of every run that is not a trial.
pub async fn gather(store: &Store, agent: Option<&str>) -> Result<Vec<Tally>, Error> {
    let is_wanted = |of_run: &str, _: Option<&Outline>| match agent {
        Some(agent) => agent == of_run,
        None => !of_run.ends_with(TRIAL),
    };
    let mut tallies = BTreeMap::<(String, String), Tally>::new();
    for (agent, outline) in detailed_outlines(store, is_wanted).await? {
        let Some(details) = outline.details else {
            continue;
        };
        for (criterion, count) in details.grades {
            let key = (agent.clone(), criterion.clone());
            let tally = tallies.entry(key).or_insert_with(|| Tally {
                agent: agent.clone(),
                criterion,
                ..Tally::default()
            });
            tally.add(&count);
        }
    }
    Ok(tallies.into_values().collect())
}

impl Tally {
    fn add(&mut self, count: &GradeCount) {
        self.category = self.category.or(count.category);
        self.graded += count.graded;
        self.passed += count.passed;
        self.seen_by_people += count.seen_by_people;
        self.people_agreed += count.people_agreed;
    }
}
