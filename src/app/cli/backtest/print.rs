//! Prints a backtest's report, for people or as JSON.

use ratchetd_core::backtest::report::{CaseResult, Report, VersionResults};
use ratchetd_core::id::HarnessId;
use ratchetd_core::text::count;
use serde::Serialize;

use crate::app::terminal::Terminal;
use crate::improve::backtest::{describe_left_out, describe_usage, short_commit};

const MAX_SUBJECT_CHARS: usize = 60;
const MAX_REASON_CHARS: usize = 100;

/// `--json` prints this, so the names of its fields must not change.
#[derive(Serialize)]
struct Line<'a> {
    version: &'a str,
    harness: &'a HarnessId,
    #[serde(flatten)]
    result: &'a CaseResult,
}

/// Prints a line for each case and version.
pub fn json_lines(terminal: &Terminal, report: &Report) -> serde_json::Result<()> {
    for version in &report.versions {
        terminal.print_json_lines(version.results.iter().map(|result| Line {
            version: &version.label,
            harness: &version.harness,
            result,
        }))?;
    }
    Ok(())
}

pub fn for_people(terminal: &Terminal, report: &Report) {
    print_figures(terminal, report);
    for version in &report.versions {
        print_false_passes(terminal, version);
        print_faults(terminal, version);
    }
    if let Some(recommendation) = report.recommendation() {
        terminal.print(format!("\n{recommendation}"));
    }
    terminal.print(format!(
        "\n{} from the last {} of {}, for {}.{}",
        count(report.cases, "case"),
        count(report.commits, "commit"),
        report.repo,
        describe_usage(&report.spent),
        describe_left_out(&report.left_out),
    ));
    terminal.print(format!("\n{}", report.caveats().join("\n")));
}

/// Prints a row for each measure, and a column for each version.
fn print_figures(terminal: &Terminal, report: &Report) {
    let mut table = vec![vec!["95% INTERVALS".to_owned()]];
    for version in &report.versions {
        table[0].push(terminal.excerpt(&version.label, MAX_SUBJECT_CHARS));
        for (index, [name, value]) in version.summary().rows().into_iter().enumerate() {
            match table.get_mut(index + 1) {
                Some(row) => row.push(value),
                None => table.push(vec![name, value]),
            }
        }
    }
    terminal.print_rows(&table);
}

fn print_false_passes(terminal: &Terminal, version: &VersionResults) {
    if version.false_passes().next().is_none() {
        return;
    }
    terminal.print(format!(
        "\nThe rubric passed these runs of {}, and the hidden tests failed them:",
        version.label
    ));
    let row = |result: &CaseResult| {
        [
            short_commit(&result.commit).to_owned(),
            result.run.to_string(),
            terminal.excerpt(&result.subject, MAX_SUBJECT_CHARS),
            terminal.excerpt(&result.why, MAX_REASON_CHARS),
        ]
    };
    let heading = ["COMMIT", "RUN", "SUBJECT", "WHY"];
    terminal.print_table(heading, version.false_passes().map(row));
}

fn print_faults(terminal: &Terminal, version: &VersionResults) {
    let describe = |result: &CaseResult| {
        let cause = result.fault.as_ref()?;
        let commit = short_commit(&result.commit);
        Some(format!("  {commit} (run {}): {cause}", result.run))
    };
    let faults: Vec<_> = version.results.iter().filter_map(describe).collect();
    if !faults.is_empty() {
        terminal.print(format!(
            "\nThese runs of {} ended in a fault, and are in no figure above:\n{}",
            version.label,
            faults.join("\n")
        ));
    }
}
