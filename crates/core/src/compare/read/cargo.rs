//! Reads the output of `cargo test` and cargo-nextest.

use regex::regex;

use super::collector::CaseCollector;
use crate::compare::results::Status;

pub(super) fn read(text: &str, collector: &mut CaseCollector) {
    let mut is_running = false;
    let mut is_in_details = false;
    let mut doctests = Vec::new();
    for line in text.lines() {
        if regex!(r"^running \d+ tests?$").is_match(line) && !is_in_details {
            // The last program ended without its summary, as when a test aborts it.
            collector.is_cut_short |= is_running;
            is_running = true;
        } else if line.starts_with("test result: ") {
            // With `--quiet` it counts its tests and does not name them.
            collector.saw_runner |= line.contains(" 0 passed; 0 failed");
            is_running = false;
            is_in_details = false;
        } else if is_running && matches!(line, "failures:" | "successes:") {
            is_in_details = true;
        } else if is_running && !is_in_details {
            read_test(line, collector, &mut doctests);
        } else if !is_running {
            read_nextest(line, collector);
        }
    }
    // Any edit moves a doctest's line, so it is numbered by its order among those of the same item instead.
    doctests.sort();
    for (name, _, status) in doctests {
        collector.add_listed(name, name.rsplit([':', ' ']).next().unwrap_or(name), status);
    }
    let has_unnamed = regex!(r"(?m)^test result: \w+\. (?:[1-9]|0 passed; [1-9])").is_match(text);
    collector.saw_runner = !collector.cases.is_empty() || (collector.saw_runner && !has_unnamed);
    let stopped_at_a_target = text.contains("error: test failed, to rerun")
        && !regex!(r"error: \d+ targets? failed").is_match(text);
    collector.is_cut_short |= is_running || stopped_at_a_target;
}

fn read_test<'a>(
    line: &'a str,
    collector: &mut CaseCollector,
    doctests: &mut Vec<(&'a str, u32, Status)>,
) {
    let result = regex!(r"^test (.+?)(?: - should panic| - compile fail| - compile)? \.\.\. (.*)$");
    let Some((_, [name, ending])) = result.captures(line).map(|found| found.extract()) else {
        return;
    };
    // A test that writes to the terminal itself can come between its name and its result.
    let status = match ending {
        _ if ending.starts_with("ignored") => Status::Skipped,
        _ if ending.ends_with("FAILED") => Status::Failed,
        // A doctest with `no_run` is only compiled.
        _ if line.contains(" - compile ... ") => Status::Skipped,
        _ => Status::Passed,
    };
    let doctest = regex!(r"^(.+?)(?: -)? \(line (\d+)\)$");
    match doctest.captures(name).map(|found| found.extract()) {
        Some((_, [item, line])) => doctests.push((item, line.parse().unwrap_or(0), status)),
        None => collector.add_listed(name, function_of(name), status),
    }
}

fn read_nextest(line: &str, collector: &mut CaseCollector) {
    let result =
        regex!(r"^ +(PASS|LEAK|FAIL|SIG[A-Z]+|TIMEOUT) \[[^\]]*\] (?:\([^)]*\) )?(\S+ \S+)$");
    let Some((_, [word, name])) = result.captures(line).map(|found| found.extract()) else {
        collector.is_cut_short |= line.contains("not run due to");
        return;
    };
    let status = match word {
        "PASS" | "LEAK" => Status::Passed,
        _ => Status::Failed,
    };
    // nextest's summary names each failure again.
    if !collector.cases.contains_key(name) {
        collector.add_listed(name, function_of(name), status);
    }
}

/// rstest and test-case make a module of the function, with a test for each case.
fn function_of(name: &str) -> &str {
    let mut parts = name.rsplit([':', ' ']).filter(|part| !part.is_empty());
    parts
        .find(|part| !regex!(r"^case_\d").is_match(part))
        .unwrap_or(name)
}
