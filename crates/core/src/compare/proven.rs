//! Finds a change's proof: the tests that fail without it and pass with it.

use std::collections::BTreeSet;

use super::results::{Results, Status, Test, WHOLE};
use super::session::{CONFIRMED, On, STEADY, Session};
use super::source::Definition;
use super::split::Piece;
use super::{Bench, Verdict};

const SKIPPED_SHOWN: usize = 10;

impl<B: Bench> Session<'_, B> {
    pub async fn find_proof(&mut self) -> Result<(), B::Error> {
        let now = self.attempt.first().clone();
        let (skipped, added): (BTreeSet<String>, _) = self
            .added(&now)
            .into_iter()
            .partition(|it| now.status(it) == Some(Status::Skipped));
        let gap = |name| format!("{name}, which is new and is skipped");
        self.proof
            .not_checked
            .extend(skipped.iter().take(SKIPPED_SHOWN).map(gap));
        let changed = self.now_called(&self.survey.changed, &now);
        let mut weak = self.find_fixed(&now).await?;
        let has_both_sides = !self.split.pieces.is_empty() && !self.split.old_tests.is_empty();
        if self.check.is_new_project {
            weak.extend(
                added
                    .iter()
                    .filter(|it| now.status(it) == Some(Status::Passed))
                    .cloned(),
            );
        } else if has_both_sides && self.launch.runs_tests {
            let touched = added.union(&changed).cloned().collect();
            weak.extend(self.try_new_tests(&now, &touched).await?);
        }
        self.proof.weakly_proven = weak.into_iter().collect();
        self.proof.added = added.into_iter().collect();
        // A helper or a table can empty many tests at once, so a reviewer is told of each that has changed.
        let brings_tests = |piece: &Piece| {
            piece.before.is_none() && self.survey.added.iter().any(|it| it.path == piece.path)
        };
        let is_changed = |it: &&Piece| self.survey.support.contains(&it.path) && !brings_tests(it);
        let support = self
            .split
            .pieces
            .iter()
            .filter(is_changed)
            .map(|it| it.path.clone());
        let by_function = now.by_function();
        let is_unmatched = |it: &&Definition| {
            now.lists_passes()
                && !by_function.contains_key(it.name.as_str())
                && !self.survey.renamed.contains_key(&it.name)
        };
        let unmatched = self
            .survey
            .changed
            .iter()
            .filter(is_unmatched)
            .map(Definition::label);
        self.proof.changed = changed
            .into_iter()
            .chain(unmatched)
            .chain(support)
            .collect();
        Ok(())
    }

    /// Where proof is required, a test that passed only by chance must not give it.
    pub async fn confirm_proof(&mut self) -> Result<Verdict, B::Error> {
        let names = [&self.proof.fixed.names, &self.proof.proven.names];
        let is_proof = |test: &Test| names.iter().any(|it| it.contains(&test.name));
        if !self.check.command.prove {
            return Ok(Verdict::Passed);
        }
        let mut tests: Vec<Test> = self.attempt.first().ran().filter(is_proof).collect();
        let mut all_names = names.into_iter().flatten();
        if all_names.any(|name| name.starts_with(WHOLE)) {
            tests.push(Test::whole());
        }
        self.repeat(On::Attempt, &tests, STEADY).await?;
        tests.retain(|it| self.attempt.tally(it).wavers());
        if tests.is_empty() {
            return Ok(Verdict::Passed);
        }
        (self.proof.fixed, self.proof.proven) = Default::default();
        Ok(self.failed(&tests))
    }

    fn added(&self, now: &Results) -> BTreeSet<String> {
        let base = self.base.first();
        let mut added = self.now_called(&self.survey.added, now);
        added.retain(|name| base.status(name).is_none());
        // A new row of a table, or a new file of data, is a test that no source shows.
        if base.is_complete() && base.lists_passes() && !self.split.pieces.is_empty() {
            let new = now
                .ran()
                .filter(|it| base.status(&self.heirs.old_self(it).name).is_none());
            added.extend(new.map(|it| it.name));
        }
        added
    }

    /// The runner's names for `tests`. One that it lists no case for did not run.
    fn now_called(&self, tests: &[Definition], now: &Results) -> BTreeSet<String> {
        let (mut names, by_function) = (BTreeSet::new(), now.by_function());
        for test in tests {
            let renamed = self.survey.renamed.get(&test.name).into_iter().flatten();
            for function in renamed.chain([&test.name]) {
                names.extend(test.cases(function, &by_function).into_iter().cloned());
            }
            if !now.lists_passes() && self.launch.runs_tests {
                names.insert(test.label());
            }
        }
        names
    }

    fn is_altered(&self, test: &Test) -> bool {
        let mut altered = self.proof.altered.iter();
        altered.any(|it| {
            test.name == WHOLE
                || !test.is_listed
                || test.name.starts_with(it.test.trim_end_matches("…]"))
        })
    }

    /// Notes the old tests that went from red to green. Returns the suites that could not be loaded, and now can.
    async fn find_fixed(&mut self, now: &Results) -> Result<BTreeSet<String>, B::Error> {
        let base = self.base.first();
        let passes_now = |test: &Test| now.passes(test) == Some(true) && !self.is_altered(test);
        let (broken, failing): (Vec<Test>, Vec<Test>) = base
            .failing()
            .filter(passes_now)
            .partition(|it| base.status(&it.name) == Some(Status::Broken));
        match self.check.command.prove {
            true => self.repeat_afresh(&failing, STEADY).await?,
            false => self.repeat(On::Base, &failing, CONFIRMED).await?,
        }
        let mut fixed = Vec::new();
        for test in failing {
            let tally = self.base.tally(&test);
            if tally.always_failed(CONFIRMED) {
                fixed.push(test.name);
            } else if tally.wavers() {
                self.flaky.insert(test.name);
            }
        }
        self.proof.fixed = fixed.into_iter().collect();
        // A suite that no longer fails to load may only have been taken away.
        let has_more_tests = now.count(Status::Passed) > self.base.first().count(Status::Passed);
        let loaded = broken.into_iter().filter(|_| has_more_tests);
        Ok(loaded.map(|it| it.name).collect())
    }

    /// Runs the change's tests without the rest of it, and notes those that fail. Returns those that cannot load.
    async fn try_new_tests(
        &mut self,
        now: &Results,
        touched: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, B::Error> {
        let is_local = self.survey.support.is_empty();
        if is_local && touched.is_empty() {
            return Ok(BTreeSet::new());
        }
        let cases = touched.iter().filter_map(|name| now.cases.get(name));
        let functions: BTreeSet<String> = cases.map(|it| it.function.clone()).collect();
        match is_local && now.lists_passes() {
            true => self.run_some(On::NewTests, &functions).await?,
            false => self.run_all(On::NewTests).await?,
        }
        let without = self.new_tests.first().clone();

        let is_candidate = |test: &Test| match test.name.as_str() {
            WHOLE => {
                self.base.first().is_clean()
                    && now.is_clean()
                    && !without.did_not_load
                    && !without.lacks_coverage
                    && !without.is_selection
            }
            name => {
                let is_concerned = touched.contains(name) || !is_local || !test.is_listed;
                let was_red = self.base.tally(test).failed > 0 && !touched.contains(name);
                without.status(name) == Some(Status::Failed)
                    && now.passes(test) == Some(true)
                    && is_concerned
                    && !was_red
            }
        };
        let candidates: Vec<Test> = without.failing().filter(is_candidate).collect();
        let times = if self.check.command.prove {
            STEADY
        } else {
            CONFIRMED
        };
        self.repeat(On::NewTests, &candidates, times).await?;
        let mut proven = BTreeSet::new();
        for test in candidates {
            let tally = self.new_tests.tally(&test);
            if tally.wavers() || self.base.tally(&test).wavers() {
                self.flaky.insert(test.name);
            } else if tally.always_failed(CONFIRMED) && test.name == WHOLE {
                proven.insert(format!("{WHOLE}, with {}", self.touched_files().join(", ")));
            } else if tally.always_failed(CONFIRMED) {
                proven.insert(test.name);
            }
        }
        let mut weak = self.unloadable(now, &without, touched);
        match without.only_lacks_names {
            true => weak.extend(proven),
            false => self.proof.proven = proven.into_iter().collect(),
        }
        Ok(weak)
    }

    fn touched_files(&self) -> Vec<String> {
        let present = self.split.pieces.iter().filter(|it| it.after.is_some());
        present.map(|it| it.path.clone()).collect()
    }

    fn unloadable(
        &self,
        now: &Results,
        without: &Results,
        touched: &BTreeSet<String>,
    ) -> BTreeSet<String> {
        let cannot_start = without.cannot_run() && self.base.first().is_clean();
        let passes_only_now = |name: &&String| {
            without.status(name).is_none()
                && (now.status(name) == Some(Status::Passed) || !now.lists_passes())
        };
        if without.did_not_load || cannot_start {
            let names: BTreeSet<String> = touched.iter().filter(passes_only_now).cloned().collect();
            let is_by_data = touched.is_empty() && self.base.first().is_complete();
            return if is_by_data {
                self.touched_files().into_iter().collect()
            } else {
                names
            };
        }
        // A new module of Rust's brings its tests with it.
        let is_in_new_module = |test: &&Definition| !self.split.new_tests.contains_key(&test.path);
        let in_new_modules: Vec<Definition> = self
            .survey
            .added
            .iter()
            .filter(is_in_new_module)
            .cloned()
            .collect();
        let names = self.now_called(&in_new_modules, now);
        names
            .iter()
            .filter(passes_only_now)
            .filter(|_| now.lists_passes())
            .cloned()
            .collect()
    }
}
