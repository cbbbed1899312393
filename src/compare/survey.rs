//! What a change does to the tests, as far as their source shows it.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::source::{Definition, Outline, tokens};
use super::split::{Piece, Role, Split};
use crate::project::name_of;

#[derive(Default)]
pub struct Survey {
    pub added: Vec<Definition>,
    /// As they were. One that only follows a rename in the code is not among them.
    pub changed: Vec<Definition>,
    pub removed: Vec<Definition>,
    /// Of `changed`, those that have gained a mark that skips them.
    pub skipped: Vec<Definition>,
    /// The names of those that changed only to follow a rename in the code.
    pub following: BTreeSet<String>,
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
}

/// The names that the code has stopped defining in a file, and those that it has begun to.
#[derive(Default)]
pub struct Renames {
    gone: BTreeSet<String>,
    fresh: BTreeSet<String>,
}

fn defined_names(path: &str, text: Option<&str>) -> BTreeSet<String> {
    let definition = regex!(
        r"(?m)\b(?:def|class|fn|struct|enum|trait|mod|interface|type|function\*?|func(?: \([^)]*\))?) +(\w+)|^(?:export |pub )?(?:const|let|var|static) +(\w+)"
    );
    let found = definition.captures_iter(text.unwrap_or_default());
    let module = text.and_then(|_| name_of(path).split('.').next());
    let names = found.map(|it| it.extract::<1>().1[0]).chain(module);
    names.map(str::to_owned).collect()
}

impl Renames {
    fn of(code: &[Piece]) -> Self {
        let mut this = Self::default();
        for Piece {
            path,
            before,
            after,
            ..
        } in code
        {
            let [old, new] = [before, after].map(|text| defined_names(path, text.as_deref()));
            this.gone.extend(old.difference(&new).cloned());
            this.fresh.extend(new.difference(&old).cloned());
        }
        this
    }

    /// Whether something was renamed, or moved to another file.
    pub fn has_any(&self) -> bool {
        !self.gone.is_empty() && !self.fresh.is_empty()
    }

    fn is_same_token(&self, old: &str, new: &str) -> bool {
        old == new || (self.gone.contains(old) && self.fresh.contains(new))
    }

    pub fn is_same(&self, old: &[String], new: &[String]) -> bool {
        old.len() == new.len()
            && old
                .iter()
                .zip(new)
                .all(|(old, new)| self.is_same_token(old, new))
    }

    /// Whether `new` is `old`, perhaps with more at its end. So all that `old` checked is still reached.
    fn starts(&self, old: &[String], new: &[String]) -> bool {
        let last = old.iter().rposition(|token| !"})".contains(token.as_str()));
        let old = &old[..last.map_or(0, |index| index + 1)];
        new.get(..old.len())
            .is_some_and(|new| self.is_same(old, new))
    }
}

impl Survey {
    pub fn of(split: &Split) -> Self {
        let mut survey = Self {
            renames: Renames::of(&split.code),
            ..Self::default()
        };
        let (mut old, mut new) = (Vec::new(), Vec::new());
        let mut supports = Vec::new();
        for piece in &split.pieces {
            let outline =
                |text: &Option<String>| match (piece.role, text.as_deref().unwrap_or_default()) {
                    (Role::Tests, text) => Outline::of(&piece.path, text),
                    (Role::Runner | Role::Code, text) => Outline {
                        support: tokens(text),
                        ..Outline::default()
                    },
                };
            let (before, after) = (outline(&piece.before), outline(&piece.after));
            if after.skips > before.skips && piece.before.is_some() {
                survey.skipping_files.insert(piece.path.clone());
            }
            // Where no test can be read, even an import or a comment may be what matters.
            let is_opaque = before.tests.is_empty() && after.tests.is_empty();
            let support = |outline: Outline, text: &Option<String>| match is_opaque {
                true => tokens(text.as_deref().unwrap_or_default()),
                false => outline.support,
            };
            old.extend(before.tests.clone());
            new.extend(after.tests.clone());
            supports.push((
                piece,
                is_opaque,
                support(before, &piece.before),
                support(after, &piece.after),
            ));
        }
        for (piece, is_opaque, before, after) in &supports {
            let is_same = |old, new| survey.renames.is_same(old, new);
            let is_unchanged = match (&piece.before, &piece.after) {
                (Some(_), Some(_)) => is_same(before, after) && (!is_opaque || before != after),
                // It may only have moved.
                (Some(_), None) => {
                    before.is_empty()
                        || supports
                            .iter()
                            .any(|it| it.0.before.is_none() && is_same(before, &it.3))
                }
                (None, _) => {
                    piece.role == Role::Tests
                        && (after.is_empty()
                            || supports
                                .iter()
                                .any(|it| it.0.after.is_none() && is_same(&it.2, after)))
                }
            };
            if !is_unchanged {
                survey.support.insert(piece.path.clone());
            }
            if !is_unchanged && *is_opaque && piece.after.is_none() {
                survey.lost_files.insert(piece.path.clone());
            }
        }
        survey.pair_up(old, new);
        survey
    }

    /// Finds what became of each old test. The closest kinds of match come first.
    fn pair_up(&mut self, mut old: Vec<Definition>, mut new: Vec<Definition>) {
        self.old_names = old.iter().map(|it| it.name.clone()).collect();
        self.new_names = new.iter().map(|it| it.name.clone()).collect();
        let renames = &self.renames;
        let is_match: [&dyn Fn(&Definition, &Definition) -> bool; 5] = [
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
                self.following.insert(before.name);
                continue;
            } else if after.is_skipped && !before.is_skipped {
                self.skipped.push(before.clone());
            }
            self.changed.push(before);
        }
        (self.removed, self.added) = (old, new);
    }
}

impl Definition {
    pub fn label(&self) -> String {
        format!("{}: {}", self.path, self.name)
    }
}
