//! What a check's command turns out to run, once its scripts, targets and package scripts are followed.

use std::collections::BTreeSet;

use regex::regex;

use crate::project::{name_of, resolve};

#[derive(Default)]
pub struct ExpandedCommand {
    /// The files that are run as programs, and whose exit code is the verdict.
    pub programs: BTreeSet<String>,
    /// Every word of the command, and of the scripts that it leads to.
    pub words: BTreeSet<String>,
    /// The lines that `make` prints as it runs them.
    pub echoed_lines: BTreeSet<String>,
    /// Whether a script or a chain of commands ends at its first failure, with more still to check.
    pub stops_early: bool,
    /// This is false for a linter, or the build of a site.
    pub runs_tests: bool,
}

impl ExpandedCommand {
    /// Adds a line of shell that is run in `cwd`.
    pub fn add_line(&mut self, line: &str, cwd: &str) {
        self.words.extend(words(line).map(str::to_owned));
        let steps = line
            .split("&&")
            .filter(|step| !step.trim().starts_with("cd "));
        let is_chain = steps.count() > 1 && !line.contains("||");
        self.stops_early |= is_chain || script_stops_early(line);
        // Where a program's output is captured, the verdict comes from whatever reads that.
        let uncaptured = regex!(r"\$+\([^)]*\)|`[^`]*`").replace_all(line, "_");
        let mut cwd = cwd.to_owned();
        for pipeline in regex!(r"&&|\|\||[;\n()]").split(&uncaptured) {
            let before_tee = pipeline.split("| tee").next().unwrap_or(pipeline);
            let pipeline = before_tee.replace("2>&1", "");
            let command = pipeline.rsplit('|').next().unwrap_or_default();
            let mut words = command
                .split_whitespace()
                .map(|word| word.trim_matches(['"', '\'', '@']));
            let gives_verdict = !command.contains('>') && !only_checks_syntax(command);
            if command.trim_start().starts_with("cd ") {
                cwd = resolve(&cwd, words.nth(1).unwrap_or_default());
            } else if gives_verdict && let Some(program) = program_file(words) {
                self.programs.insert(resolve(&cwd, program));
            }
        }
    }

    pub fn uses_any(&self, programs: &[&str]) -> bool {
        programs.iter().any(|program| self.words.contains(*program))
    }

    /// Returns the `defined` targets or scripts that the command names. Builds count only if it names nothing else.
    pub fn entry_points<'a>(&self, defined: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let mut named: Vec<&str> = defined.filter(|name| self.words.contains(*name)).collect();
        if !named.iter().all(|name| is_build(name)) {
            named.retain(|name| !is_build(name));
        }
        named
    }

    /// Whether a run that failed, and printed `lines`, may have left some of its steps out.
    pub fn may_have_stopped_early(&self, lines: &[String]) -> bool {
        let was_printed = |step: &String| {
            let before_variables = step.split('$').next().unwrap_or(step);
            !before_variables.is_empty()
                && lines.iter().any(|line| line.starts_with(before_variables))
        };
        self.stops_early
            || (self.echoed_lines.len() > 1 && !self.echoed_lines.iter().all(was_printed))
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    regex!(r"[\w./:*%@+-]+")
        .find_iter(text)
        .map(|found| found.as_str())
}

/// Whether a target or a script makes what is tested. Those belong to the change, as its code does.
pub fn is_build(name: &str) -> bool {
    let build = regex!(r"(?i)build|compile|generate|^gen\b|install|deps|setup|venv|bundle|^all$");
    build.is_match(name) && !name.contains("test")
}

/// Whether a shell script ends at its first failure.
pub fn script_stops_early(script: &str) -> bool {
    let exit_in_loop = regex!(r"(?s)\bdo\b.*\bexit +[1-9$].*\bdone\b");
    let exit_before_more = regex!(r"\|\|.*\bexit +[1-9$].*\n\s*[^\s#]");
    regex!(r"(?m)^\s*set -\w*e|^#!.* -e").is_match(script)
        || exit_in_loop.is_match(script)
        || exit_before_more.is_match(script)
}

/// Such a command reads a script as a linter would, and does not run it.
fn only_checks_syntax(command: &str) -> bool {
    regex!(r"\b(?:(?:ba)?sh -n|node (?:-c|--check)|php -l|(?:ruby|perl) -w?c) ").is_match(command)
}

/// Returns the file of the repository that a command runs, directly or through an interpreter.
fn program_file<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let interpreter = regex!(
        r"^(?:_|!|\.|exec|env|time|do|then|if|source|(?:ba|da|z)?sh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|uv|poetry|run|-[\w=-]*|\w+=.*)$"
    );
    let word =
        words.find(|word| !interpreter.is_match(word) && !interpreter.is_match(name_of(word)))?;
    let is_file = word.contains(['/', '.']) && !word.starts_with(['/', '$']);
    (is_file && !is_build(name_of(word))).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_that_gives_the_verdict_is_part_of_the_check() {
        for (line, expected) in [
            (
                "sh -e run.sh && CI=1 ./bin/verify --all",
                &["app/bin/verify", "app/run.sh"][..],
            ),
            ("cd ../ci; python3 go.py 2>&1 | tee log", &["ci/go.py"]),
            ("test \"$(sh total.sh 2 3)\" = 5", &[]),
            ("sh total.sh 2 3 | grep -q 5", &[]),
            ("./main.py > out; diff out saved.txt", &[]),
            ("bash -n deploy.sh", &[]),
            ("node build.js && grep -q title docs/a.md", &[]),
        ] {
            let mut expanded = ExpandedCommand::default();
            expanded.add_line(line, "app");
            assert_eq!(Vec::from_iter(&expanded.programs), expected, "{line}");
        }
    }
}
