//! Globs and regular expressions. They are compiled when they are read, and stored as they were written.

use globset::{GlobBuilder, GlobSet};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Paths from the top of a repository. `*` stays in one folder and `**` does not. A folder covers its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    /// The globs as the operator wrote them.
    pub written: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn matches(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(globs: Vec<String>) -> Result<Self, Self::Error> {
        let compile = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build();
        let mut set = GlobSet::builder();
        for glob in &globs {
            let glob = glob.trim().trim_start_matches("./").trim_matches('/');
            set.add(compile(glob)?);
            let may_be_folder = !glob.contains('*');
            if may_be_folder {
                set.add(compile(&format!("{glob}/**"))?);
            }
        }
        Ok(Self {
            set: set.build()?,
            written: globs,
        })
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.written
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

/// A regular expression, in which `^` and `$` match at each line.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the pattern is empty, and would match everything".to_owned());
        }
        let regex = RegexBuilder::new(&text).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| {
            // The earlier lines of the error repeat the pattern, and point into it.
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default();
            format!("not a regular expression ({reason})")
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().to_owned()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_in_its_folder() {
        let globs = Globs::try_from(
            ["*.md", "./docs/", "src/**/*.rs"]
                .map(str::to_owned)
                .to_vec(),
        )
        .unwrap();
        assert!(
            ["README.md", "docs/a/b.png", "src/lib.rs", "src/a/b.rs"]
                .iter()
                .all(|path| globs.matches(path))
        );
        assert!(
            !["other/a.md", "docs2/a", "x.md/run.sh"]
                .iter()
                .any(|path| globs.matches(path))
        );
    }
}
