//! What a change has renamed or moved in the code. A test may follow that, and is still the same test.

use std::collections::BTreeSet;

use regex::regex;

use super::source::stem_of;
use super::split::Piece;

#[derive(Default)]
pub struct Renames {
    /// The names that the code has stopped defining in a file, and those that it has begun to.
    gone: BTreeSet<String>,
    fresh: BTreeSet<String>,
    /// The words in the paths of the code's changed files.
    places: BTreeSet<String>,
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
    let names = found.map(|it| it.extract::<1>().1[0]);
    let module = text.map(|_| stem_of(path));
    names.chain(module).map(str::to_owned).collect()
}

impl Renames {
    pub fn of(code: &[Piece]) -> Self {
        let mut this = Self::default();
        let mut by_file = Vec::new();
        for Piece {
            path,
            before,
            after,
            ..
        } in code
        {
            let [old, new] = [before, after].map(|text| defined_names(path, text.as_deref()));
            let (gone, fresh) = (&old - &new, &new - &old);
            this.gone.extend(gone.clone());
            this.fresh.extend(fresh.clone());
            this.places.extend(words(path).map(str::to_owned));
            by_file.push((stem_of(path), gone, fresh));
        }
        // What has moved is reached through another module's name.
        let moved = &this.gone & &this.fresh;
        for (module, gone, fresh) in by_file {
            this.gone
                .extend((!gone.is_disjoint(&moved)).then(|| module.to_owned()));
            this.fresh
                .extend((!fresh.is_disjoint(&moved)).then(|| module.to_owned()));
        }
        this
    }

    /// Whether there are renames, and each import that follows one still leads to the project's own code.
    pub fn explains(&self, old_imports: &[&String], new_imports: &[&String]) -> bool {
        let is_renamed = |word: &str| self.gone.contains(word) || self.fresh.contains(word);
        let is_keyword = regex!("^(?:import|from|use|as|require|const|let|var|type)$");
        let replaced = old_imports.iter().filter(|it| !new_imports.contains(it));
        let replaced = replaced
            .flat_map(|it| words(it))
            .filter(|it| !is_keyword.is_match(it));
        let old_origins: BTreeSet<&str> = replaced.filter(|it| !is_renamed(it)).collect();
        let is_ours = |word: &str| self.places.contains(word) || old_origins.contains(word);
        let mut added = new_imports.iter().filter(|it| !old_imports.contains(it));
        let has_stray = added.any(|it| words(it).any(is_renamed) && !words(it).any(is_ours));
        !self.gone.is_empty() && !self.fresh.is_empty() && !has_stray
    }

    /// Whether an import of something that was renamed has gone.
    pub fn is_followed(&self, old_imports: &[&String], new_imports: &[&String]) -> bool {
        let replaced = old_imports.iter().filter(|it| !new_imports.contains(it));
        replaced
            .flat_map(|it| words(it))
            .any(|word| self.gone.contains(word))
    }

    pub fn touches(&self, tokens: &[String]) -> bool {
        tokens.iter().any(|token| self.gone.contains(token))
    }

    pub fn is_same(&self, old: &[String], new: &[String]) -> bool {
        let is_same_token =
            |(old, new)| old == new || (self.gone.contains(old) && self.fresh.contains(new));
        old.len() == new.len() && old.iter().zip(new).all(is_same_token)
    }

    /// Whether `new` is `old`, perhaps with more at its end. So all that `old` checked is still reached.
    pub fn starts(&self, old: &[String], new: &[String]) -> bool {
        let last = old.iter().rposition(|token| !"})".contains(token.as_str()));
        let old = &old[..last.map_or(0, |index| index + 1)];
        new.get(..old.len())
            .is_some_and(|new| self.is_same(old, new))
    }
}
