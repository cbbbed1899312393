//! Compares what two runs printed, for a command that gives no result by test.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::results::{Problem, Results};
use crate::text::{clip, count, join};

const MAX_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 4_000;
const MAX_LINES_SHOWN: usize = 5;
const MAX_SHOWN_LINE_BYTES: usize = 200;

/// How a run that failed compares with an earlier one that failed too.
#[derive(Debug, PartialEq)]
pub enum OutputChange {
    NothingNew,
    /// `count` things are wrong that were not before.
    Worse {
        count: usize,
        why: String,
    },
    /// The output does not settle the question. The text says why.
    Unknown(String),
}

impl OutputChange {
    fn unknown(why: &str) -> Self {
        Self::Unknown(why.to_owned())
    }
}

/// Compares two runs that both failed as a whole. `echoed` holds the commands that `make` prints as it runs them.
pub fn compare(now: &Results, before: &Results, echoed: &BTreeSet<String>) -> OutputChange {
    if let Some(change) = compare_numbers(now, before) {
        return change;
    }
    if now.did_not_load || now.is_cut_short {
        return OutputChange::unknown("it stops before its end");
    }
    match (Printed::by(now, echoed), Printed::by(before, echoed)) {
        (Some(new), Some(old)) => compare_lines(&new, &old),
        _ => OutputChange::unknown("it prints too much to compare"),
    }
}

/// Returns `None` unless the numbers that the two runs measured settle the comparison.
fn compare_numbers(now: &Results, before: &Results) -> Option<OutputChange> {
    match (now.problem.as_ref()?, before.problem.as_ref()?) {
        (Problem::OutOfBounds { value, bound }, Problem::OutOfBounds { value: old, .. }) => {
            if (old.min(*bound)..=old.max(*bound)).contains(value) {
                return Some(OutputChange::NothingNew);
            }
            let why = format!("{value} is further from {bound} than the base's {old}");
            Some(OutputChange::Worse { count: 1, why })
        }
        (Problem::Counted(new), Problem::Counted(old)) if new > old => {
            let more = (new - old) as usize;
            let why = format!("{} more than on the base", count(more, "failure"));
            Some(OutputChange::Worse { count: more, why })
        }
        _ => None,
    }
}

fn compare_lines(new: &Printed<'_>, old: &Printed<'_>) -> OutputChange {
    let mut added = subtract(&new.details, &old.details);
    added.retain(|line| !says_it_passed(line));
    let new_failures: Vec<&str> = added
        .iter()
        .copied()
        .filter(|line| says_it_failed(line))
        .collect();
    if !new_failures.is_empty() {
        return OutputChange::Worse {
            count: new_failures.len(),
            why: describe_new_lines(&new_failures),
        };
    }
    if new.failures_counted() > old.failures_counted() {
        let why = format!(
            "it counts more failures than on the base: {}",
            quote(&new.summaries)
        );
        return OutputChange::Worse { count: 1, why };
    }
    if !added.is_empty() {
        return OutputChange::Unknown(describe_new_lines(&added));
    }
    if !new.details.iter().any(|line| names_a_failure(line)) {
        return OutputChange::unknown("it does not say what fails");
    }
    let has_lost_a_pass = subtract(&old.details, &new.details)
        .into_iter()
        .any(says_it_passed);
    let ends_on_failure = new.details.last().is_some_and(|line| says_it_failed(line));
    let ends_elsewhere = new.details.last() != old.details.last();
    if has_lost_a_pass || (ends_elsewhere && !ends_on_failure) {
        return OutputChange::unknown("it stops sooner than on the base");
    }
    OutputChange::NothingNew
}

/// Looks for a new failure in a command's other steps, such as a linter, when its failing tests are all old ones.
pub fn compare_other_steps(
    now: &Results,
    before: &Results,
    echoed: &BTreeSet<String>,
) -> OutputChange {
    let (Some(new), Some(old)) = (Printed::by(now, echoed), Printed::by(before, echoed)) else {
        return OutputChange::unknown("it prints too much to compare");
    };
    let by_function = now.by_function();
    let is_about_a_test = |line: &str| by_function.keys().any(|function| line.contains(function));
    for line in subtract(&new.details, &old.details) {
        if !says_it_passed(line) && names_a_failure(line) && !is_about_a_test(line) {
            return OutputChange::Unknown(describe_new_lines(&[line]));
        }
    }
    if new.failures_counted() > old.failures_counted() {
        return OutputChange::unknown("it counts more failures than on the base");
    }
    OutputChange::NothingNew
}

/// Whether `before` printed something to go by, and `now` still prints all of it.
pub fn still_prints(now: &Results, before: &Results, echoed: &BTreeSet<String>) -> bool {
    let (Some(new), Some(old)) = (Printed::by(now, echoed), Printed::by(before, echoed)) else {
        return false;
    };
    !old.details.is_empty() && subtract(&old.details, &new.details).is_empty()
}

/// The lines that a check itself printed, without those of `make` or of a package manager.
struct Printed<'a> {
    /// The lines that give totals, such as "2 failed, 5 passed".
    summaries: Vec<&'a str>,
    details: Vec<&'a str>,
}

impl<'a> Printed<'a> {
    /// Returns `None` if the run's lines were not kept.
    fn by(run: &'a Results, echoed: &BTreeSet<String>) -> Option<Self> {
        let launcher =
            regex!(r"^(?:g?make(?:\[\d+\])?: |npm |[>$] |ELIFECYCLE|error Command failed)");
        let lines = run.lines.as_ref()?.iter().map(String::as_str);
        let own_lines = lines.filter(|line| !launcher.is_match(line) && !echoed.contains(*line));
        let (summaries, details) = own_lines.partition(|line| is_summary(line));
        Some(Self { summaries, details })
    }

    fn failures_counted(&self) -> u64 {
        let total = regex!(r"(?i)\b(\d{1,9}) (?:\w+ )?(?:fail|error|warning|problem|broken)");
        let totals = self
            .summaries
            .iter()
            .flat_map(|line| total.captures_iter(line));
        totals
            .filter_map(|found| found[1].parse::<u64>().ok())
            .sum()
    }
}

/// Returns the `lines` that are left when each of `others` has cancelled one line that equals it.
fn subtract<'a>(lines: &[&'a str], others: &[&str]) -> Vec<&'a str> {
    let mut unused: BTreeMap<&str, usize> = BTreeMap::new();
    for line in others {
        *unused.entry(line).or_default() += 1;
    }
    let mut left = Vec::new();
    for line in lines {
        match unused.get_mut(line) {
            Some(times @ 1..) => *times -= 1,
            _ => left.push(*line),
        }
    }
    left
}

fn describe_new_lines(lines: &[&str]) -> String {
    format!("it prints what the base does not: {}", quote(lines))
}

fn quote(lines: &[&str]) -> String {
    let shown = lines.iter().take(MAX_LINES_SHOWN);
    join(shown.map(|line| clip(line, MAX_SHOWN_LINE_BYTES)), "; ")
}

/// Splits output into lines, or returns `None` if there is too much of it.
///
/// It masks what differs between two runs that found the same things: times, places in a file and temporary names.
pub fn normalized_lines(text: &str) -> Option<Vec<String>> {
    let incidental = regex!(
        r"(?x)
        \d{4}-\d\d-\d\d[T\ ][\d:._,]+Z? | \b\d\d:\d\d:\d\d(?:[.,]\d+)?
        | \b\d+(?:\.\d+)?\ ?(?:[nµm]?s|secs?|seconds?)\b | \b0x[0-9a-f]{6,}
        | /tmp/[\w.-]+ | \bline\ \d+"
    );
    let place = regex!(r"(\.\w+|Makefile):\d+(?::\d+)?");
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<&str> = lines.take(MAX_LINES + 1).collect();
    if lines.len() > MAX_LINES || lines.iter().any(|line| line.len() > MAX_LINE_BYTES) {
        return None;
    }
    let normalize = |line: &str| {
        let line = incidental.replace_all(line, "…");
        place.replace_all(&line, "$1").into_owned()
    };
    Some(lines.into_iter().map(normalize).collect())
}

/// Adds up the totals of passed tests that the output states. Returns `None` if it states none.
pub fn passes_counted(text: &str) -> Option<u64> {
    let counts =
        regex!(r"(?m)\b(\d{1,9}) (?:tests? )?pass(?:ed|ing)\b|^ *(?:Passed|PASSED): +(\d{1,9})");
    let lines = text.lines();
    let of_tests = lines.filter(|line| !regex!("Test (?:Suites|Files)|Snapshots").is_match(line));
    let found = of_tests.flat_map(|line| counts.captures_iter(line));
    let numbers = found.filter_map(|total| total.extract::<1>().1[0].parse::<u64>().ok());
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

/// Whether the line says which thing is wrong. "Check failed" would read the same after any number of new faults.
fn names_a_failure(line: &str) -> bool {
    let complaint = regex!(
        r"(?i)^\S+\.\w+:|\b(?:no|not|cannot|lacks|bad|dead|wrong|unknown|undefined|unused|differs?|must|should)\b"
    );
    let generic_word = regex!(
        r"(?i)^(?:fail\w*|errors?|fatal|broken|checks?|tests?|suite|build|docs?|lint|links?|found|some|the|it|is|are|were|with|did|not|ok|pass|exit|code|status|\d+)$"
    );
    let mut words = regex!(r"\w+").find_iter(line);
    (says_it_failed(line) || complaint.is_match(line))
        && words.any(|word| !generic_word.is_match(word.as_str()))
}
