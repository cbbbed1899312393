//! The Slack app and the GitHub App that a configuration needs, with no more rights than it does.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::files::Files;
use crate::config::{Agent, BaseUrl, Check, Config, ToolName};
use crate::services::slack;

const SLACK: &str = "slack-manifest.json";
const GITHUB: &str = "github-app-manifest.json";

pub fn all(config: &Config, url: &BaseUrl) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    let slack = config.settings.slack.as_ref().map(|_| (SLACK, for_slack(config, url)));
    let github = config.settings.github.as_ref().map(|_| (GITHUB, for_github(config, url)));
    slack.into_iter().chain(github).map(|(name, manifest)| (name.into(), format!("{manifest:#}\n")))
}

pub fn steps(files: &Files) -> impl Iterator<Item = String> {
    let all = [
        (
            SLACK,
            "Create a Slack app from it at https://api.slack.com/apps, install it, and /invite it to its channels.",
        ),
        (GITHUB, "Make a token, or a GitHub App, with the permissions and the events that it lists."),
    ];
    all.into_iter()
        .filter(|(name, _)| files.contains_key(Path::new(name)))
        .map(|(name, step)| format!("{name}: {step}"))
}

fn for_slack(config: &Config, url: &BaseUrl) -> Value {
    let mut manifest = json!({
        "display_information": { "name": "ratchetd", "description": "Turns requests into checked agent work." },
        "features": { "bot_user": { "display_name": "ratchetd" } },
        "oauth_config": { "scopes": { "bot": slack::scopes(config) } },
    });
    if config.agents.values().any(|agent| agent.on.hears_slack()) {
        manifest["settings"]["event_subscriptions"] = json!({
            "request_url": url.join(["hooks", "slack"]),
            "bot_events": ["app_mention", "message.channels", "message.groups"],
        });
    }
    manifest
}

fn for_github(config: &Config, url: &BaseUrl) -> Value {
    let any = |holds: fn(&Agent) -> bool| config.agents.values().any(holds);
    let (pushes, listens) = (any(Agent::changes_files), any(|agent| !agent.on.github.is_empty()));
    let reads_logs = any(|agent| agent.tools.contains(&ToolName::CiLogs));
    let (searches, reads_checks) = (
        any(|agent| agent.tools.contains(&ToolName::GithubSearch)),
        any(|agent| agent.tools.contains(&ToolName::GithubChecks)),
    );
    let waits_for_checks = any(|agent| {
        agent
            .rubric
            .iter()
            .flat_map(|rubric| &rubric.criteria)
            .any(|criterion| matches!(criterion.check, Check::GithubChecks { .. }))
    });
    let permissions = [
        (true, "metadata", "read"),
        (true, "contents", if pushes { "write" } else { "read" }),
        (pushes || listens || searches, "pull_requests", if pushes || listens { "write" } else { "read" }),
        (listens || searches, "issues", if listens { "write" } else { "read" }),
        (reads_logs || waits_for_checks || reads_checks, "checks", "read"),
        (reads_logs || waits_for_checks || reads_checks, "statuses", "read"),
        (reads_logs || waits_for_checks, "actions", "read"),
    ];
    let permissions =
        permissions.into_iter().filter(|(is_needed, ..)| *is_needed).map(|(_, name, level)| (name, level));
    let events = ["issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"];
    json!({
        "name": "ratchetd",
        "url": url,
        "public": false,
        "hook_attributes": { "url": url.join(["hooks", "github"]), "active": listens },
        "default_permissions": permissions.collect::<Value>(),
        "default_events": if listens { &events[..] } else { &[] },
    })
}
