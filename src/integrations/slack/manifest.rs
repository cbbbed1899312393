//! Writes the manifest of the Slack app that a configuration needs.

use std::collections::BTreeSet;

use ratchetd_core::harness::BaseUrl;
use serde_json::{Value, json};

use super::scopes::{alerts_a_person, hears_direct_messages, required_scopes};
use crate::config::{Agent, Config};

pub fn manifest(config: &Config, daemon_url: &BaseUrl) -> Value {
    let listens = config.agents.values().any(Agent::hears_slack);
    let mut scopes = required_scopes(config);
    if listens {
        // Thumbs are optional, so `doctor` does not ask for this scope.
        scopes.insert("reactions:read");
    }
    let mut manifest = json!({
        "display_information": { "name": "ratchetd", "description": "Turns requests into checked agent work." },
        "features": { "bot_user": { "display_name": "ratchetd" } },
        "oauth_config": { "scopes": { "bot": scopes } },
    });

    let slack = config.settings.slack.as_ref();
    let is_socket_mode = slack.is_some_and(|slack| slack.app_token.is_some());
    let with_webhook_url = |key: &str, mut section: Value| {
        if !is_socket_mode {
            section[key] = json!(daemon_url.join(["hooks", "slack"]));
        }
        section
    };
    manifest["settings"]["socket_mode_enabled"] = json!(is_socket_mode);
    manifest["settings"]["interactivity"] =
        with_webhook_url("request_url", json!({ "is_enabled": true }));

    let takes_direct_messages = config.agents.values().any(hears_direct_messages);
    if listens {
        let subscriptions = json!({ "bot_events": bot_events(takes_direct_messages) });
        manifest["settings"]["event_subscriptions"] =
            with_webhook_url("request_url", subscriptions);
    }
    // Slack refuses to post a direct message unless this tab is on.
    let has_messages_tab = takes_direct_messages || alerts_a_person(config);
    if listens || has_messages_tab {
        manifest["features"]["app_home"] = json!({
            "messages_tab_enabled": has_messages_tab,
            "messages_tab_read_only_enabled": false,
        });
    }

    let commands = slash_commands(config);
    if !commands.is_empty() {
        manifest["features"]["slash_commands"] = commands
            .into_iter()
            .map(|command| json!({ "command": command, "description": "Ask an agent" }))
            .map(|command| with_webhook_url("url", command))
            .collect();
    }
    manifest
}

fn bot_events(takes_direct_messages: bool) -> Vec<&'static str> {
    let mut events = vec![
        "app_mention",
        "message.channels",
        "message.groups",
        "reaction_added",
        "reaction_removed",
    ];
    if takes_direct_messages {
        events.push("message.im");
    }
    events
}

fn slash_commands(config: &Config) -> BTreeSet<&str> {
    let triggers = config.agents.values().flat_map(|agent| &agent.on.slack);
    triggers
        .filter_map(|trigger| trigger.command.as_deref())
        .collect()
}
