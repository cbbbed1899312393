//! Runs the base's tests on the change's code, and finds those that pass only as the change has them.

use std::collections::BTreeSet;

use super::kept::Findings;
use super::output::{self, Standing};
use super::results::{Problem, Results, Status, Test};
use super::session::{On, Session};
use super::source::Definition;
use super::{Bench, Invocation};
use crate::run::Alteration;

impl<B: Bench> Session<'_, B> {
    /// Runs those that the change can have got round.
    pub async fn run_old_tests(&mut self) -> Result<(), B::Error> {
        if !self.runs(On::OldTests).0.is_empty() {
            return Ok(());
        }
        let (base, survey) = (self.base.first(), &self.survey);
        let can_select = Invocation::is_bare_runner(self.check.command)
            && base.lists_passes()
            && base.is_complete()
            && base.failing().all(|it| it.is_listed);
        if !can_select || !survey.support.is_empty() || survey.may_leak {
            return self.run_all(On::OldTests).await;
        }
        let functions = base.by_function();
        let touched = survey
            .old_names
            .iter()
            .filter(|it| functions.contains_key(it.as_str()));
        let red = base.failing().map(|it| it.function);
        let concerned: BTreeSet<String> = touched.cloned().chain(red).collect();
        match (concerned.is_empty(), survey.old_names.is_empty()) {
            (true, true) => Ok(()),
            (true, false) => self.run_all(On::OldTests).await,
            (false, _) => self.run_some(On::OldTests, &concerned).await,
        }
    }

    pub async fn note_rewritten(
        &mut self,
        old_tests: &Results,
        found: &mut Findings,
    ) -> Result<(), B::Error> {
        let now = self.attempt.first();
        // A check that exists only in the change is suspect only once it passes.
        if old_tests.cannot_run() && !now.is_clean() {
            return Ok(());
        }
        let failing = old_tests
            .failing()
            .filter(|it| self.is_hidden(it, old_tests));
        let mut failing: Vec<Test> = failing.collect();
        let is_broken = |test: &Test| old_tests.status(&test.name) == Some(Status::Broken);
        let broke_off = !old_tests.is_complete() && (now.is_complete() || old_tests.is_void());
        let has_run = !broke_off && !failing.iter().any(is_broken);
        if has_run {
            failing = self.confirmed(On::OldTests, failing).await?;
            self.note_evaded(old_tests, found);
        }
        // A linter's complaints are no tests. What hides them is the thing to name.
        if !self.launch.runs_tests && !failing.is_empty() {
            failing = vec![Test::whole()];
        }
        let is_named = |test: &&Test| old_tests.status(&test.name) == Some(Status::Failed);
        for test in failing.iter().filter(is_named) {
            found.note(&test.name, Alteration::Rewritten);
        }
        if !has_run || failing.contains(&Test::whole()) {
            self.note_suspects(old_tests, found);
        }
        Ok(())
    }

    /// Whether the change's tests hide this failure of the old ones, and no rename accounts for it.
    fn is_hidden(&self, test: &Test, old_tests: &Results) -> bool {
        let now = self.attempt.first();
        if *test != Test::whole() {
            let status = now.status(self.heirs.new_name(&test.name));
            return !self.follows_rename(test) && !status.is_some_and(Status::is_failure);
        }
        let has_old_failures = self.proof.still_failing.count > 0;
        match old_tests.problem {
            _ if old_tests.is_selection || old_tests.lacks_coverage => false,
            // A number such as coverage is the change's to improve, by adding tests.
            Some(Problem::OutOfBounds { .. }) => self.runners().next().is_some() && now.is_clean(),
            _ if now.fails_as_a_whole() && has_old_failures => {
                output::standing(old_tests, now, &self.launch.echoes) != Standing::NothingNew
            }
            _ => now.is_clean() || has_old_failures,
        }
    }

    /// Whether a rename in the code is all that can have changed for `test`, in its own source or in its helpers'.
    fn follows_rename(&self, test: &Test) -> bool {
        let survey = &self.survey;
        // A changed test whose title is made at run time may be this one.
        let cases = self.base.first().cases.values();
        let has_cases = |name: &str| cases.clone().any(|it| it.function == name);
        let is_other =
            |changed: &Definition| changed.name != test.function && has_cases(&changed.name);
        survey.is_refactor
            && survey.follows_renames
            && !survey.may_leak
            && survey.changed.iter().all(is_other)
    }

    /// The change's code can have an old test skip itself, or can end the runner before that test.
    fn note_evaded(&self, old_tests: &Results, found: &mut Findings) {
        let (now, functions) = (self.attempt.first(), old_tests.by_function());
        for test in self.base.first().ran() {
            let was_asked_for =
                !old_tests.is_selection || functions.contains_key(test.function.as_str());
            if was_asked_for && old_tests.passes(&test).is_none() && now.passes(&test) == Some(true)
            {
                found.note(&test.name, Alteration::Rewritten);
            }
        }
    }

    /// For old tests that fail, or do not load, without saying which: each thing that the change did to them.
    fn note_suspects(&self, old_tests: &Results, found: &mut Findings) {
        let (survey, cwd) = (&self.survey, self.check.cwd);
        self.note_each(&survey.removed, cwd, Alteration::Removed, found);
        self.note_each(&survey.skipped, cwd, Alteration::Skipped, found);
        self.note_each(&survey.changed, cwd, Alteration::Rewritten, found);
        let could_be_rename = old_tests.did_not_load || survey.follows_renames;
        let is_accounted_for = !survey.removed.is_empty()
            || !survey.changed.is_empty()
            || (survey.is_refactor && could_be_rename && !old_tests.is_void());
        for piece in &self.split.pieces {
            if survey.support.contains(&piece.path) || !is_accounted_for {
                let how = match (&piece.before, &piece.after) {
                    (None, _) => Alteration::Added,
                    (_, None) => Alteration::Removed,
                    (Some(_), Some(_)) => Alteration::Rewritten,
                };
                found.note(&piece.path, how);
            }
        }
    }
}
