//! Values that are checked when they are read, and stored as they were written.

use globset::{GlobBuilder, GlobSet};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Paths from the top of a repository. `*` stays in one folder and `**` does not. A folder covers its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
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

    fn try_from(written: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSet::builder();
        for glob in written
            .iter()
            .map(|glob| glob.trim().trim_start_matches("./").trim_matches('/'))
        {
            let as_folder = (!glob.contains('*')).then(|| format!("{glob}/**"));
            for glob in [glob].into_iter().chain(as_folder.as_deref()) {
                set.add(GlobBuilder::new(glob).literal_separator(true).build()?);
            }
        }
        Ok(Self {
            set: set.build()?,
            written,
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

    fn try_from(written: String) -> Result<Self, String> {
        match RegexBuilder::new(&written)
            .multi_line(true)
            .crlf(true)
            .build()
        {
            Ok(_) if written.is_empty() => {
                Err("the pattern is empty, and would match everything".to_owned())
            }
            Ok(pattern) => Ok(Self(pattern)),
            Err(error) => Err(format!(
                "not a regular expression ({})",
                error.to_string().lines().last().unwrap_or_default()
            )),
        }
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

/// A program and its arguments. No shell reads them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Argv(pub Vec<String>);

impl TryFrom<Vec<String>> for Argv {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        match words.as_slice() {
            [] => Err("is empty; list the program and its arguments"),
            [line] if line.contains(' ') && !line.contains('/') => {
                Err("list each argument by itself, as in [\"make\", \"check\"]")
            }
            _ => Ok(Self(words)),
        }
    }
}

/// A path inside a repository, without `..`. The top is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RepoPath(pub String);

impl TryFrom<String> for RepoPath {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let parts: Vec<&str> = written
            .trim()
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if parts.contains(&"..") || written.contains(['*', '\\']) {
            return Err("write a path inside the repository, with `/` and without `..` or `*`");
        }
        Ok(Self(parts.join("/")))
    }
}

impl RepoPath {
    /// `path` as seen from here, if it is this or under it.
    pub fn relative<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(&self.0)?;
        if self.0.is_empty() || rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('/')
        }
    }

    pub fn join(&self, inner: &Self) -> String {
        format!("{}/{}", self.0, inner.0)
            .trim_matches('/')
            .to_owned()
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
