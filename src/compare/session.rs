//! The runs that one comparison has made, and how it makes more.

use std::collections::BTreeSet;

use super::launch::Launch;
use super::results::{Results, Runs, Status, Tally, Test, WHOLE};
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
    pub has_edits: bool,
    pub attempt: Runs,
    pub base: &'a mut Runs,
    pub old_tests: Runs,
    pub new_tests: Runs,
    pub flaky: BTreeSet<String>,
    pub proof: Proof,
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
        let launch = Launch::of(check, bench).await?;
        let split = Split::of(edits, check, &launch);
        let first = bench.run(Side::Attempt, None).await?;
        if base.0.is_empty() {
            base.0.push(match edits.is_empty() {
                true => first.clone(),
                false => bench.run(Side::Base, None).await?,
            });
        }
        Ok(Self {
            check,
            launch,
            survey: Survey::of(&split),
            split,
            has_edits: !edits.is_empty(),
            attempt: Runs(vec![first]),
            base,
            old_tests: Runs::default(),
            new_tests: Runs::default(),
            flaky: BTreeSet::new(),
            proof: Proof::default(),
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

    /// Runs those of the tests whose functions are `only`, or else all of them.
    pub async fn run(&mut self, on: On, only: Option<&BTreeSet<String>>) -> Result<(), B::Error> {
        let (side, runs) = match self.same_as(on) {
            On::Attempt => (Side::Attempt, &mut self.attempt),
            On::Base => (Side::Base, &mut *self.base),
            On::OldTests => (Side::OldTests(&self.split.old_tests), &mut self.old_tests),
            On::NewTests => (Side::NewTests(&self.split.new_tests), &mut self.new_tests),
        };
        let mut results = self.bench.run(side, only).await?;
        // The runner may know a test by another name than its function's.
        if results.is_selection && results.cases.is_empty() && !results.did_not_load {
            results = self.bench.run(side, None).await?;
        }
        runs.0.push(results);
        Ok(())
    }

    /// Runs `tests` again, until each has wavered or has been seen `times` times.
    pub async fn repeat(&mut self, on: On, tests: &[Test], times: usize) -> Result<(), B::Error> {
        for _ in 1..times {
            let runs = self.runs(on);
            let is_open = |tally: Tally| !tally.wavers() && tally.passed + tally.failed < times;
            let open: Vec<&Test> = tests.iter().filter(|it| is_open(runs.tally(it))).collect();
            if open.is_empty() {
                break;
            }
            let functions: BTreeSet<String> = open.iter().map(|it| it.function.clone()).collect();
            let can_select = open.iter().all(|it| it.is_listed && it.name != WHOLE);
            self.run(on, can_select.then_some(&functions)).await?;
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
        tests.retain(|it| !(wavering.contains(it) && self.flaky.contains(&it.name)));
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
                .extend(self.check.runs_tests().then(|| gap.to_owned()));
        }
        let proof = Proof {
            command: self.check.describe(),
            runs_tests: self.check.runs_tests(),
            passed: (now.lists_passes() || now.problem == Some(super::Problem::NoTests))
                .then(|| now.count(Status::Passed)),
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
        Comparison {
            proof,
            verdict,
            output,
        }
    }
}

impl Results {
    /// Those of its cases that are the test `function` of the file at `path`.
    pub fn cases_of(&self, function: &str, path: &str) -> Vec<&String> {
        let cases = self.cases.iter().filter(|(_, it)| it.function == function);
        let mut names: Vec<&String> = cases.map(|(name, _)| name).collect();
        let stem = crate::project::name_of(path)
            .split('.')
            .next()
            .unwrap_or_default();
        if names.iter().any(|name| name.contains(stem)) {
            names.retain(|name| name.contains(stem));
        }
        names
    }
}
