//! Chooses the criteria of a rubric that run a repository's tests.

use regex::regex;

use crate::compare;
use crate::event::RepoName;
use crate::harness::{Check, Criterion, Rubric, TESTS};

/// Returns the rubric's `tests` check, or else its other criteria that run tests, or else the repository's own `tests`.
pub fn test_criteria(rubric: Option<&Rubric>, repo: Option<&RepoName>) -> Vec<Criterion> {
    let mut criteria = rubric.map_or_else(Vec::new, |rubric| rubric.criteria.clone());
    criteria.retain(|criterion| criterion.applies_in(repo) && runs_tests(criterion));
    let is_tests_check = |criterion: &&Criterion| match &criterion.check {
        Check::Repository { name, .. } => name == TESTS,
        _ => false,
    };
    if let Some(criterion) = criteria.iter().find(is_tests_check) {
        return vec![criterion.clone()];
    }
    if criteria.is_empty() {
        let check = Check::Repository {
            name: TESTS.to_owned(),
            new_only: None,
            timeout: None,
            prove: None,
        };
        criteria.push(Criterion::plain(TESTS.to_owned(), check));
    }
    criteria
}

/// A command can also be a build or a `grep`, so something about it must speak of tests.
fn runs_tests(criterion: &Criterion) -> bool {
    let speaks_of_tests = |text: &str| {
        regex!(r"(?i)(?:\b|_|py|unit|vi|nex|c)tests?(?:\b|_)|\b(?:r?specs?|jest|mocha|ava|tox|phpunit)\b")
            .is_match(text)
    };
    match &criterion.check {
        Check::Repository { name, .. } => speaks_of_tests(name),
        Check::Command(command) => {
            let is_for_tests = command.prove
                || speaks_of_tests(&criterion.id)
                || command.argv.0.iter().any(|word| speaks_of_tests(word));
            is_for_tests && compare::Check::of(command, &criterion.cwd.0).runs_tests()
        }
        _ => false,
    }
}
