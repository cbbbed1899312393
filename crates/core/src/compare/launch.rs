//! Follows a command to what it starts: scripts, a Makefile's targets and a package's scripts.

use std::collections::BTreeSet;

use regex::regex;

use super::split::{make, package};
use super::{Bench, Check};
use crate::project::{inside, name_of, resolve};

const MOST_SCRIPTS: usize = 20;

#[derive(Default)]
pub struct Launch {
    /// The files that are run as programs, and whose exit code is the verdict.
    pub programs: BTreeSet<String>,
    /// Every word of the command, and of the scripts that it leads to.
    pub words: BTreeSet<String>,
    /// The lines that `make` prints as it runs them.
    pub echoes: BTreeSet<String>,
    /// A script or a chain of commands in it ends at its first failure, with more still to check.
    pub stops_early: bool,
    /// False for a linter, or the build of a site.
    pub runs_tests: bool,
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    regex!(r"[\w./:*%@+-]+")
        .find_iter(text)
        .map(|it| it.as_str())
}

/// Whether a target or a script makes what is tested. Those belong to the change, as its code does.
pub fn is_build(name: &str) -> bool {
    let build = regex!(r"(?i)build|compile|generate|^gen\b|install|deps|setup|venv|bundle|^all$");
    build.is_match(name) && !name.contains("test")
}

/// Whether a program, a target or a script reads code or pages without testing them.
pub fn is_linter(name: &str) -> bool {
    let linter = regex!(
        r"(?x)^(?: [\w-]*lint[\w:-]* | (?:go|rust)?fmt | format | clippy | vet | ruff | black | isort | flake8 | mypy
        | pyright | prettier | tsc | typecheck | shellcheck | mkdocs | sphinx-build | mdbook )$"
    );
    linter.is_match(name) && !name.contains("test")
}

/// Whether every command in `line` is a linter.
pub fn only_lints(line: &str) -> bool {
    let starter = regex!(
        r"^(?:cargo|go|npm|npx|pnpm|yarn|uvx?|poetry|python[\d.]*|run|exec|-[\w-]*|\w+=.*)$"
    );
    let is_lint = |command: &str| {
        let mut words = command
            .split_whitespace()
            .map(name_of)
            .filter(|it| !starter.is_match(it));
        match words.next() {
            Some("make") => words.next().is_some_and(is_linter) && words.all(is_linter),
            Some(program) => is_linter(program),
            None => false,
        }
    };
    regex!(r"&&|\|\||[;\n]").split(line.trim()).all(is_lint)
}

/// Those of `defined` that `words` start. A build counts only where it is all that they start.
pub fn roots<'a>(defined: impl Iterator<Item = &'a str>, words: &BTreeSet<String>) -> Vec<&'a str> {
    let mut named: Vec<&str> = defined.filter(|name| words.contains(*name)).collect();
    if !named.iter().all(|name| is_build(name)) {
        named.retain(|name| !is_build(name));
    }
    named
}

impl Launch {
    pub async fn of<B: Bench>(check: &Check<'_>, bench: &mut B) -> Result<Self, B::Error> {
        let mut this = Self {
            runs_tests: check.runs_tests(),
            ..Self::default()
        };
        this.follow(&check.command_line(), check.cwd);
        for program in this.programs.clone().iter().take(MOST_SCRIPTS) {
            let script = bench.read_base(program).await?.unwrap_or_default();
            // What a script runs in its turn is as likely to be the code under test, so only its launchers count.
            let launchers = regex!(r"(?m)\b(?:make|npm|pnpm|yarn|bun) .*").find_iter(&script);
            let named = launchers.flat_map(|line| words(line.as_str()));
            this.words.extend(named.map(str::to_owned));
        }
        let mut makefile = None;
        for name in make::NAMES {
            if makefile.is_none() {
                makefile = bench.read_base(&inside(check.cwd, name)).await?;
            }
        }
        let manifest = bench.read_base(&inside(check.cwd, package::NAME)).await?;
        // Each can call the other.
        for _ in 0..2 {
            let recipes = make::recipes(makefile.as_deref().unwrap_or_default(), &this);
            let scripts = package::scripts(manifest.as_deref().unwrap_or_default(), &this);
            for line in recipes.iter().chain(&scripts) {
                this.follow(line, check.cwd);
            }
            this.echoes.extend(recipes);
        }
        for program in this.programs.iter().take(MOST_SCRIPTS) {
            let script = bench.read_base(program).await?.unwrap_or_default();
            this.stops_early |= script_stops_early(&script);
        }
        Ok(this)
    }

    /// Whether a run that failed, and printed `lines`, may have left some of its steps out.
    pub fn may_have_stopped_early(&self, lines: &[String]) -> bool {
        let was_shown = |step: &String| {
            let start = step.split('$').next().unwrap_or(step);
            !start.is_empty() && lines.iter().any(|line| line.starts_with(start))
        };
        self.stops_early || (self.echoes.len() > 1 && !self.echoes.iter().all(was_shown))
    }

    pub fn uses(&self, programs: &[&str]) -> bool {
        programs.iter().any(|it| self.words.contains(*it))
    }

    fn follow(&mut self, line: &str, cwd: &str) {
        self.words.extend(words(line).map(str::to_owned));
        let steps = line
            .split("&&")
            .filter(|step| !step.trim().starts_with("cd "));
        self.stops_early |= (steps.count() > 1 && !line.contains("||")) || script_stops_early(line);
        // Where a program's output is captured, the verdict comes from whatever reads that.
        let uncaptured = regex!(r"\$+\([^)]*\)|`[^`]*`").replace_all(line, "_");
        let mut cwd = cwd.to_owned();
        for command in regex!(r"&&|\|\||[;\n()]").split(&uncaptured) {
            let command = command
                .split("| tee")
                .next()
                .unwrap_or(command)
                .replace("2>&1", "");
            let last = command.rsplit('|').next().unwrap_or_default();
            let mut words = last
                .split_whitespace()
                .map(|it| it.trim_matches(['"', '\'', '@']));
            if last.trim_start().starts_with("cd ") {
                cwd = resolve(&cwd, words.nth(1).unwrap_or_default());
            } else if let Some(program) =
                program(words).filter(|_| !last.contains('>') && !only_parses(last))
            {
                self.programs.insert(resolve(&cwd, program));
            }
        }
    }
}

fn script_stops_early(script: &str) -> bool {
    let exit_in_loop = regex!(r"(?s)\bdo\b.*\bexit +[1-9$].*\bdone\b");
    let exit_before_more = regex!(r"\|\|.*\bexit +[1-9$].*\n\s*[^\s#]");
    regex!(r"(?m)^\s*set -\w*e|^#!.* -e").is_match(script)
        || exit_in_loop.is_match(script)
        || exit_before_more.is_match(script)
}

/// Such a command reads a script as a linter would, and does not run it.
fn only_parses(command: &str) -> bool {
    regex!(r"\b(?:(?:ba)?sh -n|node (?:-c|--check)|php -l|(?:ruby|perl) -w?c) ").is_match(command)
}

fn program<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<&'a str> {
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
    fn a_command_lints_only_if_all_of_it_does() {
        for line in [
            "uv run ruff check tests",
            "cargo fmt --check && cargo clippy",
            "make lint fmt",
            "npm run lint:js",
        ] {
            assert!(only_lints(line), "{line}");
        }
        for line in [
            "make lint check",
            "make",
            "make lint && bin/pytest",
            "mocha test/format.js",
        ] {
            assert!(!only_lints(line), "{line}");
        }
    }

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
            let mut launch = Launch::default();
            launch.follow(line, "app");
            assert_eq!(Vec::from_iter(&launch.programs), expected, "{line}");
        }
    }
}
