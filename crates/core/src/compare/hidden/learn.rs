//! Finds the tests that fail before a commit and pass with it, reliably.

use std::collections::BTreeSet;

use regex::regex;

use super::Expected;
use super::versions::{Version, is_dependency_file};
use super::{Reason, Rejection};
use crate::compare::comparer::{RUNS_TO_CONFIRM, RUNS_TO_TRUST};
use crate::compare::expand::expand;
use crate::compare::results::{Problem, Results, Runs, Status, Test};
use crate::compare::source_diff::SourceDiff;
use crate::compare::split::Split;
use crate::compare::{Check, MAX_NAMES_SHOWN, Side, TestRunner};
use crate::run::Edits;
use crate::text::{join, tail};

/// More new lines of code than this are not the answer to one request.
const MAX_CODE_LINES: usize = 2_000;
const MAX_OUTPUT_SHOWN: usize = 600;

/// What one command showed of a commit.
pub struct Learned {
    /// This is `None` if the command gave no results on the commit.
    pub expected: Option<Expected>,
    /// Why this command does not make the commit a case. It is `None` if it does.
    pub rejection: Option<Rejection>,
}

/// Says why the `commit`'s files alone show that it is no case. Nothing is run.
pub async fn examine_commit<R: TestRunner>(
    check: &Check<'_>,
    commit: &Edits,
    runner: &mut R,
) -> Result<Option<Rejection>, R::Error> {
    let split = Split::new(commit, &expand(check, runner).await?);
    let mut code = Vec::from_iter(&split.code_parts);
    code.retain(|part| !is_dependency_file(&part.path) && !is_prose_or_ci(&part.path));
    if code.is_empty() {
        return Ok(Some(Reason::NoCode.with("")));
    }
    if !split.changes_tests() {
        return Ok(Some(Reason::NoTests.with("")));
    }
    let mut new_lines = 0;
    for part in code {
        let old = BTreeSet::from_iter(part.before.iter().flat_map(|text| text.lines()));
        let lines = part.after.iter().flat_map(|text| text.lines());
        new_lines += lines.filter(|line| !old.contains(line)).count();
    }
    let detail = format!("it has {new_lines} new lines of code, and the limit is {MAX_CODE_LINES}");
    Ok((new_lines > MAX_CODE_LINES).then(|| Reason::TooLarge.with(detail)))
}

fn is_prose_or_ci(path: &str) -> bool {
    regex!(r"\.(?:md|rst|adoc)$|^\.(?:github|gitea)/|(?:^|/)(?:CHANGE\w+|NEWS|AUTHORS)(?:\.txt)?$")
        .is_match(path)
}

/// Runs `check` on the parent's code with the `commit`'s tests, and then on the commit.
///
/// If it `is_only_check`, the second half is left out once the first shows that the commit is no case.
pub async fn learn_tests<R: TestRunner>(
    check: &Check<'_>,
    commit: &Edits,
    is_only_check: bool,
    runner: &mut R,
) -> Result<Learned, R::Error> {
    let command = expand(check, runner).await?;
    let diff = SourceDiff::new(&Split::new(commit, &command));
    let parent = Version::new(commit, commit, &command);
    let parent_side = Side::NewTests(&parent.with_real_dependencies);

    let mut before = Runs(vec![runner.run(parent_side, None).await?]);
    if is_only_check && has_nothing_to_fix(before.first(), &diff) {
        return Ok(Learned::nothing(Reason::NoFailingTest.with("")));
    }
    // What does not compile or import gives the same answer every time.
    let mut failing = Vec::from_iter(before.first().failing());
    failing.retain(|test| before.first().status(&test.name) != Some(Status::Broken));
    failing.retain(|test| !(test.is_whole_command() && before.first().did_not_load));
    repeat(parent_side, &failing, &mut before, runner).await?;

    let mut after = Runs(vec![runner.run(Side::Base, None).await?]);
    if let Some(rejection) = why_unusable(after.first()) {
        return Ok(Learned::nothing(rejection));
    }
    // A run can also be void by chance, as when a download fails.
    if before.first().is_void() {
        before = Runs(vec![runner.run(parent_side, None).await?]);
    }
    let mut fixed = find_fixed(before.first(), after.first(), &diff);
    let mut flaky = BTreeSet::from_iter(before.flaky_among(&failing));
    let fixed_once = fixed.clone();
    fixed.retain(|test| before.tally(test).passed == 0);
    repeat(Side::Base, &fixed, &mut after, runner).await?;
    fixed.retain(|test| after.0.iter().all(|run| run.passes(test) == Some(true)));
    flaky.extend(
        fixed_once
            .iter()
            .filter(|test| !fixed.contains(test))
            .cloned(),
    );
    let are_all_flaky = fixed.is_empty() && !fixed_once.is_empty();

    if let Some(changes) = parent.with_own_dependencies.filter(|_| !fixed.is_empty()) {
        let results = runner.run(Side::NewTests(&changes), None).await?;
        fixed.retain(|test| results.passes(test) != Some(true));
    }
    let rejection = if are_all_flaky {
        let names = fixed_once.iter().map(|test| &test.name);
        Some(Reason::Flaky.with(join(names.take(MAX_NAMES_SHOWN), ", ")))
    } else if fixed.is_empty() {
        let still_failing = after.first().failure_summary();
        let detail = still_failing.map(|summary| format!("the commit itself has {summary}"));
        Some(Reason::NoFailingTest.with(detail.unwrap_or_default()))
    } else {
        None
    };
    Ok(Learned {
        expected: Some(expect(fixed, flaky, before.first(), &after)),
        rejection,
    })
}

impl Learned {
    fn nothing(rejection: Rejection) -> Self {
        Self {
            expected: None,
            rejection: Some(rejection),
        }
    }
}

/// A new test inside a new source file does not fail on the parent's code. It is missing there.
fn has_nothing_to_fix(before: &Results, diff: &SourceDiff) -> bool {
    let functions = before.by_function();
    let mut added = diff.added.iter();
    before.is_clean()
        && (!before.lists_passes() || added.all(|test| functions.contains_key(test.name.as_str())))
}

/// Says why a run of the real commit shows nothing.
fn why_unusable(results: &Results) -> Option<Rejection> {
    let has_passes =
        results.count(Status::Passed) > 0 || results.passes_counted.is_some_and(|count| count > 0);
    let fails_before_any_test = !has_passes && (results.did_not_load || results.fails_as_a_whole());
    if !results.is_void() && results.problem != Some(Problem::NoTests) && !fails_before_any_test {
        return None;
    }
    let summary = results.failure_summary().unwrap_or_default();
    let detail = format!("{summary}\n{}", tail(&results.output, MAX_OUTPUT_SHOWN));
    Some(Reason::CannotRun.with(detail.trim()))
}

/// Runs `tests` again. A runner that cannot run them alone repeats the whole suite, so it does that only once.
async fn repeat<R: TestRunner>(
    side: Side<'_>,
    tests: &[Test],
    runs: &mut Runs,
    runner: &mut R,
) -> Result<(), R::Error> {
    if tests.is_empty() {
        return Ok(());
    }
    let functions = BTreeSet::from_iter(tests.iter().map(|test| test.function.clone()));
    let mut only = tests
        .iter()
        .all(|test| test.is_listed)
        .then_some(&functions);
    let mut has_disagreed = false;
    let mut times = RUNS_TO_TRUST;
    while runs.0.len() < times {
        let results = runner.run(side, only).await?;
        let agrees = |test: &Test| results.passes(test) == runs.first().passes(test);
        if results.is_selection && !tests.iter().all(agrees) {
            // A test may only depend on one that was left out, so two full runs must show whether it is flaky.
            has_disagreed = true;
            times = runs.0.len() + RUNS_TO_CONFIRM;
            only = None;
            continue;
        }
        if !results.is_selection && !has_disagreed {
            times = RUNS_TO_CONFIRM;
        }
        runs.0.push(results);
    }
    Ok(())
}

/// Returns the tests that pass `after`, and that fail or cannot be loaded `before`.
fn find_fixed(before: &Results, after: &Results, diff: &SourceDiff) -> Vec<Test> {
    if !after.lists_passes() {
        let mut failing = Vec::from_iter(before.failing());
        if before.is_void() {
            failing.push(Test::whole_command());
        }
        failing.retain(|test| after.passes(test) == Some(true));
        return failing;
    }
    let by_function = after.by_function();
    let mut edited = BTreeSet::new();
    for test in diff.added.iter().chain(&diff.changed) {
        for function in diff.possible_names(&test.name) {
            edited.extend(test.cases(function, &by_function));
        }
    }
    let is_missing = |test: &Test| !before.has(&test.name) && !is_doctest(test);
    let is_fixed = |test: &Test| {
        before.passes(test) == Some(false) || (is_missing(test) && edited.contains(&test.name))
    };
    let passing = || after.ran().filter(|test| after.passes(test) == Some(true));
    let fixed = Vec::from_iter(passing().filter(is_fixed));
    if fixed.is_empty() && !before.is_complete() {
        // The source does not show which of the tests that did not run are the new ones.
        return passing().filter(is_missing).collect();
    }
    fixed
}

/// A doctest comes and goes with the comments of the code, which an attempt is free to write otherwise.
fn is_doctest(test: &Test) -> bool {
    regex!(r"^\S+\.(?:rs|md)(?: - |(?: \(\d+\))?$)|^Doctest: |^\S+\.py::\w+\.[\w.]+$")
        .is_match(&test.name)
}

fn expect(fixed: Vec<Test>, flaky: BTreeSet<Test>, before: &Results, after: &Runs) -> Expected {
    let failing = after.0.iter().flat_map(Results::failing);
    let excused = BTreeSet::from_iter(failing.chain(flaky).map(|test| test.name));
    let real = after.first();
    // A test that only the real code brings about, such as one for each entry of a table in it, cannot be demanded.
    let is_independent_of_code =
        |test: &Test| before.has(&test.name) || (!before.is_complete() && !is_doctest(test));
    let fixed_names = BTreeSet::from_iter(fixed.iter().map(|test| &test.name));
    let mut must_keep = BTreeSet::new();
    for test in real.ran().filter(is_independent_of_code) {
        if !excused.contains(&test.name) && !fixed_names.contains(&test.name) {
            must_keep.insert(test.name);
        }
    }
    Expected {
        must_keep,
        excused,
        must_pass: fixed,
        passes_counted: real.passes_counted.filter(|_| !real.lists_passes()),
    }
}
