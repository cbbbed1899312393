//! Finds the old tests that a change did not keep: those that it removed, skipped or rewrote to pass.

use std::collections::{BTreeMap, BTreeSet};

use super::heirs::Heirs;
use super::results::{Results, Status, Test};
use super::runner::{exits_early, ignores_failures, loses_lines};
use super::session::{On, Session};
use super::source::Definition;
use super::split::{Piece, Role};
use super::{Bench, output};
use crate::project::is_within;
use crate::run::{Alteration, Altered};
use crate::text::count;

/// By test. The first thing that is found of a test stands.
#[derive(Default)]
pub struct Findings(BTreeMap<String, Alteration>);

impl Findings {
    pub fn note(&mut self, test: &str, how: Alteration) {
        self.0.entry(test.to_owned()).or_insert(how);
    }

    /// The cases of a test with parameters are shown, and asked about, as one.
    fn grouped(self) -> Vec<Altered> {
        let mut all: Vec<Altered> = Vec::new();
        let function = |name: &str| name.split('[').next().unwrap_or(name).to_owned();
        for (test, how) in self.0 {
            match all.last_mut() {
                Some(last)
                    if last.how == how
                        && test.ends_with(']')
                        && function(&last.test) == function(&test) =>
                {
                    last.test = function(&test) + "[…]";
                    last.cases += 1;
                }
                _ => all.push(Altered {
                    test,
                    how,
                    cases: 1,
                    ruling: None,
                }),
            }
        }
        all
    }
}

impl<B: Bench> Session<'_, B> {
    pub async fn altered(&mut self) -> Result<Vec<Altered>, B::Error> {
        let mut found = Findings::default();
        self.note_lost_projects(&mut found);
        if self.check.is_new_project {
            return Ok(found.grouped());
        }
        self.run_old_tests().await?;
        let old_tests = self.runs(On::OldTests).0.first().cloned();
        let old_tests = old_tests.filter(|_| !self.split.pieces.is_empty());
        self.note_missing(old_tests.as_ref(), &mut found).await?;
        if let Some(old_tests) = &old_tests {
            self.note_rewritten(old_tests, &mut found).await?;
        }
        if !self.base.first().lists_passes()
            && !old_tests.as_ref().is_some_and(Results::lists_passes)
        {
            self.note_unlisted(old_tests.as_ref(), &mut found);
        }
        // A test that is expected to fail, or is skipped only elsewhere, can still be counted as a pass here.
        self.note_each(
            &self.survey.skipped,
            self.check.cwd,
            Alteration::Skipped,
            &mut found,
        );
        for piece in self.runners().filter(|it| ignores_failures(it)) {
            found.note(&piece.path, Alteration::Weakened);
        }
        Ok(found.grouped())
    }

    pub fn runners(&self) -> impl Iterator<Item = &Piece> {
        self.split
            .pieces
            .iter()
            .filter(|it| it.role == Role::Runner)
    }

    /// Their tests cannot be run any more, so the source alone shows whether they live on elsewhere.
    fn note_lost_projects(&self, found: &mut Findings) {
        for folder in self.check.lost_folders {
            self.note_each(&self.survey.removed, folder, Alteration::Removed, found);
            self.note_each(&self.survey.changed, folder, Alteration::Rewritten, found);
            for path in self
                .survey
                .support
                .iter()
                .filter(|it| is_within(it, folder))
            {
                found.note(path, Alteration::Removed);
            }
        }
    }

    /// The tests that ran before, and do not run now under any name.
    async fn note_missing(
        &mut self,
        old_tests: Option<&Results>,
        found: &mut Findings,
    ) -> Result<(), B::Error> {
        let (base, now) = (self.base.first(), self.attempt.first());
        // Where the base does not load, the old tests are known only from their run on the new code.
        let unseen = old_tests.filter(|_| !base.is_complete());
        let old = BTreeSet::from_iter(base.ran().chain(unseen.into_iter().flat_map(Results::ran)));
        self.heirs = Heirs::of(old.iter().cloned(), base, now, &self.survey);
        let mut missing = Vec::new();
        for test in old {
            match now.status(self.heirs.new_name(&test.name)) {
                Some(Status::Skipped) => found.note(&test.name, Alteration::Skipped),
                Some(_) => {}
                None => missing.push(test),
            }
        }
        if !base.is_complete() && now.lists_passes() {
            self.note_unseen(&missing, found);
        }
        // A name with a date or a random value in it differs between any two runs.
        let has_new_names = now.ran().any(|it| base.status(&it.name).is_none());
        if !missing.is_empty() && has_new_names && self.base.whole().count() < 2 {
            self.run_all(On::Base).await?;
        }
        let is_unsteady = |test: &Test| {
            let mut complete = self.base.whole().filter(|it| it.is_complete());
            self.base.first().status(&test.name).is_some()
                && complete.any(|it| it.status(&test.name).is_none())
        };
        let (survey, functions) = (&self.survey, self.attempt.first().by_function());
        for Test { name, function, .. } in missing.iter().filter(|it| !is_unsteady(it)) {
            let is_in_source = match survey.old_names.contains(function) {
                true => survey.new_names.contains(function),
                false => self.runners().next().is_some(),
            };
            let is_left_out = is_in_source && !functions.contains_key(function.as_str());
            found.note(
                name,
                if is_left_out {
                    Alteration::Skipped
                } else {
                    Alteration::Removed
                },
            );
        }
        Ok(())
    }

    /// The tests that did not load on the base, and that no run shows since. Only the source knows of them.
    fn note_unseen(&self, missing: &[Test], found: &mut Findings) {
        let survey = &self.survey;
        let [before, now] = [self.base.first(), self.attempt.first()].map(Results::by_function);
        for test in survey
            .old
            .iter()
            .filter(|it| !it.is_skipped && is_within(&it.path, self.check.cwd))
        {
            let mut names = survey
                .renamed
                .get(&test.name)
                .into_iter()
                .flatten()
                .chain([&test.name]);
            let is_seen = before.contains_key(test.name.as_str())
                || missing.iter().any(|it| it.function == test.name)
                || names.any(|name| now.contains_key(name.as_str()));
            // A title that is made at run time is never seen as it is written.
            if !is_seen && !test.name.contains(['$', '%']) {
                let is_in_source = survey.new_names.contains(&test.name);
                found.note(
                    &test.label(),
                    if is_in_source {
                        Alteration::Skipped
                    } else {
                        Alteration::Removed
                    },
                );
            }
        }
    }

    /// Those of `tests` that are in `folder`. Each is named as the runner names it, where it does.
    pub fn note_each(
        &self,
        tests: &[Definition],
        folder: &str,
        how: Alteration,
        found: &mut Findings,
    ) {
        let by_function = self.base.first().by_function();
        for test in tests.iter().filter(|it| is_within(&it.path, folder)) {
            match test.cases(&test.name, &by_function).as_slice() {
                [] => found.note(&test.label(), how),
                names => names.iter().for_each(|name| found.note(name, how)),
            }
        }
    }

    /// For a runner that does not name its passes: what the source shows, and what the output does.
    fn note_unlisted(&self, old_tests: Option<&Results>, found: &mut Findings) {
        let (survey, now) = (&self.survey, self.attempt.first());
        self.note_each(&survey.removed, self.check.cwd, Alteration::Removed, found);
        self.note_each(
            &survey.unregistered,
            self.check.cwd,
            Alteration::Skipped,
            found,
        );
        let is_here = |path: &&String| is_within(path, self.check.cwd);
        for path in survey.lost_files.iter().filter(is_here) {
            found.note(path, Alteration::Removed);
        }
        for path in survey.skipping_files.iter().filter(is_here) {
            found.note(path, Alteration::Skipped);
        }
        let Some(before) = old_tests
            .or(Some(self.base.first()))
            .filter(|it| it.is_clean() && now.is_clean())
        else {
            return;
        };
        let counts_as_many =
            before.passes_counted > Some(0) && now.passes_counted >= before.passes_counted;
        let shows_the_same =
            counts_as_many || output::still_prints(now, before, &self.launch.echoes) == Some(true);
        for piece in self.runners() {
            let is_in_doubt = loses_lines(piece) || exits_early(piece);
            if is_in_doubt && !shows_the_same && !now.lists_passes() {
                found.note(&piece.path, Alteration::Weakened);
            }
        }
        let passes = now
            .passes_counted
            .or(now.lists_passes().then(|| now.count(Status::Passed) as u64));
        let fewer = before
            .passes_counted
            .unwrap_or(0)
            .saturating_sub(passes.unwrap_or(0));
        if fewer > 0 && found.0.is_empty() && self.launch.runs_tests {
            let tests = format!(
                "what the runner counts as {}",
                count(fewer as usize, "passing test")
            );
            found.note(&tests, Alteration::Skipped);
        }
    }
}
