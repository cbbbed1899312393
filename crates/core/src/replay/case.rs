//! One recorded loop, as a line of JSON. Fields that are not known here are ignored.

use std::io::{self, BufRead, Read};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::controller::{Controller, Error, History, Policy};

const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_ATTEMPTS: usize = 1_000;

#[derive(Clone, Deserialize)]
pub struct Case {
    #[serde(deserialize_with = "deserialize_errors")]
    pub errors: Vec<f64>,
    #[serde(default = "default_target")]
    pub target_error: Option<f64>,
    #[serde(default = "default_max_iterations")]
    pub max_iterations: Option<u32>,
    pub workload: String,
    /// Cases of one task are never on both sides of a cross-validation.
    #[serde(default)]
    pub task: Value,
    /// The cost of each attempt.
    pub costs: Option<Vec<f64>>,
    /// Estimated costs, which are used if `costs` is missing.
    pub costs_est: Option<Vec<f64>>,
}

fn default_target() -> Option<f64> {
    Some(0.0)
}

fn default_max_iterations() -> Option<u32> {
    Some(50)
}

/// As in LoopGain, a list counts as its length and a boolean as 0 or 1.
fn deserialize_errors<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<f64>, D::Error> {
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
        // A data frame writes an integer as a float, and a missing value as null.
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
            case.errors.len() <= MAX_ATTEMPTS,
            "it is over the limit of {MAX_ATTEMPTS} errors"
        );
        if let Some(costs) = case.costs() {
            ensure!(
                costs.len() >= case.errors.len() && costs.iter().all(|cost| *cost >= 0.0),
                "give each error a cost of 0 or above, or leave the costs out"
            );
        }
        Ok(case)
    }

    /// Refuses any value that a controller would refuse, even one that comes after the loop would have stopped.
    pub fn check(&self) -> Result<(), Error> {
        History::default().learn(&self.errors, self.target_error)?;
        Controller::new(Policy::Fixed)
            .with_max_attempts(self.max_iterations)
            .map(drop)
    }

    fn costs(&self) -> Option<&Vec<f64>> {
        self.costs.as_ref().or(self.costs_est.as_ref())
    }

    /// Sums the cost of the first `attempts`. If the case has no costs, each attempt costs 1.
    pub(super) fn cost_of_first(&self, attempts: usize) -> f64 {
        self.costs()
            .map_or(attempts as f64, |costs| costs.iter().take(attempts).sum())
    }
}

/// Yields each line's number and case, as soon as the line has arrived. Blank lines are skipped.
pub fn read(mut input: impl BufRead) -> impl Iterator<Item = (usize, anyhow::Result<Case>)> {
    let mut has_failed = false;
    let lines = std::iter::from_fn(move || {
        // An error in reading is reported once, and ends the input.
        if has_failed {
            return None;
        }
        let line = next_line(&mut input);
        has_failed = line.is_err();
        line.transpose()
    });
    (1..)
        .zip(lines)
        .filter_map(|(number, line)| Some((number, parse_line(line).transpose()?)))
}

/// Returns `None` for a blank line.
fn parse_line(line: io::Result<Vec<u8>>) -> anyhow::Result<Option<Case>> {
    let line = line?;
    ensure!(
        line.len() < MAX_LINE_BYTES,
        "it is over the limit of 1 MiB; write one case a line"
    );
    let text = str::from_utf8(&line)
        .ok()
        .context("it is not UTF-8; save it with that encoding")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    Case::parse(text).map(Some)
}

/// Returns at most [`MAX_LINE_BYTES`] of the next line, and skips the rest of it.
fn next_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let length = input
        .take(MAX_LINE_BYTES as u64)
        .read_until(b'\n', &mut line)?;
    if length == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok((length > 0).then_some(line))
}
