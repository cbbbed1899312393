//! Checks that the sources an agent may read are configured.

use ratchetd_core::harness::{Channel, Sources, ToolName};

use super::Checker;

pub(super) fn check(sources: &Sources, tools: &[ToolName], checker: &mut Checker<'_>) {
    let settings = checker.settings;
    let mut unnamed: Vec<_> = sources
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
    for name in &sources.calendars {
        checker.look_up("calendars", ("calendars", &settings.calendars), name);
    }
    for name in &sources.mailboxes {
        let mailbox = checker.look_up("mailboxes", ("mailboxes", &settings.mailboxes), name);
        checker.require(
            mailbox.is_none_or(|mailbox| mailbox.imap.is_some()),
            "mailboxes",
            "each needs `imap` to be read",
        );
    }
    if !sources.slack_channels.is_empty() {
        checker.require_slack("slack_channels");
    }
    checker.require(
        !sources.slack_channels.iter().any(Channel::is_person),
        "slack_channels",
        "list channels, and no people",
    );
    let has_github = sources.github_repos.is_empty() || settings.github.is_some();
    checker.require(
        has_github,
        "github_repos",
        "needs a [github] table in the main configuration",
    );
}
