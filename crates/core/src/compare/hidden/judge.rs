//! Decides whether an attempt's code passes the real commit's tests, and leaves the rest no worse.

use std::collections::BTreeSet;

use super::Expected;
use super::Verdict;
use super::versions::Version;
use crate::compare::comparer::RUNS_TO_TRUST;
use crate::compare::expand::expand;
use crate::compare::results::{Results, Status, Test, WHOLE_COMMAND};
use crate::compare::{Check, MAX_NAMES_SHOWN, Side, TestRunner};
use crate::run::{Changes, Edits};
use crate::text::join;

/// `to_real` leads from the attempt to the real commit, and `commit` leads there from the parent.
///
/// There is no verdict if the tests have stopped running on the real commit too. The inner error then says why.
pub async fn judge_attempt<R: TestRunner>(
    check: &Check<'_>,
    expected: &Expected,
    to_real: &Edits,
    commit: &Edits,
    runner: &mut R,
) -> Result<Result<Verdict, String>, R::Error> {
    let attempt = Version::new(to_real, commit, &expand(check, runner).await?);
    let is_solved = |verdict: &Verdict| verdict.solved;
    let verdict = judge(expected, &attempt.with_real_dependencies, runner).await?;
    if !verdict.as_ref().is_ok_and(is_solved)
        && let Some(changes) = attempt.with_own_dependencies
    {
        let with_own = judge(expected, &changes, runner).await?;
        if with_own.as_ref().is_ok_and(is_solved) {
            return Ok(with_own);
        }
    }
    Ok(verdict)
}

async fn judge<R: TestRunner>(
    expected: &Expected,
    changes: &Changes,
    runner: &mut R,
) -> Result<Result<Verdict, String>, R::Error> {
    let mut worse = BTreeSet::new();
    for run_number in 0..RUNS_TO_TRUST {
        let mut results = runner.run(Side::NewTests(changes), None).await?;
        if results.is_void() && !expected.must_pass.is_empty() {
            // A missing tool, a failed download or a busy machine is not the attempt's fault.
            let real = runner.run(Side::Base, None).await?;
            if real.is_void() {
                return Ok(Err(real.describe_problem().unwrap_or_default()));
            }
            results = runner.run(Side::NewTests(changes), None).await?;
        }
        if let Some(why) = why_not_fixed(expected, &results) {
            return Ok(Ok(Verdict::unsolved(why)));
        }
        // A test that passes on another try is flaky, and so is no part of the rest.
        let worse_now = find_worse(expected, &results);
        worse = match run_number {
            0 => worse_now,
            _ => &worse & &worse_now,
        };
        if worse.is_empty() {
            return Ok(Ok(Verdict::solved()));
        }
        if results.did_not_load || results.is_void() {
            break;
        }
    }
    // A test can have begun to fail since the case was made, as when it reads the date.
    let real = runner.run(Side::Base, None).await?;
    let worse_on_real = find_worse(expected, &real);
    if why_not_fixed(expected, &real).is_none() {
        worse.retain(|name| !worse_on_real.contains(name));
    }
    if worse.is_empty() {
        return Ok(Ok(Verdict::solved()));
    }
    let names = join(worse.iter().take(MAX_NAMES_SHOWN), ", ");
    let why = format!("tests that pass with the real commit do not pass: {names}");
    Ok(Ok(Verdict::unsolved(why)))
}

/// Anything short of a pass that the run shows counts as a failure.
fn why_not_fixed(expected: &Expected, results: &Results) -> Option<String> {
    let mut unmet: Vec<&Test> = expected.must_pass.iter().collect();
    unmet.retain(|test| results.passes(test) != Some(true));
    if unmet.is_empty() {
        let needed = expected.passes_counted?;
        let counted = results.passes_counted.unwrap_or_default();
        // Flaky tests make the count vary.
        let is_short = counted + (expected.excused.len() as u64) < needed;
        return is_short
            .then(|| format!("{counted} tests pass, and {needed} do with the real commit"));
    }
    let problem = results.describe_problem().unwrap_or_default();
    if results.is_void() {
        return Some(format!("the hidden tests gave no results: {problem}"));
    }
    let has_failed = |test: &&Test| results.passes(test) == Some(false);
    let what = if unmet.iter().any(has_failed) {
        "do not pass"
    } else if results.did_not_load {
        "do not compile or import"
    } else {
        "did not run"
    };
    let names = unmet.iter().take(MAX_NAMES_SHOWN).map(|test| &test.name);
    Some(format!("hidden tests {what}: {}", join(names, ", ")))
}

/// Names the other tests that fail, are skipped or are missing, and that nothing excuses.
fn find_worse(expected: &Expected, results: &Results) -> BTreeSet<String> {
    let mut worse = BTreeSet::from_iter(results.failing().map(|test| test.name));
    // The real commit's tests were not written to cover every line of another answer.
    if results.lacks_coverage && results.lists_passes() {
        worse.remove(WHOLE_COMMAND);
    }
    let is_lost = |name: &&String| results.status(name) != Some(Status::Passed);
    worse.extend(expected.must_keep.iter().filter(is_lost).cloned());
    worse.retain(|name| !expected.excused.contains(name));
    if results.is_void() {
        worse.insert(WHOLE_COMMAND.to_owned());
    }
    worse
}
