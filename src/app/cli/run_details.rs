//! Describes one run as lines of text, for `runs show` and `run --dry-run`.

use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::name_of;

use super::format::or_dash;
use crate::runtime::ops::{Detail, Summary, trace};

/// Describes the run's state, its request and each of its steps. `with_results` adds all that each tool returned.
pub fn history(
    run: &Run,
    summary: &Summary,
    with_results: bool,
    redactor: &Redactor,
) -> Vec<String> {
    let dry_run = if summary.dry_run {
        ", as a dry run"
    } else {
        ""
    };
    let mut lines = vec![
        format!("run       {}", run.id),
        format!("thread    {}", summary.thread),
        format!("status    {}{dry_run}", summary.status),
        format!("received  {}", summary.received_at.format("%F %T UTC")),
        format!("tokens    {}", run.usage.tokens()),
        format!("cost      {}", cost(summary)),
        String::new(),
    ];
    lines.extend(trace::block("request:", &summary.request));
    for entry in &run.entries {
        lines.extend(trace::lines(run, entry, redactor));
        if with_results && let Fact::ToolReturned { result, .. } = entry.fact.innermost() {
            // A secret of several lines would not be recognised once each line has its margin.
            let text = redactor.redact(result.in_full());
            lines.extend(trace::block(
                &format!("    result of {}:", result.tool),
                &text,
            ));
        }
    }
    lines
}

/// Describes what the run produced, and whether that was delivered.
pub fn results(detail: &Detail<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(diff) = detail.diff
        && !diff.is_empty()
    {
        lines.extend(trace::block("diff:", diff));
    }
    // The reply holds the whole report, unless a pull request of ours holds it instead.
    if let Some(report) = &detail.report
        && detail.pull_request.is_some()
    {
        let report = report.markdown();
        if !detail.reply.unwrap_or_default().contains(&report) {
            lines.extend(trace::block("what was checked:", &report));
        }
    }
    if let Some(reply) = detail.reply {
        lines.extend(trace::block("reply:", reply));
    }
    if let Some(pull) = &detail.pull_request {
        let state = name_of(&pull.state);
        lines.push(format!("pull request: {} ({state})", pull.url));
    }
    for delivery in &detail.deliveries {
        lines.push(match &delivery.error {
            Some(error) => format!("delivery: {} ({error})", delivery.status),
            None => format!("delivery: {}", delivery.status),
        });
    }
    lines
}

pub fn cost(summary: &Summary) -> String {
    or_dash(summary.cost_usd.map(|usd| format!("${usd:.4}")))
}
