//! Grades a command, or a repository's check, by comparing its runs before and after the change.

mod hidden;
mod repository;
mod runner;

pub use hidden::RealCommit;
use ratchetd_core::compare::{Comparison, Runs, Verdict, compare, describe_altered};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use ratchetd_core::run::{CommandRecord, Proof};
use ratchetd_core::text::join;
pub use repository::no_such_check;
pub use runner::CommandCheck;
use runner::SandboxRunner;

use super::{Finding, Grader};
use crate::workspace::Workspace;

const MAX_OUTPUTS_SHOWN: usize = 3;
const MAX_BASELINE_RUNS: usize = 12;
const NO_PROOF: &str = "nothing proves the change: no test fails without it and passes with it";

impl Grader<'_> {
    /// Runs `checks`, which all belong to one criterion, and combines their results into one finding.
    pub(super) async fn check_commands(
        &self,
        checks: &[CommandCheck<'_>],
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Finding, Fault> {
        let mut comparisons = Vec::new();
        for check in checks {
            comparisons.push(Box::pin(self.compare(check, workspace, records)).await?);
        }
        excuse_projects_without_tests(&mut comparisons);
        if checks.iter().any(|check| check.command.prove) {
            require_proof(&mut comparisons);
        }
        Ok(combine(comparisons))
    }

    async fn compare(
        &self,
        check: &CommandCheck<'_>,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Comparison, Fault> {
        let setup = check.set_up(self.shell, workspace, records).await?;
        let key = self.baseline_key(check, &setup.generation);
        let mut baseline: Runs = self.store.baselines().get(&key).await?.unwrap_or_default();
        let known_runs = baseline.0.len();

        let edits = workspace.edits_since(&self.before).await?;
        let base_shell = self.shell.for_checks();
        let mut runner = SandboxRunner {
            check,
            attempt_shell: self.shell,
            base_shell: &base_shell,
            attempt: workspace,
            base: &self.before,
            setup: Some(setup),
            redactor: self.redactor,
            records,
            notes: Vec::new(),
        };
        let comparison = compare(&check.as_compared(), &edits, &mut baseline, &mut runner).await;
        let notes = runner.notes;
        base_shell.close().await;
        let mut comparison = comparison?;

        let has_new_runs = baseline.0.len() > known_runs;
        let is_reusable = !check.is_new_project && !baseline.0.iter().any(|run| run.is_void());
        if has_new_runs && is_reusable && baseline.0.len() <= MAX_BASELINE_RUNS {
            self.store.baselines().set(&key, &baseline).await?;
        }
        let proof = &mut comparison.proof;
        match &mut proof.problem {
            Some(problem) => problem.extend(notes.iter().map(|note| format!("; {note}"))),
            None => proof.not_checked.extend(notes),
        }
        if let Verdict::CannotRun(_) = comparison.verdict {
            return Err(cannot_run(check, &comparison.proof));
        }
        Ok(comparison)
    }

    /// Names the stored runs of `check` on the base. They are valid only in the environment that they were made in,
    /// which `generation` identifies.
    fn baseline_key(&self, check: &CommandCheck<'_>, generation: &str) -> String {
        // A sub-agent's base has its parent's changes.
        let inherited = self.before.changes;
        let inputs = serde_json::json!([
            self.before.commit(),
            inherited,
            self.before.is_fork,
            self.before.rules,
            check.command.argv,
            check.command.measure,
            check.cwd,
            generation
        ]);
        digest(&[&inputs.to_string()])
    }
}

/// A check that cannot start on the base either ends the run, because no further attempt could pass it.
fn cannot_run(check: &CommandCheck<'_>, proof: &Proof) -> Fault {
    let problem = proof.problem.as_deref().unwrap_or_default();
    Fault::permanent(
        format!(
            "the check `{}` is for an operator to fix, since it fails to start without the change too. {}: {problem}",
            check.id, proof.command
        ),
        "Correct its command, or install what it needs. `ratchetd doctor` tries it.",
    )
}

fn has_passed(comparison: &Comparison) -> bool {
    comparison.verdict == Verdict::Passed
}

/// Passes a project that has no tests, if another project passed. Any tests that it had before the change are
/// still reported as altered.
fn excuse_projects_without_tests(comparisons: &mut [Comparison]) {
    if !comparisons.iter().any(has_passed) {
        return;
    }
    for comparison in comparisons {
        if comparison.has_no_tests {
            let proof = &mut comparison.proof;
            proof
                .not_checked
                .push(format!("{} found no test", proof.command));
            proof.problem = None;
            comparison.verdict = Verdict::Passed;
        }
    }
}

/// Turns a pass into a failure unless some test fails without the change and passes with it.
fn require_proof(comparisons: &mut [Comparison]) {
    let is_proven = comparisons
        .iter()
        .any(|comparison| comparison.proof.is_proven());
    if is_proven || !comparisons.iter().all(has_passed) {
        return;
    }
    if let Some(first) = comparisons.first_mut() {
        first.proof.problem = Some(NO_PROOF.to_owned());
        first.verdict = Verdict::Failed {
            count: Some(1),
            why: NO_PROOF.to_owned(),
        };
    }
}

fn combine(comparisons: Vec<Comparison>) -> Finding {
    let mut finding = Finding::none();
    let mut doubts = 0.0;
    for Comparison { proof, verdict, .. } in &comparisons {
        finding.faults += proof.unallowed_cases() as f64;
        finding.base_was_red |= proof.still_failing.count > 0;
        match verdict {
            Verdict::Passed => {}
            Verdict::Failed { count, .. } => {
                finding.faults += count.unwrap_or(1) as f64;
                finding.is_uncounted |= count.is_none();
            }
            Verdict::Unverified(_) | Verdict::CannotRun(_) => doubts += 1.0,
        }
    }
    finding.is_unverified = !finding.has_faults() && doubts > 0.0;
    finding.faults += doubts;
    let outputs = comparisons
        .iter()
        .map(|comparison| &comparison.output)
        .filter(|output| !output.is_empty());
    finding.output = join(outputs.take(MAX_OUTPUTS_SHOWN), "\n\n");
    finding.proof = comparisons
        .into_iter()
        .map(|comparison| comparison.proof)
        .collect();
    finding.reason = describe_problems(&finding.proof);
    finding
}

/// Says what is wrong, with a line for each command. The text is empty if nothing is.
pub(super) fn describe_problems(proofs: &[Proof]) -> String {
    let mut lines = Vec::new();
    for proof in proofs {
        let mut problems = Vec::from_iter(proof.problem.clone());
        if proof.unallowed().next().is_some() {
            problems.push(format!(
                "old tests must still run and pass, unless the request calls for the change: {}",
                describe_altered(proof.unallowed())
            ));
        }
        let problems = problems.join("; ");
        if !problems.is_empty() {
            lines.push(format!("{}: {problems}", proof.command));
        }
    }
    lines.join("\n")
}
