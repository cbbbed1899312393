//! Compares what two runs printed, for a command that gives no result by test.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::results::{Problem, Results};
use crate::text::{clip, count, join};

const MOST_LINES: usize = 20_000;
const LONGEST_LINE: usize = 4_000;
const LINES_SHOWN: usize = 5;

/// How a run that failed stands against an earlier one that failed too.
#[derive(Debug, PartialEq)]
pub enum Standing {
    NothingNew,
    /// This many things are wrong that were not. The text says which.
    Worse(usize, String),
    /// This says why the output does not settle it.
    Unknown(String),
}

/// Without what differs between two runs that found the same things: times, places in a file and scratch names.
pub fn lines(text: &str) -> Option<Vec<String>> {
    let incidental = regex!(
        r"(?x)
        \d{4}-\d\d-\d\d[T\ ][\d:._,]+Z? | \b\d\d:\d\d:\d\d(?:[.,]\d+)?
        | \b\d+(?:\.\d+)?\ ?(?:[nµm]?s|secs?|seconds?)\b | \b0x[0-9a-f]{6,}
        | /tmp/[\w.-]+ | \bline\ \d+"
    );
    let place = regex!(r"(\.\w+|Makefile):\d+(?::\d+)?");
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<&str> = lines.take(MOST_LINES + 1).collect();
    let is_too_much = lines.len() > MOST_LINES || lines.iter().any(|it| it.len() > LONGEST_LINE);
    let plain = |line: &&str| {
        let line = incidental.replace_all(line, "…");
        place.replace_all(&line, "$1").into_owned()
    };
    (!is_too_much).then(|| lines.iter().map(plain).collect())
}

pub fn passes_counted(text: &str) -> Option<u64> {
    let counts =
        regex!(r"(?m)\b(\d{1,9}) (?:tests? )?pass(?:ed|ing)\b|^ *(?:Passed|PASSED): +(\d{1,9})");
    let lines = text.lines();
    let of_tests = lines.filter(|line| !regex!("Test (?:Suites|Files)|Snapshots").is_match(line));
    let found = of_tests.flat_map(|line| counts.captures_iter(line));
    let numbers = found.filter_map(|it| it.extract::<1>().1[0].parse::<u64>().ok());
    numbers.reduce(|sum, number| sum + number)
}

fn is_summary(line: &str) -> bool {
    regex!(r"(?i)^[\W\d]*(?:(?:found|ran|tests?|total|checked|result|summary|failed|ok|with|and|in|of|\d+|\W)\W*)*\d+ (?:\w+ )?(?:failed|failing|failures?|errors?|warnings?|problems?|passed|passing|tests?|files?|pages?|links?)\b")
        .is_match(line)
}

fn says_it_passed(line: &str) -> bool {
    regex!(r"(?i)^(?:ok|pass(?:ed)?)\b|^[✓✔]|\b(?:ok|pass(?:ed)?)\W*$").is_match(line)
        && !says_it_failed(line)
}

fn says_it_failed(line: &str) -> bool {
    regex!(r"(?i)fail|error|broken|warning|missing|invalid|not (?:ok|found)|panic|assert|expected")
        .is_match(line)
}

/// Whether it says which thing is wrong. "Check failed" would read the same after any number of new faults.
fn names_a_failure(line: &str) -> bool {
    let complaint = regex!(
        r"(?i)^\S+\.\w+:|\b(?:no|not|cannot|lacks|bad|dead|wrong|unknown|undefined|unused|differs?|must|should)\b"
    );
    let general = regex!(
        r"(?i)^(?:fail\w*|errors?|fatal|broken|checks?|tests?|suite|build|docs?|lint|links?|found|some|the|it|is|are|were|with|did|not|ok|pass|exit|code|status|\d+)$"
    );
    let mut words = regex!(r"\w+").find_iter(line);
    (says_it_failed(line) || complaint.is_match(line))
        && words.any(|it| !general.is_match(it.as_str()))
}

/// The lines that the check itself printed. `echoes` are the commands that `make` shows as it runs them.
fn own_lines<'a>(results: &'a Results, echoes: &BTreeSet<String>) -> Option<Vec<&'a str>> {
    let launcher = regex!(r"^(?:g?make(?:\[\d+\])?: |npm |[>$] |ELIFECYCLE|error Command failed)");
    let lines = results.lines.as_ref()?.iter().map(String::as_str);
    Some(
        lines
            .filter(|it| !launcher.is_match(it) && !echoes.contains(*it))
            .collect(),
    )
}

/// Those of `lines` that are left when each of `others` has cancelled one that is the same.
fn beyond<'a>(lines: &[&'a str], others: &[&str]) -> Vec<&'a str> {
    let mut left: BTreeMap<&str, usize> = BTreeMap::new();
    for line in others {
        *left.entry(line).or_default() += 1;
    }
    let mut is_cancelled = |line: &str| match left.get_mut(line) {
        Some(times @ 1..) => {
            *times -= 1;
            true
        }
        _ => false,
    };
    lines
        .iter()
        .copied()
        .filter(|it| !is_cancelled(it))
        .collect()
}

fn failures_counted(lines: &[&str]) -> u64 {
    let counts = regex!(r"(?i)\b(\d{1,9}) (?:\w+ )?(?:fail|error|warning|problem|broken)");
    let found = lines.iter().flat_map(|line| counts.captures_iter(line));
    found.filter_map(|it| it[1].parse::<u64>().ok()).sum()
}

pub fn standing(now: &Results, before: &Results, echoes: &BTreeSet<String>) -> Standing {
    let unknown = |why: &str| Standing::Unknown(why.to_owned());
    match (&now.problem, &before.problem) {
        (
            Some(Problem::OutOfBounds { value, bound }),
            Some(Problem::OutOfBounds { value: old, .. }),
        ) => {
            return match (old.min(*bound)..=old.max(*bound)).contains(value) {
                true => Standing::NothingNew,
                false => Standing::Worse(
                    1,
                    format!("{value} is further from {bound} than the base's {old}"),
                ),
            };
        }
        (Some(Problem::Counted(number)), Some(Problem::Counted(old))) if number > old => {
            let more = (number - old) as usize;
            return Standing::Worse(
                more,
                format!("{} more than on the base", count(more, "failure")),
            );
        }
        _ if now.did_not_load || now.is_cut_short => return unknown("it stops before its end"),
        _ => {}
    }
    let (Some(new), Some(old)) = (own_lines(now, echoes), own_lines(before, echoes)) else {
        return unknown("it prints too much to compare");
    };
    let [(new_summary, new), (old_summary, old)]: [(Vec<_>, Vec<_>); 2] =
        [new, old].map(|lines| lines.into_iter().partition(|line| is_summary(line)));
    let mut added = beyond(&new, &old);
    added.retain(|line| !says_it_passed(line));
    let shown = |lines: &[&str]| join(lines.iter().take(LINES_SHOWN).map(|it| clip(it, 200)), "; ");
    let new_failures: Vec<&str> = added
        .iter()
        .copied()
        .filter(|it| says_it_failed(it))
        .collect();
    let lost = beyond(&old, &new);
    let ends_on_failure = new.last().is_some_and(|it| says_it_failed(it));
    if !new_failures.is_empty() {
        let which = format!("it prints what the base does not: {}", shown(&new_failures));
        Standing::Worse(new_failures.len(), which)
    } else if failures_counted(&new_summary) > failures_counted(&old_summary) {
        Standing::Worse(
            1,
            format!(
                "it counts more failures than on the base: {}",
                shown(&new_summary)
            ),
        )
    } else if !added.is_empty() {
        Standing::Unknown(format!(
            "it prints what the base does not: {}",
            shown(&added)
        ))
    } else if !new.iter().any(|line| names_a_failure(line)) {
        unknown("it does not say what fails")
    } else if lost.iter().any(|it| says_it_passed(it))
        || (new.last() != old.last() && !ends_on_failure)
    {
        unknown("it stops sooner than on the base")
    } else {
        Standing::NothingNew
    }
}

/// For a command whose failing tests are all old ones, and which may have other steps, such as a linter.
pub fn standing_beside_tests(
    now: &Results,
    before: &Results,
    echoes: &BTreeSet<String>,
) -> Standing {
    let (Some(new), Some(old)) = (own_lines(now, echoes), own_lines(before, echoes)) else {
        return Standing::Unknown("it prints too much to compare".to_owned());
    };
    let functions = now.by_function();
    let is_about_a_test = |line: &str| functions.keys().any(|function| line.contains(function));
    let mut added = beyond(&new, &old).into_iter();
    let complaint = added.find(|line| {
        !is_summary(line)
            && !says_it_passed(line)
            && names_a_failure(line)
            && !is_about_a_test(line)
    });
    let summaries =
        [new, old].map(|lines| Vec::from_iter(lines.into_iter().filter(|it| is_summary(it))));
    match complaint {
        Some(line) => Standing::Unknown(format!(
            "it prints what the base does not: {}",
            clip(line, 200)
        )),
        None if failures_counted(&summaries[0]) > failures_counted(&summaries[1]) => {
            Standing::Unknown("it counts more failures than there".to_owned())
        }
        None => Standing::NothingNew,
    }
}

/// Whether `now` still prints all that `before` did. `None` if `before` printed nothing to go by.
pub fn still_prints(now: &Results, before: &Results, echoes: &BTreeSet<String>) -> Option<bool> {
    let mut old = own_lines(before, echoes)?;
    old.retain(|line| !is_summary(line));
    let new = own_lines(now, echoes)?;
    (!old.is_empty()).then(|| beyond(&old, &new).is_empty())
}
