//! The repository that an agent works in, and how its changes are published.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Commands, Globs, RepoCheck, RepoPath, RepoSettings, Setup, Template};
use crate::event::{RepoName, RepoPattern, Service};

/// A workflow runs with the repository's secrets. Gitea and Forgejo run GitHub's folder too, so the list is the same
/// on every forge.
const WORKFLOW_FOLDERS: [&str; 3] = [
    ".github/workflows",
    ".gitea/workflows",
    ".forgejo/workflows",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkspaceConfig {
    pub repo: Option<Repo>,
    /// The branch that work starts from, or `None` for the default branch.
    pub base: Option<String>,
    /// If any folders are listed, the agent sees only those and the files at the top.
    pub paths: Vec<RepoPath>,
    /// Further repositories that the agent can read but not change.
    pub read_repos: Vec<Repo>,
    pub setup: Option<Setup>,
    pub commands: Commands,
    pub publish: Publish,
    /// The repositories among which a request chooses, in place of `repo`.
    #[serde(rename = "choices", default, skip_serializing_if = "Vec::is_empty")]
    pub repo_choices: Vec<RepoPattern>,
    /// Named checks that apply in every repository.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, RepoCheck>,
    /// Settings for particular repositories, which override `setup` and `checks`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub repositories: BTreeMap<RepoPattern, RepoSettings>,
}

impl WorkspaceConfig {
    /// Returns the agent's settings for `repo`. An exact entry overrides a pattern, key by key. Of two that are
    /// otherwise alike, the one that names the forge overrides the other.
    pub fn settings_for(&self, repo: Option<&RepoName>) -> RepoSettings {
        let mut settings = RepoSettings {
            setup: self.setup.clone(),
            checks: self.checks.clone(),
        };
        let mut entries: Vec<_> = self.repositories.iter().collect();
        entries.retain(|(pattern, entry)| match repo {
            // A namesake on another forge may be somebody else's, so it gets no grants.
            Some(repo) if entry.has_grants() => pattern.matches(repo),
            Some(repo) => pattern.selects(repo),
            None => false,
        });
        entries.sort_by_key(|(pattern, _)| (pattern.exact().is_some(), pattern.names_forge()));
        for (_, entry) in entries {
            if entry.setup.is_some() {
                settings.setup.clone_from(&entry.setup);
            }
            settings.checks.extend(entry.checks.clone());
        }
        settings
    }

    pub fn has_repo(&self) -> bool {
        self.repo.is_some() || !self.repo_choices.is_empty()
    }

    /// Lists `repo` and `read_repos`, each with the key that names it.
    pub fn repos(&self) -> impl Iterator<Item = (&'static str, &Repo)> {
        let own = self.repo.iter().map(|repo| ("repo", repo));
        let read_only = self.read_repos.iter().map(|repo| ("read_repos", repo));
        own.chain(read_only)
    }
}

/// A repository on this machine or on a forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "RepoTable", into = "RepoTable")]
pub enum Repo {
    Path(PathBuf),
    Forge(RepoName),
}

// This is how a `Repo` is written and stored. The key names the forge.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum RepoTable {
    Path(PathBuf),
    Github(#[schemars(with = "RepoName")] String),
    Gitea(#[schemars(with = "RepoName")] String),
}

impl TryFrom<RepoTable> for Repo {
    type Error = String;

    fn try_from(table: RepoTable) -> Result<Self, Self::Error> {
        let (forge, name) = match table {
            RepoTable::Path(path) => return Ok(Self::Path(path)),
            RepoTable::Github(name) => (Service::GITHUB, name),
            RepoTable::Gitea(name) => (Service::GITEA, name),
        };
        RepoName::parse_on(forge, &name).map(Self::Forge)
    }
}

impl From<Repo> for RepoTable {
    fn from(repo: Repo) -> Self {
        match repo {
            Repo::Path(path) => Self::Path(path),
            Repo::Forge(name) if name.forge() == Service::GITEA => Self::Gitea(name.to_string()),
            // A forge with no key here keeps its prefix, so the name is refused when it is read.
            Repo::Forge(name) => Self::Github(name.qualified()),
        }
    }
}

impl Repo {
    pub fn on_forge(&self) -> Option<&RepoName> {
        match self {
            Self::Forge(name) => Some(name),
            Self::Path(_) => None,
        }
    }

    /// The last part of its path or name. The files of one of `read_repos` appear under `@<name>/`.
    pub fn name(&self) -> String {
        match self {
            Self::Path(path) => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            Self::Forge(repo) => repo.owner_and_name().1.to_owned(),
        }
    }
}

/// How the agent's changes become a commit and a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Publish {
    pub title: Template,
    pub commit_message: Template,
    pub author: Author,
    pub labels: Vec<String>,
    /// Who is asked for a review: logins, and teams as `org/team`.
    pub reviewers: Vec<String>,
    pub on_unmet: OnUnmet,
    /// Files that the agent cannot change.
    pub protected: Globs,
}

impl Default for Publish {
    fn default() -> Self {
        Self {
            title: Template("{summary}".to_owned()),
            commit_message: Template("{title}".to_owned()),
            author: Author("ratchetd <ratchetd@localhost>".to_owned()),
            labels: Vec::new(),
            reviewers: Vec::new(),
            on_unmet: OnUnmet::Draft,
            protected: Globs::try_from(WORKFLOW_FOLDERS.map(str::to_owned).to_vec())
                .expect("the globs are valid"),
        }
    }
}

/// What happens to a change that did not meet every criterion.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnUnmet {
    Draft,
    Withhold,
}

/// The author of commits, as `Name <address>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Author(pub String);

impl TryFrom<String> for Author {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid =
            |part: &str| !part.trim().is_empty() && !part.contains(['<', '>', '\n', '\0']);
        let parts = text
            .trim()
            .strip_suffix('>')
            .and_then(|text| text.split_once('<'));
        match parts {
            Some((name, address)) if is_valid(name) && is_valid(address) => {
                Ok(Self(format!("{} <{address}>", name.trim())))
            }
            _ => Err("write it as \"Name <address>\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_repository_is_stored_under_its_forge() {
        for (stored, name) in [
            (json!({ "github": "acme/docs" }), "acme/docs"),
            (json!({ "gitea": "acme/docs" }), "gitea:acme/docs"),
        ] {
            let repo: Repo = from_value(stored.clone()).unwrap();
            assert_eq!(repo.on_forge().unwrap().qualified(), name);
            assert_eq!(json!(repo), stored);
        }
    }

    #[test]
    fn a_grant_does_not_reach_a_namesake_on_another_forge() {
        for (setup, reaches_gitea) in [
            (json!({}), true),
            (json!({ "secrets": ["npm"] }), false),
            (json!({ "direct_network": true }), false),
        ] {
            let entries = json!({ "acme/shop": { "setup": setup, "checks": {} } });
            let config = WorkspaceConfig {
                repositories: from_value(entries).unwrap(),
                ..WorkspaceConfig::default()
            };
            let applies = |forge| {
                let repo = RepoName::parse_on(forge, "acme/shop").unwrap();
                config.settings_for(Some(&repo)).setup.is_some()
            };
            assert!(applies(Service::GITHUB));
            assert_eq!(applies(Service::GITEA), reaches_gitea, "{setup}");
        }
    }

    #[test]
    fn every_forge_has_a_key() {
        for forge in Service::FORGES {
            let repo = Repo::Forge(RepoName::parse_on(*forge, "acme/docs").unwrap());
            assert_eq!(json!(repo), json!({ forge.id: "acme/docs" }));
        }
    }

    #[test]
    fn the_workflows_of_every_forge_are_protected() {
        for folder in [".github", ".gitea", ".forgejo"] {
            assert!(
                Publish::default()
                    .protected
                    .matches(&format!("{folder}/workflows/ci.yml"))
            );
        }
    }
}
