//! A path that cannot leave its repository.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A path inside a repository, without `..`. The empty path is the top folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RepoPath(pub String);

impl TryFrom<String> for RepoPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts: Vec<&str> = text
            .trim()
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if parts.contains(&"..") || text.contains(['*', '\\']) {
            return Err("write a path inside the repository, with `/` and without `..` or `*`");
        }
        Ok(Self(parts.join("/")))
    }
}

impl RepoPath {
    /// Returns `path` relative to this one, if it is this path or lies under it.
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
