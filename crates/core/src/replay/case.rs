//! One recorded loop, as a line of JSON. Fields that are not known here are passed over.

use std::io::{self, BufRead, Read};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::controller::{Controller, Error, History, Policy};

const LONGEST_LINE: usize = 1 << 20;
const MOST_ATTEMPTS: usize = 1_000;

#[derive(Clone, Deserialize)]
pub struct Case {
    #[serde(deserialize_with = "errors")]
    pub errors: Vec<f64>,
    #[serde(default = "zero")]
    pub target_error: Option<f64>,
    #[serde(default = "fifty")]
    pub max_iterations: Option<u32>,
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
        let mut json: Value =
            serde_json::from_str(line).context("it is not JSON; write one object a line")?;
        ensure!(
            json.is_object(),
            "write an object, such as {{\"errors\": [3, 1]}}"
        );
        // As data frames write them.
        if let Some(cap) = json["max_iterations"]
            .as_f64()
            .filter(|cap| *cap >= 0.0 && cap.fract() == 0.0)
        {
            json["max_iterations"] = (cap as u64).into();
        }
        if json["workload"].is_null() {
            json["workload"] = "".into();
        }
        let case: Self = serde_path_to_error::deserialize(json)?;
        ensure!(
            case.errors.len() <= MOST_ATTEMPTS,
            "it is over the limit of {MOST_ATTEMPTS} errors"
        );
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
        Controller::new(Policy::Fixed)
            .with_max_attempts(self.max_iterations)
            .map(drop)
    }

    fn costs(&self) -> Option<&Vec<f64>> {
        self.costs.as_ref().or(self.costs_est.as_ref())
    }

    /// With no costs, each attempt costs 1.
    pub(super) fn cost_of_first(&self, attempts: usize) -> f64 {
        self.costs()
            .map_or(attempts as f64, |costs| costs.iter().take(attempts).sum())
    }
}

/// Each line's number and case, as soon as the line has arrived. Blank lines are skipped.
pub fn read(mut input: impl BufRead) -> impl Iterator<Item = (usize, anyhow::Result<Case>)> {
    let mut is_broken = false;
    let lines = std::iter::from_fn(move || {
        let line = if is_broken {
            Ok(None)
        } else {
            next_line(&mut input)
        };
        is_broken = line.is_err();
        line.transpose()
    });
    let parse = |line: io::Result<Vec<u8>>| {
        let line = line?;
        ensure!(
            line.len() < LONGEST_LINE,
            "it is over the limit of 1 MiB; write one case a line"
        );
        let text = str::from_utf8(&line)
            .ok()
            .context("it is not UTF-8; save it with that encoding")?;
        Some(text.trim_start_matches('\u{feff}').trim())
            .filter(|text| !text.is_empty())
            .map(Case::parse)
            .transpose()
    };
    (1..)
        .zip(lines)
        .filter_map(move |(number, line)| Some((number, parse(line).transpose()?)))
}

/// No more of it than [`LONGEST_LINE`].
fn next_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if input
        .take(LONGEST_LINE as u64)
        .read_until(b'\n', &mut line)?
        == LONGEST_LINE
        && !line.ends_with(b"\n")
    {
        input.skip_until(b'\n')?;
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}
