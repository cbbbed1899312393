//! Runs a command as a check, on the attempt's files and, for `new_only`, on the base's.

use serde::{Deserialize, Serialize};

use super::reading::{Reading, beyond, reading};
use super::{Finding, Grader};
use crate::config::{Command, Criterion, Measure, Pattern, RepoPath};
use crate::fault::Fault;
use crate::id::digest;
use crate::project::{self, Detected, ProjectCheck, SetupOrigin};
use crate::run::CommandRecord;
use crate::text::{join, tail};
use crate::workspace::{Blame, Order, Shell, Workspace};

/// How much of the output goes back to the agent.
const OUTPUT_BYTES: usize = 6_000;

/// A command criterion, or one project's part of a `check`.
pub struct CommandCheck<'a> {
    id: &'a str,
    command: &'a Command,
    cwd: &'a RepoPath,
    /// `None` for a command criterion.
    project: Option<&'a ProjectCheck>,
}

/// One run of a check.
pub struct Checked {
    reading: Reading,
    /// The check's own, or that of the set-up which kept it from running.
    record: CommandRecord,
    /// What may be the real cause of a failure.
    notes: Vec<String>,
    /// Names the set-up of the default branch that it ran after.
    generation: String,
}

#[derive(Serialize, Deserialize)]
struct Baseline {
    exit_code: Option<i32>,
    reading: Reading,
}

impl<'a> CommandCheck<'a> {
    pub fn of_criterion(criterion: &'a Criterion, command: &'a Command) -> Self {
        Self {
            id: &criterion.id,
            command,
            cwd: &criterion.cwd,
            project: None,
        }
    }

    pub fn of_project(id: &'a str, command: &'a Command, project: &'a ProjectCheck) -> Self {
        Self {
            id,
            command,
            cwd: &project.check.cwd,
            project: Some(project),
        }
    }

    fn detected(&self) -> Option<&Detected> {
        self.project?.detected.as_ref()
    }

    /// `records` holds the run's commands so far, and gets those that this runs.
    pub async fn run(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
        role: &str,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Checked, Fault> {
        let note = Some(format!("{role} {}", self.id));
        let record = CommandRecord::new(
            self.command.argv.0.clone(),
            self.cwd.0.clone(),
            note,
            records,
        );
        let prepared = shell.prepare(workspace).await?;
        records.extend(prepared.records.iter().cloned());
        let is_detected = shell.recipe(workspace).await?.origin == SetupOrigin::Detected;
        // A command that was written with no set-up in mind may do without the one that was detected.
        let needs_setup = self.project.is_some() || !is_detected;
        let needs = self.detected().map_or(&[][..], |it| &it.needs);
        let mut notes = prepared.missing;
        for failure in &prepared.failures {
            match failure.blame {
                _ if is_detected && !needs.is_empty() && !needs.contains(&failure.group) => {}
                Blame::DefaultBranch if !needs_setup => notes.push(failure.story()),
                Blame::DefaultBranch | Blame::Rights | Blame::Fork => {
                    return Err(failure.as_fault());
                }
                Blame::Change => {
                    let why = format!(
                        "it was not run, because on the changed files {}",
                        failure.story()
                    );
                    let failed = prepared.records.iter().rfind(|it| !it.succeeded());
                    return Ok(Checked {
                        reading: Reading::Void(why),
                        record: failed.cloned().unwrap_or(record),
                        notes,
                        generation: prepared.generation,
                    });
                }
            }
        }

        let (report, watch) = match &self.command.measure {
            Measure::ExitCode => (None, None),
            Measure::Junit(file) => (Some(self.cwd.join(file)), None),
            Measure::Failures(pattern)
            | Measure::FailureCount(pattern)
            | Measure::Threshold {
                number: pattern, ..
            } => (None, Some(&pattern.0)),
        };
        let order = Order {
            timeout: self.command.timeout,
            watch,
            report: report.as_deref(),
            prefers_project: self.project.is_some(),
            needs_packages: self.detected().is_none_or(|it| it.needs_packages),
            ..Order::plain(record)
        };
        let ran = shell.run(workspace, order).await?;
        records.extend(ran.records());
        let report = ran.report.as_ref().and_then(|file| file.text());
        let reading = reading(&self.command.measure, &ran.record, &ran.found, report);
        notes.extend(
            ran.record
                .refusals()
                .map(|it| format!("the sandbox refused {it}")),
        );
        Ok(Checked {
            reading: self.corrected(reading, &ran.record),
            record: ran.record,
            notes,
            generation: prepared.generation,
        })
    }

    /// What a detected check prints was never agreed with its authors, so it only adds detail to its exit code.
    fn corrected(&self, reading: Reading, record: &CommandRecord) -> Reading {
        let Some(detected) = self.detected() else {
            return reading;
        };
        let outputs = [&record.stdout_tail, &record.stderr_tail];
        let has_printed = |words: &Pattern| outputs.iter().any(|output| words.0.is_match(output));
        let has_finished = detected.last_words.as_ref().is_none_or(has_printed);
        match reading {
            _ if detected.found_nothing.as_ref().is_some_and(has_printed) => {
                Reading::Void("it found no test".to_owned())
            }
            Reading::Named(_) if record.succeeded() => Reading::Clean,
            Reading::Named(_) if !has_finished => Reading::Void(record.ending()),
            Reading::Failed => Reading::Void(record.ending()),
            reading => reading,
        }
    }

    pub fn describe(&self) -> String {
        let folder = self.project.map_or("", |_| &self.cwd.0);
        project::describe(&self.command.argv.0, folder)
    }

    /// Whether a change would be forgiven these failures, were they the base's.
    pub fn forgives(&self, checked: &Checked) -> bool {
        self.command.new_only && !matches!(checked.reading, Reading::Void(_))
    }

    /// What is wrong, in a sentence. `None` if nothing is.
    pub fn complaint(&self, checked: &Checked) -> Option<String> {
        let (_, summary) = checked.reading.faults(&checked.record)?;
        let command = self.describe();
        let notes = checked.notes.iter().map(|note| format!("; {note}"));
        Some(format!("{command}: {summary}{}", join(notes, "")))
    }
}

impl Checked {
    /// The end of what it printed.
    pub fn output(&self) -> String {
        let streams = [&self.record.stdout_tail, &self.record.stderr_tail]
            .map(|output| tail(output.trim_end(), OUTPUT_BYTES / 2));
        streams.join("\n").trim().to_owned()
    }
}

impl Grader<'_> {
    pub(super) async fn command(
        &self,
        check: &CommandCheck<'_>,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Finding, Fault> {
        let mut checked = check
            .run(self.shell, workspace, "criterion", records)
            .await?;
        let mut base_was_red = false;
        if check.command.new_only && !matches!(checked.reading, Reading::Clean | Reading::Void(_)) {
            let base = self.baseline(check, &checked.generation, records).await?;
            base_was_red = !matches!(base.reading, Reading::Clean | Reading::Void(_));
            // Another exit code means another kind of failure, such as a crash before the tests ran.
            let is_another_kind =
                base.exit_code != checked.record.exit_code && !checked.record.succeeded();
            checked.reading = match beyond(checked.reading, base.reading) {
                Reading::Clean if is_another_kind => Reading::Failed,
                reading => reading,
            };
        }
        let Some((faults, _)) = checked.reading.faults(&checked.record) else {
            return Ok(Finding {
                base_was_red,
                ..Finding::none()
            });
        };
        let counts = matches!(
            check.command.measure,
            Measure::Junit(_) | Measure::Failures(_) | Measure::FailureCount(_)
        );
        Ok(Finding {
            faults,
            reason: check.complaint(&checked).unwrap_or_default(),
            output: checked.output(),
            base_was_red,
            is_uncounted: counts && matches!(checked.reading, Reading::Failed | Reading::Void(_)),
            is_skipped: false,
        })
    }

    /// The same command on the base alone, in a folder of its own. Each commit's is kept for as long as the environment is.
    async fn baseline(
        &self,
        check: &CommandCheck<'_>,
        generation: &str,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Baseline, Fault> {
        let before = &self.before;
        let key = serde_json::json!([
            before.commit(),
            check.command,
            check.cwd,
            before.rules,
            generation
        ]);
        let key = digest(&[&key.to_string()]);
        if let Some(known) = self.store.baseline(&key).await? {
            return Ok(known);
        }
        let shell = self.shell.for_checks();
        let checked = check
            .run(&shell, before, "base of criterion", records)
            .await;
        shell.close().await;
        let checked = checked?;
        let baseline = Baseline {
            exit_code: checked.record.exit_code,
            reading: checked.reading,
        };
        if !matches!(baseline.reading, Reading::Void(_)) && !before.is_fork {
            self.store.save_baseline(&key, &baseline).await?;
        }
        Ok(baseline)
    }
}
