//! What an agent's read-only tools may read outside its repository.

use serde::{Deserialize, Serialize};

use super::{Channel, HostRule, ToolName};
use crate::event::RepoName;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub calendars: Vec<String>,
    pub mailboxes: Vec<String>,
    pub github_repos: Vec<RepoName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gitea_repos: Vec<RepoName>,
    pub slack_channels: Vec<Channel>,
    pub fetch_hosts: Vec<HostRule>,
}

impl Sources {
    /// Lists the repositories whose issues, pull requests and checks may be read, on any forge.
    pub fn forge_repos(&self) -> Vec<RepoName> {
        [&self.github_repos[..], &self.gitea_repos].concat()
    }

    /// Lists each tool that reads a source, with the key that limits it and the sources that the key names.
    pub fn by_tool(&self) -> [(ToolName, &'static str, Vec<String>); 8] {
        let names = |repos: &[RepoName]| repos.iter().map(RepoName::to_string).collect();
        let channels = self
            .slack_channels
            .iter()
            .map(|channel| channel.as_str().to_owned());
        let hosts = self.fetch_hosts.iter().cloned().map(String::from);
        [
            (
                ToolName::CalendarEvents,
                "calendars",
                self.calendars.clone(),
            ),
            (
                ToolName::GithubSearch,
                "github_repos",
                names(&self.github_repos),
            ),
            (
                ToolName::GithubChecks,
                "github_repos",
                names(&self.github_repos),
            ),
            (
                ToolName::GiteaSearch,
                "gitea_repos",
                names(&self.gitea_repos),
            ),
            (
                ToolName::GiteaChecks,
                "gitea_repos",
                names(&self.gitea_repos),
            ),
            (ToolName::SlackHistory, "slack_channels", channels.collect()),
            (ToolName::MailSearch, "mailboxes", self.mailboxes.clone()),
            (ToolName::FetchUrl, "fetch_hosts", hosts.collect()),
        ]
    }

    /// Lists the tools that have at least one source to read.
    pub fn tools(&self) -> impl Iterator<Item = ToolName> {
        self.by_tool()
            .into_iter()
            .filter(|(_, _, names)| !names.is_empty())
            .map(|(tool, ..)| tool)
    }
}
