//! What the check made of the files at one moment.

use ratchetd_core::compare::{
    Check, Comparison, Results, Runs, Verdict, add_up, compare, describe_altered,
};
use ratchetd_core::harness::Pattern;
use ratchetd_core::run::Proof;
use ratchetd_core::text::excerpt;

use super::bench::{Tree, run_check};
use super::snapshots::{Snapshot, Snapshots};
use crate::sandbox::{Finished, Unconfined};

pub struct Checker<'a> {
    pub check: Check<'a>,
    pub shell: &'a Unconfined<'a>,
    pub snapshots: &'a Snapshots,
    /// It finds numbers of failures, for a runner that does not name them.
    pub count: &'a Pattern,
    pub allows_test_changes: bool,
    pub base: Snapshot,
    pub base_runs: Runs,
}

pub struct Checked {
    pub files: Snapshot,
    /// `None` if it failed without saying how badly.
    pub failures: Option<u64>,
    /// For the person, in a line.
    pub verdict: String,
    /// For the agent.
    pub report: String,
    pub proof: Proof,
    pub answer: String,
}

impl Checker<'_> {
    pub async fn start(&mut self) -> anyhow::Result<Checked> {
        let (results, finished) = run_check(&self.check, self.shell, None).await?;
        if results.cannot_run() {
            let complaint = finished.record.complaint();
            anyhow::bail!("the check cannot be run, with {complaint}; correct --check");
        }
        let failures = match results.is_clean() {
            true => Some(0),
            false => self.counted(&finished).or(named_failures(&results)),
        };
        let verdict = describe(failures, &finished, results.complaint());
        self.base_runs.0.push(results);
        Ok(Checked {
            files: self.base.clone(),
            failures,
            verdict,
            report: finished.record.report(),
            proof: Proof::default(),
            answer: String::new(),
        })
    }

    /// `files` are in the tree, and are there again afterwards.
    pub async fn attempt(
        &mut self,
        number: usize,
        files: Snapshot,
        answer: String,
    ) -> anyhow::Result<Checked> {
        let difference = self.snapshots.difference(&self.base, &files)?;
        let mut tree = Tree {
            check: &self.check,
            shell: self.shell,
            snapshots: self.snapshots,
            base: &self.base,
            difference: &difference,
            label: number.to_string(),
            first: None,
            swapped_in: None,
            swaps: 0,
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
            &mut tree,
        )
        .await?;
        tree.put_attempt_back().await?;
        let finished = tree
            .first
            .ok_or_else(|| anyhow::anyhow!("the check was not run"))?;

        let failures = match verdict {
            Verdict::Passed => Some(0),
            Verdict::Failed {
                count: Some(count), ..
            } => self
                .counted(&finished)
                .or(proof.passed.map(|_| count as u64)),
            Verdict::Failed { count: None, .. }
            | Verdict::Unverified(_)
            | Verdict::CannotRun(_) => None,
        };
        let mut checked = Checked {
            files,
            failures,
            verdict: describe(failures, &finished, proof.problem.clone()),
            report: finished.record.report(),
            proof,
            answer,
        };
        if let Verdict::Unverified(why) = &verdict {
            checked.report += &format!("\n\nThat is no pass, since {why}.");
        }
        if !checked.proof.altered.is_empty() && !self.allows_test_changes {
            checked.count_altered(&output);
        }
        Ok(checked)
    }

    /// pytest counts a file that it cannot import as one error, however many tests that has.
    fn counted(&self, finished: &Finished) -> Option<u64> {
        let text = finished.transcript.as_ref()?.join("\n");
        let has_run = finished.record.exit_code.is_some_and(|code| code != 0)
            && !text.contains("ERROR collecting");
        add_up(self.count, &text).filter(|counted| *counted > 0 && has_run)
    }
}

impl Checked {
    fn count_altered(&mut self, output: &str) {
        let altered = describe_altered(self.proof.altered.iter());
        let cases: usize = self.proof.altered.iter().map(|it| it.cases).sum();
        self.verdict = match self.failures {
            Some(0) => format!("no pass, since old tests were not kept: {altered}"),
            _ => format!("{}, and old tests were not kept: {altered}", self.verdict),
        };
        self.report +=
            &format!("\n\nOld tests must still run and pass, and these were not kept: {altered}.");
        if self.failures == Some(0) && !output.is_empty() {
            self.report += &format!("\n\n{output}");
        }
        self.failures = self.failures.map(|failures| failures + cases as u64);
    }
}

fn named_failures(results: &Results) -> Option<u64> {
    let is_counted = results.is_complete() && results.problem.is_none();
    is_counted.then(|| results.failing().count() as u64)
}

fn describe(failures: Option<u64>, finished: &Finished, problem: Option<String>) -> String {
    match (failures, problem) {
        (Some(0), _) => "the check passes".to_owned(),
        (Some(failures), _) => format!("{failures} failing"),
        (None, Some(problem)) if finished.record.succeeded() => format!("no pass, since {problem}"),
        (None, _) => format!(
            "the check fails, with {}",
            excerpt(&finished.record.complaint(), 200)
        ),
    }
}
