//! Runs a check in the sandbox, on whichever files a comparison asks for.

use std::collections::BTreeSet;

use ratchetd_core::compare::{self, Evidence, Invocation, Results, Side};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Command, Criterion, Measure, RepoPath};
use ratchetd_core::project::{Detected, ProjectCheck, SetupOrigin};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{CommandRecord, Mode};

use crate::sandbox::new_record;
use crate::workspace::{Blame, Shell, ShellRequest, Workspace};

/// A command criterion, or one project's part of a `check`.
pub struct CommandCheck<'a> {
    pub(super) id: &'a str,
    pub(super) command: &'a Command,
    pub(super) cwd: &'a RepoPath,
    /// The check's name in the repository, and its project. A command criterion has neither.
    project: Option<(&'a str, &'a ProjectCheck)>,
    /// The change adds the project, so the base has nothing to compare with.
    pub(super) is_new_project: bool,
    /// The folders of projects that the change removed or moved.
    pub(super) lost_folders: &'a [&'a str],
}

/// The results of one run of a check.
pub struct Checked {
    pub results: Results,
    /// Remarks that may name the real cause of a failure, such as a refusal by the sandbox.
    pub notes: Vec<String>,
}

/// What setting the files up means for one check.
pub(super) struct SetupOutcome {
    /// It identifies the environment, and differs once the default branch has been set up again.
    pub generation: String,
    /// If the changed files broke the set-up, these void results stand in for a run of the check.
    broken_by_change: Option<Results>,
    notes: Vec<String>,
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
            last_words: self
                .detected()
                .and_then(|detected| detected.last_words.as_ref()),
            is_new_project: self.is_new_project,
            lost_folders: self.lost_folders,
        }
    }

    /// Sets `workspace` up in `shell` and runs the check, on `only` these tests if they are given.
    ///
    /// `records` holds the run's commands so far, and receives the new ones. `role` labels the check's record.
    pub async fn run(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
        role: &str,
        only: Option<&BTreeSet<String>>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Checked, Fault> {
        let setup = self.set_up(shell, workspace, records).await?;
        self.run_after_setup(shell, workspace, setup, role, only, records)
            .await
    }

    async fn run_after_setup(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
        setup: SetupOutcome,
        role: &str,
        only: Option<&BTreeSet<String>>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Checked, Fault> {
        let mut notes = setup.notes;
        if let Some(results) = setup.broken_by_change {
            return Ok(Checked { results, notes });
        }
        let pytest_options = workspace.rules.commands.env.get(Invocation::PYTEST_OPTIONS);
        let invocation = Invocation::of(
            self.command,
            only,
            pytest_options.map_or("", String::as_str),
        );
        let note = Some(format!("{role} {}", self.id));
        let record = new_record(invocation.argv, self.cwd.0.clone(), note, records);
        let report = match &self.command.measure {
            Measure::Junit(file) => Some(self.cwd.join(file)),
            Measure::ExitCode
            | Measure::Failures(_)
            | Measure::FailureCount(_)
            | Measure::Threshold { .. } => None,
        };
        let order = ShellRequest {
            timeout: self.command.timeout,
            keeps_transcript: true,
            variables: invocation.variables,
            report: report.as_deref(),
            prefers_project: self.project.is_some(),
            needs_packages: self
                .detected()
                .is_none_or(|detected| detected.needs_packages),
            ..ShellRequest::plain(record)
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
        let results = compare::read(&self.as_compared(), &evidence);
        let refusals = ran.record.refusals();
        notes.extend(refusals.map(|refusal| format!("the sandbox refused {refusal}")));
        Ok(Checked { results, notes })
    }

    /// Sets `workspace` up in `shell`, and adds the set-up's commands to `records`.
    ///
    /// It is an error if a set-up that the check needs fails for any reason but the change.
    pub(super) async fn set_up(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<SetupOutcome, Fault> {
        let prepared = shell.prepare(workspace).await?;
        records.extend(prepared.records.iter().cloned());
        let is_setup_detected = shell.recipe(workspace).await?.origin == SetupOrigin::Detected;
        // A command that was written with no set-up in mind may do without the one that was detected.
        let needs_setup = self.project.is_some() || !is_setup_detected;
        let needs = self.detected().map_or(&[][..], |detected| &detected.needs);
        let mut notes = prepared.missing;
        let mut broken_by_change = None;
        for failure in &prepared.failures {
            let is_for_another_project =
                is_setup_detected && !needs.is_empty() && !needs.contains(&failure.group);
            if is_for_another_project {
                continue;
            }
            match failure.blame {
                Blame::DefaultBranch if !needs_setup => notes.push(failure.describe()),
                Blame::DefaultBranch | Blame::NeedsGrant | Blame::Fork => {
                    return Err(failure.as_fault());
                }
                Blame::Change => {
                    let explanation = failure.describe();
                    let mut results = Results::void(format!(
                        "it was not run, because on the changed files {explanation}"
                    ));
                    let failed = prepared.records.iter().rfind(|record| !record.succeeded());
                    results.output = failed.map(CommandRecord::report).unwrap_or_default();
                    broken_by_change = Some(results);
                    break;
                }
            }
        }
        Ok(SetupOutcome {
            generation: prepared.generation,
            broken_by_change,
            notes,
        })
    }
}

/// Runs one check on each version of the files that a comparison asks for.
pub(super) struct SandboxRunner<'a> {
    pub check: &'a CommandCheck<'a>,
    /// The attempt's files stay set up in this shell for the next criterion.
    pub attempt_shell: &'a Shell<'a>,
    /// This shell runs the base, with or without some of the attempt's files.
    pub base_shell: &'a Shell<'a>,
    pub attempt: &'a Workspace<'a>,
    pub base: &'a Workspace<'a>,
    /// The set-up that was just made in `attempt_shell`. The attempt's first run takes it, and does not repeat it.
    pub setup: Option<SetupOutcome>,
    pub redactor: &'a Redactor,
    pub records: &'a mut Vec<CommandRecord>,
    /// The notes of the attempt's latest run.
    pub notes: Vec<String>,
}

impl SandboxRunner<'_> {
    async fn run_attempt(&mut self, only: Option<&BTreeSet<String>>) -> Result<Results, Fault> {
        let shell = self.attempt_shell;
        let setup = match self.setup.take() {
            Some(setup) => setup,
            None => self.check.set_up(shell, self.attempt, self.records).await?,
        };
        let run =
            self.check
                .run_after_setup(shell, self.attempt, setup, "criterion", only, self.records);
        let checked = run.await?;
        self.notes = checked.notes;
        Ok(checked.results.redacted(self.redactor))
    }
}

impl compare::TestRunner for SandboxRunner<'_> {
    type Error = Fault;

    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, Fault> {
        let (role, changes) = match side {
            Side::Attempt => return Box::pin(self.run_attempt(only)).await,
            Side::Base => ("base of criterion", self.base.changes),
            Side::OldTests(changes) => ("old tests of criterion", changes),
            Side::NewTests(changes) => ("new tests alone, of criterion", changes),
        };
        // A sub-agent's base has its parent's changes, which must stay in place.
        let mut all_changes = self.base.changes.clone();
        all_changes.extend(changes.clone());
        let workspace = self.base.with(&all_changes);
        let run = self
            .check
            .run(self.base_shell, &workspace, role, only, self.records);
        match Box::pin(run).await {
            Ok(checked) => Ok(checked.results.redacted(self.redactor)),
            // The attempt's own files could be set up, so this is no reason to end the run.
            Err(Fault::Permanent { cause, .. }) => Ok(Results::void(cause)),
            Err(fault) => Err(fault),
        }
    }

    async fn read_base(&mut self, path: &str) -> Result<Option<String>, Fault> {
        self.base.text(path).await
    }
}
