//! The repository that an agent works in, and how its changes are published.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Commands, Globs, RepoCheck, RepoPath, RepoSettings, Setup, Template};
use crate::event::{RepoName, RepoPattern};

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
    /// Returns the agent's settings for `repo`. An exact entry overrides a pattern, key by key.
    pub fn settings_for(&self, repo: Option<&RepoName>) -> RepoSettings {
        let mut settings = RepoSettings {
            setup: self.setup.clone(),
            checks: self.checks.clone(),
        };
        let mut entries: Vec<_> = self.repositories.iter().collect();
        entries.retain(|(pattern, _)| repo.is_some_and(|repo| pattern.matches(repo)));
        entries.sort_by_key(|(pattern, _)| pattern.exact().is_some());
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
#[serde(rename_all = "snake_case")]
pub enum Repo {
    Path(PathBuf),
    #[serde(rename = "github")]
    Forge(RepoName),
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
            protected: Globs::try_from(vec![".github/workflows".to_owned()])
                .expect("the glob is valid"),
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
