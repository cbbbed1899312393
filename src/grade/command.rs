//! The `command` criterion: runs one, and counts what it says is wrong.

use serde::{Deserialize, Serialize};

use super::{Finding, Grader};
use crate::config::{Command, Criterion, Measure};
use crate::fault::Fault;
use crate::id::digest;
use crate::run::CommandRecord;
use crate::text::{add_up, count, join, tail};
use crate::workspace::{Order, Ran, Shell, Workspace};

/// How much of the output goes back to the agent.
const OUTPUT_BYTES: usize = 6_000;

/// What one run of a command showed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Reading {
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

#[derive(Serialize, Deserialize)]
struct Baseline {
    exit_code: Option<i32>,
    reading: Reading,
}

impl Grader<'_> {
    pub(super) async fn command(
        &self,
        criterion: &Criterion,
        command: &Command,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Finding, Fault> {
        let (mut reading, ran) = self
            .read(self.shell, criterion, command, workspace, "criterion")
            .await?;
        records.extend(ran.records());
        let mut base_was_red = false;
        if command.new_only && !matches!(reading, Reading::Clean | Reading::Void(_)) {
            let base = self.baseline(criterion, command, records).await?;
            base_was_red = !matches!(base.reading, Reading::Clean | Reading::Void(_));
            // Another exit code means another kind of failure, such as a crash before the tests ran.
            reading = match beyond(reading, base.reading) {
                Reading::Clean
                    if base.exit_code != ran.record.exit_code && !ran.record.succeeded() =>
                {
                    Reading::Failed
                }
                reading => reading,
            };
        }
        let counts = matches!(
            command.measure,
            Measure::Junit(_) | Measure::Failures(_) | Measure::FailureCount(_)
        );
        let is_uncounted = counts && matches!(reading, Reading::Failed | Reading::Void(_));
        let (faults, summary) = match reading {
            Reading::Clean => {
                return Ok(Finding {
                    base_was_red,
                    ..Finding::none()
                });
            }
            Reading::Named(names) => (
                names.len() as f64,
                format!(
                    "{}: {}",
                    count(names.len(), "failure"),
                    join(names.iter().take(20), ", ")
                ),
            ),
            Reading::Counted(number) => (number as f64, count(number as usize, "failure")),
            Reading::OutOfBounds { value, bound } => (
                1.0,
                format!(
                    "{value} is {} {bound}",
                    if value < bound { "below" } else { "above" }
                ),
            ),
            Reading::Failed => (1.0, ran.record.ending()),
            Reading::Void(why) => (1.0, why),
        };
        let reason = format!("`{}`: {summary}", ran.record.command.join(" "));
        let streams = [&ran.record.stdout_tail, &ran.record.stderr_tail]
            .map(|output| tail(output.trim_end(), OUTPUT_BYTES / 2));
        Ok(Finding {
            faults,
            reason,
            output: streams.join("\n").trim().to_owned(),
            base_was_red,
            is_uncounted,
        })
    }

    async fn read(
        &self,
        shell: &Shell<'_>,
        criterion: &Criterion,
        command: &Command,
        workspace: &Workspace<'_>,
        role: &str,
    ) -> Result<(Reading, Ran), Fault> {
        let (report, watch) = match &command.measure {
            Measure::ExitCode => (None, None),
            Measure::Junit(file) => (Some(criterion.cwd.join(file)), None),
            Measure::Failures(pattern)
            | Measure::FailureCount(pattern)
            | Measure::Threshold {
                number: pattern, ..
            } => (None, Some(&pattern.0)),
        };
        let record = CommandRecord::new(
            command.argv.0.clone(),
            criterion.cwd.0.clone(),
            Some(format!("{role} {}", criterion.id)),
            &self.run.commands,
        );
        let ran = shell
            .run(
                workspace,
                Order {
                    timeout: command.timeout,
                    watch,
                    report: report.as_deref(),
                    ..Order::plain(record)
                },
            )
            .await?;
        Ok((
            reading(
                &command.measure,
                &ran.record,
                &ran.found,
                ran.report.as_ref().and_then(|file| file.text()),
            ),
            ran,
        ))
    }

    /// The same command on the base alone, in a folder of its own. Each commit's is kept.
    async fn baseline(
        &self,
        criterion: &Criterion,
        command: &Command,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Baseline, Fault> {
        let key = digest(&[&serde_json::json!([
            self.before.commit(),
            command,
            criterion.cwd,
            self.before.rules
        ])
        .to_string()]);
        if let Some(known) = self.store.baseline(&key).await? {
            return Ok(known);
        }
        let shell = self.shell.fresh();
        let read = self
            .read(
                &shell,
                criterion,
                command,
                &self.before,
                "base of criterion",
            )
            .await;
        shell.close().await;
        let (reading, ran) = read?;
        records.extend(ran.records());
        let baseline = Baseline {
            exit_code: ran.record.exit_code,
            reading,
        };
        if !matches!(baseline.reading, Reading::Void(_)) && !self.before.is_fork {
            self.store.save_baseline(&key, &baseline).await?;
        }
        Ok(baseline)
    }
}

fn reading(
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
fn beyond(now: Reading, base: Reading) -> Reading {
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
