//! Decides whether the attempt's own run passes: which failures are flaky, and which the base has too.

use std::collections::BTreeSet;

use super::comparer::{Comparer, RUNS_TO_TRUST, SideKind};
use super::output::{self, OutputChange};
use super::results::{Problem, Results, Status, Test, describe_failures};
use super::{Invocation, TestRunner, Verdict};
use crate::harness::Measure;

impl<B: TestRunner> Comparer<'_, B> {
    pub async fn verdict(&mut self) -> Result<Verdict, B::Error> {
        if let Some(verdict) = self.verdict_without_results() {
            return Ok(verdict);
        }
        let failing: BTreeSet<Test> = self.attempt.first().failing().collect();
        let forgiven = self.find_forgiven(&failing).await?;
        self.proof.still_failing = forgiven.iter().map(|test| test.name.clone()).collect();

        let mut new_failures: Vec<Test> = failing.difference(&forgiven).cloned().collect();
        // A linter, or a build that is broken, gives the same answer every time, and is not run again.
        if self.expanded.runs_tests && !self.attempt.first().did_not_load {
            new_failures = self
                .confirm_failures(SideKind::Attempt, new_failures)
                .await?;
        }
        if new_failures.is_empty() {
            // A run that got past a flaky test can have reached another failure.
            let in_any_run: BTreeSet<Test> = self
                .attempt
                .full_runs()
                .flat_map(Results::failing)
                .collect();
            let in_later_runs = in_any_run.difference(&failing).cloned().collect();
            new_failures = self
                .confirm_failures(SideKind::Attempt, in_later_runs)
                .await?;
        }

        Ok(if !new_failures.is_empty() {
            self.failed_verdict(&new_failures)
        } else if self.flaky_test_may_hide_failure(&forgiven) {
            let why = "a flaky test failed in each run, and may have hidden another failure";
            Verdict::Unverified(why.to_owned())
        } else if forgiven.is_empty() {
            Verdict::Passed
        } else {
            self.verdict_with_old_failures(&forgiven)
        })
    }

    /// Returns the verdict if the attempt's run gave no results to compare.
    fn verdict_without_results(&self) -> Option<Verdict> {
        let attempt = self.attempt.first();
        let why = attempt.describe_problem()?;
        match attempt.problem.as_ref()? {
            Problem::CannotRun(_) if self.base.first().cannot_run() => {
                Some(Verdict::CannotRun(why))
            }
            Problem::Unusable(_) | Problem::CannotRun(_) => {
                Some(Verdict::Failed { count: None, why })
            }
            Problem::NoTests => Some(Verdict::Unverified(why)),
            Problem::Failed | Problem::Counted(_) | Problem::OutOfBounds { .. } => None,
        }
    }

    /// Returns the failures that `new_only` forgives, because they fail on the base every time.
    async fn find_forgiven(
        &mut self,
        failing: &BTreeSet<Test>,
    ) -> Result<BTreeSet<Test>, B::Error> {
        let base = self.base.first();
        let exit_code = self.attempt.first().exit_code;
        // Another exit code means another kind of failure, such as a crash before the tests ran.
        let is_same_kind = exit_code == base.exit_code || exit_code == Some(0);
        if !self.check.command.new_only || !is_same_kind {
            return Ok(BTreeSet::new());
        }
        let on_base = failing.iter().map(|test| self.test_renames.on_base(test));
        let red_on_base: Vec<Test> = on_base
            .filter(|test| base.passes(test) == Some(false))
            .cloned()
            .collect();
        self.recheck_base(&red_on_base).await?;
        let is_forgiven = |test: &&Test| {
            let tally = self.base.tally(self.test_renames.on_base(test));
            tally.always_failed(RUNS_TO_TRUST)
        };
        Ok(failing.iter().filter(is_forgiven).cloned().collect())
    }

    /// Where a failure can keep something else from running, one run must have had no flaky test in its way.
    fn flaky_test_may_hide_failure(&self, forgiven: &BTreeSet<Test>) -> bool {
        let runs_everything =
            Invocation::is_bare_runner(self.check.command) && !self.attempt.first().is_cut_short;
        let has_only_forgiven =
            |run: &Results| !run.is_void() && run.failing().all(|test| forgiven.contains(&test));
        !runs_everything && !self.attempt.full_runs().any(has_only_forgiven)
    }

    /// Builds the verdict for an attempt on which `tests` fail.
    pub fn failed_verdict(&self, tests: &[Test]) -> Verdict {
        let failed_as_a_whole = self.attempt.full_runs().find(|run| run.fails_as_a_whole());
        let run = failed_as_a_whole.unwrap_or(self.attempt.first());
        let named = tests.iter().filter(|test| !test.is_whole_command());
        let labels: Vec<String> = named.map(|test| self.failure_label(test)).collect();
        let mut reasons = Vec::new();
        if !labels.is_empty() {
            reasons.push(describe_failures(&labels));
        }
        let mut problem = None;
        if tests.iter().any(Test::is_whole_command) {
            problem = run.problem.as_ref();
            reasons.extend(run.describe_problem());
        }

        let base = self.base.first();
        let usually_counts_failures = base.lists_passes()
            || matches!(
                self.check.command.measure,
                Measure::Junit(_) | Measure::Failures(_) | Measure::FailureCount(_)
            );
        let lost_passes_to_load_error = run.did_not_load
            && !labels.is_empty()
            && run.count(Status::Passed) < base.count(Status::Passed);
        let count = match problem {
            Some(Problem::Counted(unnamed)) => Some(labels.len() + *unnamed as usize),
            Some(Problem::Failed) if usually_counts_failures => None,
            _ if lost_passes_to_load_error => None,
            _ => Some(tests.len()),
        };
        Verdict::Failed {
            count,
            why: reasons.join("; "),
        }
    }

    fn failure_label(&self, test: &Test) -> String {
        if self.attempt.tally(test).is_flaky() {
            format!(
                "{} (it is flaky with the change, and not on the base)",
                test.name
            )
        } else {
            test.name.clone()
        }
    }

    /// Judges a run whose failures are all `forgiven`. It passes unless they could be hiding a new one.
    fn verdict_with_old_failures(&mut self, forgiven: &BTreeSet<Test>) -> Verdict {
        let attempt = self.attempt.first();
        let unverified =
            |why: &str| Verdict::Unverified(format!("it fails on the base too, and {why}"));
        if attempt.is_cut_short {
            return unverified("it stops before its end, so a new failure could be hidden");
        }
        let is_broken = |test: &&Test| attempt.status(&test.name) == Some(Status::Broken);
        let unloaded: Vec<&Test> = forgiven.iter().filter(is_broken).collect();
        if attempt.count(Status::Passed) == 0 && (attempt.lists_passes() || !unloaded.is_empty()) {
            return unverified("no test passes");
        }
        for test in unloaded {
            let gap = format!("{}, which cannot be loaded on the base either", test.name);
            self.proof.not_checked.push(gap);
        }
        let names_its_failures = !forgiven.contains(&Test::whole_command());
        let ran_to_its_end =
            Invocation::is_bare_runner(self.check.command) || self.check.last_words.is_some();
        if names_its_failures && ran_to_its_end {
            return Verdict::Passed;
        }
        let compare_output = if names_its_failures {
            output::compare_other_steps
        } else {
            output::compare
        };
        for before in self.base.full_runs() {
            match compare_output(attempt, before, &self.expanded.echoed_lines) {
                OutputChange::NothingNew => {}
                OutputChange::Worse { count, why } => {
                    return Verdict::Failed {
                        count: Some(count),
                        why,
                    };
                }
                OutputChange::Unknown(why) => return unverified(&why),
            }
        }
        if matches!(attempt.problem, Some(Problem::OutOfBounds { .. })) {
            return Verdict::Passed;
        }
        let lines = attempt.lines.as_deref().unwrap_or_default();
        if !names_its_failures && self.expanded.may_have_stopped_early(lines) {
            return unverified("it ends at its first failure, so a new one could be hidden");
        }
        let gap = "anything that it would check after the failure that the base has too";
        self.proof.not_checked.push(gap.to_owned());
        Verdict::Passed
    }
}
