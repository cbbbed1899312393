//! A repository on a forge.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Service;

const NOT_A_NAME: &str = "not a repository; write it as \"owner/name\"";
const NOT_A_PATTERN: &str =
    "not a repository; write it as \"owner/name\", or as \"owner/*\" for all of an owner's";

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

/// `owner/name`, checked so that it is safe in a URL and in a path. Its forge may come first: `gitea:owner/name`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct RepoName(String);

impl RepoName {
    /// Parses a name whose forge is known from where it was written. It may not name another forge.
    pub fn parse_on(forge: Service, text: &str) -> Result<Self, String> {
        let (named, path) = split_forge(text).ok_or(NOT_A_NAME)?;
        if let Some(other) = named.filter(|named| *named != forge) {
            return Err(format!(
                "this is for a repository on {}, not on {}; write it as \"owner/name\"",
                forge.name, other.name
            ));
        }
        Ok(Self::new(forge, path)?)
    }

    fn new(forge: Service, path: &str) -> Result<Self, &'static str> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match path.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => {
                Ok(Self(qualify(forge, path)))
            }
            _ => Err(NOT_A_NAME),
        }
    }

    /// The forge that hosts it.
    pub fn forge(&self) -> Service {
        let named = split_forge(&self.0).and_then(|(forge, _)| forge);
        named.unwrap_or(Service::DEFAULT_FORGE)
    }

    fn path(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, path)| path)
    }

    /// Returns the repository of the same name on `forge`.
    #[must_use]
    pub fn on(&self, forge: Service) -> Self {
        Self(qualify(forge, self.path()))
    }

    /// Returns the form that is stored, and that any key must use: two forges can have the same `owner/name`.
    pub fn qualified(&self) -> String {
        self.0.clone()
    }

    pub fn owner_and_name(&self) -> (&str, &str) {
        self.path().split_once('/').unwrap_or_default()
    }

    /// Forges ignore letter case in names.
    pub fn is(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl TryFrom<String> for RepoName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (forge, path) = split_forge(&text).ok_or(NOT_A_NAME)?;
        Self::new(forge.unwrap_or(Service::DEFAULT_FORGE), path)
    }
}

/// Shows `owner/name`, as its forge writes it.
impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path())
    }
}

/// `owner/name`, in which a `*` in the name stands for any text. Its forge may come first: `gitea:owner/*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct RepoPattern {
    path: String,
    #[schemars(skip)]
    named_forge: Option<Service>,
}

impl RepoPattern {
    /// The forge that hosts its repositories.
    pub fn forge(&self) -> Service {
        self.named_forge.unwrap_or(Service::DEFAULT_FORGE)
    }

    pub fn names_forge(&self) -> bool {
        self.named_forge.is_some()
    }

    /// Returns the same pattern on `forge`.
    #[must_use]
    pub fn on(&self, forge: Service) -> Self {
        Self {
            path: self.path.clone(),
            named_forge: (forge != Service::DEFAULT_FORGE).then_some(forge),
        }
    }

    /// Puts it on `forge`, unless it names a forge itself.
    #[must_use]
    pub fn or_on(&self, forge: Service) -> Self {
        self.on(self.named_forge.unwrap_or(forge))
    }

    /// Returns the form that any key must use: two forges can have the same owner.
    pub fn qualified(&self) -> String {
        qualify(self.forge(), &self.path)
    }

    /// Returns the pattern without its forge.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Returns the pattern with its forge, if it names one.
    pub fn written(&self) -> String {
        match self.named_forge {
            Some(forge) => format!("{}:{}", forge.id, self.path),
            None => self.path.clone(),
        }
    }

    pub fn owner(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// The one repository that it names, if it has no `*`.
    pub fn exact(&self) -> Option<RepoName> {
        RepoName::new(self.forge(), &self.path).ok()
    }

    /// Whether `repo` is one of its repositories. Use this wherever a match grants something.
    pub fn matches(&self, repo: &RepoName) -> bool {
        self.forge() == repo.forge() && self.matches_path(repo)
    }

    /// Whether `repo` passes it as a filter. One that names no forge lets every forge's repositories through.
    pub fn selects(&self, repo: &RepoName) -> bool {
        self.named_forge.is_none_or(|forge| forge == repo.forge()) && self.matches_path(repo)
    }

    fn matches_path(&self, repo: &RepoName) -> bool {
        let name = repo.path().to_lowercase();
        let pattern = self.path.to_lowercase();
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
        let bare = Self {
            path: name.path().to_owned(),
            named_forge: None,
        };
        bare.on(name.forge())
    }
}

impl TryFrom<String> for RepoPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (named_forge, path) = split_forge(&text).ok_or(NOT_A_PATTERN)?;
        let (owner, name) = path.split_once('/').ok_or(NOT_A_PATTERN)?;
        let filled = format!("{owner}/{}", name.replacen('*', "a", 1));
        RepoName::new(Service::DEFAULT_FORGE, &filled).map_err(|_| NOT_A_PATTERN)?;
        Ok(Self {
            path: path.to_owned(),
            named_forge,
        })
    }
}

impl From<RepoPattern> for String {
    fn from(pattern: RepoPattern) -> Self {
        pattern.written()
    }
}

impl fmt::Display for RepoPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)
    }
}

/// Takes the forge off the front of `text`, if it has one. Returns `None` if what is there is not a forge.
fn split_forge(text: &str) -> Option<(Option<Service>, &str)> {
    match text.split_once(':') {
        Some((id, path)) => Some((Some(Service::forge_named(id)?), path.trim())),
        None => Some((None, text.trim())),
    }
}

fn qualify(forge: Service, path: &str) -> String {
    if forge == Service::DEFAULT_FORGE {
        path.to_owned()
    } else {
        format!("{}:{path}", forge.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> RepoName {
        text.to_owned().try_into().unwrap()
    }

    fn pattern(text: &str) -> RepoPattern {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_name_is_stored_with_its_forge_and_shown_without() {
        for (written, stored) in [
            ("acme/docs", "acme/docs"),
            ("github:acme/docs", "acme/docs"),
            (" Gitea: acme/docs", "gitea:acme/docs"),
        ] {
            assert_eq!(serde_json::json!(name(written)), stored);
            assert_eq!(name(stored), name(written));
            assert_eq!(name(written).to_string(), "acme/docs");
        }
        assert!(RepoName::try_from("forge:acme/docs".to_owned()).is_err());
        assert!(RepoName::parse_on(Service::GITEA, "github:acme/docs").is_err());
    }

    #[test]
    fn the_same_name_on_another_forge_is_another_repository() {
        let on_github = name("acme/docs");
        let on_gitea = name("gitea:acme/docs");
        assert!(!on_github.is(&on_gitea));
        for (text, matched, selected) in [
            ("acme/*", [true, false], [true, true]),
            ("github:acme/*", [true, false], [true, false]),
            ("gitea:acme/*", [false, true], [false, true]),
        ] {
            let stored: RepoPattern =
                serde_json::from_value(serde_json::json!(pattern(text))).unwrap();
            let both = [&on_github, &on_gitea];
            assert_eq!(both.map(|repo| stored.matches(repo)), matched, "{text}");
            assert_eq!(both.map(|repo| stored.selects(repo)), selected, "{text}");
        }
    }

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
