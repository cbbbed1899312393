//! Finds the old tests that a change did not keep: those that it removed, skipped or rewrote to pass.

use std::collections::BTreeSet;

use super::alterations::Alterations;
use super::comparer::{Comparer, SideKind};
use super::results::{Results, Status, Test};
use super::test_renames::TestRenames;
use super::weakened::{exits_earlier, ignores_failures, loses_command};
use super::{TestRunner, output};
use crate::project::is_within;
use crate::run::{Alteration, Altered};
use crate::text::count;

impl<B: TestRunner> Comparer<'_, B> {
    pub async fn find_altered(&mut self) -> Result<Vec<Altered>, B::Error> {
        let mut found = Alterations::default();
        self.note_lost_projects(&mut found);
        if self.check.is_new_project {
            return Ok(found.into_grouped());
        }
        let old_tests = self.run_old_tests().await?;
        self.note_missing(old_tests.as_ref(), &mut found).await?;
        if let Some(old_tests) = &old_tests {
            self.note_rewritten(old_tests, &mut found).await?;
        }
        let base = self.base.first();
        if !base.lists_passes() && !old_tests.as_ref().is_some_and(Results::lists_passes) {
            self.note_lost_in_source(&mut found);
            self.note_lost_in_output(old_tests.as_ref().unwrap_or(base), &mut found);
        }
        // The runner can count a test as a pass if it is expected to fail, or is skipped only on other machines.
        found.note_each(
            &self.diff.skipped,
            self.check.cwd,
            base,
            Alteration::Skipped,
        );
        for runner in self
            .split
            .runners()
            .filter(|runner| ignores_failures(runner))
        {
            found.note(&runner.path, Alteration::Weakened);
        }
        Ok(found.into_grouped())
    }

    /// The tests of a removed or moved project cannot be run, so only the source shows whether they live on elsewhere.
    fn note_lost_projects(&self, found: &mut Alterations) {
        let base = self.base.first();
        for folder in self.check.lost_folders {
            found.note_each(&self.diff.removed, folder, base, Alteration::Removed);
            found.note_each(&self.diff.changed, folder, base, Alteration::Rewritten);
            for path in &self.diff.support_files {
                if is_within(path, folder) {
                    found.note(path, Alteration::Removed);
                }
            }
        }
    }

    /// Notes the tests that ran before, and do not run now under any name.
    async fn note_missing(
        &mut self,
        old_tests: Option<&Results>,
        found: &mut Alterations,
    ) -> Result<(), B::Error> {
        let base = self.base.first();
        let attempt = self.attempt.first();
        let mut ran_before: BTreeSet<Test> = base.ran().collect();
        // If the base does not load, some old tests are known only from their run on the new code. They may have been
        // renamed too.
        if let Some(old_tests) = old_tests
            && !base.is_complete()
        {
            ran_before.extend(old_tests.ran());
            self.test_renames =
                TestRenames::find(ran_before.iter().cloned(), base, attempt, &self.diff);
        }
        let mut missing = Vec::new();
        for test in ran_before {
            match attempt.status(self.test_renames.new_name(&test.name)) {
                Some(Status::Skipped) => found.note(&test.name, Alteration::Skipped),
                Some(_) => {}
                None => missing.push(test),
            }
        }
        if !base.is_complete() && attempt.lists_passes() {
            self.note_never_run(&missing, found);
        }
        // A name with a date or a random value in it differs between any two runs. A second run of the base shows that.
        let has_new_names = attempt.ran().any(|test| !base.has(&test.name));
        if !missing.is_empty() && has_new_names && self.base.full_runs().count() < 2 {
            self.run_all(SideKind::Base).await?;
        }
        let by_function = self.attempt.first().by_function();
        for test in missing.iter().filter(|test| !self.has_unstable_name(test)) {
            let is_left_out = self.may_be_in_source(&test.function)
                && !by_function.contains_key(test.function.as_str());
            let how = if is_left_out {
                Alteration::Skipped
            } else {
                Alteration::Removed
            };
            found.note(&test.name, how);
        }
        Ok(())
    }

    fn has_unstable_name(&self, test: &Test) -> bool {
        let is_absent_from = |run: &Results| run.is_complete() && !run.has(&test.name);
        self.base.first().has(&test.name) && self.base.full_runs().any(is_absent_from)
    }

    /// A test that no changed file defined is taken to be still there if the change edits what selects the tests.
    fn may_be_in_source(&self, function: &str) -> bool {
        if self.diff.old_names().any(|name| name == function) {
            self.diff.new_names.contains(function)
        } else {
            self.split.changes_runner()
        }
    }

    /// Notes the tests that did not load on the base and appear in no later run. Only the source shows them.
    fn note_never_run(&self, missing: &[Test], found: &mut Alterations) {
        let on_base = self.base.first().by_function();
        let on_attempt = self.attempt.first().by_function();
        for test in &self.diff.old {
            if test.is_skipped || !is_within(&test.path, self.check.cwd) {
                continue;
            }
            let has_run = on_base.contains_key(test.name.as_str())
                || missing.iter().any(|other| other.function == test.name)
                || self
                    .diff
                    .possible_names(&test.name)
                    .any(|name| on_attempt.contains_key(name));
            // A title that is built at run time never appears as it is written.
            let is_template = test.name.contains(['$', '%']);
            if has_run || is_template {
                continue;
            }
            let is_in_source = self.diff.new_names.contains(&test.name);
            let how = if is_in_source {
                Alteration::Skipped
            } else {
                Alteration::Removed
            };
            found.note(&test.label(), how);
        }
    }

    /// Notes the tests that the source shows to be gone or skipped. This is for a runner that does not name its passes.
    fn note_lost_in_source(&self, found: &mut Alterations) {
        let base = self.base.first();
        let cwd = self.check.cwd;
        found.note_each(&self.diff.removed, cwd, base, Alteration::Removed);
        found.note_each(&self.diff.unregistered, cwd, base, Alteration::Skipped);
        let is_in_project = |path: &&String| is_within(path, cwd);
        for path in self.diff.lost_files.iter().filter(is_in_project) {
            found.note(path, Alteration::Removed);
        }
        for path in self.diff.skipping_files.iter().filter(is_in_project) {
            found.note(path, Alteration::Skipped);
        }
    }

    /// Notes signs in the output that the attempt checks less than the run `before`, which does not name its passes.
    fn note_lost_in_output(&self, before: &Results, found: &mut Alterations) {
        let attempt = self.attempt.first();
        if !before.is_clean() || !attempt.is_clean() {
            return;
        }
        let counts_as_many =
            before.passes_counted > Some(0) && attempt.passes_counted >= before.passes_counted;
        let shows_as_much = counts_as_many
            || attempt.lists_passes()
            || output::still_prints(attempt, before, &self.expanded.echoed_lines);
        for runner in self.split.runners() {
            if !shows_as_much && (loses_command(runner) || exits_earlier(runner)) {
                found.note(&runner.path, Alteration::Weakened);
            }
        }
        let passes_now = match attempt.passes_counted {
            Some(passes) => passes,
            None if attempt.lists_passes() => attempt.count(Status::Passed) as u64,
            None => 0,
        };
        let lost_passes = before
            .passes_counted
            .unwrap_or(0)
            .saturating_sub(passes_now);
        if lost_passes > 0 && found.is_empty() && self.expanded.runs_tests {
            let tests = count(lost_passes as usize, "passing test");
            found.note(
                &format!("what the runner counts as {tests}"),
                Alteration::Skipped,
            );
        }
    }
}
