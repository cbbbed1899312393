//! pytest's short summary, and unittest.

use std::collections::BTreeMap;

use regex::regex;

use super::{Roster, Status};

pub(super) fn read(text: &str, roster: &mut Roster) {
    read_pytest(text, roster);
    read_unittest(text, roster);
}

/// A test can be named more than once, as when its teardown or one of its subtests fails. The worst counts.
type Worst<'a> = BTreeMap<&'a str, Status>;

fn note<'a>(worst: &mut Worst<'a>, name: &'a str, status: Status) {
    let known = worst.entry(name).or_insert(status);
    *known = status.max(*known);
}

fn read_pytest(text: &str, roster: &mut Roster) {
    let entry = regex!(
        r"^(PASSED|FAILED|ERROR|XFAIL|XPASS|SUBFAIL\S*?(?:\(.*?\)|\[.*?\])?) (\S+?\.\w+(?:::[^\[\s]+(?:\[.*?\])?)?)(?: - .*)?$"
    );
    let summary = regex!(r"^=* ?(?:\d+ [a-z ]+, )*(?:\d+ [a-z ]+|no tests ran) in [\d.]+s");
    let mut worst = Worst::new();
    let mut is_in_summary = false;
    let mut has_passes = false;
    for line in text.lines() {
        if line.starts_with('=') && line.contains(" short test summary info ") {
            is_in_summary = true;
        } else if summary.is_match(line) {
            is_in_summary = false;
            has_passes |= line.contains(" passed");
            roster.has_runner |= !line.contains(" passed")
                && regex!("skipped|deselected|xfailed|no tests ran").is_match(line);
        } else if let Some(found) = entry.captures(line).filter(|_| is_in_summary) {
            let (_, [word, name]) = found.extract();
            let status = match word {
                "PASSED" | "XPASS" => Status::Passed,
                "XFAIL" => Status::Skipped,
                "ERROR" if !name.contains("::") => Status::Broken,
                _ => Status::Failed,
            };
            note(&mut worst, name, status);
        }
    }
    // With `-qq` it prints no last line, so that nothing shows the list to be whole.
    roster.is_cut_short |= is_in_summary;
    // The project's own `-r` can leave the passes out.
    let lists_passes = !has_passes || worst.values().any(|it| *it == Status::Passed);
    roster.has_runner |= lists_passes && !worst.is_empty();
    for (name, status) in worst {
        let plain = name.split('[').next().unwrap_or(name);
        let function = plain.rsplit(':').next().unwrap_or(plain);
        roster.add(
            name,
            function,
            status,
            lists_passes && status != Status::Broken,
        );
    }
}

fn read_unittest(text: &str, roster: &mut Roster) {
    let Some(ran) = regex!(r"(?m)^Ran (\d+) tests? in [\d.]+s").captures(text) else {
        return;
    };
    let start = regex!(r"^(\w+ \([\w.]+\)|Doctest: [\w.]+)(?: \.\.\. |$)");
    let failure = regex!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+ \([\w.]+\))");
    let mut worst = Worst::new();
    let mut current = None;
    let mut is_verbose = false;
    for line in text.lines() {
        if let Some((_, [name])) = failure.captures(line).map(|it| it.extract()) {
            let is_import = name.contains("._FailedTest");
            note(
                &mut worst,
                name,
                if is_import {
                    Status::Broken
                } else {
                    Status::Failed
                },
            );
        } else if let Some((_, [name])) = start.captures(line).map(|it| it.extract()) {
            // A doctest's own name is its description, on the next line.
            current = current
                .filter(|_| name.starts_with("Doctest"))
                .or(Some(name));
        }
        // What a test prints comes between its name and its result.
        let ending =
            regex!(r"(?:^|\.\.\. )(skipped|expected failure|FAIL$|ERROR$)|(ok)$").captures(line);
        if let Some((name, ending)) = current.zip(ending) {
            is_verbose = true;
            current = None;
            match ending.get(1).map(|word| word.as_str()) {
                None => note(&mut worst, name, Status::Passed),
                Some("FAIL" | "ERROR") => {}
                Some(_) => note(&mut worst, name, Status::Skipped),
            }
        }
    }
    let all_skipped = format!("OK (skipped={})", &ran[1]);
    roster.has_runner |= is_verbose || &ran[1] == "0" || text.contains(&all_skipped);
    for (name, status) in worst {
        let function = name.split(' ').next().unwrap_or(name);
        let is_test = status != Status::Broken && !regex!("^(?:setUp|tearDown)").is_match(name);
        roster.add(name, function, status, is_verbose && is_test);
    }
}
