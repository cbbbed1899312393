//! Runs a finding's command, and the repository's checks with its suggestion.
//!
//! Each gets a checkout of its own, so nothing that the agent or another command left on disk can decide the result.

use ratchetd_core::compare::carry_tests_over;
use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Check, Criterion, Rubric};
use ratchetd_core::run::review::{Checks, CommandRun, Finding, Progress, Side, Subject};
use ratchetd_core::run::{Changes, CommandRecord, Fact, File};
use ratchetd_core::text::{join, tail};

use super::{Verifier, no_such_finding};
use crate::grade::Grader;
use crate::sandbox::new_record;
use crate::workspace::{Shell, ShellRequest, ShellResult, Workspace};

/// This much of the end of each stream is kept.
const MAX_STREAM_BYTES: usize = 8_000;

impl Verifier<'_> {
    /// Runs the command of `subject` on `side`. `commit` is the head, or the base if that is the side.
    pub async fn reproduce(
        &self,
        subject: Subject,
        side: Side,
        commit: &Workspace<'_>,
    ) -> Result<Fact, Fault> {
        let mut changes = commit.changes.clone();
        let (command, tests) = match subject {
            Subject::Reported(index) => {
                let finding = &self.case(index)?.finding;
                if side == Side::Suggestion {
                    changes = self.with_suggestion(finding).await?;
                }
                let command = finding.reproduce.clone().ok_or_else(no_such_finding)?;
                (command, self.tests().await?)
            }
            Subject::Earlier(index) => {
                let proof = self.earlier(index)?.proof().ok_or_else(no_such_finding)?;
                (proof.command.clone(), proof.tests.clone())
            }
        };
        let paths = Vec::from_iter(tests.keys().map(String::as_str));
        let files = commit.with(&changes).files_at(paths).await?;
        changes.extend(carry_tests_over(&tests, |path| files.get(path).cloned()));

        let note = Some("to verify a finding".to_owned());
        let request = ShellRequest {
            prefers_project: true,
            keeps_transcript: true,
            ..ShellRequest::plain(new_record(command, String::new(), note, &self.run.commands))
        };
        let shell = self.shell.for_checks();
        let ran = shell.run(&commit.with(&changes), request).await;
        shell.close().await;
        let ran = ran?;
        let run = CommandRun {
            has_passed: ran.record.succeeded(),
            ending: ran.record.ending(),
            output: output_of(&ran),
        };
        Ok(Fact::Reviewed {
            progress: Box::new(Progress::Ran { subject, side, run }),
            commands: ran.records(),
            usage: Usage::default(),
        })
    }

    /// Compares the repository's checks with and without the suggestion of the case with the index `case`.
    pub async fn check_suggestion(&self, case: usize) -> Result<Fact, Fault> {
        let changes = self.with_suggestion(&self.case(case)?.finding).await?;
        let mut records = self.run.commands.clone();
        let shell = self.shell.for_checks();
        let checks = self
            .compare_checks(&self.head.with(&changes), &shell, &mut records)
            .await;
        shell.close().await;
        let checks = match checks {
            Ok(checks) => checks,
            // The finding stands without its suggestion, so a check that cannot run must not end the review.
            Err(Fault::Permanent { cause, .. }) => {
                Checks::Unknown(self.redactor.mask(&cause).into_owned())
            }
            Err(fault) => return Err(fault),
        };
        Ok(Fact::Reviewed {
            progress: Box::new(Progress::SuggestionChecked { case, checks }),
            commands: records.split_off(self.run.commands.len()),
            usage: Usage::default(),
        })
    }

    async fn compare_checks(
        &self,
        suggested: &Workspace<'_>,
        shell: &Shell<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Checks, Fault> {
        let diff = suggested.diff_since(&self.head).await?;
        let grader = Grader {
            run: self.run,
            before: self.head.with(self.head.changes),
            diff: &diff,
            harness: self.harness,
            rubric: &Rubric::default(),
            models: self.models,
            judge_model: None,
            shell,
            remote: None,
            store: self.store,
            redactor: self.redactor,
        };
        let recipe = shell.recipe_for_change(suggested).await?;
        let mut checks = Checks::NoWorse;
        for (name, _) in recipe
            .checks
            .iter()
            .filter(|(_, projects)| !projects.is_empty())
        {
            let check = Check::Repository {
                name: name.clone(),
                new_only: Some(true),
                timeout: None,
                prove: Some(false),
            };
            let criterion = Criterion::plain(name.clone(), check);
            let found =
                Box::pin(grader.check_repository(&criterion, name, suggested, records)).await?;
            let why = self.redactor.mask(&found.reason).into_owned();
            if found.is_unverified {
                checks = Checks::Unknown(why);
            } else if found.has_faults() {
                return Ok(Checks::Worse(why));
            }
        }
        Ok(checks)
    }

    /// Returns the head's changes, with the suggestion of `finding` among them.
    async fn with_suggestion(&self, finding: &Finding) -> Result<Changes, Fault> {
        let file = self
            .head
            .file(&finding.path)
            .await?
            .ok_or_else(no_such_finding)?;
        let suggested = File {
            mode: file.mode,
            content: finding
                .apply_suggestion(file.text().ok_or_else(no_such_finding)?)
                .into(),
        };
        let mut changes = self.head.changes.clone();
        changes.insert(finding.path.clone(), Some(suggested));
        Ok(changes)
    }
}

/// A failed set-up or a refusal by the sandbox may be the real cause of a failure, so the judge must see those too.
fn output_of(ran: &ShellResult) -> String {
    let streams = match &ran.transcript {
        Some([stdout, stderr]) => [stdout, stderr],
        None => [&ran.record.stdout_tail, &ran.record.stderr_tail],
    };
    let mut parts =
        Vec::from_iter(streams.map(|text| tail(text.trim_end(), MAX_STREAM_BYTES).into_owned()));
    let failures = ran.prepared.failures.iter();
    parts.extend(failures.map(|failure| format!("[{}]", failure.describe())));
    parts.extend(
        ran.record
            .refusals()
            .map(|refused| format!("[the sandbox refused {refused}]")),
    );
    join(parts.iter().filter(|part| !part.is_empty()), "\n")
}
