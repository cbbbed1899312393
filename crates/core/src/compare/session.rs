//! The runs that one comparison has made, and how it makes more.

use std::collections::BTreeSet;

use super::heirs::Heirs;
use super::launch::Launch;
use super::results::{Case, Results, Runs, Status, Tally, Test};
use super::split::Split;
use super::survey::Survey;
use super::{Bench, Check, Comparison, Side, Verdict};
use crate::run::{Edits, Proof};

/// A failure counts once it has been seen this often.
pub const CONFIRMED: usize = 2;
/// A result that excuses another, or condemns one, must be seen this often.
pub const STEADY: usize = 3;

pub struct Session<'a, B> {
    pub check: &'a Check<'a>,
    pub launch: Launch,
    pub split: Split,
    pub survey: Survey,
    pub heirs: Heirs,
    pub has_edits: bool,
    pub attempt: Runs,
    pub base: &'a mut Runs,
    pub old_tests: Runs,
    pub new_tests: Runs,
    pub flaky: BTreeSet<String>,
    pub proof: Proof,
    /// How many of the base's runs were made before this comparison.
    kept_runs: usize,
    bench: &'a mut B,
}

#[derive(Clone, Copy)]
pub enum On {
    Attempt,
    Base,
    OldTests,
    NewTests,
}

impl<'a, B: Bench> Session<'a, B> {
    pub async fn start(
        check: &'a Check<'a>,
        edits: &Edits,
        base: &'a mut Runs,
        bench: &'a mut B,
    ) -> Result<Self, B::Error> {
        let mut launch = Launch::of(check, bench).await?;
        let first = bench.run(Side::Attempt, None).await?;
        let kept_runs = base.0.len();
        if base.0.is_empty() {
            base.0.push(match () {
                () if edits.is_empty() => first.clone(),
                () if check.is_new_project => Results::default(),
                () => bench.run(Side::Base, None).await?,
            });
        }
        launch.runs_tests |= first.lists_passes() || base.first().lists_passes();
        let split = Split::of(edits, &launch);
        let survey = Survey::of(&split);
        Ok(Self {
            check,
            launch,
            heirs: Heirs::of(base.first().ran(), base.first(), &first, &survey),
            survey,
            split,
            has_edits: !edits.is_empty(),
            attempt: Runs(vec![first]),
            base,
            old_tests: Runs::default(),
            new_tests: Runs::default(),
            flaky: BTreeSet::new(),
            proof: Proof::default(),
            kept_runs,
            bench,
        })
    }

    /// Where a change is all on one side, the files with the base's tests are the base's or the attempt's.
    fn same_as(&self, on: On) -> On {
        match on {
            On::OldTests if self.split.pieces.is_empty() => On::Attempt,
            On::OldTests if self.split.old_tests.is_empty() => On::Base,
            on => on,
        }
    }

    pub fn runs(&self, on: On) -> &Runs {
        match self.same_as(on) {
            On::Attempt => &self.attempt,
            On::Base => self.base,
            On::OldTests => &self.old_tests,
            On::NewTests => &self.new_tests,
        }
    }

    fn runs_mut(&mut self, on: On) -> &mut Runs {
        match self.same_as(on) {
            On::Attempt => &mut self.attempt,
            On::Base => self.base,
            On::OldTests => &mut self.old_tests,
            On::NewTests => &mut self.new_tests,
        }
    }

    async fn results(
        &mut self,
        on: On,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, B::Error> {
        let side = match self.same_as(on) {
            On::Attempt => Side::Attempt,
            On::Base => Side::Base,
            On::OldTests => Side::OldTests(&self.split.old_tests),
            On::NewTests => Side::NewTests(&self.split.new_tests),
        };
        let results = self.bench.run(side, only).await?;
        // The runner may know a test by another name than its function's.
        match results.is_selection && results.cases.is_empty() && !results.did_not_load {
            true => self.bench.run(side, None).await,
            false => Ok(results),
        }
    }

    pub async fn run_all(&mut self, on: On) -> Result<(), B::Error> {
        let results = self.results(on, None).await?;
        self.runs_mut(on).0.push(results);
        Ok(())
    }

    /// The first run on `on`, of the tests whose functions are `only`.
    ///
    /// A test can fail for want of one that was left out. So if it fails alone on the attempt too, all of them run.
    pub async fn run_some(&mut self, on: On, only: &BTreeSet<String>) -> Result<(), B::Error> {
        let results = self.results(on, Some(only)).await?;
        let passes_in_attempt = |test: &Test| self.attempt.first().passes(test) == Some(true);
        let failing: Vec<Test> = results.failing().filter(passes_in_attempt).collect();
        if results.is_selection && failing.iter().any(|it| it.is_listed) {
            let control = self.results(On::Attempt, Some(only)).await?;
            if failing.iter().any(|it| control.passes(it) == Some(false)) {
                return self.run_all(on).await;
            }
        }
        self.runs_mut(on).0.push(results);
        Ok(())
    }

    /// Runs `tests` again, until each has wavered or has been seen `times` times.
    pub async fn repeat(
        &mut self,
        on: On,
        tests: &[Test],
        mut times: usize,
    ) -> Result<(), B::Error> {
        let mut may_select = true;
        let mut tries = 1;
        while tries < times {
            let runs = self.runs(on);
            let is_open = |tally: Tally| !tally.wavers() && tally.passed + tally.failed < times;
            let open: Vec<&Test> = tests.iter().filter(|it| is_open(runs.tally(it))).collect();
            if open.is_empty() {
                break;
            } else if self.run_again(on, &open, may_select).await? {
                tries += 1;
            } else {
                (may_select, times) = (false, STEADY);
            }
        }
        Ok(())
    }

    /// False if the run does not count: a test that does otherwise alone than in its suite may only depend on the
    /// others, and whole runs must show whether it wavers.
    async fn run_again(
        &mut self,
        on: On,
        tests: &[&Test],
        may_select: bool,
    ) -> Result<bool, B::Error> {
        let functions: BTreeSet<String> = tests.iter().map(|it| it.function.clone()).collect();
        let can_select = may_select && tests.iter().all(|it| it.is_listed);
        let results = self.results(on, can_select.then_some(&functions)).await?;
        let first = self.runs(on).first();
        let agrees =
            |(name, case): (&String, &Case)| first.status(name).is_none_or(|it| it == case.status);
        let counts = !results.is_selection || results.cases.iter().all(agrees);
        if counts {
            self.runs_mut(on).0.push(results);
        }
        Ok(counts)
    }

    /// As [`Self::repeat`] on the base, for failures that a verdict rests on. Kept runs alone are not enough for
    /// that, since whatever made them fail may be over.
    pub async fn repeat_afresh(&mut self, tests: &[Test], times: usize) -> Result<(), B::Error> {
        self.repeat(On::Base, tests, times).await?;
        let fresh = &self.base.0[self.kept_runs..];
        let is_stale = |test: &&Test| {
            !self.base.tally(test).wavers() && fresh.iter().all(|run| run.passes(test).is_none())
        };
        let stale: Vec<&Test> = tests.iter().filter(is_stale).collect();
        if !stale.is_empty() && !self.run_again(On::Base, &stale, true).await? {
            self.run_all(On::Base).await?;
        }
        Ok(())
    }

    /// Those of `tests`, which have failed on `on`, whose failure is not put down to chance.
    ///
    /// That takes a pass on another try, and a base on which the test wavers too.
    pub async fn confirmed(&mut self, on: On, mut tests: Vec<Test>) -> Result<Vec<Test>, B::Error> {
        self.repeat(on, &tests, CONFIRMED).await?;
        let known_flaky = tests.iter().filter(|it| self.base.tally(it).wavers());
        self.repeat(on, &Vec::from_iter(known_flaky.cloned()), STEADY)
            .await?;
        let wavers = |test: &&Test| self.runs(on).tally(test).wavers();
        let was_there = |test: &&Test| self.base.first().passes(test).is_some();
        let wavering: Vec<Test> = tests
            .iter()
            .filter(wavers)
            .filter(was_there)
            .cloned()
            .collect();
        self.repeat(On::Base, &wavering, STEADY).await?;
        for test in tests.iter().filter(|it| self.base.tally(it).wavers()) {
            self.flaky.insert(test.name.clone());
        }
        let by_chance =
            BTreeSet::from_iter(wavering.iter().filter(|it| self.flaky.contains(&it.name)));
        tests.retain(|it| !by_chance.contains(it));
        Ok(tests)
    }

    pub fn finish(mut self, verdict: Verdict) -> Comparison {
        let now = self.attempt.first();
        let old_tests = self.runs(On::OldTests).0.first();
        let output = match (&verdict, old_tests) {
            (Verdict::Passed, Some(old))
                if !self.proof.altered.is_empty() && !old.is_clean() && !old.output.is_empty() =>
            {
                format!("With the tests as they were:\n{}", old.output)
            }
            (Verdict::Passed, _) => String::new(),
            _ => now.output.clone(),
        };
        if !self.base.first().is_complete() && self.has_edits && self.proof.fixed.count == 0 {
            let gap = "that every old test still runs, since the check does not run to its end on the base";
            self.proof
                .not_checked
                .extend(self.launch.runs_tests.then(|| gap.to_owned()));
        }
        if self.launch.runs_tests && !now.lists_passes() && !self.split.pieces.is_empty() {
            let gap =
                "that the changed tests still run, since the command gives no results by test";
            self.proof
                .not_checked
                .extend(now.is_clean().then(|| gap.to_owned()));
        }
        let proof = Proof {
            command: self.check.describe(),
            runs_tests: self.launch.runs_tests,
            passed: (now.lists_passes() || now.problem == Some(super::Problem::NoTests))
                .then(|| now.count(Status::Passed)),
            failed: now.count(Status::Failed),
            skipped: now.count(Status::Skipped),
            problem: match &verdict {
                Verdict::Passed => None,
                Verdict::Failed { why, .. }
                | Verdict::Unverified(why)
                | Verdict::CannotRun(why) => Some(why.clone()),
            },
            flaky: self.flaky.into_iter().collect(),
            ..self.proof
        };
        let found_none = now.problem == Some(super::Problem::NoTests) && proof.skipped == 0;
        Comparison {
            has_no_tests: found_none && matches!(verdict, Verdict::Unverified(_)),
            proof,
            verdict,
            output,
        }
    }
}
