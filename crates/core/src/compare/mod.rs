//! Runs a check before and after a change, and compares the results test by test.
//!
//! The change is split into its tests and the rest, which gives four sets of files to run on:
//!
//! | | The base's tests | The change's tests |
//! |---|---|---|
//! | **The base's code** | [`Side::Base`] | [`Side::NewTests`]: what fails here is proof |
//! | **The change's code** | [`Side::OldTests`]: what fails here was not kept | [`Side::Attempt`] |
//!
//! [`compare`] is the entry point. `split` and `source_diff` examine the change, and [`read()`] turns a command's output
//! into [`Results`]. Then `verdict` judges the attempt's run, `kept` finds the old tests that were lost, and `proven`
//! finds the proof.
//!
//! `hidden` uses the same split and the same results to grade a backtest by the tests of a real commit.
//!
//! Only a [`TestRunner`] does any I/O, so the daemon and `ratchetd loop` come to the same verdict.

mod alterations;
mod code_renames;
mod comparer;
mod expand;
mod expanded;
#[cfg(test)]
mod fuzz;
pub(crate) mod hidden;
mod invocation;
mod kept;
mod linters;
mod output;
mod proven;
mod read;
mod results;
mod reviewers_tests;
mod rewritten;
mod source;
mod source_diff;
mod split;
mod test_renames;
#[cfg(test)]
mod tests;
mod verdict;
mod weakened;

use std::collections::BTreeSet;

pub use alterations::describe_altered;
use comparer::Comparer;
pub use hidden::{Expected, Learned, examine_commit, judge_attempt, learn_tests};
pub use invocation::Invocation;
pub use read::{Evidence, add_up, read};
pub use results::{Results, Runs};
pub use reviewers_tests::{carry_tests_over, tests_among};

use crate::harness::{Command, Pattern};
use crate::project::{self, DOCS};
use crate::run::{Changes, Edits, Proof};

const MAX_NAMES_SHOWN: usize = 20;

/// Runs `check` with and without `edits`, and judges the change.
///
/// `base` holds the earlier runs on the base, if there are any. Those that this makes are added to it.
pub async fn compare<B: TestRunner>(
    check: &Check<'_>,
    edits: &Edits,
    base: &mut Runs,
    executor: &mut B,
) -> Result<Comparison, B::Error> {
    let mut comparer = Comparer::start(check, edits, base, executor).await?;
    let mut verdict = comparer.verdict().await?;
    if edits.is_empty() {
        return Ok(comparer.finish(verdict));
    }
    // A test that is missing from a run that broke off may still have been kept.
    if verdict == Verdict::Passed || comparer.attempt.first().is_complete() {
        comparer.proof.altered = comparer.find_altered().await?;
    }
    if verdict == Verdict::Passed {
        let proof = comparer.find_proof().await?;
        if check.command.prove {
            verdict = comparer.confirm_proof(proof).await?;
        }
    }
    comparer.note_gaps();
    Ok(comparer.finish(verdict))
}

/// The command to compare, and what is known of the project that it checks.
pub struct Check<'a> {
    pub command: &'a Command,
    /// The folder that it runs in, relative to the top of the repository.
    pub cwd: &'a str,
    /// The repository's name for the check, if it has one.
    pub name: Option<&'a str>,
    /// What the command prints when it has run to its end. If that is missing, its list of failures may be cut short.
    pub last_words: Option<&'a Pattern>,
    /// Whether the change adds the project or moves it here, so that there is nothing to run on the base.
    pub is_new_project: bool,
    /// The folders of projects that the change removes or moves. No check is left to miss their tests.
    pub lost_folders: &'a [&'a str],
}

/// The files that a check is run on.
#[derive(Clone, Copy, Debug)]
pub enum Side<'a> {
    /// The base with the whole change.
    Attempt,
    Base,
    /// The base with these changes, which are the change's code without its tests.
    OldTests(&'a Changes),
    /// The base with these changes, which are the change's tests without its code.
    NewTests(&'a Changes),
}

/// Runs a check and reads files on behalf of [`compare`].
#[expect(
    async_fn_in_trait,
    reason = "no caller is generic over it and needs `Send`"
)]
pub trait TestRunner {
    type Error;

    /// Runs the check on `side`. `only` names the test functions that matter, but others may be run too.
    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, Self::Error>;

    /// Returns `None` if the base has no text file at `path`.
    async fn read_base(&mut self, path: &str) -> Result<Option<String>, Self::Error>;
}

pub struct Comparison {
    pub proof: Proof,
    pub verdict: Verdict,
    /// Whether the check succeeded without finding any test to run or to skip.
    pub has_no_tests: bool,
    /// The end of what a failing run printed, for the agent.
    pub output: String,
}

/// Whether the attempt passes. It leaves out the tests that were not kept, since someone may yet allow those.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed,
    /// `count` is `None` if the check failed without showing how many things are wrong, as a broken build does.
    Failed {
        count: Option<usize>,
        why: String,
    },
    /// Nothing shows that the check failed, and nothing shows that it did not.
    Unverified(String),
    /// The check cannot be started, with the change or without it.
    CannotRun(String),
}

impl<'a> Check<'a> {
    pub fn of(command: &'a Command, cwd: &'a str) -> Self {
        Self {
            command,
            cwd,
            name: None,
            last_words: None,
            is_new_project: false,
            lost_folders: &[],
        }
    }

    fn command_line(&self) -> String {
        match self.command.argv.0.as_slice() {
            [_, flag, script] if flag == "-c" => script.clone(),
            words => words.join(" "),
        }
    }

    /// This is false for a linter, which reads tests as it reads any code, and for a site's build, which has none.
    pub fn runs_tests(&self) -> bool {
        let is_named_for_lint = self
            .name
            .is_some_and(|name| name == DOCS || linters::is_linter(name));
        !is_named_for_lint && !linters::only_lints(&self.command_line())
    }

    pub fn describe(&self) -> String {
        project::describe(&self.command.argv.0, self.cwd)
    }
}
