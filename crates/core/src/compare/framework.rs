//! Has a known test runner name every test, and run only some of them.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use crate::harness::{Command, Measure};
use crate::project::name_of;
use crate::text::join;

/// With more than this, a selection saves little.
const MOST_SELECTED: usize = 200;

/// A command as it is really run.
pub struct Invocation {
    pub argv: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Whether it runs only some of the tests.
    pub is_selection: bool,
}

enum Framework {
    Pytest,
    Unittest,
    Django,
    Cargo,
    Go,
}

/// The runner that `argv` starts, and the index of its last word.
fn framework(argv: &[String]) -> Option<(Framework, usize)> {
    let wrapper = regex!(
        r"^(?:uv|poetry|pipenv|pdm|hatch|run|env|coverage|python[\d.]*|-m|-\w|--[\w-]+|\w+=.*)$"
    );
    let start = argv
        .iter()
        .position(|word| !wrapper.is_match(name_of(word)))?;
    let next = argv.get(start + 1).map(String::as_str);
    match (name_of(&argv[start]), next) {
        ("pytest" | "py.test", _) => Some((Framework::Pytest, start)),
        ("unittest", _) => Some((Framework::Unittest, start)),
        ("manage.py", Some("test")) => Some((Framework::Django, start + 1)),
        ("cargo", Some("test")) => Some((Framework::Cargo, start + 1)),
        ("go", Some("test")) => Some((Framework::Go, start + 1)),
        _ => None,
    }
}

/// The words of a shell's script, if it is no more than one command with plain arguments.
fn plain_words(argv: &[String]) -> Option<Vec<String>> {
    match argv {
        [shell, flag, script] if matches!(name_of(shell), "sh" | "bash") && flag == "-c" => {
            let is_plain = regex!(r"^[\w./-]+(?: +[\w./:=,-]+)*$").is_match(script.trim());
            is_plain.then(|| script.split_whitespace().map(str::to_owned).collect())
        }
        _ => None,
    }
}

impl Invocation {
    /// Through this, pytest names its tests however deep in a script it is started.
    pub const PYTEST_OPTIONS: &str = "PYTEST_ADDOPTS";

    /// Whether `command` is a known runner and nothing more. Then it runs no other step, and can select tests.
    pub fn is_bare_runner(command: &Command) -> bool {
        let argv = &command.argv.0;
        framework(plain_words(argv).as_ref().unwrap_or(argv)).is_some()
    }

    /// `only` holds the names of test functions. More than those may run, and so may all.
    pub fn of(command: &Command, only: Option<&BTreeSet<String>>, pytest_options: &str) -> Self {
        // A pattern was written for the output that the command gives as it stands.
        let may_add_output = matches!(command.measure, Measure::ExitCode | Measure::Junit(_));
        let mut options = "--continue-on-collection-errors".to_owned();
        if command.measure == Measure::ExitCode {
            options += " -rfEpxX";
        }
        let options = format!("{options} {pytest_options}").trim().to_owned();
        let mut this = Self {
            argv: command.argv.0.clone(),
            variables: [(Self::PYTEST_OPTIONS.to_owned(), options)].into(),
            is_selection: false,
        };
        let mut argv = plain_words(&this.argv).unwrap_or_else(|| this.argv.clone());
        let Some((framework, at)) = framework(&argv) else {
            return this;
        };
        let has = |option: &str| argv.iter().any(|word| word.starts_with(option));
        let is_name = |name: &String| regex!(r"^\w+$").is_match(name);
        let only = only.filter(|names| {
            (1..=MOST_SELECTED).contains(&names.len()) && names.iter().all(is_name)
        });
        // The command's own choice of tests must not be widened.
        let has_filter = match framework {
            Framework::Pytest | Framework::Unittest | Framework::Django => has("-k"),
            Framework::Go => has("-run"),
            Framework::Cargo => argv[at + 1..].iter().any(|word| !word.starts_with('-')),
        };
        let names = only.filter(|_| !has_filter).into_iter().flatten();
        let mut early = Vec::new();
        let mut late = Vec::new();
        match framework {
            Framework::Pytest => late.extend(["-k".to_owned(), join(names.clone(), " or ")]),
            Framework::Unittest | Framework::Django => {
                late.extend(names.clone().flat_map(|it| ["-k".to_owned(), it.clone()]))
            }
            Framework::Go => early.push(format!("-run=^({})$", join(names.clone(), "|"))),
            Framework::Cargo => {
                late.extend((!argv.iter().any(|it| it == "--")).then(|| "--".to_owned()));
                late.extend(names.clone().cloned());
            }
        }
        this.is_selection = names.count() > 0;
        if !this.is_selection {
            (early, late) = (Vec::new(), Vec::new());
        }
        match framework {
            Framework::Go if may_add_output => early.push("-v".to_owned()),
            Framework::Unittest if may_add_output => late.push("-v".to_owned()),
            Framework::Django if may_add_output => late.push("--verbosity=2".to_owned()),
            Framework::Cargo if !has("--no-fail-fast") => early.push("--no-fail-fast".to_owned()),
            _ => {}
        }
        // Go would otherwise repeat a result from its cache.
        if matches!(framework, Framework::Go) && !has("-count") {
            early.push("-count=1".to_owned());
        }
        argv.splice(at + 1..at + 1, early);
        argv.extend(late);
        this.argv = argv;
        this
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Argv;

    fn run(argv: &[&str], only: &[&str]) -> (String, bool) {
        let command = Command::plain(Argv(argv.iter().map(|it| (*it).to_owned()).collect()));
        let only = only.iter().map(|it| (*it).to_owned()).collect();
        let invocation = Invocation::of(&command, Some(&only), "");
        (invocation.argv.join("·"), invocation.is_selection)
    }

    #[test]
    fn a_known_runner_is_asked_for_some_tests() {
        for (argv, expected) in [
            (
                &["uv", "run", "pytest", "-q"][..],
                "uv·run·pytest·-q·-k·a or b",
            ),
            (
                &["sh", "-c", "python3 -m unittest"],
                "python3·-m·unittest·-k·a·-k·b·-v",
            ),
            (
                &["go", "test", "./..."],
                "go·test·-run=^(a|b)$·-v·-count=1·./...",
            ),
            (&["cargo", "test"], "cargo·test·--no-fail-fast·--·a·b"),
        ] {
            assert_eq!(run(argv, &["a", "b"]), (expected.to_owned(), true));
        }
    }

    #[test]
    fn any_other_command_or_name_runs_whole() {
        for (argv, only) in [
            (&["sh", "-c", "pytest && ruff check"][..], "a"),
            (&["make", "pytest"], "a"),
            (&["pytest", "-k", "fast"], "a"),
            (&["pytest"], "a or not b"),
        ] {
            assert_eq!(run(argv, &[only]), (argv.join("·"), false));
        }
    }
}
