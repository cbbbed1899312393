//! The manifest of the Slack app that a configuration needs.

use std::collections::BTreeSet;

use ratchetd_core::harness::BaseUrl;
use serde_json::{Value, json};

use super::permissions::scopes;
use crate::config::{Agent, Config};

pub(super) fn manifest(config: &Config, url: &BaseUrl) -> Value {
    // Thumbs are optional, so `doctor` does not ask for this one.
    let mut scopes = scopes(config);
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
