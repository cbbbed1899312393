//! What an app needs of Slack, whether it has that, and who can read its conversations.

use std::collections::BTreeSet;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Channel;

use super::Client;
use crate::config::{Agent, Config};
use crate::net;
use crate::ports::Directory;

/// The bot scopes that these agents and alerts need, and no others.
pub fn scopes(config: &Config) -> BTreeSet<&'static str> {
    let triggers = || config.agents.values().flat_map(|agent| &agent.on.slack);
    // History is read to see whether a post arrived, as well as to listen.
    let mut scopes = BTreeSet::from([
        "chat:write",
        "channels:read",
        "groups:read",
        "channels:history",
        "groups:history",
    ]);
    let any = |holds: fn(&Agent) -> bool| config.agents.values().any(holds);
    if any(Agent::hears_slack) {
        scopes.extend([
            "app_mentions:read",
            "files:read",
            "reactions:write",
            "users:read",
        ]);
    }
    if any(|agent| agent.on.has_direct_messages())
        || config.settings.alerts.slack.iter().any(Channel::is_person)
    {
        scopes.extend(["im:history", "im:read", "im:write"]);
    }
    scopes.extend(any(|agent| !agent.sources.slack_channels.is_empty()).then_some("users:read"));
    scopes.extend(
        triggers()
            .any(|trigger| trigger.command.is_some())
            .then_some("commands"),
    );
    scopes.extend(
        triggers()
            .any(|trigger| !trigger.groups.is_empty())
            .then_some("usergroups:read"),
    );
    scopes
}

impl Client {
    /// The answer to `auth.test`, whose headers name the token's scopes and the time.
    pub async fn test_token(&self) -> Result<net::Response, Fault> {
        self.identity().await?;
        self.download(self.api.join(["auth.test"]), 1 << 20).await
    }

    pub async fn is_member(&self, channel: &str) -> Result<bool, Fault> {
        let about = self
            .read(
                "conversations.info",
                &[("channel", &self.channel_id(channel).await?)],
            )
            .await?;
        Ok(about["channel"]["is_member"] == true || about["channel"]["is_im"] == true)
    }
}
