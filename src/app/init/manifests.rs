//! The Slack app and the GitHub App that a configuration needs, with no more rights than it does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ratchetd_core::harness::{BaseUrl, Check, ToolName};
use serde_json::{Value, json};

use super::files::Files;
use crate::config::{Agent, Config};
use crate::services::slack;

const SLACK: &str = "slack-manifest.json";
const GITHUB: &str = "github-app-manifest.json";

pub fn all(config: &Config, url: &BaseUrl) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    let slack = config
        .settings
        .slack
        .as_ref()
        .map(|_| (SLACK, for_slack(config, url)));
    let github = config
        .settings
        .github
        .as_ref()
        .map(|_| (GITHUB, for_github(config, url)));
    slack
        .into_iter()
        .chain(github)
        .map(|(name, manifest)| (name.into(), format!("{manifest:#}\n")))
}

pub fn steps(files: &Files) -> impl Iterator<Item = String> {
    let all = [
        (
            SLACK,
            "Create a Slack app from it at https://api.slack.com/apps, install it, and /invite it to its channels.",
        ),
        (
            GITHUB,
            "Make a token, or a GitHub App, with the permissions and the events that it lists.",
        ),
    ];
    all.into_iter()
        .filter(|(name, _)| files.contains_key(Path::new(name)))
        .map(|(name, step)| format!("{name}: {step}"))
}

fn for_slack(config: &Config, url: &BaseUrl) -> Value {
    // Thumbs are optional, so `doctor` does not ask for this one.
    let mut scopes = slack::scopes(config);
    scopes.extend(
        config
            .agents
            .values()
            .any(Agent::hears_slack)
            .then_some("reactions:read"),
    );
    let mut manifest = json!({
        "display_information": { "name": "ratchetd", "description": "Turns requests into checked agent work." },
        "features": { "bot_user": { "display_name": "ratchetd" } },
        "oauth_config": { "scopes": { "bot": scopes } },
    });
    let any = |holds: fn(&Agent) -> bool| config.agents.values().any(holds);
    let is_socket = config
        .settings
        .slack
        .iter()
        .any(|slack| slack.app_token.is_some());
    let delivered = |key: &str, mut table: Value| {
        if !is_socket {
            table[key] = json!(url.join(["hooks", "slack"]));
        }
        table
    };
    manifest["settings"]["socket_mode_enabled"] = json!(is_socket);
    manifest["settings"]["interactivity"] = delivered("request_url", json!({ "is_enabled": true }));
    if any(Agent::hears_slack) {
        let direct = any(|agent| agent.on.has_direct_messages()).then_some("message.im");
        let events: Value = [
            "app_mention",
            "message.channels",
            "message.groups",
            "reaction_added",
            "reaction_removed",
        ]
        .into_iter()
        .chain(direct)
        .collect();
        manifest["settings"]["event_subscriptions"] =
            delivered("request_url", json!({ "bot_events": events }));
        manifest["features"]["app_home"] = json!({ "messages_tab_enabled": direct.is_some(), "messages_tab_read_only_enabled": false });
    }
    let triggers = config.agents.values().flat_map(|agent| &agent.on.slack);
    let commands: BTreeSet<_> = triggers
        .filter_map(|trigger| trigger.command.as_ref())
        .collect();
    if !commands.is_empty() {
        let described = |command| {
            delivered(
                "url",
                json!({ "command": command, "description": "Ask an agent" }),
            )
        };
        manifest["features"]["slash_commands"] = commands.into_iter().map(described).collect();
    }
    manifest
}

fn for_github(config: &Config, url: &BaseUrl) -> Value {
    let any = |holds: fn(&Agent) -> bool| config.agents.values().any(holds);
    let (pushes, listens) = (
        any(Agent::changes_files),
        any(|agent| !agent.on.github.is_empty()),
    );
    let watches_checks = any(|agent| {
        agent
            .on
            .github
            .iter()
            .any(|on| on.on_failed_check.is_some())
    });
    let reads_logs = any(|agent| agent.tools.contains(&ToolName::CiLogs));
    let (searches, reads_checks) = (
        any(|agent| agent.tools.contains(&ToolName::GithubSearch)),
        watches_checks || any(|agent| agent.tools.contains(&ToolName::GithubChecks)),
    );
    let waits_for_checks = any(|agent| {
        agent
            .rubric
            .iter()
            .flat_map(|rubric| &rubric.criteria)
            .any(|criterion| matches!(criterion.check, Check::Ci { .. }))
    });
    let permissions = [
        (true, "metadata", "read"),
        (true, "contents", if pushes { "write" } else { "read" }),
        (
            pushes || listens || searches,
            "pull_requests",
            if pushes || listens { "write" } else { "read" },
        ),
        (
            listens || searches,
            "issues",
            if listens { "write" } else { "read" },
        ),
        (
            reads_logs || waits_for_checks || reads_checks,
            "checks",
            "read",
        ),
        (
            pushes || reads_logs || waits_for_checks || reads_checks,
            "statuses",
            if pushes { "write" } else { "read" },
        ),
        (reads_logs || waits_for_checks, "actions", "read"),
    ];
    let permissions = permissions
        .into_iter()
        .filter(|(is_needed, ..)| *is_needed)
        .map(|(_, name, level)| (name, level));
    let mut events = vec![
        "issue_comment",
        "pull_request",
        "pull_request_review",
        "pull_request_review_comment",
    ];
    events.extend(
        any(|agent| agent.on.github.iter().any(|on| on.on_issue.is_some())).then_some("issues"),
    );
    events.extend(
        ["check_run", "status"]
            .into_iter()
            .filter(|_| watches_checks),
    );
    json!({
        "name": "ratchetd",
        "url": url,
        "public": false,
        "hook_attributes": { "url": url.join(["hooks", "github"]), "active": listens },
        "default_permissions": permissions.collect::<Value>(),
        "default_events": if listens { &events[..] } else { &[] },
    })
}
