//! Collects the cases that the readers find, and gives each a name of its own.

use std::collections::{BTreeMap, HashMap};

use crate::compare::results::{Case, Status};
use crate::text::clip;

const MAX_NAME_BYTES: usize = 400;

#[derive(Default)]
pub struct CaseCollector {
    pub cases: BTreeMap<String, Case>,
    /// Whether a runner said that it had run, so that an empty list means that there are no tests.
    pub saw_runner: bool,
    pub is_cut_short: bool,
    times_named: HashMap<String, usize>,
}

impl CaseCollector {
    /// Adds a case from a runner that names every test.
    pub fn add_listed(&mut self, name: &str, function: &str, status: Status) {
        self.add(name, function, status, status != Status::Broken);
    }

    /// Adds a case that is named only when it goes wrong.
    pub fn add_unlisted(&mut self, name: &str, status: Status) {
        self.add(name, name, status, false);
    }

    /// Adds a case. A name that is already taken gets a number, as in `works (2)`.
    pub fn add(&mut self, name: &str, function: &str, status: Status, is_listed: bool) {
        let name = clip(name.trim(), MAX_NAME_BYTES).into_owned();
        let times = self.times_named.entry(name.clone()).or_default();
        *times += 1;
        let name = match times {
            1 => name,
            nth => format!("{name} ({nth})"),
        };
        let case = Case {
            function: clip(function.trim(), MAX_NAME_BYTES).into_owned(),
            status,
            is_listed,
        };
        self.cases.insert(name, case);
    }

    /// Adds those of `failures` that no reader has found already.
    pub fn add_missing_failures<'a>(&mut self, failures: impl Iterator<Item = &'a str>) {
        let failed = self
            .cases
            .iter()
            .filter(|(_, case)| case.status.is_failure());
        let mut unmatched: Vec<(String, String)> = failed
            .map(|(name, case)| (name.clone(), case.function.clone()))
            .collect();
        for failure in failures {
            let is_same = |(name, function): &(String, String)| {
                name.contains(failure) || failure.contains(function.as_str())
            };
            if let Some(index) = unmatched.iter().position(is_same) {
                unmatched.swap_remove(index);
            } else {
                self.add_unlisted(failure, Status::Failed);
            }
        }
    }

    pub fn has_any(&self, predicate: impl Fn(Status) -> bool) -> bool {
        self.cases.values().any(|case| predicate(case.status))
    }
}
