//! A proposal, and a finding that has none, as people read them.

use ratchetd_core::text::{excerpt, fenced, join};
use ratchetd_core::trial::{Finding, Proposal, Tried};

const RUNS_SHOWN: usize = 10;

fn evidence(finding: &Finding) -> String {
    let runs = join(
        finding
            .runs
            .iter()
            .take(RUNS_SHOWN)
            .map(|run| format!("`{run}`")),
        ", ",
    );
    format!("**Finding:** {finding}.\n\n**Evidence** (`ratchetd runs show`): {runs}")
}

/// In Markdown. What a model wrote is in code blocks, where it can neither mention anybody nor hide anything.
pub fn describe(proposal: &Proposal) -> String {
    let Proposal {
        finding,
        reason,
        change,
        trial,
        tried,
        ..
    } = proposal;
    let rows = trial
        .rows(proposal.is_for_rubric())
        .map(|[name, before, after]| format!("| {name:23} | {before:26} | {after:26} |"));
    let heading = format!(
        "| {:23} | {:26} | {:26} |\n|{:-<25}|{:-<28}|{:-<28}|",
        "With 95% intervals", "Before", "After", "", "", ""
    );
    format!(
        "{}\n\n{}\n\n{}\n\nOn cases that neither the proposer saw nor the choice of this candidate rested on, it was {}. Other candidates dropped: {}.\n\n{heading}\n{}",
        evidence(finding),
        fenced("text", reason),
        fenced("diff", &change.diff()),
        trial.summary(),
        tried.len(),
        join(rows, "\n")
    )
}

pub fn uncured(finding: &Finding, tried: &[Tried]) -> String {
    let tried = tried.iter().map(|it| {
        format!(
            "\n\n{}",
            fenced("diff", &format!("# {}\n{}", excerpt(&it.why, 300), it.diff))
        )
    });
    format!(
        "{}\n\nNo candidate won its trial, so a person is needed. The file to start with is `{}`.{}",
        evidence(finding),
        finding.file,
        join(tried, "")
    )
}
