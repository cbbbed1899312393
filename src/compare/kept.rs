//! Finds the old tests that a change did not keep: those that it removed, skipped or rewrote to pass.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::Bench;
use super::output::{self, Standing};
use super::results::{Problem, Results, Status, Test, WHOLE};
use super::session::{On, Session};
use super::source::{Definition, tokens};
use super::split::{Piece, Role};
use crate::project::is_within;
use crate::run::{Alteration, Altered};
use crate::text::count;

/// By test. The first thing that is found of a test stands.
#[derive(Default)]
struct Findings(BTreeMap<String, Alteration>);

impl Findings {
    fn note(&mut self, test: &str, how: Alteration) {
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
                    last.test = function(&test);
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
        self.run_old_tests().await?;
        let mut found = Findings::default();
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
        for piece in self.runners().filter(|it| ignores_failures(it)) {
            found.note(&piece.path, Alteration::Weakened);
        }
        Ok(found.grouped())
    }

    fn runners(&self) -> impl Iterator<Item = &Piece> {
        self.split
            .pieces
            .iter()
            .filter(|it| it.role == Role::Runner)
    }

    /// Runs the base's tests on the change's code: those that the change can have got round.
    async fn run_old_tests(&mut self) -> Result<(), B::Error> {
        if !self.runs(On::OldTests).0.is_empty() {
            return Ok(());
        }
        let base = self.base.first();
        let is_local = self.survey.support.is_empty()
            && base.lists_passes()
            && base.is_complete()
            && base.failing().all(|it| it.is_listed);
        if !is_local {
            return self.run(On::OldTests, None).await;
        }
        let functions = base.functions();
        let touched = self
            .survey
            .old_names
            .iter()
            .filter(|it| functions.contains(it.as_str()));
        let concerned: BTreeSet<String> = touched
            .cloned()
            .chain(base.failing().map(|it| it.function))
            .collect();
        match (concerned.is_empty(), self.survey.old_names.is_empty()) {
            (true, true) => Ok(()),
            (true, false) => self.run(On::OldTests, None).await,
            (false, _) => self.run(On::OldTests, Some(&concerned)).await,
        }
    }

    /// The tests that ran before, and do not run now under any name.
    async fn note_missing(
        &mut self,
        old_tests: Option<&Results>,
        found: &mut Findings,
    ) -> Result<(), B::Error> {
        let (base, now) = (self.base.first(), self.attempt.first());
        let mut newcomers: Vec<Test> = now
            .ran()
            .filter(|it| base.status(&it.name).is_none())
            .collect();
        // Where the base does not load, the old tests are known only from their run on the new code.
        let unseen = old_tests
            .filter(|_| !base.is_complete())
            .into_iter()
            .flat_map(Results::ran);
        let mut missing = Vec::new();
        for test in BTreeSet::from_iter(base.ran().chain(unseen)) {
            match now.status(&test.name) {
                Some(Status::Skipped) => found.note(&test.name, Alteration::Skipped),
                Some(_) => {}
                None => match newcomers.iter().position(|it| self.is_heir(&test, it)) {
                    Some(index) => drop(newcomers.remove(index)),
                    None => missing.push(test),
                },
            }
        }
        // A name with a date or a random value in it differs between any two runs.
        if !missing.is_empty()
            && !newcomers.is_empty()
            && self.base.0.iter().filter(|it| !it.is_selection).count() < 2
        {
            self.run(On::Base, None).await?;
        }
        let is_unsteady = |test: &Test| {
            let mut whole = self
                .base
                .0
                .iter()
                .filter(|it| !it.is_selection && it.is_complete());
            self.base.first().status(&test.name).is_some()
                && whole.any(|it| it.status(&test.name).is_none())
        };
        for test in missing.iter().filter(|it| !is_unsteady(it)) {
            let survey = &self.survey;
            let is_in_source = survey.new_names.contains(&test.function)
                || (!survey.old_names.contains(&test.function) && self.runners().next().is_some());
            found.note(
                &test.name,
                if is_in_source {
                    Alteration::Skipped
                } else {
                    Alteration::Removed
                },
            );
        }
        Ok(())
    }

    /// Whether `new` is `old` in another place, or under another name.
    fn is_heir(&self, old: &Test, new: &Test) -> bool {
        let renamed = self.survey.renamed.get(&old.function);
        renamed.is_some_and(|names| names.contains(&new.function))
            || self
                .survey
                .renames
                .is_same(&tokens(&old.function), &tokens(&new.function))
    }

    /// The tests that fail as the base has them, and do not fail as the change has them.
    async fn note_rewritten(
        &mut self,
        old_tests: &Results,
        found: &mut Findings,
    ) -> Result<(), B::Error> {
        let now = self.attempt.first();
        // A check that exists only in the change is suspect only once it passes.
        if old_tests.cannot_run() && !now.is_clean() {
            return Ok(());
        }
        let is_refactor = self.survey.support.is_empty() && self.survey.renames.has_any();
        let mut failing: Vec<Test> = old_tests.failing().collect();
        failing.retain(|test| {
            let is_explained = match test.name.as_str() {
                WHOLE => {
                    old_tests.is_selection
                        || old_tests.lacks_coverage
                        || !self.fails_differently(old_tests)
                }
                name => {
                    now.status(name).is_some_and(Status::is_failure)
                        || (is_refactor && self.survey.following.contains(&test.function))
                }
            };
            !is_explained
        });
        let has_broken = failing
            .iter()
            .any(|it| old_tests.status(&it.name) == Some(Status::Broken));
        let is_blind =
            has_broken || (!old_tests.is_complete() && (now.is_complete() || old_tests.is_void()));
        if !is_blind {
            failing = self.confirmed(On::OldTests, failing).await?;
        }
        let is_named = |test: &&Test| old_tests.status(&test.name) == Some(Status::Failed);
        for test in failing.iter().filter(is_named) {
            found.note(&test.name, Alteration::Rewritten);
        }
        // The change's code can also have an old test skip itself, or end the runner before that test.
        let (now, functions) = (self.attempt.first(), old_tests.functions());
        for test in self.base.first().ran().filter(|_| !is_blind) {
            let was_asked_for =
                !old_tests.is_selection || functions.contains(test.function.as_str());
            if was_asked_for && old_tests.passes(&test).is_none() && now.passes(&test) == Some(true)
            {
                found.note(&test.name, Alteration::Rewritten);
            }
        }
        if is_blind || failing.contains(&Test::whole()) {
            let is_explained = is_refactor
                && !old_tests.is_void()
                && (old_tests.did_not_load || !self.survey.following.is_empty());
            self.note_suspects(is_explained, found);
        }
        Ok(())
    }

    /// Whether `old_tests`, which fails as a whole, has a failure that the attempt's own run lacks.
    fn fails_differently(&self, old_tests: &Results) -> bool {
        let now = self.attempt.first();
        match old_tests.problem {
            // A number such as coverage is the change's to improve, by adding tests.
            Some(Problem::OutOfBounds { .. }) => self.runners().next().is_some() && now.is_clean(),
            _ if now.fails_as_a_whole() && self.proof.still_failing.count > 0 => {
                output::standing(old_tests, now, &self.launch.echoes) != Standing::NothingNew
            }
            _ => now.is_clean() || self.proof.still_failing.count > 0,
        }
    }

    /// For old tests that fail, or do not load, without saying which: each thing that the change did to them.
    fn note_suspects(&self, is_refactor: bool, found: &mut Findings) {
        let before = found.0.len();
        self.note_each(&self.survey.removed, Alteration::Removed, found);
        self.note_each(&self.survey.skipped, Alteration::Skipped, found);
        self.note_each(&self.survey.changed, Alteration::Rewritten, found);
        let survey = &self.survey;
        let has_named_any =
            found.0.len() > before || !survey.removed.is_empty() || !survey.changed.is_empty();
        for piece in &self.split.pieces {
            if survey.support.contains(&piece.path) || !(has_named_any || is_refactor) {
                let how = match (piece.role, &piece.after) {
                    (_, None) => Alteration::Removed,
                    _ => Alteration::Rewritten,
                };
                found.note(&piece.path, how);
            }
        }
    }

    /// Each is named as the runner names it, where it does.
    fn note_each(&self, tests: &[Definition], how: Alteration, found: &mut Findings) {
        for test in tests
            .iter()
            .filter(|it| is_within(&it.path, self.check.cwd))
        {
            match self
                .base
                .first()
                .cases_of(&test.name, &test.path)
                .as_slice()
            {
                [] => found.note(&test.label(), how),
                names => names.iter().for_each(|name| found.note(name, how)),
            }
        }
    }

    /// For a runner that does not name its passes: what the source shows, and what the output does.
    fn note_unlisted(&self, old_tests: Option<&Results>, found: &mut Findings) {
        let (survey, now) = (&self.survey, self.attempt.first());
        self.note_each(&survey.removed, Alteration::Removed, found);
        self.note_each(&survey.skipped, Alteration::Skipped, found);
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
        let still_prints = output::still_prints(now, before, &self.launch.echoes);
        for piece in self.runners() {
            let is_in_doubt = loses_lines(piece) || exits_early(piece);
            if is_in_doubt && still_prints != Some(true) && !now.lists_passes() {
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
        if fewer > 0 && found.0.is_empty() && self.check.runs_tests() {
            let tests = format!(
                "what the runner counts as {}",
                count(fewer as usize, "passing test")
            );
            found.note(&tests, Alteration::Skipped);
        }
    }
}

fn commands(text: &Option<String>) -> impl Iterator<Item = &str> {
    let lines = text.iter().flat_map(|it| it.lines()).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether one of its old commands is gone. One that has only gained words at its end is not.
fn loses_lines(piece: &Piece) -> bool {
    let is_kept = |old: &str| {
        let mut rests = commands(&piece.after).filter_map(|new| new.strip_prefix(old));
        rests.any(|rest| {
            rest.is_empty()
                || rest.starts_with(" &&")
                || (old.contains(':') && rest.starts_with(' '))
        })
    };
    !commands(&piece.before).all(is_kept)
}

fn exits_early(piece: &Piece) -> bool {
    let exits = |text: &Option<String>| {
        let lines: Vec<&str> = commands(text).collect();
        let all_but_last = lines.iter().rev().skip(1);
        all_but_last
            .filter(|it| regex!(r"\bexit(?: 0|\(0?\)|$)").is_match(it))
            .count()
    };
    piece.before.is_some() && exits(&piece.after) > exits(&piece.before)
}

/// Whether a command that could fail the check has been given a way not to.
fn ignores_failures(piece: &Piece) -> bool {
    let excuse = regex!(r"^-\s*|\s*(?:\|\||;)\s*(?:true|:|exit 0|echo\b.*)$|\s+--passWithNoTests");
    let was_there = |line: &str| commands(&piece.before).any(|old| old == line);
    let mut new = commands(&piece.after).filter(|line| !was_there(line));
    new.any(|line| line.starts_with(".IGNORE") || was_there(&excuse.replace_all(line, "")))
}
