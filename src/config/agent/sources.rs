//! Checks that the sources that an agent may read are listed, and exist in the main configuration.

use ratchetd_core::event::{RepoName, Service};
use ratchetd_core::harness::{Channel, Sources, ToolName, WorkspaceConfig};

use crate::config::read::Validator;
use crate::config::settings::Settings;

pub(super) fn validate(
    sources: &Sources,
    tools: &[ToolName],
    settings: &Settings,
    validator: &mut Validator<'_>,
) {
    let mut missing_keys = Vec::new();
    for (tool, key, names) in sources.by_tool() {
        if tools.contains(&tool) && names.is_empty() && !missing_keys.contains(&key) {
            missing_keys.push(key);
        }
    }
    for key in missing_keys {
        let message = format!("one of them reads only what `{key}` lists; add that key");
        validator.reject("tools", message);
    }
    for name in &sources.calendars {
        validator.look_up("calendars", "calendars", &settings.calendars, name);
    }
    for name in &sources.mailboxes {
        if let Some(mailbox) =
            validator.look_up("mailboxes", "mailboxes", &settings.mailboxes, name)
        {
            validator.require(
                mailbox.imap.is_some(),
                "mailboxes",
                "each needs `imap` to be read",
            );
        }
    }
    if !sources.slack_channels.is_empty() {
        settings.require_slack("slack_channels", validator);
    }
    if sources.slack_channels.iter().any(Channel::is_person) {
        validator.reject("slack_channels", "list channels, and no people");
    }
}

/// Parses a key such as `github_repos`. If it is empty, and `is_read` says that a tool needs it, it defaults to the
/// agent's own repositories on that forge.
pub(super) fn forge_repos(
    forge: Service,
    written: &[String],
    is_read: bool,
    workspace: &WorkspaceConfig,
    settings: &Settings,
    validator: &mut Validator<'_>,
) -> Vec<RepoName> {
    let key = format!("{}_repos", forge.id);
    let mut repos = Vec::new();
    for text in written {
        match RepoName::parse_on(forge, text) {
            Ok(repo) => repos.push(repo),
            Err(message) => validator.reject(&key, message),
        }
    }
    if is_read && written.is_empty() {
        let own = workspace.repos().filter_map(|(_, repo)| repo.on_forge());
        repos.extend(own.filter(|repo| repo.forge() == forge).cloned());
    }
    if !repos.is_empty() {
        settings.require_forge(&key, forge, validator);
    }
    repos
}
