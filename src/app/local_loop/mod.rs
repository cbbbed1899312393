//! The loop of attempt, check and feedback, in the user's own repository, with no configuration and no store.
//!
//! It shares a daemon's rules through [`ratchetd_core::attempts`], and its comparison of tests through
//! [`ratchetd_core::compare`]. It drives a [`Controller`] and not the fold of a `Run`, because here the files at the
//! start are a candidate too: if every attempt is worse, the user gets them back, where a run ships its best attempt.
//! A run also needs a request, a harness and a rubric, and this loop has none of those.

mod checker;
mod progress;
mod runner;
mod snapshots;

use std::time::Duration;

use anyhow::{Context, ensure};
use checker::{Checker, Checkpoint};
use progress::{Progress, checkpoint_name};
use ratchetd_core::attempts;
use ratchetd_core::compare::{Check, Runs};
use ratchetd_core::controller::{Controller, Decision, Outcome, Policy};
use ratchetd_core::harness::{Argv, Command, EngineInput, Pattern};
use ratchetd_core::text::{count, excerpt};
use snapshots::{Snapshot, Snapshots};

use super::terminal::Terminal;
use crate::agent::engine::{self, Briefing};
use crate::agent::with_repeat_warning;
use crate::sandbox::{Finished, Unconfined};

/// The settings of one loop.
pub struct LocalLoop {
    /// The agent's program and its arguments.
    pub agent: Vec<String>,
    /// The shell command that must pass.
    pub check: String,
    pub task: String,
    /// The pattern that finds numbers of failures in the check's output.
    pub count_pattern: Pattern,
    pub allows_test_changes: bool,
    pub policy: Policy,
    pub max_attempts: u32,
    pub input: EngineInput,
    /// The limit for one run of the agent or of the check.
    pub timeout: Duration,
}

pub enum LoopResult {
    Passed,
    Failed,
    Interrupted,
}

impl LocalLoop {
    /// Runs the loop until it stops or `interrupt` completes. However it ends, the files are left as the best
    /// checkpoint had them.
    pub async fn run(&self, interrupt: impl Future<Output = ()>) -> anyhow::Result<LoopResult> {
        let snapshots = Snapshots::open()?;
        let shell = Unconfined {
            latch: snapshots.folder(),
            timeout: self.timeout,
        };
        let original = snapshots.take("before")?;
        let restore_command = snapshots.restore_command(&original);
        Terminal::default().eprint(format!(
            "Your files are saved. To have them back, beside any new ones: {restore_command}"
        ));

        let mut progress = Progress::default();
        let outcome = tokio::select! {
            outcome = self.make_attempts(original.clone(), &mut progress, &snapshots, &shell) => outcome.map(Some),
            () = interrupt => Ok(None),
        };
        shell.wait_until_quiet()?;

        // After an interrupt or an error, the files may have changed since the last checkpoint.
        let has_stopped_cleanly = matches!(outcome, Ok(Some(_)));
        if !(has_stopped_cleanly && progress.is_latest_best()) {
            let files = progress.best().map_or(&original, |best| &best.files);
            restore_at_end(&snapshots, files).with_context(|| {
                format!(
                    "the files may be as the agent left them. To have yours back: {restore_command}"
                )
            })?;
        }

        let best_index = progress.best_index();
        let (result, summary) = match outcome? {
            Some(Outcome::Converged) => (
                LoopResult::Passed,
                format!("passed after {}", count(best_index, "attempt")),
            ),
            Some(outcome) => (LoopResult::Failed, progress.explain(outcome)),
            None => (LoopResult::Interrupted, "interrupted".to_owned()),
        };
        Terminal::default().print(format!(
            "{summary}; the files are those of {}",
            checkpoint_name(best_index)
        ));
        if let Some(best) = progress.best() {
            self.print_details(best);
        }
        Ok(result)
    }

    /// Checks the `original` files, and then makes attempts until the controller stops.
    async fn make_attempts(
        &self,
        original: Snapshot,
        progress: &mut Progress,
        snapshots: &Snapshots,
        shell: &Unconfined<'_>,
    ) -> anyhow::Result<Outcome> {
        let controller = Controller::new(self.policy).with_max_attempts(self.max_attempts)?;
        let command = Command::plain(Argv(["sh", "-c", &self.check].map(str::to_owned).into()));
        let cwd = snapshots.cwd()?;
        let mut checker = Checker {
            check: Check::of(&command, &cwd),
            shell,
            snapshots,
            count_pattern: &self.count_pattern,
            allows_test_changes: self.allows_test_changes,
            base: original,
            base_runs: Runs::default(),
        };
        let start = checker.check_start().await?;
        Terminal::default().eprint(format!("at the start: {}", start.summary));
        let mut feedback = (!start.has_passed()).then(|| self.describe_check(&start, "now"));
        progress.push(start);

        loop {
            let attempt = self
                .make_attempt(&mut checker, progress, feedback.as_deref())
                .await?;
            progress.push(attempt);
            let repeats = progress.repeats(self.policy);
            if let Decision::Stop(outcome) =
                attempts::decide(&controller, &progress.attempt_errors(), repeats)
            {
                return Ok(outcome);
            }
            let text = self.prepare_next_attempt(progress, snapshots)?;
            feedback = Some(with_repeat_warning(text, repeats));
        }
    }

    /// Runs the agent once, and checks the files that it leaves.
    async fn make_attempt(
        &self,
        checker: &mut Checker<'_>,
        progress: &Progress,
        feedback: Option<&str>,
    ) -> anyhow::Result<Checkpoint> {
        let number = progress.attempts().len() + 1;
        let briefing = Briefing {
            instructions: "",
            task: self.task.clone(),
            earlier: &[],
            attempt: number,
            max_attempts: self.max_attempts,
            previous_answer: progress.attempts().last().and_then(Checkpoint::answer),
            feedback,
        };
        let input = Some(briefing.written(self.input));
        let Finished { record, answer, .. } = checker
            .shell
            .run(&self.agent, input, Default::default())
            .await?;
        let files = checker.snapshots.take(&number.to_string())?;
        // An agent that fails and has changed nothing, as when it is not logged in, will do no better next time.
        let has_changed = progress
            .best()
            .is_some_and(|best| best.files.tree != files.tree);
        ensure!(
            record.succeeded() || has_changed,
            "`{}` failed, with {}",
            self.agent[0],
            record.failure_summary()
        );

        let (answer, _) = engine::read(answer.as_deref().unwrap_or(&record.stdout_tail));
        let attempt = checker.check_attempt(number, files, answer).await?;
        let mut line = format!("attempt {number}: {}", attempt.summary);
        if !record.succeeded() {
            line += &format!(
                " (the agent ended with {})",
                excerpt(&record.failure_summary(), 200)
            );
        }
        Terminal::default().print(line);
        Ok(attempt)
    }

    /// Restores the best files if the latest attempt was worse, and returns the feedback on that attempt.
    fn prepare_next_attempt(
        &self,
        progress: &Progress,
        snapshots: &Snapshots,
    ) -> anyhow::Result<String> {
        let latest = progress.attempts().last().context("no attempt was made")?;
        let mut feedback = self.describe_check(latest, "after your last attempt");
        if let Some(best) = progress.better_than_latest() {
            let label = format!("{}-checked", progress.attempts().len());
            snapshots.save_and_restore(&label, &best.files)?;
            feedback += &format!(
                "\n\nThat was worse than {}, so the files are back to how they were then. {}",
                checkpoint_name(progress.best_index()),
                self.describe_check(best, "then")
            );
        }
        Ok(feedback)
    }

    fn describe_check(&self, checkpoint: &Checkpoint, when: &str) -> String {
        format!(
            "The check `{}` gave this {when}: {}",
            self.check, checkpoint.report
        )
    }

    /// Prints what the check proved and left unchecked, and then the agent's answer.
    fn print_details(&self, best: &Checkpoint) {
        let terminal = Terminal::default();
        let proof = &best.proof;
        let mut details = proof.details();
        if best.has_passed() {
            details.extend(proof.missing_proof());
        }
        for detail in details {
            terminal.print(format!("  {}: {}", detail.label, detail.text));
        }
        for gap in &proof.not_checked {
            terminal.print(format!("  not checked: {gap}"));
        }
        if proof.unallowed().next().is_some() && !self.allows_test_changes {
            terminal.eprint(
                "If the task calls for those changes to the tests, add --allow-test-changes.",
            );
        }
        if let Some(answer) = best.answer() {
            terminal.print_answer(&format!("\n{answer}"));
        }
    }
}

/// Restores `files`, and says where the files that it replaced are kept.
fn restore_at_end(snapshots: &Snapshots, files: &Snapshot) -> anyhow::Result<()> {
    let replaced = snapshots.save_and_restore("last", files)?;
    if replaced.tree != files.tree {
        Terminal::default().eprint(format!(
            "What was there at the end is kept as {}",
            replaced.name
        ));
    }
    Ok(())
}
