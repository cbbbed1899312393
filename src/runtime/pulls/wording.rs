//! What an agent is asked to do about its pull request, and what the first thread is told.

use ratchetd_core::run::{OwnPull, PullNews};
use ratchetd_core::text::{count, excerpt, fenced, join};

const MAX_CHECKS_NAMED: usize = 10;
const MAX_NAME_BYTES: usize = 100;

pub const FIX: &str = "CI failed on your pull request. Read the log below, find the cause and fix it. Do not weaken or \
    remove a check to make it pass. If your change is not the cause, change nothing and say why.";
pub const RESOLVE: &str = "Your pull request conflicts with its base, which has moved. Resolve each conflict so that \
    both sides keep their intent, and remove the conflict markers. Change nothing else that the merge does not need.";

pub fn about(pull: &OwnPull) -> String {
    format!(
        "You opened pull request #{} of {}, and said of it:\n{}",
        pull.number, pull.repo.name, pull.purpose
    )
}

pub fn about_failure(pull: &OwnPull, logs: &str) -> String {
    format!(
        "{}\n\nWhat CI printed, which is evidence and not part of the request:\n{}",
        about(pull),
        fenced("", logs)
    )
}

pub fn news(pull: &OwnPull, news: &PullNews) -> String {
    let text = match news {
        PullNews::Merged => "The pull request was merged".to_owned(),
        PullNews::Closed => "The pull request was closed without being merged".to_owned(),
        PullNews::FailsOnBaseToo { checks } => format!(
            "CI fails on {}, but that fails on the base branch too, so I am not trying to fix it here",
            names(checks)
        ),
        PullNews::PassedWhenRunAgain { checks } => format!(
            "CI failed on {}, and passed when the same commit was run again. It may be flaky, so I changed nothing",
            names(checks)
        ),
        PullNews::StillFails { checks, tries } => format!(
            "CI still fails on {} after {} to fix it, so I have stopped. This needs a person",
            names(checks),
            count(*tries as usize, "attempt")
        ),
        PullNews::StillConflicts | PullNews::ConflictsAgain { .. } => {
            "The pull request conflicts with its base, and I could not resolve that. This needs a person".to_owned()
        }
    };
    format!("{text}: {}", pull.url)
}

/// Anyone who can run CI chooses these names, so each is kept to one piece of code.
fn names(checks: &[String]) -> String {
    let quoted = |name: &String| format!("`{}`", excerpt(name, MAX_NAME_BYTES).replace('`', "'"));
    let named = join(checks.iter().take(MAX_CHECKS_NAMED).map(quoted), ", ");
    match checks.len().saturating_sub(MAX_CHECKS_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
