//! Reads pytest's short summary, and the output of unittest.

use std::collections::BTreeMap;

use regex::regex;

use super::collector::CaseCollector;
use crate::compare::results::Status;

pub(super) fn read(text: &str, collector: &mut CaseCollector) {
    read_pytest(text, collector);
    read_unittest(text, collector);
}

/// A test can be named more than once, as when its teardown or one of its subtests fails. The worst counts.
type WorstStatuses<'a> = BTreeMap<&'a str, Status>;

fn keep_worst<'a>(worst: &mut WorstStatuses<'a>, name: &'a str, status: Status) {
    let known = worst.entry(name).or_insert(status);
    *known = status.max(*known);
}

fn read_pytest(text: &str, collector: &mut CaseCollector) {
    let entry = regex!(
        r"^(PASSED|FAILED|ERROR|XFAIL|XPASS|SUBFAIL\S*?(?:\(.*?\)|\[.*?\])?) (\S+?\.\w+(?:::[^\[\s]+(?:\[.*?\])?)?)(?: - .*)?$"
    );
    let summary = regex!(r"^=* ?(?:\d+ [a-z ]+, )*(?:\d+ [a-z ]+|no tests ran) in [\d.]+s");
    let mut worst = WorstStatuses::new();
    let mut is_in_summary = false;
    let mut has_passes = false;
    for line in text.lines() {
        if line.starts_with('=') && line.contains(" short test summary info ") {
            is_in_summary = true;
        } else if summary.is_match(line) {
            is_in_summary = false;
            has_passes |= line.contains(" passed");
            collector.saw_runner |= !line.contains(" passed")
                && regex!("skipped|deselected|xfailed|no tests ran").is_match(line);
        } else if is_in_summary && let Some(found) = entry.captures(line) {
            let (_, [word, name]) = found.extract();
            let status = match word {
                "PASSED" | "XPASS" => Status::Passed,
                "XFAIL" => Status::Skipped,
                "ERROR" if !name.contains("::") => Status::Broken,
                _ => Status::Failed,
            };
            keep_worst(&mut worst, name, status);
        }
    }
    // With `-qq` pytest prints no last line, so nothing shows that the list is complete.
    collector.is_cut_short |= is_in_summary;
    // The project's own `-r` can leave the passes out.
    let lists_passes = !has_passes || worst.values().any(|status| *status == Status::Passed);
    collector.saw_runner |= lists_passes && !worst.is_empty();
    for (name, status) in worst {
        let without_parameters = name.split('[').next().unwrap_or(name);
        let function = without_parameters.rsplit(':').next().unwrap_or(name);
        collector.add(
            name,
            function,
            status,
            lists_passes && status != Status::Broken,
        );
    }
}

fn read_unittest(text: &str, collector: &mut CaseCollector) {
    let Some(ran) = regex!(r"(?m)^Ran (\d+) tests? in [\d.]+s").captures(text) else {
        return;
    };
    let start = regex!(r"^(\w+ \([\w.]+\)|Doctest: [\w.]+)(?: \.\.\. |$)");
    let failure = regex!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+ \([\w.]+\))");
    let mut worst = WorstStatuses::new();
    let mut current = None;
    let mut is_verbose = false;
    for line in text.lines() {
        if let Some((_, [name])) = failure.captures(line).map(|found| found.extract()) {
            let is_import_error = name.contains("._FailedTest");
            let status = if is_import_error {
                Status::Broken
            } else {
                Status::Failed
            };
            keep_worst(&mut worst, name, status);
        } else if let Some((_, [name])) = start.captures(line).map(|found| found.extract()) {
            // A doctest's own name is its description, on the next line.
            if current.is_none() || !name.starts_with("Doctest") {
                current = Some(name);
            }
        }
        // What a test prints comes between its name and its result.
        let ending =
            regex!(r"(?:^|\.\.\. )(skipped|expected failure|FAIL$|ERROR$)|(ok)$").captures(line);
        if let Some(name) = current
            && let Some(ending) = ending
        {
            is_verbose = true;
            current = None;
            match ending.get(1).map(|word| word.as_str()) {
                None => keep_worst(&mut worst, name, Status::Passed),
                Some("FAIL" | "ERROR") => {}
                Some(_) => keep_worst(&mut worst, name, Status::Skipped),
            }
        }
    }
    let all_skipped = format!("OK (skipped={})", &ran[1]);
    collector.saw_runner |= is_verbose || &ran[1] == "0" || text.contains(&all_skipped);
    for (name, status) in worst {
        let function = name.split(' ').next().unwrap_or(name);
        let is_test = status != Status::Broken && !regex!("^(?:setUp|tearDown)").is_match(name);
        collector.add(name, function, status, is_verbose && is_test);
    }
}
