//! Decides whether the attempt's own run passes: which failures are flaky, and which the base has too.

use std::collections::BTreeSet;

use super::output::{self, Standing};
use super::results::{Problem, Results, Status, Test, WHOLE};
use super::session::{On, STEADY, Session};
use super::{Bench, Invocation, Verdict, listed};
use crate::harness::Measure;

impl<B: Bench> Session<'_, B> {
    pub async fn verdict(&mut self) -> Result<Verdict, B::Error> {
        let now = self.attempt.first().clone();
        let in_words = || now.problem_in_words().unwrap_or_default();
        match (&now.problem, &self.base.first().problem) {
            (Some(Problem::CannotRun(_)), Some(Problem::CannotRun(_))) => {
                return Ok(Verdict::CannotRun(in_words()));
            }
            (Some(Problem::Void(_) | Problem::CannotRun(_)), _) => {
                return Ok(Verdict::Failed {
                    count: None,
                    why: in_words(),
                });
            }
            (Some(Problem::NoTests), _) => return Ok(Verdict::Unverified(in_words())),
            _ => {}
        }
        let first: BTreeSet<Test> = now.failing().collect();
        let (old, mut new) = self.old_and_new(Vec::from_iter(first.clone())).await?;
        self.proof.still_failing = old.iter().map(|it| it.name.clone()).collect();
        // A linter, and a build that is broken, give the same answer every time.
        if self.launch.runs_tests && !now.did_not_load {
            new = self.confirmed(On::Attempt, new).await?;
        }
        if new.is_empty() {
            // A run that got past a flaky test can have reached another failure.
            let later = self.attempt.whole().flat_map(Results::failing);
            let later: BTreeSet<Test> = later.filter(|it| !first.contains(it)).collect();
            new = self.confirmed(On::Attempt, Vec::from_iter(later)).await?;
        }
        if !new.is_empty() {
            return Ok(self.failed(&new));
        }
        // Where a failure can keep something else from running, one run must have had no flaky test in its way.
        let is_reliable = Invocation::is_bare_runner(self.check.command) && !now.is_cut_short;
        let is_clear = |run: &Results| {
            !run.is_void()
                && run.failing().count() <= old.len()
                && run.failing().all(|it| old.binary_search(&it).is_ok())
        };
        Ok(
            match (
                is_reliable || self.attempt.whole().any(is_clear),
                old.is_empty(),
            ) {
                (false, _) => Verdict::Unverified(
                    "a flaky test failed in each run, and may have hidden another failure"
                        .to_owned(),
                ),
                (true, true) => Verdict::Passed,
                (true, false) => self.beyond_the_base(&old),
            },
        )
    }

    /// The failures that can be forgiven for being the base's, and the others.
    async fn old_and_new(
        &mut self,
        failing: Vec<Test>,
    ) -> Result<(Vec<Test>, Vec<Test>), B::Error> {
        let (now, base) = (self.attempt.first(), self.base.first());
        // Another exit code means another kind of failure, such as a crash before the tests ran.
        let is_same_kind = now.exit_code == base.exit_code || now.exit_code == Some(0);
        if !self.check.command.new_only || !is_same_kind {
            return Ok((Vec::new(), failing));
        }
        let on_base = failing.iter().map(|it| self.heirs.old_self(it));
        let was_red: Vec<Test> = on_base
            .filter(|it| base.passes(it) == Some(false))
            .cloned()
            .collect();
        self.repeat_afresh(&was_red, STEADY).await?;
        let is_old = |test: &Test| {
            self.base
                .tally(self.heirs.old_self(test))
                .always_failed(STEADY)
        };
        Ok(failing.into_iter().partition(is_old))
    }

    pub fn failed(&self, tests: &[Test]) -> Verdict {
        let as_a_whole = self.attempt.whole().find(|it| it.fails_as_a_whole());
        let now = as_a_whole.unwrap_or(self.attempt.first());
        let name = |test: &Test| match self.attempt.tally(test).wavers() {
            true => format!(
                "{} (it wavers with the change, and not on the base)",
                test.name
            ),
            false => test.name.clone(),
        };
        let named: Vec<String> = tests
            .iter()
            .filter(|it| it.name != WHOLE)
            .map(name)
            .collect();
        let whole = now.problem_in_words().filter(|_| named.len() < tests.len());
        let counts = matches!(
            self.check.command.measure,
            Measure::Junit(_) | Measure::Failures(_) | Measure::FailureCount(_)
        );
        let count = match now.problem.as_ref().filter(|_| whole.is_some()) {
            Some(Problem::Counted(number)) => Some(named.len() + *number as usize),
            Some(Problem::Failed) if counts || self.base.first().lists_passes() => None,
            _ if now.did_not_load
                && !named.is_empty()
                && now.count(Status::Passed) < self.base.first().count(Status::Passed) =>
            {
                None
            }
            _ => Some(tests.len()),
        };
        let parts = (!named.is_empty())
            .then(|| listed(&named))
            .into_iter()
            .chain(whole);
        Verdict::Failed {
            count,
            why: Vec::from_iter(parts).join("; "),
        }
    }

    /// For a run all of whose failures are `old` ones.
    fn beyond_the_base(&mut self, old: &[Test]) -> Verdict {
        let now = self.attempt.first();
        let unverified =
            |why: &str| Verdict::Unverified(format!("it fails on the base too, and {why}"));
        if now.is_cut_short {
            return unverified("it stops before its end, so a new failure could be hidden");
        }
        let is_broken = |test: &&Test| now.status(&test.name) == Some(Status::Broken);
        let unloaded: Vec<&Test> = old.iter().filter(is_broken).collect();
        if now.count(Status::Passed) == 0 && (now.lists_passes() || !unloaded.is_empty()) {
            return unverified("no test passes");
        }
        for test in unloaded {
            let gap = format!("{}, which cannot be loaded on the base either", test.name);
            self.proof.not_checked.push(gap);
        }
        let is_named = !old.contains(&Test::whole());
        if is_named
            && (Invocation::is_bare_runner(self.check.command) || self.check.last_words.is_some())
        {
            return Verdict::Passed;
        }
        for before in self.base.whole() {
            let standing = match is_named {
                true => output::standing_beside_tests(now, before, &self.launch.echoes),
                false => output::standing(now, before, &self.launch.echoes),
            };
            match standing {
                Standing::NothingNew => {}
                Standing::Worse(count, why) => {
                    return Verdict::Failed {
                        count: Some(count),
                        why,
                    };
                }
                Standing::Unknown(why) => return unverified(&why),
            }
        }
        if matches!(now.problem, Some(Problem::OutOfBounds { .. })) {
            return Verdict::Passed;
        }
        if !is_named
            && self
                .launch
                .may_have_stopped_early(now.lines.as_deref().unwrap_or_default())
        {
            return unverified("it ends at its first failure, so a new one could be hidden");
        }
        let gap = "anything that it would check after the failure that the base has too";
        self.proof.not_checked.push(gap.to_owned());
        Verdict::Passed
    }
}
