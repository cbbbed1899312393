//! Adds options to the command of a known test runner, so that it names every test or runs only some of them.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use crate::harness::{Command, Measure};
use crate::project::name_of;
use crate::text::join;

/// With more tests than this, a selection saves little.
const MAX_SELECTED: usize = 200;

/// A command as it is really run.
pub struct Invocation {
    pub argv: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Whether it runs only some of the tests.
    pub is_selection: bool,
}

impl Invocation {
    /// This variable makes pytest name its tests, however deep in a script it is started.
    pub const PYTEST_OPTIONS: &str = "PYTEST_ADDOPTS";

    /// `only` holds the names of the test functions to run. More than those may run, and so may all.
    pub fn of(
        command: &Command,
        only: Option<&BTreeSet<String>>,
        own_pytest_options: &str,
    ) -> Self {
        let pytest_options = pytest_options(&command.measure, own_pytest_options);
        let mut invocation = Self {
            argv: command.argv.0.clone(),
            variables: [(Self::PYTEST_OPTIONS.to_owned(), pytest_options)].into(),
            is_selection: false,
        };
        let Some(mut runner) = RunnerCommand::parse(&command.argv.0) else {
            return invocation;
        };
        if let Some(functions) = only
            && runner.can_select(functions)
        {
            runner.select(functions);
            invocation.is_selection = true;
        }
        // A pattern was written for the output that the command gives as it stands.
        if matches!(command.measure, Measure::ExitCode | Measure::Junit(_)) {
            runner.name_every_test();
        }
        runner.really_run_every_test();
        invocation.argv = runner.into_argv();
        invocation
    }

    /// Whether `command` is a known runner and nothing more. Then it runs no other step, and can select tests.
    pub fn is_bare_runner(command: &Command) -> bool {
        RunnerCommand::parse(&command.argv.0).is_some()
    }
}

fn pytest_options(measure: &Measure, own_options: &str) -> String {
    let mut options = "--continue-on-collection-errors".to_owned();
    if *measure == Measure::ExitCode {
        options += " -rfEpxX";
    }
    format!("{options} {own_options}").trim().to_owned()
}

#[derive(Clone, Copy)]
enum Framework {
    Pytest,
    Unittest,
    Django,
    Cargo,
    Go,
}

/// The command of a known runner, with the options that are being added to it.
struct RunnerCommand {
    framework: Framework,
    argv: Vec<String>,
    /// The index in `argv` of the runner's first argument.
    arguments_start: usize,
    /// These options go before the command's own arguments.
    leading: Vec<String>,
    /// These options go after them.
    trailing: Vec<String>,
}

impl RunnerCommand {
    fn parse(argv: &[String]) -> Option<Self> {
        let argv = without_shell(argv);
        let wrapper = regex!(
            r"^(?:uv|poetry|pipenv|pdm|hatch|run|env|coverage|python[\d.]*|-m|-\w|--[\w-]+|\w+=.*)$"
        );
        let program = argv
            .iter()
            .position(|word| !wrapper.is_match(name_of(word)))?;
        let subcommand = argv.get(program + 1).map(String::as_str);
        let (framework, word_count) = match (name_of(&argv[program]), subcommand) {
            ("pytest" | "py.test", _) => (Framework::Pytest, 1),
            ("unittest", _) => (Framework::Unittest, 1),
            ("manage.py", Some("test")) => (Framework::Django, 2),
            ("cargo", Some("test")) => (Framework::Cargo, 2),
            ("go", Some("test")) => (Framework::Go, 2),
            _ => return None,
        };
        Some(Self {
            framework,
            argv,
            arguments_start: program + word_count,
            leading: Vec::new(),
            trailing: Vec::new(),
        })
    }

    fn has_option(&self, option: &str) -> bool {
        self.argv.iter().any(|word| word.starts_with(option))
    }

    fn can_select(&self, functions: &BTreeSet<String>) -> bool {
        // The command's own choice of tests must not be widened.
        let has_own_filter = match self.framework {
            Framework::Pytest | Framework::Unittest | Framework::Django => self.has_option("-k"),
            Framework::Go => self.has_option("-run"),
            Framework::Cargo => self.argv[self.arguments_start..]
                .iter()
                .any(|word| !word.starts_with('-')),
        };
        let are_identifiers = functions.iter().all(|name| regex!(r"^\w+$").is_match(name));
        !has_own_filter && are_identifiers && (1..=MAX_SELECTED).contains(&functions.len())
    }

    fn select(&mut self, functions: &BTreeSet<String>) {
        match self.framework {
            Framework::Pytest => self
                .trailing
                .extend(["-k".to_owned(), join(functions, " or ")]),
            Framework::Unittest | Framework::Django => {
                for function in functions {
                    self.trailing.extend(["-k".to_owned(), function.clone()]);
                }
            }
            Framework::Go => self
                .leading
                .push(format!("-run=^({})$", join(functions, "|"))),
            Framework::Cargo => {
                if !self.argv.iter().any(|word| word == "--") {
                    self.trailing.push("--".to_owned());
                }
                self.trailing.extend(functions.iter().cloned());
            }
        }
    }

    fn name_every_test(&mut self) {
        match self.framework {
            Framework::Go => self.leading.push("-v".to_owned()),
            Framework::Unittest => self.trailing.push("-v".to_owned()),
            Framework::Django => self.trailing.push("--verbosity=2".to_owned()),
            Framework::Pytest | Framework::Cargo => {}
        }
    }

    /// Cargo would otherwise stop at the first target that fails, and Go would repeat a result from its cache.
    fn really_run_every_test(&mut self) {
        match self.framework {
            Framework::Cargo if !self.has_option("--no-fail-fast") => {
                self.leading.push("--no-fail-fast".to_owned())
            }
            Framework::Go if !self.has_option("-count") => self.leading.push("-count=1".to_owned()),
            Framework::Cargo
            | Framework::Go
            | Framework::Pytest
            | Framework::Unittest
            | Framework::Django => {}
        }
    }

    fn into_argv(self) -> Vec<String> {
        let (runner, arguments) = self.argv.split_at(self.arguments_start);
        [runner, &self.leading, arguments, &self.trailing].concat()
    }
}

/// Unwraps `sh -c SCRIPT`, if the script is a single command with plain arguments.
fn without_shell(argv: &[String]) -> Vec<String> {
    let plain_command = regex!(r"^[\w./-]+(?: +[\w./:=,-]+)*$");
    if let [shell, flag, script] = argv
        && matches!(name_of(shell), "sh" | "bash")
        && flag == "-c"
        && plain_command.is_match(script.trim())
    {
        return script.split_whitespace().map(str::to_owned).collect();
    }
    argv.to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Argv;

    fn invoke(argv: &[&str], only: &[&str]) -> (String, bool) {
        let command = Command::plain(Argv(argv.iter().map(|word| (*word).to_owned()).collect()));
        let only = only.iter().map(|name| (*name).to_owned()).collect();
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
            assert_eq!(invoke(argv, &["a", "b"]), (expected.to_owned(), true));
        }
    }

    #[test]
    fn any_other_command_or_name_runs_every_test() {
        for (argv, only) in [
            (&["sh", "-c", "pytest && ruff check"][..], "a"),
            (&["make", "pytest"], "a"),
            (&["pytest", "-k", "fast"], "a"),
            (&["pytest"], "a or not b"),
        ] {
            assert_eq!(invoke(argv, &[only]), (argv.join("·"), false));
        }
    }
}
