//! Grades a command, or a repository's check, by comparing its runs before and after the change.

use ratchetd_core::compare::{Comparison, Runs, Verdict, compare, describe_altered};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use ratchetd_core::run::{CommandRecord, Proof};
use ratchetd_core::text::join;

use super::bench::{CommandCheck, Sandbox};
use super::{Finding, Grader};
use crate::workspace::Workspace;

const OUTPUTS_SHOWN: usize = 3;
const MOST_KEPT_RUNS: usize = 12;
const NO_PROOF: &str = "nothing proves the change: no test fails without it and passes with it";

impl Grader<'_> {
    /// One finding for all of `checks`, which are one criterion's.
    pub(super) async fn commands(
        &self,
        checks: &[CommandCheck<'_>],
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Finding, Fault> {
        let mut comparisons = Vec::new();
        for check in checks {
            comparisons.push(Box::pin(self.compare(check, workspace, records)).await?);
        }
        let needs_proof = checks.iter().any(|check| check.command.prove);
        Ok(finding(comparisons, needs_proof))
    }

    async fn compare(
        &self,
        check: &CommandCheck<'_>,
        workspace: &Workspace<'_>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Comparison, Fault> {
        let prepared = self.shell.prepare(workspace).await?;
        records.extend(prepared.records);
        // A sub-agent's base has its parent's changes.
        let inherited = self.before.changes;
        // The base's runs are kept for as long as the environment that they were made in.
        let key = serde_json::json!([
            self.before.commit(),
            inherited,
            self.before.is_fork,
            self.before.rules,
            check.command.argv,
            check.command.measure,
            check.cwd,
            prepared.generation
        ]);
        let key = digest(&[&key.to_string()]);
        let mut base: Runs = self.store.baseline(&key).await?.unwrap_or_default();
        let known_runs = base.0.len();

        let edits = workspace.edits_since(&self.before).await?;
        let other_shell = self.shell.for_checks();
        let mut sandbox = Sandbox {
            check,
            shell: self.shell,
            other_shell: &other_shell,
            attempt: workspace,
            base: &self.before,
            redactor: self.redactor,
            records,
            notes: Vec::new(),
        };
        let comparison = compare(&check.as_compared(), &edits, &mut base, &mut sandbox).await;
        let notes = sandbox.notes;
        other_shell.close().await;
        let mut comparison = comparison?;
        let has_news = base.0.len() > known_runs && base.0.len() <= MOST_KEPT_RUNS;
        if has_news && !check.is_new_project && !base.0.iter().any(|run| run.is_void()) {
            self.store.save_baseline(&key, &base).await?;
        }
        let proof = &mut comparison.proof;
        match &mut proof.problem {
            Some(problem) => problem.extend(notes.iter().map(|note| format!("; {note}"))),
            None => proof.not_checked.extend(notes),
        }
        match comparison.verdict {
            Verdict::CannotRun(_) => Err(cannot_run(check, &comparison.proof)),
            _ => Ok(comparison),
        }
    }
}

/// Another attempt would be paid for in vain.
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

fn finding(mut comparisons: Vec<Comparison>, needs_proof: bool) -> Finding {
    // One project of several may have no tests. If it had some, each is among those that were not kept.
    if comparisons.iter().any(|it| it.verdict == Verdict::Passed) {
        for comparison in comparisons.iter_mut().filter(|it| it.has_no_tests) {
            let proof = &mut comparison.proof;
            proof
                .not_checked
                .push(format!("{} found no test", proof.command));
            (proof.problem, comparison.verdict) = (None, Verdict::Passed);
        }
    }
    let is_green = comparisons.iter().all(|it| it.verdict == Verdict::Passed);
    let lacks_proof = needs_proof && is_green && !comparisons.iter().any(|it| it.proof.is_proven());
    if let Some(first) = comparisons.first_mut().filter(|_| lacks_proof) {
        let why = NO_PROOF.to_owned();
        first.proof.problem = Some(why.clone());
        first.verdict = Verdict::Failed {
            count: Some(1),
            why,
        };
    }

    let mut finding = Finding::none();
    let mut doubts = 0.0;
    for Comparison { proof, verdict, .. } in &comparisons {
        finding.faults += proof.unallowed().map(|it| it.cases as f64).sum::<f64>();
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
    finding.is_unverified = finding.faults == 0.0 && doubts > 0.0;
    finding.faults += doubts;
    let outputs = comparisons
        .iter()
        .map(|it| &it.output)
        .filter(|it| !it.is_empty());
    finding.output = join(outputs.take(OUTPUTS_SHOWN), "\n\n");
    finding.proof = comparisons.into_iter().map(|it| it.proof).collect();
    finding.reason = reason(&finding.proof);
    finding
}

/// What is wrong, with a line for each command. It is empty if nothing is.
pub(super) fn reason(proofs: &[Proof]) -> String {
    let line = |proof: &Proof| {
        let altered = proof.unallowed().next().map(|_| {
            format!(
                "old tests must still run and pass, unless the request calls for the change: {}",
                describe_altered(proof.unallowed())
            )
        });
        let parts = join(proof.problem.iter().chain(&altered), "; ");
        (!parts.is_empty()).then(|| format!("{}: {parts}", proof.command))
    };
    join(proofs.iter().filter_map(line), "\n")
}
