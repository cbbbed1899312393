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
    /// The default branch unless set.
    pub base: Option<String>,
    /// Only these folders, and the files at the top, if there are any.
    pub paths: Vec<RepoPath>,
    pub read_repos: Vec<Repo>,
    pub setup: Option<Setup>,
    pub commands: Commands,
    pub publish: Publish,
    /// The repositories among which a request chooses, in place of `repo`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<RepoPattern>,
    /// For every repository, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, RepoCheck>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub repositories: BTreeMap<RepoPattern, RepoSettings>,
}

impl WorkspaceConfig {
    /// What the agent's settings say of `repo`. The more exact entry wins, key by key.
    pub fn settings_for(&self, repo: Option<&RepoName>) -> RepoSettings {
        let mut settings = RepoSettings {
            setup: self.setup.clone(),
            checks: self.checks.clone(),
        };
        let mut entries: Vec<_> = self.repositories.iter().collect();
        entries.retain(|(pattern, _)| repo.is_some_and(|repo| pattern.matches(repo)));
        entries.sort_by_key(|(pattern, _)| pattern.exact().is_some());
        for (_, entry) in entries {
            settings.setup = entry.setup.clone().or(settings.setup);
            settings.checks.extend(entry.checks.clone());
        }
        settings
    }

    pub fn has_repo(&self) -> bool {
        self.repo.is_some() || !self.choices.is_empty()
    }

    /// Each repository, with the key that names it.
    pub fn repos(&self) -> impl Iterator<Item = (&'static str, &Repo)> {
        self.repo
            .iter()
            .map(|repo| ("repo", repo))
            .chain(self.read_repos.iter().map(|repo| ("read_repos", repo)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Repo {
    Path(PathBuf),
    #[serde(rename = "github")]
    Forge(RepoName),
}

impl Repo {
    pub fn on_forge(&self) -> Option<&RepoName> {
        if let Self::Forge(name) = self {
            Some(name)
        } else {
            None
        }
    }

    /// As one of `read_repos`, its files are under `@<this>/`.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Publish {
    pub title: Template,
    pub commit_message: Template,
    pub author: Author,
    pub labels: Vec<String>,
    /// Logins, and teams as `org/team`.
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnUnmet {
    Draft,
    Withhold,
}

/// `Name <address>`, as git wants it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Author(pub String);

impl TryFrom<String> for Author {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain =
            |part: &str| !part.trim().is_empty() && !part.contains(['<', '>', '\n', '\0']);
        match text
            .trim()
            .strip_suffix('>')
            .and_then(|text| text.split_once('<'))
        {
            Some((name, address)) if is_plain(name) && is_plain(address) => {
                Ok(Self(format!("{} <{address}>", name.trim())))
            }
            _ => Err("write it as \"Name <address>\""),
        }
    }
}
