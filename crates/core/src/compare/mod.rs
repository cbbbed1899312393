//! Runs a check before and after a change, and compares the results test by test.
//!
//! The change is split into its tests and the rest, which gives four sets of files to run on:
//!
//! | | The base's tests | The change's tests |
//! |---|---|---|
//! | **The base's code** | [`Side::Base`] | [`Side::NewTests`]: what fails here is proof |
//! | **The change's code** | [`Side::OldTests`]: what fails here was not kept | [`Side::Attempt`] |
//!
//! Only a [`Bench`] does any I/O, so the daemon and `ratchetd loop` come to the same verdict.

mod failures;
mod framework;
#[cfg(test)]
mod fuzz;
mod heirs;
mod kept;
mod launch;
mod output;
mod proven;
mod read;
mod renames;
mod results;
mod rewritten;
mod runner;
mod session;
mod source;
mod split;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use framework::Invocation;
pub use read::{Evidence, add_up, read};
use results::{Problem, Status};
pub use results::{Results, Runs};
use session::Session;

use crate::harness::{Command, Pattern};
use crate::project::{self, DOCS};
use crate::run::{Altered, Changes, Edits, Proof};
use crate::text::{count, join};

const NAMES_SHOWN: usize = 20;

pub struct Check<'a> {
    pub command: &'a Command,
    /// From the top of the repository.
    pub cwd: &'a str,
    /// The repository's name for it, if it has one.
    pub name: Option<&'a str>,
    /// What it prints when it has run to its end. Without that, its list of failures may be cut short.
    pub last_words: Option<&'a Pattern>,
    /// The change adds its project, or moves it here. So there is nothing to run on the base.
    pub is_new_project: bool,
    /// The folders of projects that the change removes or moves. No check is left to miss their tests.
    pub lost_folders: &'a [&'a str],
}

/// The files that a check is run on.
#[derive(Clone, Copy, Debug)]
pub enum Side<'a> {
    Attempt,
    Base,
    /// Each of these is the base, with these changes.
    OldTests(&'a Changes),
    NewTests(&'a Changes),
}

/// Where a check is run.
#[expect(
    async_fn_in_trait,
    reason = "no caller is generic over it and needs `Send`"
)]
pub trait Bench {
    type Error;

    /// `only` names the test functions that matter. It may run others too.
    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, Self::Error>;

    /// `None` if the base has no text file there.
    async fn read_base(&mut self, path: &str) -> Result<Option<String>, Self::Error>;
}

pub struct Comparison {
    pub proof: Proof,
    pub verdict: Verdict,
    /// The check succeeded, and found no test to run or to skip.
    pub has_no_tests: bool,
    /// The end of what a failing run printed, for the agent.
    pub output: String,
}

/// Apart from the tests that were not kept, which someone may yet allow.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed,
    /// `count` is `None` if it failed without showing how badly, as a broken build does.
    Failed {
        count: Option<usize>,
        why: String,
    },
    /// Nothing shows that it failed, and nothing shows that it did not.
    Unverified(String),
    /// It cannot be started, with the change or without it.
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

    /// A linter reads tests as it reads any code, and a site's build has none.
    pub fn runs_tests(&self) -> bool {
        let is_named_for_lint = self
            .name
            .is_some_and(|name| name == DOCS || launch::is_linter(name));
        !is_named_for_lint && !launch::only_lints(&self.command_line())
    }

    pub fn describe(&self) -> String {
        project::describe(&self.command.argv.0, self.cwd)
    }
}

/// `base` holds the earlier runs on the base, if there are any, and gets those that this makes.
pub async fn compare<B: Bench>(
    check: &Check<'_>,
    edits: &Edits,
    base: &mut Runs,
    bench: &mut B,
) -> Result<Comparison, B::Error> {
    let mut session = Session::start(check, edits, base, bench).await?;
    let mut verdict = session.verdict().await?;
    // What is missing from a run that broke off says nothing about the tests that were kept.
    let now = session.attempt.first();
    if !edits.is_empty() && (now.is_complete() || verdict == Verdict::Passed) {
        session.proof.altered = session.altered().await?;
        if verdict == Verdict::Passed {
            session.find_proof().await?;
            verdict = session.confirm_proof().await?;
        }
    }
    Ok(session.finish(verdict))
}

impl Results {
    /// What is wrong, in a few words. `None` if nothing is.
    pub fn complaint(&self) -> Option<String> {
        let named = self.failing().filter(|it| it.name != results::WHOLE);
        let named = Some(listed(&Vec::from_iter(named.map(|it| it.name))));
        let named = named.filter(|_| self.count(Status::Failed) + self.count(Status::Broken) > 0);
        let parts: Vec<String> = named.into_iter().chain(self.problem_in_words()).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    fn problem_in_words(&self) -> Option<String> {
        Some(match self.problem.as_ref()? {
            Problem::Failed => format!("exit code {}", self.exit_code.unwrap_or_default()),
            Problem::Counted(number) => count(*number as usize, "failure"),
            Problem::OutOfBounds { value, bound } => {
                let side = if value < bound { "below" } else { "above" };
                format!("{value} is {side} {bound}")
            }
            Problem::NoTests if self.cases.is_empty() => "it found no test".to_owned(),
            Problem::NoTests => "every test was skipped".to_owned(),
            Problem::Void(why) => why.clone(),
            Problem::CannotRun(why) => format!("it cannot be run, with {why}"),
        })
    }
}

/// Such as "2 failures: a, b".
fn listed(names: &[String]) -> String {
    let shown = join(names.iter().take(NAMES_SHOWN), ", ");
    format!("{}: {shown}", count(names.len(), "failure"))
}

/// A sentence for each of the first few.
pub fn describe_altered<'a>(altered: impl Iterator<Item = &'a Altered>) -> String {
    let sentence = |it: &Altered| match it.ruling.as_ref().filter(|it| !it.reason.is_empty()) {
        Some(ruling) => format!("{} {} ({})", it.test, it.how, ruling.reason),
        None => format!("{} {}", it.test, it.how),
    };
    let mut sentences: Vec<String> = altered.map(sentence).collect();
    if let more @ 1.. = sentences.len().saturating_sub(NAMES_SHOWN) {
        sentences.truncate(NAMES_SHOWN);
        sentences.push(format!("and {more} more"));
    }
    sentences.join("; ")
}
