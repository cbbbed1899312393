//! Decides whether the attempt's own run passes: which failures are flaky, and which the base has too.

use super::output::{self, Standing};
use super::results::{Problem, Status, Test, WHOLE};
use super::session::{On, STEADY, Session};
use super::{Bench, Verdict, listed};
use crate::config::Measure;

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
        let (old, mut new) = self.old_and_new(now.failing().collect()).await?;
        // A linter, and a build that is broken, give the same answer every time.
        if self.check.runs_tests() && !now.did_not_load {
            new = self.confirmed(On::Attempt, new).await?;
        }
        self.proof.still_failing = old.iter().map(|it| it.name.clone()).collect();
        if !new.is_empty() {
            return Ok(self.failed(&new));
        }
        if now.is_cut_short
            && (!old.is_empty()
                || !self
                    .attempt
                    .0
                    .iter()
                    .any(|it| it.is_clean() && !it.is_selection))
        {
            let why = "it fails on the base too, and stops before its end, so a new failure could be hidden";
            return Ok(Verdict::Unverified(why.to_owned()));
        }
        Ok(if old.is_empty() {
            Verdict::Passed
        } else {
            self.beyond_the_base(&old)
        })
    }

    /// The failures that can be forgiven for being the base's, and the others.
    async fn old_and_new(
        &mut self,
        failing: Vec<Test>,
    ) -> Result<(Vec<Test>, Vec<Test>), B::Error> {
        let (now, base) = (self.attempt.first(), self.base.first());
        // A command that succeeds on both sides was never asked to count what it prints, as in `pytest || true`.
        let is_tolerated =
            self.check.command.measure == Measure::ExitCode && now.exit_code == Some(0);
        // Another exit code means another kind of failure, such as a crash before the tests ran.
        let is_same_kind =
            now.exit_code == base.exit_code || (now.exit_code == Some(0) && !is_tolerated);
        if !(self.check.command.new_only || is_tolerated) || !is_same_kind {
            return Ok((Vec::new(), failing));
        }
        let was_red = failing.iter().filter(|it| base.passes(it) == Some(false));
        self.repeat(On::Base, &Vec::from_iter(was_red.cloned()), STEADY)
            .await?;
        let is_old = |test: &Test| self.base.tally(test).always_failed(STEADY);
        Ok(failing.into_iter().partition(is_old))
    }

    fn failed(&self, tests: &[Test]) -> Verdict {
        let now = self.attempt.first();
        let name = |test: &Test| match self.attempt.tally(test).wavers() {
            true if self.base.tally(test).passed > 0 => {
                format!("{} (only now and then, and never on the base)", test.name)
            }
            _ => test.name.clone(),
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
        let is_broken = |test: &&Test| now.status(&test.name) == Some(Status::Broken);
        let unloaded: Vec<&Test> = old.iter().filter(is_broken).collect();
        if now.count(Status::Passed) == 0 && (now.lists_passes() || !unloaded.is_empty()) {
            return unverified("no test passes");
        }
        for test in unloaded {
            let gap = format!("{}, which cannot be loaded on the base either", test.name);
            self.proof.not_checked.push(gap);
        }
        if !old.contains(&Test::whole()) {
            return Verdict::Passed;
        }
        for before in self.base.0.iter().filter(|it| !it.is_selection) {
            match output::standing(now, before, &self.launch.echoes) {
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
        let gap = "anything that it would check after the failure that the base has too";
        if !matches!(now.problem, Some(Problem::OutOfBounds { .. })) {
            self.proof.not_checked.push(gap.to_owned());
        }
        Verdict::Passed
    }
}
