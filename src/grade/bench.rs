//! Runs a check in the sandbox, on whichever files a comparison asks for.

use std::collections::BTreeSet;

use ratchetd_core::compare::{self, Evidence, Invocation, Results, Side};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Command, Criterion, Measure, RepoPath};
use ratchetd_core::project::{Detected, ProjectCheck, SetupOrigin};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{CommandRecord, Mode};

use crate::sandbox::new_record;
use crate::workspace::{Blame, Order, Shell, Workspace};

/// A command criterion, or one project's part of a `check`.
pub struct CommandCheck<'a> {
    pub(super) id: &'a str,
    pub(super) command: &'a Command,
    pub(super) cwd: &'a RepoPath,
    /// With the repository's name for it. `None` for a command criterion.
    project: Option<(&'a str, &'a ProjectCheck)>,
    pub(super) is_new_project: bool,
    pub(super) lost_folders: &'a [&'a str],
}

/// One run of a check.
pub struct Checked {
    pub results: Results,
    /// What may be the real cause of a failure.
    pub notes: Vec<String>,
}

impl<'a> CommandCheck<'a> {
    pub fn of_criterion(criterion: &'a Criterion, command: &'a Command) -> Self {
        Self {
            id: &criterion.id,
            command,
            cwd: &criterion.cwd,
            project: None,
            is_new_project: false,
            lost_folders: &[],
        }
    }

    pub fn of_project(
        id: &'a str,
        name: &'a str,
        command: &'a Command,
        project: &'a ProjectCheck,
    ) -> Self {
        Self {
            id,
            command,
            cwd: &project.check.cwd,
            project: Some((name, project)),
            is_new_project: false,
            lost_folders: &[],
        }
    }

    fn detected(&self) -> Option<&Detected> {
        self.project?.1.detected.as_ref()
    }

    pub fn as_compared(&self) -> compare::Check<'_> {
        compare::Check {
            command: self.command,
            cwd: &self.cwd.0,
            name: self.project.map(|(name, _)| name),
            last_words: self.detected().and_then(|it| it.last_words.as_ref()),
            is_new_project: self.is_new_project,
            lost_folders: self.lost_folders,
        }
    }

    /// `records` holds the run's commands so far, and gets those that this runs.
    pub async fn run(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
        role: &str,
        only: Option<&BTreeSet<String>>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Checked, Fault> {
        let mut checked = self.prepare(shell, workspace, records).await?;
        if checked.results.is_void() {
            return Ok(checked);
        }
        let own_options = workspace.rules.commands.env.get(Invocation::PYTEST_OPTIONS);
        let invocation = Invocation::of(self.command, only, own_options.map_or("", String::as_str));
        let note = Some(format!("{role} {}", self.id));
        let record = new_record(invocation.argv, self.cwd.0.clone(), note, records);
        let report = match &self.command.measure {
            Measure::Junit(file) => Some(self.cwd.join(file)),
            Measure::ExitCode
            | Measure::Failures(_)
            | Measure::FailureCount(_)
            | Measure::Threshold { .. } => None,
        };
        let order = Order {
            timeout: self.command.timeout,
            keeps_transcript: true,
            variables: invocation.variables,
            report: report.as_deref(),
            prefers_project: self.project.is_some(),
            needs_packages: self.detected().is_none_or(|it| it.needs_packages),
            ..Order::plain(record)
        };
        let ran = shell.run(workspace, order).await?;
        records.extend(ran.records());
        let report = ran.report.as_ref().filter(|file| file.mode != Mode::Link);
        let evidence = Evidence {
            record: &ran.record,
            transcript: ran.transcript.as_ref(),
            report: report.map(|file| &file.content[..]),
            is_selection: invocation.is_selection,
        };
        checked.results = compare::read(&self.as_compared(), &evidence);
        let refusals = ran.record.refusals();
        checked
            .notes
            .extend(refusals.map(|it| format!("the sandbox refused {it}")));
        Ok(checked)
    }

    /// Sets the files up. The results are void if they are to blame for a set-up that failed, and else empty.
    async fn prepare(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Checked, Fault> {
        let prepared = shell.prepare(workspace).await?;
        records.extend(prepared.records.iter().cloned());
        let is_detected = shell.recipe(workspace).await?.origin == SetupOrigin::Detected;
        // A command that was written with no set-up in mind may do without the one that was detected.
        let needs_setup = self.project.is_some() || !is_detected;
        let needs = self.detected().map_or(&[][..], |it| &it.needs);
        let mut notes = prepared.missing;
        let mut results = Results::default();
        for failure in &prepared.failures {
            match failure.blame {
                _ if is_detected && !needs.is_empty() && !needs.contains(&failure.group) => {}
                Blame::DefaultBranch if !needs_setup => notes.push(failure.story()),
                Blame::DefaultBranch | Blame::Rights | Blame::Fork => {
                    return Err(failure.as_fault());
                }
                Blame::Change => {
                    let story = failure.story();
                    results = Results::void(format!(
                        "it was not run, because on the changed files {story}"
                    ));
                    let failed = prepared.records.iter().rfind(|it| !it.succeeded());
                    results.output = failed.map(CommandRecord::report).unwrap_or_default();
                    break;
                }
            }
        }
        Ok(Checked { results, notes })
    }
}

pub(super) struct Sandbox<'a> {
    pub check: &'a CommandCheck<'a>,
    /// The attempt's files stay set up here for the next criterion.
    pub shell: &'a Shell<'a>,
    /// For all the other sets of files.
    pub other_shell: &'a Shell<'a>,
    pub attempt: &'a Workspace<'a>,
    pub base: &'a Workspace<'a>,
    pub redactor: &'a Redactor,
    pub records: &'a mut Vec<CommandRecord>,
    /// Those of the attempt's own run.
    pub notes: Vec<String>,
}

impl compare::Bench for Sandbox<'_> {
    type Error = Fault;

    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, Fault> {
        let (role, changes) = match side {
            Side::Attempt => {
                let run = self
                    .check
                    .run(self.shell, self.attempt, "criterion", only, self.records);
                let checked = Box::pin(run).await?;
                self.notes = checked.notes;
                return Ok(checked.results.redacted(self.redactor));
            }
            Side::Base => ("base of criterion", self.base.changes),
            Side::OldTests(changes) => ("old tests of criterion", changes),
            Side::NewTests(changes) => ("new tests alone, of criterion", changes),
        };
        // A sub-agent's base is more than a commit.
        let mut all = self.base.changes.clone();
        all.extend(changes.clone());
        let workspace = self.base.with(&all);
        let run = self
            .check
            .run(self.other_shell, &workspace, role, only, self.records);
        match Box::pin(run).await {
            Ok(checked) => Ok(checked.results.redacted(self.redactor)),
            // The attempt's own files could be set up, so this is no reason to end the run.
            Err(Fault::Permanent { cause, .. }) => Ok(Results::void(cause)),
            Err(fault) => Err(fault),
        }
    }

    async fn read_base(&mut self, path: &str) -> Result<Option<String>, Fault> {
        let file = self.base.file(path).await?;
        Ok(file.and_then(|it| it.text().map(str::to_owned)))
    }
}
