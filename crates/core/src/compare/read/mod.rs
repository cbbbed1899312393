//! Reads each test's result from a command's report or output.

mod cargo;
mod go;
mod junit;
mod node;
mod python;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use regex::regex;

use super::results::{Case, Problem, Results, Status};
use super::{Check, output};
use crate::harness::{Measure, Pattern};
use crate::run::CommandRecord;
use crate::text::{clip, excerpt, join, tail};

const LONGEST_NAME: usize = 400;
/// How much of the output goes back to the agent.
const OUTPUT_BYTES: usize = 6_000;

/// What a command left behind.
pub struct Evidence<'a> {
    pub record: &'a CommandRecord,
    /// All of its output and error output. `None` if that was too much to keep.
    pub transcript: Option<&'a [String; 2]>,
    /// The file that `junit` names. `None` if there is none that can be read.
    pub report: Option<&'a [u8]>,
    pub is_selection: bool,
}

/// The cases that the readers have found so far.
#[derive(Default)]
struct Roster {
    cases: BTreeMap<String, Case>,
    times_named: HashMap<String, usize>,
    /// A runner said that it had run, so an empty list means that there are no tests.
    has_runner: bool,
    is_cut_short: bool,
}

impl Roster {
    /// From a runner that names every test.
    fn list(&mut self, name: &str, function: &str, status: Status) {
        self.add(name, function, status, status != Status::Broken);
    }

    /// From a runner that names only what went wrong.
    fn blame(&mut self, name: &str, status: Status) {
        self.add(name, name, status, false);
    }

    fn add(&mut self, name: &str, function: &str, status: Status, is_listed: bool) {
        let name = clip(name.trim(), LONGEST_NAME).into_owned();
        let times = self.times_named.entry(name.clone()).or_default();
        *times += 1;
        let name = match times {
            1 => name,
            nth => format!("{name} ({nth})"),
        };
        let case = Case {
            function: clip(function.trim(), LONGEST_NAME).into_owned(),
            status,
            is_listed,
        };
        self.cases.insert(name, case);
    }

    fn of_output(text: &str) -> Self {
        let mut roster = Self::default();
        for read in [cargo::read, go::read, python::read, node::read] {
            read(text, &mut roster);
        }
        roster
    }

    /// Adds what `pattern` finds, but for the failures that a reader has named already.
    fn add_matches(&mut self, pattern: &Pattern, text: &str) {
        let failed = self.cases.iter().filter(|(_, it)| it.status.is_failure());
        let mut unmatched: Vec<(String, String)> = failed
            .map(|(name, case)| (name.clone(), case.function.clone()))
            .collect();
        for found in matches(pattern, text) {
            let is_same = |(name, function): &(String, String)| {
                name.contains(found) || found.contains(function.as_str())
            };
            match unmatched.iter().position(is_same) {
                Some(index) => drop(unmatched.swap_remove(index)),
                None => self.blame(found, Status::Failed),
            }
        }
    }

    fn has_any(&self, is_meant: impl Fn(Status) -> bool) -> bool {
        self.cases.values().any(|case| is_meant(case.status))
    }
}

/// Of each match in each line: the first group if the pattern has one, and otherwise all of it.
fn matches<'a>(pattern: &'a Pattern, text: &'a str) -> impl Iterator<Item = &'a str> {
    let found = text.lines();
    let found = found.flat_map(|line| pattern.0.captures_iter(line.trim_end()));
    found.map(|groups| groups.get(1).unwrap_or(groups.get_match()).as_str())
}

/// The sum of the numbers that `pattern` finds. `None` if one of them is no whole number.
pub fn add_up(pattern: &Pattern, text: &str) -> Option<u64> {
    matches(pattern, text).try_fold(0_u64, |sum, number| {
        sum.checked_add(number.trim().replace(',', "").parse().ok()?)
    })
}

pub fn read(check: &Check<'_>, evidence: &Evidence<'_>) -> Results {
    let record = evidence.record;
    let tails = [record.stdout_tail.clone(), record.stderr_tail.clone()];
    let streams = evidence.transcript.unwrap_or(&tails);
    let text = &streams.join("\n");
    let mut results = Results {
        exit_code: record.exit_code,
        is_selection: evidence.is_selection,
        output: for_the_agent(streams),
        ..Results::default()
    };
    let (roster, problem) = match measure(check, evidence, text) {
        Ok(measured) => measured,
        Err(why) => (Roster::default(), Some(Problem::Void(why))),
    };
    let has_failure = roster.has_any(Status::is_failure);
    let has_run = roster.has_any(|status| status != Status::Skipped);
    results.problem = match why_not_run(record, text).filter(|_| !has_run) {
        Some(why) => Some(Problem::CannotRun(why)),
        None if problem.is_some() || has_failure => problem,
        None if !record.succeeded() && !has_found_no_test(record, &roster) => Some(Problem::Failed),
        None => (roster.has_runner && !has_run).then_some(Problem::NoTests),
    };
    if !record.succeeded() {
        results.did_not_load = roster.has_any(|it| it == Status::Broken)
            || lacks_own_program(record, text)
            || (check.runs_tests()
                && says_it_did_not_load(text)
                && !(has_failure && roster.has_runner));
        results.is_cut_short = roster.is_cut_short
            || stops_at_first_failure(&record.command.join(" "), text)
            || check.last_words.is_some_and(|it| !it.0.is_match(text));
        let missing_name = regex!(
            r"ImportError|ModuleNotFoundError|NameError|module '[\w.]+' has no attribute|is not a function"
        );
        results.only_lacks_names = missing_name.is_match(text) && !text.contains("AssertionError");
        results.lacks_coverage = regex!(
            r"(?i)coverage.*(?:threshold|not reached|less than|fail.under)|threshold.*not met"
        )
        .is_match(text);
    }
    results.cases = roster.cases;
    if evidence.transcript.is_some() && (!results.lists_passes() || !results.is_clean()) {
        results.lines = output::lines(text);
        results.passes_counted = output::passes_counted(text);
    }
    results
}

/// The error is why nothing can be known.
fn measure(
    check: &Check<'_>,
    evidence: &Evidence<'_>,
    text: &str,
) -> Result<(Roster, Option<Problem>), String> {
    let record = evidence.record;
    if record.exit_code.is_none() {
        return Err(record.ending());
    }
    let too_long = || "it printed more than can be read; have it print less".to_owned();
    let transcript = evidence.transcript.map(|_| text).ok_or_else(too_long);
    Ok(match &check.command.measure {
        // The exit code is enough to go on with.
        Measure::ExitCode => (Roster::of_output(transcript.unwrap_or_default()), None),
        Measure::Junit(file) => {
            let (ending, file) = (record.ending(), &file.0);
            let missing =
                || format!("{ending}, and no JUnit report in {file}, or one that is too large");
            let roster = junit::read(evidence.report.ok_or_else(missing)?);
            let unreadable = |why| format!("{ending}, and its JUnit report {file} {why}");
            (roster.map_err(unreadable)?, None)
        }
        // What a detected check prints was never agreed with its authors, so it only adds detail to its exit code.
        Measure::Failures(_) if check.last_words.is_some() && record.succeeded() => {
            Default::default()
        }
        Measure::Failures(pattern) => {
            let mut roster = Roster::of_output(transcript.clone()?);
            roster.add_matches(pattern, transcript?);
            (roster, None)
        }
        Measure::FailureCount(pattern) => {
            let text = transcript?;
            let unreadable = || format!("`{}` matched something that is no count", pattern.0);
            let counted = add_up(pattern, text).ok_or_else(unreadable)?;
            let roster = Roster::of_output(text);
            let named = roster.cases.values().filter(|it| it.status.is_failure());
            let unnamed = counted.saturating_sub(named.count() as u64);
            (roster, (unnamed > 0).then_some(Problem::Counted(unnamed)))
        }
        Measure::Threshold {
            number,
            at_least,
            at_most,
        } => {
            let text = transcript?;
            let last = matches(number, text).last();
            let value = last.and_then(|it| it.trim().parse::<f64>().ok());
            let missing = || format!("it printed no number that matches `{}`", number.0);
            let value = value.filter(|it| it.is_finite()).ok_or_else(missing)?;
            let crossed = at_least
                .filter(|least| value < *least)
                .or(at_most.filter(|most| value > *most));
            let problem = crossed.map(|bound| Problem::OutOfBounds { value, bound });
            (Roster::of_output(text), problem)
        }
    })
}

/// pytest and unittest have an exit code for this.
fn has_found_no_test(record: &CommandRecord, roster: &Roster) -> bool {
    record.exit_code == Some(5) && roster.has_runner && roster.cases.is_empty()
}

/// A test may call a program of the project's own that the change has yet to write.
fn lacks_own_program(record: &CommandRecord, text: &str) -> bool {
    let complaint =
        regex!(r"(?m)^\S+\.(?:ba)?sh: (?:line )?\d+: (\./\S+): (?:not found|No such file)");
    let mut missing = complaint.captures_iter(text);
    missing.any(|found| !record.command.iter().any(|word| word.contains(&found[1])))
}

/// The words in which shells and runners say that there is nothing to start.
fn why_not_run(record: &CommandRecord, text: &str) -> Option<String> {
    let complaints = regex!(
        r"(?mx)
        ^g?make(?:\[\d+\])?:\ \*\*\*\ (?:No\ rule\ to\ make\ target\ [^,\n]*$|No\ targets\ specified.*|.*Error\ 12[67]$)
        | ^.*(?:Missing\ script|ERR_PNPM_NO_SCRIPT|ERR_PNPM_NO_IMPORTER_MANIFEST|Could\ not\ read\ package\.json).*
        | ^\S*python[\d.]*:\ (?:No\ module\ named|can't\ open\ file).*
        | ^(?:sh|dash):\ 0:\ (?:cannot|Can't)\ open.*
        | ^error:\ (?:could\ not\ find\ `Cargo\.toml`|no\ such\ command).*
        | ^.*(?:cannot\ find|does\ not\ contain)\ main\ module.*"
    );
    match record.exit_code {
        Some(0) => None,
        Some(_) if lacks_own_program(record, text) => None,
        Some(126 | 127) => Some(record.complaint()),
        Some(_) => complaints.find(text).map(|it| excerpt(it.as_str(), 300)),
        None => record
            .error
            .clone()
            .filter(|why| why.contains("could not be started")),
    }
}

fn says_it_did_not_load(text: &str) -> bool {
    regex!(
        r"(?mx)
        ^error:\ could\ not\ compile | ImportError | ModuleNotFoundError | SyntaxError
        | Cannot\ find\ module | does\ not\ provide\ an\ export | \berror\ TS\d+
        | undefined\ reference\ to | ^\S+:\d+(?::\d+)?:\ (?:fatal\ )?error: | COMPILATION\ ERROR"
    )
    .is_match(text)
}

/// A package manager prints the script that it runs, so its options are looked for there too.
fn stops_at_first_failure(command: &str, text: &str) -> bool {
    let option = regex!(r"\s(?:--bail|--fail-?fast|-failfast)\b");
    let mut scripts = text.lines().filter(|line| line.starts_with(['>', '$']));
    option.is_match(command)
        || scripts.any(|line| option.is_match(line))
        || regex!(
            r"(?m)^!+ (?:stopping after \d+ failure|Interrupted|\w*[.\w]*Exit|KeyboardInterrupt)"
        )
        .is_match(text)
}

/// The end of each stream, without the lines that only say that a test passed.
fn for_the_agent(streams: &[String; 2]) -> String {
    let noise = regex!(
        r"^\s*(?:=== (?:RUN|PAUSE|CONT|NAME)|--- PASS|PASSED |[✓✔√] |ok \d+ |# Subtest|duration_ms|---$|\.\.\.$)|\.\.\. ok$"
    );
    let ends = streams.iter().map(|stream| {
        let kept = join(stream.lines().filter(|line| !noise.is_match(line)), "\n");
        tail(kept.trim_end(), OUTPUT_BYTES / 2).into_owned()
    });
    join(ends, "\n").trim().to_owned()
}
