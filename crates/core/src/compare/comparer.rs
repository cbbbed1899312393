//! The state of one comparison: the runs that it has made on each side, and how it makes more.
//!
//! The steps of the comparison are further methods of [`Comparer`], in `verdict`, `kept`, `rewritten` and `proven`.

use std::collections::BTreeSet;

use super::expand::expand;
use super::expanded::ExpandedCommand;
use super::results::{Case, Problem, Results, Runs, Status, Tally, Test};
use super::source_diff::SourceDiff;
use super::split::Split;
use super::test_renames::TestRenames;
use super::{Check, Comparison, Side, TestRunner, Verdict};
use crate::run::{Edits, Proof};

/// A failure counts once it has been seen this many times.
pub const RUNS_TO_CONFIRM: usize = 2;
/// A result that decides how another is judged, or that is required as proof, must be seen this many times.
pub const RUNS_TO_TRUST: usize = 3;

pub struct Comparer<'a, B> {
    pub check: &'a Check<'a>,
    pub expanded: ExpandedCommand,
    pub split: Split,
    pub diff: SourceDiff,
    pub test_renames: TestRenames,
    pub attempt: Runs,
    pub base: &'a mut Runs,
    pub old_tests: Runs,
    pub new_tests: Runs,
    pub flaky: BTreeSet<String>,
    pub proof: Proof,
    /// How many of the base's runs were made before this comparison.
    cached_base_runs: usize,
    executor: &'a mut B,
}

/// A [`Side`] without its files, which lets the comparer name a side while it is borrowed mutably.
#[derive(Clone, Copy)]
pub enum SideKind {
    Attempt,
    Base,
    OldTests,
    NewTests,
}

impl<'a, B: TestRunner> Comparer<'a, B> {
    /// Runs the check on the attempt, and on the base unless `base` already holds a run.
    pub async fn start(
        check: &'a Check<'a>,
        edits: &Edits,
        base: &'a mut Runs,
        executor: &'a mut B,
    ) -> Result<Self, B::Error> {
        let mut expanded = expand(check, executor).await?;
        let attempt = executor.run(Side::Attempt, None).await?;
        let cached_base_runs = base.0.len();
        if base.0.is_empty() {
            let results = if edits.is_empty() {
                attempt.clone()
            } else if check.is_new_project {
                Results::default()
            } else {
                executor.run(Side::Base, None).await?
            };
            base.0.push(results);
        }
        expanded.runs_tests |= attempt.lists_passes() || base.first().lists_passes();
        let split = Split::new(edits, &expanded);
        let diff = SourceDiff::new(&split);
        let test_renames = TestRenames::find(base.first().ran(), base.first(), &attempt, &diff);
        Ok(Self {
            check,
            expanded,
            split,
            diff,
            test_renames,
            attempt: Runs(vec![attempt]),
            base,
            old_tests: Runs::default(),
            new_tests: Runs::default(),
            flaky: BTreeSet::new(),
            proof: Proof::default(),
            cached_base_runs,
            executor,
        })
    }

    /// If a change has only code or only tests, the old tests' files are the attempt's or the base's, and share its runs.
    fn canonical(&self, side: SideKind) -> SideKind {
        match side {
            SideKind::OldTests if !self.split.changes_tests() => SideKind::Attempt,
            SideKind::OldTests if !self.split.changes_code() => SideKind::Base,
            side => side,
        }
    }

    pub fn runs(&self, side: SideKind) -> &Runs {
        match self.canonical(side) {
            SideKind::Attempt => &self.attempt,
            SideKind::Base => self.base,
            SideKind::OldTests => &self.old_tests,
            SideKind::NewTests => &self.new_tests,
        }
    }

    fn record(&mut self, side: SideKind, results: Results) {
        let runs = match self.canonical(side) {
            SideKind::Attempt => &mut self.attempt,
            SideKind::Base => &mut *self.base,
            SideKind::OldTests => &mut self.old_tests,
            SideKind::NewTests => &mut self.new_tests,
        };
        runs.0.push(results);
    }

    /// Runs the check without recording the results.
    async fn execute(
        &mut self,
        side: SideKind,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, B::Error> {
        let side = match self.canonical(side) {
            SideKind::Attempt => Side::Attempt,
            SideKind::Base => Side::Base,
            SideKind::OldTests => Side::OldTests(&self.split.old_tests),
            SideKind::NewTests => Side::NewTests(&self.split.new_tests),
        };
        let results = self.executor.run(side, only).await?;
        // A selection can match nothing, since the runner may know a test by another name than its function's.
        if results.is_selection && results.cases.is_empty() && !results.did_not_load {
            return self.executor.run(side, None).await;
        }
        Ok(results)
    }

    pub async fn run_all(&mut self, side: SideKind) -> Result<(), B::Error> {
        let results = self.execute(side, None).await?;
        self.record(side, results);
        Ok(())
    }

    /// Makes the first run on `side`, of the tests with these `functions`.
    ///
    /// A test can fail because it depends on one that was left out. So if it also fails alone on the attempt, every
    /// test is run instead.
    pub async fn run_selected(
        &mut self,
        side: SideKind,
        functions: &BTreeSet<String>,
    ) -> Result<(), B::Error> {
        let results = self.execute(side, Some(functions)).await?;
        let passes_on_attempt = |test: &Test| self.attempt.first().passes(test) == Some(true);
        let failing: Vec<Test> = results.failing().filter(passes_on_attempt).collect();
        if results.is_selection && failing.iter().any(|test| test.is_listed) {
            let control = self.execute(SideKind::Attempt, Some(functions)).await?;
            if failing
                .iter()
                .any(|test| control.passes(test) == Some(false))
            {
                return self.run_all(side).await;
            }
        }
        self.record(side, results);
        Ok(())
    }

    /// Runs `tests` again, until each has turned out flaky or has been seen `times` times.
    pub async fn repeat(
        &mut self,
        side: SideKind,
        tests: &[Test],
        mut times: usize,
    ) -> Result<(), B::Error> {
        let mut may_select = true;
        let mut tries = 1;
        while tries < times {
            let runs = self.runs(side);
            let is_undecided =
                |tally: Tally| !tally.is_flaky() && tally.passed + tally.failed < times;
            let undecided: Vec<&Test> = tests
                .iter()
                .filter(|test| is_undecided(runs.tally(test)))
                .collect();
            if undecided.is_empty() {
                break;
            }
            let is_recorded = self.run_again(side, &undecided, may_select).await?;
            if is_recorded {
                tries += 1;
            } else {
                may_select = false;
                times = RUNS_TO_TRUST;
            }
        }
        Ok(())
    }

    /// Runs `tests` once more, and returns whether the run was recorded.
    ///
    /// A selection that disagrees with the first run is discarded. A test whose result differs when it runs alone may
    /// only depend on the others, so full runs must show whether it is flaky.
    async fn run_again(
        &mut self,
        side: SideKind,
        tests: &[&Test],
        may_select: bool,
    ) -> Result<bool, B::Error> {
        let functions: BTreeSet<String> = tests.iter().map(|test| test.function.clone()).collect();
        let can_select = may_select && tests.iter().all(|test| test.is_listed);
        let results = self.execute(side, can_select.then_some(&functions)).await?;
        let first = self.runs(side).first();
        let agrees = |(name, case): (&String, &Case)| {
            first
                .status(name)
                .is_none_or(|status| status == case.status)
        };
        if results.is_selection && !results.cases.iter().all(agrees) {
            return Ok(false);
        }
        self.record(side, results);
        Ok(true)
    }

    /// Repeats the base's failures that a verdict rests on.
    ///
    /// At least one of the runs is made now. Cached runs are not enough, since whatever made them fail may be over.
    pub async fn recheck_base(&mut self, tests: &[Test]) -> Result<(), B::Error> {
        self.repeat(SideKind::Base, tests, RUNS_TO_TRUST).await?;
        let fresh_runs = &self.base.0[self.cached_base_runs..];
        let is_stale = |test: &&Test| {
            !self.base.tally(test).is_flaky()
                && fresh_runs.iter().all(|run| run.passes(test).is_none())
        };
        let stale: Vec<&Test> = tests.iter().filter(is_stale).collect();
        if stale.is_empty() {
            return Ok(());
        }
        let is_recorded = self.run_again(SideKind::Base, &stale, true).await?;
        if !is_recorded {
            self.run_all(SideKind::Base).await?;
        }
        Ok(())
    }

    /// Repeats tests that have failed on `side`, and returns those that flakiness does not excuse.
    ///
    /// A test is excused only if it passes on another try and is flaky on the base too.
    pub async fn confirm_failures(
        &mut self,
        side: SideKind,
        mut failing: Vec<Test>,
    ) -> Result<Vec<Test>, B::Error> {
        self.repeat(side, &failing, RUNS_TO_CONFIRM).await?;
        let known_flaky = self.base.flaky_among(&failing);
        self.repeat(side, &known_flaky, RUNS_TO_TRUST).await?;

        let mut flaky_here = self.runs(side).flaky_among(&failing);
        flaky_here.retain(|test| self.base.first().passes(test).is_some());
        self.repeat(SideKind::Base, &flaky_here, RUNS_TO_TRUST)
            .await?;
        for test in self.base.flaky_among(&failing) {
            self.flaky.insert(test.name);
        }

        let excused: BTreeSet<&Test> = flaky_here
            .iter()
            .filter(|test| self.flaky.contains(&test.name))
            .collect();
        failing.retain(|test| !excused.contains(test));
        Ok(failing)
    }

    /// Notes what the runs could not show about the change's effect on the tests.
    pub fn note_gaps(&mut self) {
        if !self.expanded.runs_tests {
            return;
        }
        if !self.base.first().is_complete() && self.proof.fixed.count == 0 {
            let gap = "that every old test still runs, since the check does not run to its end on the base";
            self.proof.not_checked.push(gap.to_owned());
        }
        let attempt = self.attempt.first();
        if self.split.changes_tests() && attempt.is_clean() && !attempt.lists_passes() {
            let gap =
                "that the changed tests still run, since the command gives no results by test";
            self.proof.not_checked.push(gap.to_owned());
        }
    }

    pub fn finish(self, verdict: Verdict) -> Comparison {
        let output = self.output_for_agent(&verdict);
        let attempt = self.attempt.first();
        let ran_no_test = attempt.problem == Some(Problem::NoTests);
        let knows_passes = attempt.lists_passes() || ran_no_test;
        let proof = Proof {
            command: self.check.describe(),
            runs_tests: self.expanded.runs_tests,
            passed: knows_passes.then(|| attempt.count(Status::Passed)),
            failed: attempt.count(Status::Failed),
            skipped: attempt.count(Status::Skipped),
            problem: match &verdict {
                Verdict::Passed => None,
                Verdict::Failed { why, .. }
                | Verdict::Unverified(why)
                | Verdict::CannotRun(why) => Some(why.clone()),
            },
            flaky: self.flaky.into_iter().collect(),
            ..self.proof
        };
        Comparison {
            has_no_tests: ran_no_test
                && proof.skipped == 0
                && matches!(verdict, Verdict::Unverified(_)),
            proof,
            verdict,
            output,
        }
    }

    /// Returns the output of the run that shows what is wrong, if any does.
    fn output_for_agent(&self, verdict: &Verdict) -> String {
        if *verdict != Verdict::Passed {
            return self.attempt.first().output.clone();
        }
        match self.runs(SideKind::OldTests).0.first() {
            Some(old)
                if !self.proof.altered.is_empty() && !old.is_clean() && !old.output.is_empty() =>
            {
                format!("With the tests as they were:\n{}", old.output)
            }
            _ => String::new(),
        }
    }
}
