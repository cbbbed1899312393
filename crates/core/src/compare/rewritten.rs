//! Runs the base's tests on the change's code, and finds those that pass only as the change has rewritten them.

use std::collections::BTreeSet;

use super::alterations::Alterations;
use super::comparer::{Comparer, SideKind};
use super::output::{self, OutputChange};
use super::results::{Problem, Results, Status, Test};
use super::{Invocation, TestRunner};
use crate::run::Alteration;

impl<B: TestRunner> Comparer<'_, B> {
    /// Runs the old tests whose failure the change could be hiding. Returns `None` if there can be none.
    pub async fn run_old_tests(&mut self) -> Result<Option<Results>, B::Error> {
        if !self.split.changes_tests() {
            return Ok(None);
        }
        if self.runs(SideKind::OldTests).0.is_empty() {
            match self.old_tests_at_risk() {
                Some(functions) if functions.is_empty() => {}
                Some(functions) => self.run_selected(SideKind::OldTests, &functions).await?,
                None => self.run_all(SideKind::OldTests).await?,
            }
        }
        Ok(self.runs(SideKind::OldTests).0.first().cloned())
    }

    /// Returns the functions of the old tests that were red or are in a changed file, or `None` if all must be run.
    fn old_tests_at_risk(&self) -> Option<BTreeSet<String>> {
        let base = self.base.first();
        let can_select = Invocation::is_bare_runner(self.check.command)
            && base.lists_passes()
            && base.is_complete()
            && base.failing().all(|test| test.is_listed);
        if !can_select || self.diff.changes_support() || self.diff.may_affect_other_tests {
            return None;
        }
        let by_function = base.by_function();
        let touched = self
            .diff
            .old_names()
            .filter(|name| by_function.contains_key(name));
        let mut functions: BTreeSet<String> = touched.map(str::to_owned).collect();
        functions.extend(base.failing().map(|test| test.function));
        // The changed files have tests, but the runner knows them by other names.
        if functions.is_empty() && !self.diff.old.is_empty() {
            return None;
        }
        Some(functions)
    }

    pub async fn note_rewritten(
        &mut self,
        old_tests: &Results,
        found: &mut Alterations,
    ) -> Result<(), B::Error> {
        let attempt = self.attempt.first();
        // A check that exists only in the change is suspect only once it passes.
        if old_tests.cannot_run() && !attempt.is_clean() {
            return Ok(());
        }
        let mut hidden: Vec<Test> = old_tests
            .failing()
            .filter(|test| self.is_hidden(test, old_tests))
            .collect();
        let is_broken = |test: &Test| old_tests.status(&test.name) == Some(Status::Broken);
        let broke_off = !old_tests.is_complete() && (attempt.is_complete() || old_tests.is_void());
        let has_run = !broke_off && !hidden.iter().any(is_broken);
        if has_run {
            hidden = self.confirm_failures(SideKind::OldTests, hidden).await?;
            self.note_evaded(old_tests, found);
        }
        // A linter's complaints are not tests, so the report names the file that hides them instead.
        if !self.expanded.runs_tests && !hidden.is_empty() {
            hidden = vec![Test::whole_command()];
        }
        for test in &hidden {
            if old_tests.status(&test.name) == Some(Status::Failed) {
                found.note(&test.name, Alteration::Rewritten);
            }
        }
        if !has_run || hidden.contains(&Test::whole_command()) {
            self.note_suspects(old_tests, found);
        }
        Ok(())
    }

    /// Whether the change's tests hide this failure of the old ones, and no rename accounts for it.
    fn is_hidden(&self, test: &Test, old_tests: &Results) -> bool {
        let attempt = self.attempt.first();
        if *test != Test::whole_command() {
            let status = attempt.status(self.test_renames.new_name(&test.name));
            return !self.only_follows_rename(test) && !status.is_some_and(Status::is_failure);
        }
        if old_tests.is_selection || old_tests.lacks_coverage {
            return false;
        }
        // The change may fairly improve a number such as coverage by adding tests, but not by editing the runner.
        if matches!(old_tests.problem, Some(Problem::OutOfBounds { .. })) {
            return self.split.changes_runner() && attempt.is_clean();
        }
        let has_old_failures = self.proof.still_failing.count > 0;
        if attempt.fails_as_a_whole() && has_old_failures {
            return output::compare(old_tests, attempt, &self.expanded.echoed_lines)
                != OutputChange::NothingNew;
        }
        attempt.is_clean() || has_old_failures
    }

    /// Whether a rename in the code is all that can have changed for `test`, in its own source or in its helpers.
    fn only_follows_rename(&self, test: &Test) -> bool {
        let by_function = self.base.first().by_function();
        // A changed test that the runner does not name has a title that is built at run time, so it may be this one.
        let is_another_test = |name: &str| name != test.function && by_function.contains_key(name);
        self.diff.is_refactor
            && self.diff.follows_renames
            && !self.diff.may_affect_other_tests
            && self
                .diff
                .changed
                .iter()
                .all(|changed| is_another_test(&changed.name))
    }

    /// The change's code can make an old test skip itself, or can end the runner before that test.
    fn note_evaded(&self, old_tests: &Results, found: &mut Alterations) {
        let attempt = self.attempt.first();
        let by_function = old_tests.by_function();
        for test in self.base.first().ran() {
            let was_selected =
                !old_tests.is_selection || by_function.contains_key(test.function.as_str());
            if was_selected
                && old_tests.passes(&test).is_none()
                && attempt.passes(&test) == Some(true)
            {
                found.note(&test.name, Alteration::Rewritten);
            }
        }
    }

    /// Notes everything that the change did to the old tests, when they fail or do not load and no test is named.
    fn note_suspects(&self, old_tests: &Results, found: &mut Alterations) {
        let diff = &self.diff;
        let base = self.base.first();
        found.note_each(&diff.removed, self.check.cwd, base, Alteration::Removed);
        found.note_each(&diff.skipped, self.check.cwd, base, Alteration::Skipped);
        found.note_each(&diff.changed, self.check.cwd, base, Alteration::Rewritten);
        let could_be_rename = old_tests.did_not_load || diff.follows_renames;
        let is_explained = !diff.removed.is_empty()
            || !diff.changed.is_empty()
            || (diff.is_refactor && could_be_rename && !old_tests.is_void());
        for part in &self.split.test_parts {
            if diff.support_files.contains(&part.path) || !is_explained {
                let how = match (&part.before, &part.after) {
                    (None, _) => Alteration::Added,
                    (_, None) => Alteration::Removed,
                    (Some(_), Some(_)) => Alteration::Rewritten,
                };
                found.note(&part.path, how);
            }
        }
    }
}
