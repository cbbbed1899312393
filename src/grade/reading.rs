//! Counts what a command's output or report says is wrong. There is no I/O here.

use serde::{Deserialize, Serialize};

use crate::config::Measure;
use crate::run::CommandRecord;
use crate::text::{add_up, count, join};

/// What one run of a command showed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    Clean,
    Named(Vec<String>),
    Counted(u64),
    OutOfBounds {
        value: f64,
        bound: f64,
    },
    /// It failed, and did not say how badly.
    Failed,
    /// It shows nothing about the code, so it is never forgiven. This says why.
    Void(String),
}

impl Reading {
    /// How many things are wrong, and a few words on them. `None` if nothing is.
    pub fn faults(&self, record: &CommandRecord) -> Option<(f64, String)> {
        Some(match self {
            Self::Clean => return None,
            Self::Named(names) => {
                let shown = join(names.iter().take(20), ", ");
                let summary = format!("{}: {shown}", count(names.len(), "failure"));
                (names.len() as f64, summary)
            }
            Self::Counted(number) => (*number as f64, count(*number as usize, "failure")),
            Self::OutOfBounds { value, bound } => {
                let side = if value < bound { "below" } else { "above" };
                (1.0, format!("{value} is {side} {bound}"))
            }
            Self::Failed => (1.0, record.ending()),
            Self::Void(why) => (1.0, why.clone()),
        })
    }
}

pub fn reading(
    measure: &Measure,
    record: &CommandRecord,
    found: &[String],
    report: Option<&str>,
) -> Reading {
    let counted = match measure {
        // A shell's codes for a program that it could not run.
        _ if matches!(record.exit_code, None | Some(126 | 127)) => Reading::Void(record.ending()),
        Measure::ExitCode => Reading::Clean,
        Measure::Junit(file) => match report.and_then(failed_tests) {
            Some(names) => Reading::Named(names),
            None => Reading::Void(format!(
                "{}, and no JUnit report in {}",
                record.ending(),
                file.0
            )),
        },
        Measure::Failures(_) => Reading::Named(found.to_vec()),
        Measure::FailureCount(_) => Reading::Counted(add_up(found)),
        Measure::Threshold {
            number,
            at_least,
            at_most,
        } => match found
            .last()
            .and_then(|text| text.trim().parse::<f64>().ok())
            .filter(|value| value.is_finite())
        {
            None => Reading::Void(format!("it printed no number that matches `{}`", number.0)),
            Some(value) => {
                let crossed = at_least
                    .filter(|least| value < *least)
                    .or(at_most.filter(|most| value > *most));
                crossed.map_or(Reading::Clean, |bound| Reading::OutOfBounds {
                    value,
                    bound,
                })
            }
        },
    };
    match nothing_as_clean(counted) {
        Reading::Clean if !record.succeeded() => Reading::Failed,
        reading => reading,
    }
}

fn nothing_as_clean(reading: Reading) -> Reading {
    if reading == Reading::Counted(0) || reading == Reading::Named(Vec::new()) {
        Reading::Clean
    } else {
        reading
    }
}

/// What is wrong now that was not at the base.
pub fn beyond(now: Reading, base: Reading) -> Reading {
    nothing_as_clean(match (now, base) {
        (Reading::Named(mut names), Reading::Named(old)) => {
            for name in old {
                names
                    .iter()
                    .position(|new| *new == name)
                    .map(|index| names.remove(index));
            }
            Reading::Named(names)
        }
        (Reading::Counted(number), Reading::Counted(old)) => {
            Reading::Counted(number.saturating_sub(old))
        }
        (Reading::OutOfBounds { value, bound }, Reading::OutOfBounds { value: old, .. })
            if (old.min(bound)..=old.max(bound)).contains(&value) =>
        {
            Reading::Clean
        }
        (Reading::Failed, Reading::Failed) => Reading::Clean,
        (now, _) => now,
    })
}

/// `None` if it is no JUnit report.
fn failed_tests(report: &str) -> Option<Vec<String>> {
    let report = roxmltree::Document::parse(report).ok().filter(|report| {
        report
            .root_element()
            .tag_name()
            .name()
            .starts_with("testsuite")
    })?;
    let failed = report.descendants().filter(|node| {
        node.has_tag_name("testcase")
            && node
                .children()
                .any(|child| child.has_tag_name("failure") || child.has_tag_name("error"))
    });
    Some(
        failed
            .map(|test| {
                join(
                    ["classname", "name"]
                        .into_iter()
                        .filter_map(|part| test.attribute(part)),
                    ".",
                )
            })
            .collect(),
    )
}
