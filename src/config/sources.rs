//! What an agent's read-only tools may read outside its repository.

use serde::{Deserialize, Serialize};

use super::triggers::Channel;
use super::{Checker, HostRule, ToolName};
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

    pub(super) fn check(&self, tools: &[ToolName], checker: &mut Checker<'_>) {
        let settings = checker.settings;
        let mut unnamed: Vec<_> = self
            .by_tool()
            .into_iter()
            .filter(|(tool, _, names)| tools.contains(tool) && names.is_empty())
            .collect();
        unnamed.dedup_by_key(|(_, key, _)| *key);
        for (_, key, _) in unnamed {
            checker.refuse(
                "tools",
                format!("one of them reads only what `{key}` lists; add that key"),
            );
        }
        for name in &self.calendars {
            checker.look_up("calendars", ("calendars", &settings.calendars), name);
        }
        for name in &self.mailboxes {
            let mailbox = checker.look_up("mailboxes", ("mailboxes", &settings.mailboxes), name);
            checker.require(
                mailbox.is_none_or(|mailbox| mailbox.imap.is_some()),
                "mailboxes",
                "each needs `imap` to be read",
            );
        }
        if !self.slack_channels.is_empty() {
            checker.require_slack("slack_channels");
        }
        checker.require(
            !self.slack_channels.iter().any(Channel::is_person),
            "slack_channels",
            "list channels, and no people",
        );
        let has_github = self.github_repos.is_empty() || settings.github.is_some();
        checker.require(
            has_github,
            "github_repos",
            "needs a [github] table in the main configuration",
        );
    }
}
