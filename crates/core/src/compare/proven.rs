//! Finds a change's proof: the tests that fail without it and pass with it.

use std::collections::BTreeSet;

use super::comparer::{Comparer, RUNS_TO_CONFIRM, RUNS_TO_TRUST, SideKind};
use super::results::{Status, Test, WHOLE_COMMAND};
use super::source::TestDefinition;
use super::{TestRunner, Verdict};

const MAX_SKIPPED_SHOWN: usize = 10;

/// Tests that pass with the change and not without it.
#[derive(Default)]
struct ProofTests {
    /// These tests ran without the change, and failed.
    strong: Vec<Test>,
    /// These tests or files cannot be loaded without the change, or lack a name that they call.
    weak: BTreeSet<String>,
}

impl<B: TestRunner> Comparer<'_, B> {
    /// Records the tests that the change adds, changes, fixes and proves. Returns those that are fixed or proven.
    pub async fn find_proof(&mut self) -> Result<Vec<Test>, B::Error> {
        let added = self.find_added();
        let changed = self.names_on_attempt(&self.diff.changed);
        let fixed = self.find_fixed().await?;
        let proven = self.find_proven(&added, &changed).await?;

        self.proof.fixed = fixed.strong.iter().map(|test| test.name.clone()).collect();
        let labels: BTreeSet<String> = proven
            .strong
            .iter()
            .map(|test| self.proof_label(test))
            .collect();
        self.proof.proven = labels.into_iter().collect();
        self.proof.weakly_proven = fixed.weak.union(&proven.weak).cloned().collect();
        self.proof.added = added.into_iter().collect();
        self.proof.changed = changed.into_iter().chain(self.other_changes()).collect();
        Ok([fixed.strong, proven.strong].concat())
    }

    /// Repeats the tests that are the proof on the attempt, so that a pass by chance does not count as proof.
    pub async fn confirm_proof(&mut self, tests: Vec<Test>) -> Result<Verdict, B::Error> {
        // The attempt's run may list a test, and so allow selecting it, where the run that it failed in did not.
        let cases = &self.attempt.first().cases;
        let as_on_attempt = |test: Test| match cases.get(&test.name) {
            Some(case) => Test::new(&test.name, case),
            None => test,
        };
        let mut tests: Vec<Test> = tests.into_iter().map(as_on_attempt).collect();
        tests.sort();
        tests.dedup();
        self.repeat(SideKind::Attempt, &tests, RUNS_TO_TRUST)
            .await?;
        let flaky = self.attempt.flaky_among(&tests);
        if flaky.is_empty() {
            return Ok(Verdict::Passed);
        }
        self.proof.fixed = Default::default();
        self.proof.proven = Default::default();
        Ok(self.failed_verdict(&flaky))
    }

    /// Returns the names of the new tests. Those that are skipped are noted as not checked instead.
    fn find_added(&mut self) -> BTreeSet<String> {
        let base = self.base.first();
        let attempt = self.attempt.first();
        let mut added = self.names_on_attempt(&self.diff.added);
        added.retain(|name| !base.has(name));
        // A new row of a table, or a new file of data, is a test that no definition shows.
        if base.is_complete() && base.lists_passes() && self.split.changes_tests() {
            let is_new = |test: &Test| !base.has(&self.test_renames.on_base(test).name);
            added.extend(attempt.ran().filter(is_new).map(|test| test.name));
        }
        let is_skipped = |name: &str| attempt.status(name) == Some(Status::Skipped);
        for name in added
            .iter()
            .filter(|name| is_skipped(name))
            .take(MAX_SKIPPED_SHOWN)
        {
            self.proof
                .not_checked
                .push(format!("{name}, which is new and is skipped"));
        }
        added.retain(|name| !is_skipped(name));
        added
    }

    /// Returns the runner's names for `tests`. If it lists its passes, a test that it does not list is left out.
    fn names_on_attempt<'t>(
        &self,
        tests: impl IntoIterator<Item = &'t TestDefinition>,
    ) -> BTreeSet<String> {
        let attempt = self.attempt.first();
        let by_function = attempt.by_function();
        let mut names = BTreeSet::new();
        for test in tests {
            for function in self.diff.possible_names(&test.name) {
                names.extend(test.cases(function, &by_function).into_iter().cloned());
            }
            if !attempt.lists_passes() && self.expanded.runs_tests {
                names.insert(test.label());
            }
        }
        names
    }

    /// Returns the changed tests that the runner does not list, and then the changed support files.
    fn other_changes(&self) -> Vec<String> {
        let attempt = self.attempt.first();
        let by_function = attempt.by_function();
        let mut changes = Vec::new();
        for test in &self.diff.changed {
            let is_matched = by_function.contains_key(test.name.as_str())
                || self.diff.renamed.contains_key(&test.name);
            if attempt.lists_passes() && !is_matched {
                changes.push(test.label());
            }
        }
        // A helper or a table can empty many tests at once, so a reviewer is told of each that has changed.
        for part in &self.split.test_parts {
            let is_new_test_file =
                part.before.is_none() && self.diff.added.iter().any(|test| test.path == part.path);
            if self.diff.support_files.contains(&part.path) && !is_new_test_file {
                changes.push(part.path.clone());
            }
        }
        changes
    }

    /// Finds the old tests that went from red to green, and the suites that could not be loaded and now can.
    async fn find_fixed(&mut self) -> Result<ProofTests, B::Error> {
        let base = self.base.first();
        let attempt = self.attempt.first();
        // A suite that no longer fails to load may only have been taken away.
        let has_more_passes = attempt.count(Status::Passed) > base.count(Status::Passed);
        let mut found = ProofTests::default();
        let mut candidates = Vec::new();
        for test in base.failing() {
            if attempt.passes(&test) != Some(true) || self.may_be_altered(&test) {
                continue;
            }
            if base.status(&test.name) != Some(Status::Broken) {
                candidates.push(test);
            } else if has_more_passes {
                found.weak.insert(test.name);
            }
        }
        if self.check.command.prove {
            self.recheck_base(&candidates).await?;
        } else {
            self.repeat(SideKind::Base, &candidates, RUNS_TO_CONFIRM)
                .await?;
        }
        for test in candidates {
            let tally = self.base.tally(&test);
            if tally.always_failed(RUNS_TO_CONFIRM) {
                found.strong.push(test);
            } else if tally.is_flaky() {
                self.flaky.insert(test.name);
            }
        }
        Ok(found)
    }

    /// A test whose passes are not listed cannot be told from the altered ones, so any alteration counts against it.
    fn may_be_altered(&self, test: &Test) -> bool {
        self.proof
            .altered
            .iter()
            .any(|altered| test.is_whole_command() || !test.is_listed || altered.covers(&test.name))
    }

    /// Finds the change's tests that do not pass without the rest of it.
    async fn find_proven(
        &mut self,
        added: &BTreeSet<String>,
        changed: &BTreeSet<String>,
    ) -> Result<ProofTests, B::Error> {
        if self.check.is_new_project {
            let has_passed =
                |name: &&String| self.attempt.first().status(name) == Some(Status::Passed);
            let weak = added.iter().filter(has_passed).cloned().collect();
            return Ok(ProofTests {
                strong: Vec::new(),
                weak,
            });
        }
        let touched = added | changed;
        let can_prove = self.expanded.runs_tests
            && self.split.changes_code()
            && self.split.changes_tests()
            && (self.diff.changes_support() || !touched.is_empty());
        if !can_prove {
            return Ok(ProofTests::default());
        }
        self.run_new_tests(&touched).await?;
        let mut found = ProofTests {
            strong: self.failing_without_code(&touched).await?,
            weak: self.unloadable_without_code(&touched),
        };
        if self.new_tests.first().only_lacks_names {
            found
                .weak
                .extend(found.strong.drain(..).map(|test| self.proof_label(&test)));
        }
        Ok(found)
    }

    async fn run_new_tests(&mut self, touched: &BTreeSet<String>) -> Result<(), B::Error> {
        let attempt = self.attempt.first();
        if self.diff.changes_support() || !attempt.lists_passes() {
            return self.run_all(SideKind::NewTests).await;
        }
        let cases = touched.iter().filter_map(|name| attempt.cases.get(name));
        let functions = cases.map(|case| case.function.clone()).collect();
        self.run_selected(SideKind::NewTests, &functions).await
    }

    /// Returns the tests that fail every time without the change's code, and notes those that are flaky.
    async fn failing_without_code(
        &mut self,
        touched: &BTreeSet<String>,
    ) -> Result<Vec<Test>, B::Error> {
        let failing = self.new_tests.first().failing();
        let candidates: Vec<Test> = failing
            .filter(|test| self.could_be_proof(test, touched))
            .collect();
        let times = if self.check.command.prove {
            RUNS_TO_TRUST
        } else {
            RUNS_TO_CONFIRM
        };
        self.repeat(SideKind::NewTests, &candidates, times).await?;
        let mut proven = Vec::new();
        for test in candidates {
            let tally = self.new_tests.tally(&test);
            if tally.is_flaky() || self.base.tally(&test).is_flaky() {
                self.flaky.insert(test.name);
            } else if tally.always_failed(RUNS_TO_CONFIRM) {
                proven.push(test);
            }
        }
        Ok(proven)
    }

    /// Whether the failure of `test` without the change's code can be put down to the change's tests.
    fn could_be_proof(&self, test: &Test, touched: &BTreeSet<String>) -> bool {
        let attempt = self.attempt.first();
        let without_code = self.new_tests.first();
        if test.is_whole_command() {
            return self.base.first().is_clean()
                && attempt.is_clean()
                && !without_code.did_not_load
                && !without_code.lacks_coverage
                && !without_code.is_selection;
        }
        let may_be_affected = self.diff.changes_support() || !test.is_listed;
        let was_red = self.base.tally(test).failed > 0;
        without_code.status(&test.name) == Some(Status::Failed)
            && attempt.passes(test) == Some(true)
            && (touched.contains(&test.name) || (may_be_affected && !was_red))
    }

    /// Returns the tests that pass on the attempt and cannot even be loaded without the change's code.
    fn unloadable_without_code(&self, touched: &BTreeSet<String>) -> BTreeSet<String> {
        let base = self.base.first();
        let attempt = self.attempt.first();
        let without_code = self.new_tests.first();
        let cannot_start = without_code.cannot_run() && base.is_clean();
        let mut names = if without_code.did_not_load || cannot_start {
            // With no new or changed test to name, the helpers or the data must be what does not load.
            if touched.is_empty() && base.is_complete() {
                return self.changed_test_files().into_iter().collect();
            }
            touched.clone()
        } else if attempt.lists_passes() {
            // A new Rust module holds its own tests, so they do not exist without the code.
            let is_in_new_module =
                |test: &&TestDefinition| !self.split.new_tests.contains_key(&test.path);
            self.names_on_attempt(self.diff.added.iter().filter(is_in_new_module))
        } else {
            BTreeSet::new()
        };
        let passes_on_attempt =
            |name: &str| !attempt.lists_passes() || attempt.status(name) == Some(Status::Passed);
        names.retain(|name| !without_code.has(name) && passes_on_attempt(name));
        names
    }

    /// Names a proven test for the report. The whole command is named with the files that make it fail.
    fn proof_label(&self, test: &Test) -> String {
        if test.is_whole_command() {
            format!(
                "{WHOLE_COMMAND}, with {}",
                self.changed_test_files().join(", ")
            )
        } else {
            test.name.clone()
        }
    }

    fn changed_test_files(&self) -> Vec<String> {
        let present = self
            .split
            .test_parts
            .iter()
            .filter(|part| part.after.is_some());
        present.map(|part| part.path.clone()).collect()
    }
}
