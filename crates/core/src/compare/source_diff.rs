//! What a change does to the tests, as far as their source shows it.
//!
//! "Support" is whatever is on the side of the tests and is not itself a test: helpers, data and settings.

use std::collections::{BTreeMap, BTreeSet};

use super::code_renames::CodeRenames;
use super::source::{Outline, TestDefinition, file_stem, tokens};
use super::split::{ChangedPart, Role, Split};
use crate::project::name_of;

#[derive(Default)]
pub struct SourceDiff {
    /// Every test that the changed files had before the change.
    pub old: Vec<TestDefinition>,
    /// The name of every test that the changed files have after it.
    pub new_names: BTreeSet<String>,
    pub added: Vec<TestDefinition>,
    /// The old versions of the edited tests. A test that only follows a rename in the code is not among them.
    pub changed: Vec<TestDefinition>,
    pub removed: Vec<TestDefinition>,
    /// The `changed` tests that have gained a mark that skips them.
    pub skipped: Vec<TestDefinition>,
    /// The tests that the code around them no longer names, as when a `main` stops calling one.
    pub unregistered: Vec<TestDefinition>,
    /// The new names of each test that was renamed, by its old name.
    pub renamed: BTreeMap<String, BTreeSet<String>>,
    /// The files whose support changed, which may affect any test.
    pub support_files: BTreeSet<String>,
    /// The `support_files` that were deleted, and in which no test could be read.
    pub lost_files: BTreeSet<String>,
    /// The files that skip more of their tests than they did, from outside those tests.
    pub skipping_files: BTreeSet<String>,
    pub code_renames: CodeRenames,
    /// Whether something on the side of the tests has changed to follow a rename in the code.
    pub follows_renames: bool,
    /// Whether the code has renamed or moved something, and the support has not changed in any other way.
    pub is_refactor: bool,
    /// Whether a new or changed test may change state that the others use.
    pub may_affect_other_tests: bool,
}

/// A rule that says whether an old test and a new one are the same test.
type MatchRule<'a> = &'a dyn Fn(&TestDefinition, &TestDefinition) -> bool;

impl SourceDiff {
    pub fn new(split: &Split) -> Self {
        let mut diff = Self {
            code_renames: CodeRenames::find(&split.code_parts),
            ..Self::default()
        };
        let files: Vec<TestFile<'_>> = split.test_parts.iter().map(TestFile::read).collect();
        for file in &files {
            diff.compare_support(file, &files);
            for (old, new) in file.possible_renames(&files) {
                diff.note_rename(old, new);
            }
        }
        let old_imports: Vec<&String> =
            files.iter().flat_map(|file| &file.before.imports).collect();
        let new_imports: Vec<&String> = files.iter().flat_map(|file| &file.after.imports).collect();
        diff.is_refactor = !diff.changes_support()
            && diff
                .code_renames
                .explains_imports(&old_imports, &new_imports);
        diff.follows_renames |= diff
            .code_renames
            .affects_imports(&old_imports, &new_imports);
        diff.old = files
            .iter()
            .flat_map(|file| file.before.tests.clone())
            .collect();
        diff.match_tests(
            files
                .into_iter()
                .flat_map(|file| file.after.tests)
                .collect(),
        );
        diff
    }

    pub fn changes_support(&self) -> bool {
        !self.support_files.is_empty()
    }

    pub fn old_names(&self) -> impl Iterator<Item = &str> {
        self.old.iter().map(|test| test.name.as_str())
    }

    /// Returns what the test function `name` may be called after the change: that name first, and then its new ones.
    pub fn possible_names<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let new_names = self.renamed.get(name).into_iter().flatten();
        std::iter::once(name).chain(new_names.map(String::as_str))
    }

    fn note_rename(&mut self, old: &str, new: &str) {
        self.renamed
            .entry(old.to_owned())
            .or_default()
            .insert(new.to_owned());
    }

    /// Notes what changed in `file` outside its tests.
    fn compare_support(&mut self, file: &TestFile<'_>, files: &[TestFile<'_>]) {
        let TestFile {
            part,
            before,
            after,
            has_tests,
        } = file;
        if after.skips > before.skips && part.before.is_some() {
            self.skipping_files.insert(part.path.clone());
        }
        let remaining: BTreeSet<&String> = after.support.iter().collect();
        let mut lost_tokens = before.support.clone();
        lost_tokens.retain(|token| !remaining.contains(token));
        for test in &before.tests {
            if lost_tokens.contains(&test.name)
                && after.tests.iter().any(|new| new.name == test.name)
            {
                self.unregistered.push(test.clone());
            }
        }
        if file.keeps_support(files, &self.code_renames) {
            self.follows_renames |= self.code_renames.affects(&lost_tokens);
            return;
        }
        self.support_files.insert(part.path.clone());
        if !has_tests && part.after.is_none() {
            self.lost_files.insert(part.path.clone());
        }
    }

    /// Finds what became of each old test. The strictest rules are tried first.
    fn match_tests(&mut self, mut new_tests: Vec<TestDefinition>) {
        self.new_names = new_tests.iter().map(|test| test.name.clone()).collect();
        let renames = &self.code_renames;
        let rules: [MatchRule<'_>; 5] = [
            &|old, new| old.name == new.name && renames.is_same(&old.tokens, &new.tokens),
            &|old, new| old.name == new.name && old.path == new.path,
            &|old, new| renames.is_same(&old.tokens, &new.tokens),
            &|old, new| old.name == new.name,
            &|old, new| renames.is_prefix(&old.tokens, &new.tokens),
        ];
        let mut old_tests = self.old.clone();
        let mut pairs = Vec::new();
        for is_match in rules {
            for old in std::mem::take(&mut old_tests) {
                match new_tests.iter().position(|new| is_match(&old, new)) {
                    Some(index) => pairs.push((old, new_tests.remove(index))),
                    None => old_tests.push(old),
                }
            }
        }
        for (old, new) in pairs {
            self.compare_test(old, &new);
        }
        self.may_affect_other_tests |= new_tests.iter().any(|test| test.may_affect_other_tests);
        self.removed = old_tests;
        self.added = new_tests;
    }

    fn compare_test(&mut self, old: TestDefinition, new: &TestDefinition) {
        if old.name != new.name {
            self.note_rename(&old.name, &new.name);
        }
        if self.code_renames.is_same(&old.tokens, &new.tokens) {
            self.follows_renames |= old.tokens != new.tokens;
            return;
        }
        if new.is_skipped && !old.is_skipped {
            self.skipped.push(old.clone());
        }
        self.may_affect_other_tests |= new.may_affect_other_tests;
        self.changed.push(old);
    }
}

/// A changed file on the side of the tests, with the outlines of its two versions.
struct TestFile<'a> {
    part: &'a ChangedPart,
    before: Outline,
    after: Outline,
    has_tests: bool,
}

impl<'a> TestFile<'a> {
    fn read(part: &'a ChangedPart) -> Self {
        let old_text = part.before.as_deref().unwrap_or_default();
        let new_text = part.after.as_deref().unwrap_or_default();
        let mut before = Outline::read(&part.path, old_text);
        let mut after = Outline::read(&part.path, new_text);
        let has_tests = !before.tests.is_empty() || !after.tests.is_empty();
        // Where no test can be read, even an import or a comment may be what matters.
        if !has_tests {
            before.support = tokens(old_text);
            after.support = tokens(new_text);
        }
        Self {
            part,
            before,
            after,
            has_tests,
        }
    }

    /// Returns pairs of words that may be a test's old and new name, where no definition shows that.
    ///
    /// They are the names of a file that has moved, or words that took each other's place in a table or a macro's call.
    fn possible_renames<'s>(&'s self, files: &'s [Self]) -> Vec<(&'s str, &'s str)> {
        let old = &self.before.support;
        let new = &self.after.support;
        if self.part.after.is_none() && !self.has_tests {
            let is_copy = |file: &&Self| file.part.before.is_none() && file.after.support == *old;
            let Some(copy) = files.iter().find(is_copy) else {
                return Vec::new();
            };
            let from = self.part.path.as_str();
            let to = copy.part.path.as_str();
            return vec![
                (from, to),
                (name_of(from), name_of(to)),
                (file_stem(from), file_stem(to)),
            ];
        }
        if old.len() != new.len() {
            return Vec::new();
        }
        let replaced = old.iter().zip(new).filter(|(old, new)| old != new);
        replaced
            .map(|(old, new)| (old.as_str(), new.as_str()))
            .collect()
    }

    /// Whether the file's support is unchanged, apart from renames in the code and moves to or from other `files`.
    fn keeps_support(&self, files: &[Self], renames: &CodeRenames) -> bool {
        let old = &self.before.support;
        let new = &self.after.support;
        match (&self.part.before, &self.part.after) {
            // A file that changed, and whose tokens did not, may be data in which spaces matter.
            (Some(_), Some(_)) => renames.is_same(old, new) && (self.has_tests || old != new),
            (Some(_), None) => {
                let is_destination = |file: &Self| {
                    file.part.before.is_none() && renames.is_same(old, &file.after.support)
                };
                old.is_empty() || files.iter().any(is_destination)
            }
            (None, _) => {
                let is_origin = |file: &Self| {
                    file.part.after.is_none() && renames.is_same(&file.before.support, new)
                };
                (new.is_empty() && self.part.role == Role::Tests) || files.iter().any(is_origin)
            }
        }
    }
}
