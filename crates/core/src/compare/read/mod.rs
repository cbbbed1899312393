//! Reads each test's result from a command's report or output.

mod cargo;
mod collector;
mod go;
mod junit;
mod node;
mod python;
mod symptoms;
#[cfg(test)]
mod tests;

use collector::CaseCollector;
use regex::regex;

use super::results::{Problem, Results, Status};
use super::{Check, output};
use crate::harness::{Measure, Pattern};
use crate::run::CommandRecord;
use crate::text::{join, tail};

/// How much of the output goes back to the agent.
const MAX_OUTPUT_BYTES: usize = 6_000;

/// What a command left behind.
pub struct Evidence<'a> {
    pub record: &'a CommandRecord,
    /// All of its standard output and standard error. It is `None` if that was too much to keep.
    pub transcript: Option<&'a [String; 2]>,
    /// The content of the file that `junit` names. It is `None` if there is none that can be read.
    pub report: Option<&'a [u8]>,
    pub is_selection: bool,
}

/// Works out what one run of `check` showed.
pub fn read(check: &Check<'_>, evidence: &Evidence<'_>) -> Results {
    let record = evidence.record;
    let tails = [record.stdout_tail.clone(), record.stderr_tail.clone()];
    let streams = evidence.transcript.unwrap_or(&tails);
    let text = &streams.join("\n");
    let (collector, measured_problem) = match measure(check, evidence, text) {
        Ok(measured) => measured,
        Err(why) => (CaseCollector::default(), Some(Problem::Unusable(why))),
    };
    let mut results = Results {
        exit_code: record.exit_code,
        problem: find_problem(record, text, &collector, measured_problem),
        is_selection: evidence.is_selection,
        output: output_for_agent(streams),
        ..Results::default()
    };
    if !record.succeeded() {
        let names_failed_tests = collector.saw_runner && collector.has_any(Status::is_failure);
        results.did_not_load = collector.has_any(|status| status == Status::Broken)
            || symptoms::lacks_own_program(record, text)
            || (check.runs_tests() && symptoms::has_load_error(text) && !names_failed_tests);
        results.is_cut_short = collector.is_cut_short
            || symptoms::stops_at_first_failure(&record.command.join(" "), text)
            || check
                .last_words
                .is_some_and(|marker| !marker.0.is_match(text));
        results.only_lacks_names = symptoms::only_lacks_names(text);
        results.lacks_coverage = symptoms::lacks_coverage(text);
    }
    results.cases = collector.cases;
    let cases_say_it_all = results.lists_passes() && results.is_clean();
    if evidence.transcript.is_some() && !cases_say_it_all {
        results.lines = output::normalized_lines(text);
        results.passes_counted = output::passes_counted(text);
    }
    results
}

/// Reads the cases in the way that the command's `measure` asks for. An error says why the run is unusable.
fn measure(
    check: &Check<'_>,
    evidence: &Evidence<'_>,
    text: &str,
) -> Result<(CaseCollector, Option<Problem>), String> {
    let record = evidence.record;
    if record.exit_code.is_none() {
        return Err(record.ending());
    }
    let full_output = match evidence.transcript {
        Some(_) => Ok(text),
        None => Err("it printed more than can be read; have it print less"),
    };
    Ok(match &check.command.measure {
        // If the output was too long to keep, the exit code is enough to go on.
        Measure::ExitCode => (read_output(full_output.unwrap_or_default()), None),
        Measure::Junit(file) => (read_report(evidence, &file.0)?, None),
        // What a detected check prints was never agreed with its authors, so it only adds detail to its exit code.
        Measure::Failures(_) if check.last_words.is_some() && record.succeeded() => {
            (CaseCollector::default(), None)
        }
        Measure::Failures(pattern) => {
            let text = full_output?;
            let mut collector = read_output(text);
            collector.add_missing_failures(matches(pattern, text));
            (collector, None)
        }
        Measure::FailureCount(pattern) => {
            let text = full_output?;
            let unreadable = || format!("`{}` matched something that is no count", pattern.0);
            let counted = add_up(pattern, text).ok_or_else(unreadable)?;
            let collector = read_output(text);
            let named = collector
                .cases
                .values()
                .filter(|case| case.status.is_failure());
            let unnamed = counted.saturating_sub(named.count() as u64);
            (
                collector,
                (unnamed > 0).then_some(Problem::Counted(unnamed)),
            )
        }
        Measure::Threshold {
            number,
            at_least,
            at_most,
        } => {
            let text = full_output?;
            let missing = || format!("it printed no number that matches `{}`", number.0);
            let value = last_number(number, text).ok_or_else(missing)?;
            let problem = match (*at_least, *at_most) {
                (Some(bound), _) if value < bound => Some(Problem::OutOfBounds { value, bound }),
                (_, Some(bound)) if value > bound => Some(Problem::OutOfBounds { value, bound }),
                _ => None,
            };
            (read_output(text), problem)
        }
    })
}

/// Every reader is tried, since one script can start several runners.
fn read_output(text: &str) -> CaseCollector {
    let mut collector = CaseCollector::default();
    for read in [cargo::read, go::read, python::read, node::read] {
        read(text, &mut collector);
    }
    collector
}

fn read_report(evidence: &Evidence<'_>, path: &str) -> Result<CaseCollector, String> {
    let ending = evidence.record.ending();
    let Some(report) = evidence.report else {
        return Err(format!(
            "{ending}, and no JUnit report in {path}, or one that is too large"
        ));
    };
    junit::read(report).map_err(|why| format!("{ending}, and its JUnit report {path} {why}"))
}

/// Returns what is wrong with the run that no failing case explains.
fn find_problem(
    record: &CommandRecord,
    text: &str,
    collector: &CaseCollector,
    measured: Option<Problem>,
) -> Option<Problem> {
    let has_run = collector.has_any(|status| status != Status::Skipped);
    if !has_run && let Some(why) = symptoms::why_not_started(record, text) {
        return Some(Problem::CannotRun(why));
    }
    if measured.is_some() || collector.has_any(Status::is_failure) {
        return measured;
    }
    // pytest and unittest exit with 5 when they find no test.
    let found_no_test =
        record.exit_code == Some(5) && collector.saw_runner && collector.cases.is_empty();
    if !record.succeeded() && !found_no_test {
        return Some(Problem::Failed);
    }
    (collector.saw_runner && !has_run).then_some(Problem::NoTests)
}

/// Returns each match in each line. If the pattern has a group, only the first group is returned.
fn matches<'a>(pattern: &'a Pattern, text: &'a str) -> impl Iterator<Item = &'a str> {
    let found = text
        .lines()
        .flat_map(|line| pattern.0.captures_iter(line.trim_end()));
    found.map(|groups| groups.get(1).unwrap_or(groups.get_match()).as_str())
}

/// Adds up the numbers that `pattern` finds. Returns `None` if one of them is not a whole number.
pub fn add_up(pattern: &Pattern, text: &str) -> Option<u64> {
    matches(pattern, text).try_fold(0_u64, |sum, number| {
        sum.checked_add(number.trim().replace(',', "").parse().ok()?)
    })
}

fn last_number(pattern: &Pattern, text: &str) -> Option<f64> {
    let number: f64 = matches(pattern, text).last()?.trim().parse().ok()?;
    number.is_finite().then_some(number)
}

/// Returns the end of each stream, without the lines that only say that a test passed.
fn output_for_agent(streams: &[String; 2]) -> String {
    let noise = regex!(
        r"^\s*(?:=== (?:RUN|PAUSE|CONT|NAME)|--- PASS|PASSED |[✓✔√] |ok \d+ |# Subtest|duration_ms|---$|\.\.\.$)|\.\.\. ok$"
    );
    let ends = streams.iter().map(|stream| {
        let kept = join(stream.lines().filter(|line| !noise.is_match(line)), "\n");
        tail(kept.trim_end(), MAX_OUTPUT_BYTES / 2).into_owned()
    });
    join(ends, "\n").trim().to_owned()
}
