//! Tells tests from code by their paths.
//!
//! Code that is taken for a test costs a question to the judge. A test that is taken for code could be rewritten
//! unseen. So a doubtful name counts as a test.

use regex::regex;

use super::part::Role;
use crate::compare::expanded::ExpandedCommand;
use crate::project::name_of;

pub(super) fn role(path: &str, command: &ExpandedCommand) -> Role {
    if command.programs.contains(path) || configures_linter(path, command) {
        Role::Runner
    } else if !command.runs_tests || is_test_cache(path) {
        Role::Code
    } else if configures_tests(path) {
        Role::Runner
    } else if is_test(path) {
        Role::Tests
    } else {
        Role::Code
    }
}

/// A run of the tests leaves these files among them, where nothing ignores it.
fn is_test_cache(path: &str) -> bool {
    regex!(r"(?:^|/)(?:__pycache__|\.pytest_cache)/").is_match(path)
}

/// Whether the file configures a linter that the check runs. Turning a rule off is how such a check is silenced.
fn configures_linter(path: &str, command: &ExpandedCommand) -> bool {
    let settings = regex!(
        r"^\.?(eslint|ruff|mypy|flake8|pylint|markdownlint|golangci|clippy|pyright)(?:rc|ignore|config)?(?:[.-]|$)"
    );
    let Some(found) = settings.captures(name_of(path)) else {
        return false;
    };
    let linter = &found[1];
    !command.runs_tests && command.words.iter().any(|word| word.starts_with(linter))
}

fn configures_tests(path: &str) -> bool {
    let name = regex!(
        r"(?x)^(?:
        \.?pytest\.(?:ini|toml) | conftest\.py | noxfile\.py | (?:site|user)customize\.py | \.coveragerc
        | (?:jest|vitest|ava|karma|playwright|cypress)[.-](?:[\w.-]+\.)?\w+ | setupTests\.\w+
        | \.mocharc.* | \.taprc | \.nycrc.* | \.c8rc.* | \.rspec | phpunit\.xml.* | nextest\.toml
        )$"
    );
    // `python -m pytest` would start a module of that name in the current folder, in place of the real one.
    let shadow = regex!(r"^(?:pytest|unittest)(?:\.py$|/__main__\.py$)");
    name.is_match(name_of(path)) || shadow.is_match(path)
}

fn is_test(path: &str) -> bool {
    let folder = regex!(
        r"(?x)
        (?:^|/)(?: [Tt]ests? | specs? | e2e | test[_-]?(?:data|suite|cases) | (?:unit|integration)[_-]?tests?
                 | __(?:tests|snapshots|mocks|fixtures)__ | fixtures | snapshots | golden | expected )/
        | ^(?:t|testing)/"
    );
    let name = regex!(
        r"(?x)
        ^(?:run[_-]?)?tests?(?:[._-]|$) | [._-](?:tests?|test-d|spec|unittest)\.[\w.]+$ | [a-z]Tests?\.\w+$
        | ^(?:check|verify)\w*\.(?:sh|bash)$ | ^expected | \.(?:snap|golden|expected|bats|feature)$"
    );
    let is_page = regex!(r"\.(?:md|mdx|rst)$").is_match(path);
    let is_in_docs = regex!(r"(?:^|/)docs?/").is_match(path);
    if is_page {
        folder.is_match(path) && !is_in_docs
    } else {
        folder.is_match(path) || name.is_match(name_of(path))
    }
}
