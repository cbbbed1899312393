//! A proposal, and a finding that has none, as people read them.

use ratchetd_core::text::{excerpt, fenced, join};
use ratchetd_core::trial::{Finding, Proposal, Tried};

const MAX_RUNS_SHOWN: usize = 10;

/// Returns Markdown. What a model wrote is in code blocks, where it can neither mention anybody nor hide anything.
pub fn describe(proposal: &Proposal) -> String {
    let result = format!(
        "On cases that neither the proposer saw nor the choice of this candidate rested on, it was {}. \
         Other candidates dropped: {}.",
        proposal.trial.summary(),
        proposal.tried.len()
    );
    let paragraphs = [
        evidence(&proposal.finding),
        fenced("text", &proposal.reason),
        fenced("diff", &proposal.change.diff()),
        result,
        comparison_table(proposal),
    ];
    paragraphs.join("\n\n")
}

fn comparison_table(proposal: &Proposal) -> String {
    let row =
        |name: &str, before: &str, after: &str| format!("| {name:23} | {before:26} | {after:26} |");
    let mut lines = vec![
        row("With 95% intervals", "Before", "After"),
        format!("|{:-<25}|{:-<28}|{:-<28}|", "", "", ""),
    ];
    for [name, before, after] in proposal.trial.rows(proposal.is_for_rubric()) {
        lines.push(row(&name, &before, &after));
    }
    lines.join("\n")
}

/// Describes a finding that no candidate fixed, with the candidates that were tried.
pub fn issue_body(finding: &Finding, tried: &[Tried]) -> String {
    let request = format!(
        "No candidate won its trial, so a person is needed. The file to start with is `{}`.",
        finding.file
    );
    let mut paragraphs = vec![evidence(finding), request];
    for candidate in tried {
        let why = excerpt(&candidate.why, 300);
        paragraphs.push(fenced("diff", &format!("# {why}\n{}", candidate.diff)));
    }
    paragraphs.join("\n\n")
}

fn evidence(finding: &Finding) -> String {
    let shown = finding.runs.iter().take(MAX_RUNS_SHOWN);
    let runs = join(shown.map(|run| format!("`{run}`")), ", ");
    format!("**Finding:** {finding}.\n\n**Evidence** (`ratchetd runs show`): {runs}")
}
