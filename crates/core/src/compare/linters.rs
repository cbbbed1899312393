//! Recognizes the commands that read code or pages without testing them.

use regex::regex;

use crate::project::name_of;

/// Whether every command in `line` is a linter.
pub fn only_lints(line: &str) -> bool {
    regex!(r"&&|\|\||[;\n]").split(line.trim()).all(runs_linter)
}

fn runs_linter(command: &str) -> bool {
    let wrapper = regex!(
        r"^(?:cargo|go|npm|npx|pnpm|yarn|uvx?|poetry|python[\d.]*|run|exec|-[\w-]*|\w+=.*)$"
    );
    let words = command.split_whitespace().map(name_of);
    let mut words = words.filter(|word| !wrapper.is_match(word));
    match words.next() {
        Some("make") => words.next().is_some_and(is_linter) && words.all(is_linter),
        Some(program) => is_linter(program),
        None => false,
    }
}

/// Whether the program, target or script called `name` is a linter, a formatter or a site's build.
pub fn is_linter(name: &str) -> bool {
    let linter = regex!(
        r"(?x)^(?: [\w-]*lint[\w:-]* | (?:go|rust)?fmt | format | clippy | vet | ruff | black | isort | flake8 | mypy
        | pyright | prettier | tsc | typecheck | shellcheck | mkdocs | sphinx-build | mdbook )$"
    );
    linter.is_match(name) && !name.contains("test")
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
}
