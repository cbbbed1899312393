//! The words that a backtest's progress, errors and report share.

use ratchetd_core::backtest::Reason;
use ratchetd_core::backtest::report::{LeftOut, count_reasons, dollars};
use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::Repo;
use ratchetd_core::text::count;
use ratchetd_core::trial::{Case, is_seen};

use crate::improve::Improver;

const SHORT_COMMIT_DIGITS: usize = 12;

pub fn short_commit(commit: &str) -> &str {
    commit.get(..SHORT_COMMIT_DIGITS).unwrap_or(commit)
}

pub(super) fn repo_name(repo: &Repo) -> String {
    match repo {
        Repo::Path(path) => path.display().to_string(),
        Repo::Forge(name) => name.to_string(),
    }
}

pub fn describe_usage(usage: &Usage) -> String {
    let tokens = usage.tokens();
    match usage.cost_usd {
        Some(cost) => format!("{} and {tokens} tokens", dollars(cost)),
        None => format!("{tokens} tokens"),
    }
}

/// Returns text that can follow a sentence, with a line for each reason. It is empty if no commit was left out.
pub fn describe_left_out(left_out: &[LeftOut]) -> String {
    if left_out.is_empty() {
        return String::new();
    }
    let mut text = format!(" Left out, {}:", count(left_out.len(), "commit"));
    for (reason, commits) in count_reasons(left_out) {
        text += &format!("\n{commits:>5}  {reason}");
    }
    if let Some(example) = newest_that_did_not_run(left_out) {
        if !example.detail.is_empty() {
            text += &format!("\nAt {}: {}", short_commit(&example.commit), example.detail);
        }
        text += "\nSay how to run the tests: under [checks.tests] in agent.toml, or with --check if you have no ratchetd.toml.";
    }
    text
}

/// If tests could not be run, more commits would not help, and `describe_left_out` has said what would.
pub(super) fn cure_for_no_cases(left_out: &[LeftOut]) -> &'static str {
    match newest_that_did_not_run(left_out) {
        Some(_) => "",
        None => "\nLook further back with a higher --last, or in a clone with more history.",
    }
}

/// These are the only commits that a person can do something about.
fn newest_that_did_not_run(left_out: &[LeftOut]) -> Option<&LeftOut> {
    let reasons = [Reason::NoTestCommand, Reason::CannotRun].map(Reason::describe);
    let did_not_run = |commit: &&LeftOut| reasons.contains(&commit.reason.as_str());
    left_out.iter().rfind(did_not_run)
}

/// Warns that these cases alone would not be enough for `improve`, if so.
pub(super) fn too_few_to_improve(improver: &Improver<'_>, cases: &[Case]) -> Option<String> {
    let unseen = cases.iter().filter(|case| !is_seen(&case.thread)).count();
    let needed = usize::from(improver.agent.improve.min_cases);
    (unseen < needed).then(|| {
        format!(
            "`improve` needs {needed} cases that its proposer has not seen, and this backtest has {unseen}; a higher --last gives more"
        )
    })
}
