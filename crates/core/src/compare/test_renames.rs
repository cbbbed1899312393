//! Matches the test names that a runner no longer prints with those that it prints instead, after a move or a rename.

use std::collections::BTreeMap;

use super::results::{Results, Test};
use super::source::tokens;
use super::source_diff::SourceDiff;

#[derive(Default)]
pub struct TestRenames {
    /// Maps a test's old name to its new name.
    new_names: BTreeMap<String, String>,
    /// Maps a test's new name to the test as the base knows it.
    old_tests: BTreeMap<String, Test>,
}

/// The names that only the attempt has and that no old test has claimed yet, by function.
type Unclaimed = BTreeMap<String, Vec<String>>;

impl TestRenames {
    pub fn find(
        old_tests: impl IntoIterator<Item = Test>,
        base: &Results,
        attempt: &Results,
        diff: &SourceDiff,
    ) -> Self {
        let mut unclaimed = Unclaimed::new();
        for test in attempt.ran().filter(|test| !base.has(&test.name)) {
            unclaimed.entry(test.function).or_default().push(test.name);
        }
        let mut renames = Self::default();
        for test in old_tests
            .into_iter()
            .filter(|test| !attempt.has(&test.name))
        {
            if let Some(new_name) = claim_new_name(&test, &mut unclaimed, diff) {
                renames
                    .new_names
                    .insert(test.name.clone(), new_name.clone());
                renames.old_tests.insert(new_name, test);
            }
        }
        renames
    }

    /// Returns what the test that was called `name` is called now.
    pub fn new_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.new_names.get(name).map_or(name, String::as_str)
    }

    /// Returns `test` as the base knows it.
    pub fn on_base<'a>(&'a self, test: &'a Test) -> &'a Test {
        self.old_tests.get(&test.name).unwrap_or(test)
    }
}

fn claim_new_name(old: &Test, unclaimed: &mut Unclaimed, diff: &SourceDiff) -> Option<String> {
    let mut functions: Vec<String> = diff
        .possible_names(&old.function)
        .map(str::to_owned)
        .collect();
    // A doctest's name, or a title, can hold the name of something that the code has renamed.
    let old_tokens = tokens(&old.function);
    if diff.code_renames.affects(&old_tokens) {
        let follows_rename =
            |function: &&String| diff.code_renames.is_same(&old_tokens, &tokens(function));
        functions.extend(unclaimed.keys().filter(follows_rename).cloned());
    }
    // Parameters can come from the code, or be random, so a case with other parameters may be the same case. That does
    // not hold if the change may have edited them.
    let is_edited =
        diff.changes_support() || diff.changed.iter().any(|test| test.name == old.function);
    for function in &functions {
        let Some(names) = unclaimed.get_mut(function) else {
            continue;
        };
        if let Some(index) = names
            .iter()
            .position(|name| parameters(name) == parameters(&old.name))
        {
            return Some(names.remove(index));
        }
        if !is_edited && !names.is_empty() {
            return Some(names.remove(0));
        }
    }
    None
}

/// Returns the `[1-2]` of `test_add[1-2]`.
fn parameters(name: &str) -> &str {
    match name.find('[') {
        Some(start) if name.ends_with(']') => &name[start..],
        _ => "",
    }
}
