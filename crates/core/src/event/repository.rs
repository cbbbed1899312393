//! A repository on a forge.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Service;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Repository {
    pub name: RepoName,
    /// The App's installation, when a webhook named it.
    pub installation: Option<u64>,
}

impl Repository {
    pub fn forge(&self) -> Service {
        self.name.forge()
    }

    /// Makes a repository that only the configuration names, so its installation is not known.
    pub fn named(name: &RepoName) -> Self {
        Self {
            name: name.clone(),
            installation: None,
        }
    }
}

/// `owner/name`, checked so that it is safe in a URL and in a path.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct RepoName(String);

impl RepoName {
    /// The forge that hosts it. A stored name that names no forge is on GitHub.
    pub fn forge(&self) -> Service {
        Service::GITHUB
    }

    pub fn owner_and_name(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }

    /// Forges ignore letter case in names.
    pub fn is(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl TryFrom<String> for RepoName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.trim().split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => {
                Ok(Self(format!("{owner}/{name}")))
            }
            _ => Err("not a repository; write it as \"owner/name\""),
        }
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `owner/name`, in which a `*` in the name stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RepoPattern(String);

impl RepoPattern {
    /// The forge that hosts its repositories.
    pub fn forge(&self) -> Service {
        Service::GITHUB
    }

    pub fn owner(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// The one repository that it names, if it has no `*`.
    pub fn exact(&self) -> Option<RepoName> {
        RepoName::try_from(self.0.clone()).ok()
    }

    pub fn matches(&self, repo: &RepoName) -> bool {
        let name = repo.0.to_lowercase();
        let pattern = self.0.to_lowercase();
        match pattern.split_once('*') {
            None => name == pattern,
            Some((start, end)) => name
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
        }
    }
}

impl From<&RepoName> for RepoPattern {
    fn from(name: &RepoName) -> Self {
        Self(name.0.clone())
    }
}

impl TryFrom<String> for RepoPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let filled = match text.split_once('/') {
            Some((owner, name)) => format!("{owner}/{}", name.replacen('*', "a", 1)),
            None => text.clone(),
        };
        match RepoName::try_from(filled) {
            Ok(_) => Ok(Self(text.trim().to_owned())),
            Err(_) => Err(
                "not a repository; write it as \"owner/name\", or as \"owner/*\" for all of an owner's",
            ),
        }
    }
}

impl fmt::Display for RepoPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_stays_within_its_owner() {
        let matches = |pattern: &str, name: &str| {
            let pattern = RepoPattern::try_from(pattern.to_owned()).unwrap();
            pattern.matches(&name.to_owned().try_into().unwrap())
        };
        assert!(matches("acme/*", "Acme/docs") && matches("acme/web-*", "acme/web-shop"));
        assert!(!matches("acme/*", "acme2/docs") && !matches("acme/a*a", "acme/a"));
        for text in ["*", "*/docs", "acme*/docs", "acme/**", "acme/*/x"] {
            assert!(RepoPattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_repository_name_cannot_steer_a_url_or_a_path() {
        for text in [
            "acme",
            "acme/",
            "../x",
            "acme/..",
            "acme/docs/extra",
            "acme/do?cs",
            "acme/do cs",
        ] {
            assert!(RepoName::try_from(text.to_owned()).is_err(), "{text}");
        }
        assert_eq!(
            RepoName::try_from(" Acme/my.docs ".to_owned())
                .unwrap()
                .to_string(),
            "Acme/my.docs"
        );
    }
}
