//! One recorded loop, as a line of JSON. Fields that are not known here are passed over.

use std::io::{BufRead, Read};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::controller::{Controller, Error, History, Policy};

const LONGEST_LINE: u64 = 1 << 20;
const MOST_ATTEMPTS: usize = 1_000;

#[derive(Clone, Deserialize)]
pub struct Case {
    #[serde(deserialize_with = "errors")]
    pub errors: Vec<f64>,
    #[serde(default = "zero")]
    pub target_error: Option<f64>,
    #[serde(default = "fifty")]
    pub max_iterations: Option<u32>,
    #[serde(default)]
    pub workload: String,
    /// Cases of one task are never on both sides of a cross-validation.
    #[serde(default)]
    pub task: Value,
    pub costs: Option<Vec<f64>>,
    pub costs_est: Option<Vec<f64>>,
}

fn zero() -> Option<f64> {
    Some(0.0)
}

fn fifty() -> Option<u32> {
    Some(50)
}

/// As in LoopGain, a list counts as its length and a boolean as 0 or 1.
fn errors<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f64>, D::Error> {
    let count = |value: Value| match value {
        Value::Bool(has_failed) => Some(f64::from(has_failed)),
        Value::Array(faults) => Some(faults.len() as f64),
        other => other.as_f64(),
    };
    let counts: Option<_> = Vec::deserialize(input)?.into_iter().map(count).collect();
    counts.ok_or_else(|| serde::de::Error::custom("each must be a number, a list or a boolean"))
}

impl Case {
    fn parse(line: &str) -> anyhow::Result<Self> {
        let json: Value = serde_json::from_str(line).context("it is not JSON; write one object a line")?;
        ensure!(json.is_object(), "write an object, such as {{\"errors\": [3, 1]}}");
        let case: Self = serde_path_to_error::deserialize(json)?;
        ensure!(case.errors.len() <= MOST_ATTEMPTS, "it is over the limit of {MOST_ATTEMPTS} errors");
        if let Some(costs) = case.costs() {
            ensure!(
                costs.len() >= case.errors.len() && costs.iter().all(|cost| *cost >= 0.0),
                "give each error a cost of 0 or above, or leave the costs out"
            );
        }
        Ok(case)
    }

    /// Refuses what any policy would, at whichever attempt.
    pub fn check(&self) -> Result<(), Error> {
        History::default().learn(&self.errors, self.target_error)?;
        Controller::new(Policy::Fixed).with_max_attempts(self.max_iterations).map(drop)
    }

    fn costs(&self) -> Option<&Vec<f64>> {
        self.costs.as_ref().or(self.costs_est.as_ref())
    }

    /// With no costs, each attempt costs 1.
    pub(super) fn cost_of_first(&self, attempts: usize) -> f64 {
        self.costs().map_or(attempts as f64, |costs| costs.iter().take(attempts).sum())
    }
}

/// Each line's number and case, as soon as the line has arrived. Blank lines are skipped.
pub fn read(mut input: impl BufRead) -> impl Iterator<Item = (usize, anyhow::Result<Case>)> {
    let mut is_broken = false;
    let lines = std::iter::from_fn(move || {
        let line = if is_broken { Ok(None) } else { next_line(&mut input) };
        is_broken = line.is_err();
        line.transpose()
    });
    (1..).zip(lines).filter_map(|(number, line)| {
        match line.as_deref().map(|line| line.trim_start_matches('\u{feff}').trim()) {
            Ok("") => None,
            Ok(text) => Some((number, Case::parse(text))),
            Err(error) => Some((number, Err(anyhow::anyhow!("{error:#}")))),
        }
    })
}

fn next_line(input: &mut impl BufRead) -> anyhow::Result<Option<String>> {
    let mut line = String::new();
    match input.take(LONGEST_LINE).read_line(&mut line).context("it cannot be read as UTF-8 text")? as u64 {
        0 => Ok(None),
        LONGEST_LINE => bail!("it is over the limit of 1 MiB; write one case a line"),
        _ => Ok(Some(line)),
    }
}
