//! Checks the files at the start and after each attempt, and counts their failures.

use ratchetd_core::compare::{
    Check, Comparison, Results, Runs, Verdict, add_up, compare, describe_altered,
};
use ratchetd_core::harness::Pattern;
use ratchetd_core::run::Proof;
use ratchetd_core::text::excerpt;

use super::runner::{WorktreeRunner, run_check};
use super::snapshots::{Snapshot, Snapshots};
use crate::sandbox::{Finished, Unconfined};

pub struct Checker<'a> {
    pub check: Check<'a>,
    pub shell: &'a Unconfined<'a>,
    pub snapshots: &'a Snapshots,
    /// The pattern that finds numbers of failures, for a runner that does not name them.
    pub count_pattern: &'a Pattern,
    pub allows_test_changes: bool,
    /// The files at the start, with which each attempt is compared.
    pub base: Snapshot,
    pub base_runs: Runs,
}

/// The files at the start or after an attempt, and what the check found in them.
pub struct Checkpoint {
    pub files: Snapshot,
    /// `None` if the check failed without saying how badly.
    pub failures: Option<u64>,
    /// The result in one line, for the user.
    pub summary: String,
    /// The check's output, for the agent.
    pub report: String,
    pub proof: Proof,
    answer: String,
}

impl Checker<'_> {
    pub async fn check_start(&mut self) -> anyhow::Result<Checkpoint> {
        let (results, finished) = run_check(&self.check, self.shell, None).await?;
        if results.cannot_run() {
            let complaint = finished.record.failure_summary();
            anyhow::bail!("the check cannot be run, with {complaint}; correct --check");
        }
        let failures = if results.is_clean() {
            Some(0)
        } else {
            self.count_in_output(&finished).or(named_failures(&results))
        };
        let summary = summarize(failures, &finished, results.failure_summary());
        self.base_runs.0.push(results);
        Ok(Checkpoint {
            files: self.base.clone(),
            failures,
            summary,
            report: finished.record.report(),
            proof: Proof::default(),
            answer: String::new(),
        })
    }

    /// Compares `files` with the start. They must be in the working tree, and are there again afterwards.
    pub async fn check_attempt(
        &mut self,
        number: usize,
        files: Snapshot,
        answer: String,
    ) -> anyhow::Result<Checkpoint> {
        let difference = self.snapshots.difference(&self.base, &files)?;
        let mut runner = WorktreeRunner {
            check: &self.check,
            shell: self.shell,
            snapshots: self.snapshots,
            base: &self.base,
            difference: &difference,
            label: number.to_string(),
            first_run: None,
            swapped_in: None,
            swap_count: 0,
        };
        let Comparison {
            proof,
            verdict,
            output,
            ..
        } = compare(
            &self.check,
            &difference.edits,
            &mut self.base_runs,
            &mut runner,
        )
        .await?;
        runner.restore_attempt().await?;
        let finished = runner
            .first_run
            .ok_or_else(|| anyhow::anyhow!("the check was not run"))?;

        let failures = match verdict {
            Verdict::Passed => Some(0),
            Verdict::Failed {
                count: Some(count), ..
            } => {
                // The comparison's count is a number of tests only if the runner names them.
                let names_tests = proof.passed.is_some();
                match self.count_in_output(&finished) {
                    None if names_tests => Some(count as u64),
                    printed => printed,
                }
            }
            Verdict::Failed { count: None, .. }
            | Verdict::Unverified(_)
            | Verdict::CannotRun(_) => None,
        };
        let mut attempt = Checkpoint {
            files,
            failures,
            summary: summarize(failures, &finished, proof.problem.clone()),
            report: finished.record.report(),
            proof,
            answer,
        };
        if let Verdict::Unverified(why) = &verdict {
            attempt.report += &format!("\n\nThat is no pass, since {why}.");
        }
        if !attempt.proof.altered.is_empty() && !self.allows_test_changes {
            attempt.add_altered_tests(&output);
        }
        Ok(attempt)
    }

    /// Adds up the numbers of failures that a failed check printed.
    fn count_in_output(&self, finished: &Finished) -> Option<u64> {
        let text = finished.transcript.as_ref()?.join("\n");
        let has_failed = finished.record.exit_code.is_some_and(|code| code != 0);
        // pytest counts a file that it cannot import as one error, however many tests that has.
        if !has_failed || text.contains("ERROR collecting") {
            return None;
        }
        add_up(self.count_pattern, &text).filter(|count| *count > 0)
    }
}

impl Checkpoint {
    pub fn has_passed(&self) -> bool {
        self.failures == Some(0)
    }

    /// Returns the agent's answer, if it gave one.
    pub fn answer(&self) -> Option<&str> {
        if self.answer.is_empty() {
            return None;
        }
        Some(&self.answer)
    }

    /// Counts each old test that was not kept as a failure. `output` is what the old tests printed.
    fn add_altered_tests(&mut self, output: &str) {
        let altered = describe_altered(self.proof.unallowed());
        let cases = self.proof.unallowed_cases();
        self.summary = match self.failures {
            Some(0) => format!("no pass, since old tests were not kept: {altered}"),
            _ => format!("{}, and old tests were not kept: {altered}", self.summary),
        };
        self.report +=
            &format!("\n\nOld tests must still run and pass, and these were not kept: {altered}.");
        if self.has_passed() && !output.is_empty() {
            self.report += &format!("\n\n{output}");
        }
        self.failures = self.failures.map(|failures| failures + cases as u64);
    }
}

fn named_failures(results: &Results) -> Option<u64> {
    let is_counted = results.is_complete() && results.problem.is_none();
    is_counted.then(|| results.failing().count() as u64)
}

fn summarize(failures: Option<u64>, finished: &Finished, problem: Option<String>) -> String {
    match (failures, problem) {
        (Some(0), _) => "the check passes".to_owned(),
        (Some(failures), _) => format!("{failures} failing"),
        (None, Some(problem)) if finished.record.succeeded() => format!("no pass, since {problem}"),
        (None, _) => format!(
            "the check fails, with {}",
            excerpt(&finished.record.failure_summary(), 200)
        ),
    }
}
