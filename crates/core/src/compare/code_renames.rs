//! What a change has renamed or moved in the code. A test may follow that, and is still the same test.

use std::collections::BTreeSet;

use regex::regex;

use super::source::file_stem;
use super::split::ChangedPart;

#[derive(Default)]
pub struct CodeRenames {
    /// The names that some file of the code no longer defines.
    removed: BTreeSet<String>,
    /// The names that some file of the code has begun to define.
    added: BTreeSet<String>,
    /// The words in the paths of the code's changed files.
    path_words: BTreeSet<String>,
}

impl CodeRenames {
    pub fn find(code: &[ChangedPart]) -> Self {
        let mut renames = Self::default();
        let mut by_module = Vec::new();
        for part in code {
            let old = defined_names(&part.path, part.before.as_deref());
            let new = defined_names(&part.path, part.after.as_deref());
            let removed = &old - &new;
            let added = &new - &old;
            renames.removed.extend(removed.clone());
            renames.added.extend(added.clone());
            renames
                .path_words
                .extend(words(&part.path).map(str::to_owned));
            by_module.push((file_stem(&part.path), removed, added));
        }
        // What has moved is reached through another module's name, so that name counts as renamed.
        let moved = &renames.removed & &renames.added;
        for (module, removed, added) in by_module {
            if !removed.is_disjoint(&moved) {
                renames.removed.insert(module.to_owned());
            }
            if !added.is_disjoint(&moved) {
                renames.added.insert(module.to_owned());
            }
        }
        renames
    }

    /// Whether there are renames, and each import that follows one still leads to the project's own code.
    pub fn explains_imports(&self, old_imports: &[&String], new_imports: &[&String]) -> bool {
        if self.removed.is_empty() || self.added.is_empty() {
            return false;
        }
        let is_renamed = |word: &str| self.removed.contains(word) || self.added.contains(word);
        let keyword = regex!("^(?:import|from|use|as|require|const|let|var|type)$");
        let old_origins: BTreeSet<&str> = only_in(old_imports, new_imports)
            .flat_map(words)
            .filter(|word| !keyword.is_match(word) && !is_renamed(word))
            .collect();
        let is_own_code = |word: &str| self.path_words.contains(word) || old_origins.contains(word);
        only_in(new_imports, old_imports)
            .filter(|import| words(import).any(is_renamed))
            .all(|import| words(import).any(is_own_code))
    }

    /// Whether an import of something that was renamed has gone.
    pub fn affects_imports(&self, old_imports: &[&String], new_imports: &[&String]) -> bool {
        only_in(old_imports, new_imports)
            .flat_map(words)
            .any(|word| self.removed.contains(word))
    }

    /// Whether one of `tokens` is a name that the code no longer defines where it did.
    pub fn affects(&self, tokens: &[String]) -> bool {
        tokens.iter().any(|token| self.removed.contains(token))
    }

    /// Whether the tokens are equal, apart from old names that have become new ones.
    pub fn is_same(&self, old: &[String], new: &[String]) -> bool {
        let is_same_token =
            |(old, new)| old == new || (self.removed.contains(old) && self.added.contains(new));
        old.len() == new.len() && old.iter().zip(new).all(is_same_token)
    }

    /// Whether `new` is `old`, perhaps with more at its end, so that all that `old` checked is still reached.
    pub fn is_prefix(&self, old: &[String], new: &[String]) -> bool {
        let last = old.iter().rposition(|token| !"})".contains(token.as_str()));
        let old = &old[..last.map_or(0, |index| index + 1)];
        new.get(..old.len())
            .is_some_and(|new| self.is_same(old, new))
    }
}

/// Returns those of `imports` that are not among `others`.
fn only_in<'a>(imports: &'a [&String], others: &'a [&String]) -> impl Iterator<Item = &'a str> {
    imports
        .iter()
        .filter(|import| !others.contains(import))
        .map(|import| import.as_str())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    regex!(r"\w+").find_iter(text).map(|it| it.as_str())
}

/// Only definitions count. Otherwise a `True` that became `False` would be a rename too.
fn defined_names(path: &str, text: Option<&str>) -> BTreeSet<String> {
    let definition = regex!(
        r"(?mx)
        \b(?:def|class|fn|struct|enum|trait|mod|interface|type|function\*?|func(?:\ \([^)]*\))?)\ +(\w+)
        | ^(?:export\ |pub\ )?(?:const|let|var|static)\ +(\w+)
        | ^(?:(?:module\.)?exports\.|[\w.]+\.prototype\.)?([A-Za-z_]\w*)(?::[^=\n]+)?\ =\s
        | ^\s*(?:pub\ |self\.|this\.)([A-Za-z_]\w*)(?::|\ =\s)
        | ^\s*(?:[\w<>\[\]*&]+\ +\*?)*([A-Za-z_]\w*)\([^()\n]*\)(?::[^{\n]+)?\s*\{"
    );
    let found = definition.captures_iter(text.unwrap_or_default());
    let names = found.map(|groups| groups.extract::<1>().1[0]);
    let module = text.map(|_| file_stem(path));
    names.chain(module).map(str::to_owned).collect()
}
