//! Works out which OAuth scopes a configuration needs, for `doctor` and for the app's manifest.

use std::collections::BTreeSet;

use ratchetd_core::harness::Channel;

use crate::config::{Agent, Config};

/// Returns the bot scopes that the agents and the alerts need, and no others.
pub fn required_scopes(config: &Config) -> BTreeSet<&'static str> {
    // History is read to see whether a post arrived, as well as to listen.
    let mut scopes = BTreeSet::from([
        "chat:write",
        "channels:read",
        "groups:read",
        "channels:history",
        "groups:history",
    ]);
    let direct_message_scopes = ["im:history", "im:read", "im:write"];
    if alerts_a_person(config) {
        scopes.extend(direct_message_scopes);
    }
    for agent in config.agents.values() {
        if agent.hears_slack() {
            scopes.extend([
                "app_mentions:read",
                "files:read",
                "reactions:write",
                "users:read",
            ]);
        }
        if hears_direct_messages(agent) {
            scopes.extend(direct_message_scopes);
        }
        if !agent.sources.slack_channels.is_empty() {
            scopes.insert("users:read");
        }
        for trigger in &agent.on.slack {
            if trigger.command.is_some() {
                scopes.insert("commands");
            }
            if !trigger.groups.is_empty() {
                scopes.insert("usergroups:read");
            }
        }
    }
    scopes
}

/// Whether a direct message can be a request for the agent, or a decision on one of its questions.
pub fn hears_direct_messages(agent: &Agent) -> bool {
    agent.on.has_direct_messages() || agent.approvals.to.iter().any(Channel::is_person)
}

pub fn alerts_a_person(config: &Config) -> bool {
    config.settings.alerts.chat.iter().any(Channel::is_person)
}
