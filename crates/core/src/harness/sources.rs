//! What an agent's read-only tools may read outside its repository.

use serde::{Deserialize, Serialize};

use super::{Channel, HostRule, ToolName};
use crate::event::RepoName;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    pub calendars: Vec<String>,
    pub mailboxes: Vec<String>,
    pub github_repos: Vec<RepoName>,
    pub slack_channels: Vec<Channel>,
    pub fetch_hosts: Vec<HostRule>,
}

impl Sources {
    /// Each tool, the key that limits it, and what that names.
    pub fn by_tool(&self) -> [(ToolName, &'static str, Vec<String>); 6] {
        let repos = || self.github_repos.iter().map(RepoName::to_string).collect();
        [
            (
                ToolName::CalendarEvents,
                "calendars",
                self.calendars.clone(),
            ),
            (ToolName::GithubSearch, "github_repos", repos()),
            (ToolName::GithubChecks, "github_repos", repos()),
            (
                ToolName::SlackHistory,
                "slack_channels",
                self.slack_channels
                    .iter()
                    .map(|it| it.as_str().to_owned())
                    .collect(),
            ),
            (ToolName::MailSearch, "mailboxes", self.mailboxes.clone()),
            (
                ToolName::FetchUrl,
                "fetch_hosts",
                self.fetch_hosts.iter().cloned().map(String::from).collect(),
            ),
        ]
    }

    /// Those that have something to read.
    pub fn tools(&self) -> impl Iterator<Item = ToolName> {
        self.by_tool()
            .into_iter()
            .filter(|(_, _, names)| !names.is_empty())
            .map(|(tool, ..)| tool)
    }
}
