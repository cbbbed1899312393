//! What a change does to the tests, as far as their source shows it.

use std::collections::{BTreeMap, BTreeSet};

use super::renames::Renames;
use super::source::{Definition, Outline, stem_of, tokens};
use super::split::{Piece, Role, Split};
use crate::project::name_of;

#[derive(Default)]
pub struct Survey {
    /// All the tests of the files that were touched, as they were.
    pub old: Vec<Definition>,
    pub added: Vec<Definition>,
    /// As they were. One that only follows a rename in the code is not among them.
    pub changed: Vec<Definition>,
    pub removed: Vec<Definition>,
    /// Of `changed`, those that have gained a mark that skips them.
    pub skipped: Vec<Definition>,
    /// Those that the code around them used to name, as a `main` does that calls each, and no longer does.
    pub unregistered: Vec<Definition>,
    /// Something on the side of the tests has changed to follow a rename in the code.
    pub follows_renames: bool,
    /// The new names of each test that was renamed.
    pub renamed: BTreeMap<String, BTreeSet<String>>,
    /// The names of all the tests in the files that were touched, before and after.
    pub old_names: BTreeSet<String>,
    pub new_names: BTreeSet<String>,
    /// The files whose helpers, data or settings changed, and which may bear on any test.
    pub support: BTreeSet<String>,
    /// Of those, the ones that hold no test that could be read, and are gone.
    pub lost_files: BTreeSet<String>,
    /// The files that skip more of their tests than they did, from outside those tests.
    pub skipping_files: BTreeSet<String>,
    pub renames: Renames,
    /// The code has renamed or moved something, and outside the tests themselves nothing else has changed on their side.
    pub is_refactor: bool,
    /// A new or changed test may bear on the others.
    pub may_leak: bool,
}

/// Whether an old test and a new one are the same test.
type IsMatch<'a> = &'a dyn Fn(&Definition, &Definition) -> bool;

/// One of a change's pieces, read.
struct Outlined<'a> {
    piece: &'a Piece,
    before: Outline,
    after: Outline,
    has_tests: bool,
}

impl<'a> Outlined<'a> {
    fn of(piece: &'a Piece) -> Self {
        let texts = [&piece.before, &piece.after].map(|it| it.as_deref().unwrap_or_default());
        let [mut before, mut after] = texts.map(|text| Outline::of(&piece.path, text));
        let has_tests = !before.tests.is_empty() || !after.tests.is_empty();
        // Where no test can be read, even an import or a comment may be what matters.
        if !has_tests {
            [before.support, after.support] = texts.map(tokens);
        }
        Self {
            piece,
            before,
            after,
            has_tests,
        }
    }

    /// Words that may be a test's old and new name, where no definition shows that: those of a file that has moved, and
    /// those that have taken each other's place in a table or a macro's call.
    fn renamed_words<'s>(&'s self, all: &'s [Self]) -> Vec<(&'s str, &'s str)> {
        let (old, new) = (&self.before.support, &self.after.support);
        if self.piece.after.is_none() && !self.has_tests {
            let is_its_copy = |it: &&Self| it.piece.before.is_none() && it.after.support == *old;
            let paths = all
                .iter()
                .find(is_its_copy)
                .map(|it| [&self.piece.path, &it.piece.path]);
            let forms = |[old, new]: [&'s String; 2]| {
                [
                    (old.as_str(), new.as_str()),
                    (name_of(old), name_of(new)),
                    (stem_of(old), stem_of(new)),
                ]
            };
            return paths.into_iter().flat_map(forms).collect();
        }
        let pairs = old
            .iter()
            .zip(new)
            .filter(|(a, b)| old.len() == new.len() && a != b);
        pairs
            .map(|(old, new)| (old.as_str(), new.as_str()))
            .collect()
    }

    /// Whether all of it that is no test is as it was, but for renames and moves.
    fn keeps_its_support(&self, all: &[Self], renames: &Renames) -> bool {
        let (old, new) = (&self.before.support, &self.after.support);
        let mut others = all.iter();
        match (&self.piece.before, &self.piece.after) {
            // A file that changed, and whose tokens did not, may be data in which spaces matter.
            (Some(_), Some(_)) => renames.is_same(old, new) && (self.has_tests || old != new),
            (Some(_), None) => {
                old.is_empty()
                    || others.any(|it| {
                        it.piece.before.is_none() && renames.is_same(old, &it.after.support)
                    })
            }
            (None, _) => {
                (new.is_empty() && self.piece.role == Role::Tests)
                    || others.any(|it| {
                        it.piece.after.is_none() && renames.is_same(&it.before.support, new)
                    })
            }
        }
    }
}

impl Survey {
    pub fn of(split: &Split) -> Self {
        let mut survey = Self {
            renames: Renames::of(&split.code),
            ..Self::default()
        };
        let all: Vec<Outlined<'_>> = split.pieces.iter().map(Outlined::of).collect();
        for outlined @ Outlined {
            piece,
            before,
            after,
            ..
        } in &all
        {
            if after.skips > before.skips && piece.before.is_some() {
                survey.skipping_files.insert(piece.path.clone());
            }
            let lost_names =
                &BTreeSet::from_iter(&before.support) - &BTreeSet::from_iter(&after.support);
            let is_unregistered = |test: &&Definition| {
                lost_names.contains(&test.name) && after.tests.iter().any(|it| it.name == test.name)
            };
            survey
                .unregistered
                .extend(before.tests.iter().filter(is_unregistered).cloned());
            if outlined.keeps_its_support(&all, &survey.renames) {
                survey.follows_renames |= survey
                    .renames
                    .touches(&Vec::from_iter(lost_names.into_iter().cloned()));
            } else {
                survey.support.insert(piece.path.clone());
                if !outlined.has_tests && piece.after.is_none() {
                    survey.lost_files.insert(piece.path.clone());
                }
            }
        }
        for (old, new) in all.iter().flat_map(|it| it.renamed_words(&all)) {
            survey
                .renamed
                .entry(old.to_owned())
                .or_default()
                .insert(new.to_owned());
        }
        let old_imports = Vec::from_iter(all.iter().flat_map(|it| &it.before.imports));
        let new_imports = Vec::from_iter(all.iter().flat_map(|it| &it.after.imports));
        survey.is_refactor =
            survey.support.is_empty() && survey.renames.explains(&old_imports, &new_imports);
        survey.follows_renames |= survey.renames.is_followed(&old_imports, &new_imports);
        survey.old = all.iter().flat_map(|it| it.before.tests.clone()).collect();
        survey.pair_up(all.into_iter().flat_map(|it| it.after.tests).collect());
        survey
    }

    /// Finds what became of each old test. The closest kinds of match come first.
    fn pair_up(&mut self, mut new: Vec<Definition>) {
        let mut old = self.old.clone();
        self.old_names = old.iter().map(|it| it.name.clone()).collect();
        self.new_names = new.iter().map(|it| it.name.clone()).collect();
        let renames = &self.renames;
        let is_match: [IsMatch<'_>; 5] = [
            &|old, new| old.name == new.name && renames.is_same(&old.tokens, &new.tokens),
            &|old, new| old.name == new.name && old.path == new.path,
            &|old, new| renames.is_same(&old.tokens, &new.tokens),
            &|old, new| old.name == new.name,
            &|old, new| renames.starts(&old.tokens, &new.tokens),
        ];
        let mut pairs = Vec::new();
        for is_match in is_match {
            old.retain(|test| match new.iter().position(|it| is_match(test, it)) {
                Some(index) => {
                    pairs.push((test.clone(), new.remove(index)));
                    false
                }
                None => true,
            });
        }
        for (before, after) in pairs {
            if before.name != after.name {
                let names = self.renamed.entry(before.name.clone()).or_default();
                names.insert(after.name.clone());
            }
            if before.tokens == after.tokens {
                continue;
            } else if self.renames.is_same(&before.tokens, &after.tokens) {
                self.follows_renames = true;
                continue;
            } else if after.is_skipped && !before.is_skipped {
                self.skipped.push(before.clone());
            }
            self.may_leak |= after.may_leak;
            self.changed.push(before);
        }
        self.may_leak |= new.iter().any(|it| it.may_leak);
        (self.removed, self.added) = (old, new);
    }
}
