//! Checks that Slack accepts the tokens, and that the app has the scopes and the channels that it needs.

use std::collections::BTreeSet;

use anyhow::ensure;
use chrono::TimeDelta;
use ratchetd_core::harness::Channel;
use ratchetd_core::text::join;

use super::client::Client;
use super::scopes::required_scopes;
use crate::config::{self, Agent, Config};
use crate::integrations::doctor::{Doctor, clock_drift, with_cure};
use crate::net;

const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// Returns how far Slack's clock is from ours.
pub async fn examine(config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
    let settings = config.settings.slack.as_ref()?;
    let (client, auth_test) = match sign_in(settings).await {
        Ok(signed_in) => signed_in,
        Err(error) => {
            doctor.report("slack token", Err(error));
            return None;
        }
    };
    let drift = clock_drift(auth_test.date());
    doctor.report("slack token", Ok("Slack accepts it".to_owned()));
    if let Some(socket_client) = Client::for_socket_mode(settings).transpose() {
        doctor.report("slack socket", check_socket(socket_client).await);
    }
    doctor.report("slack scopes", check_scopes(config, &auth_test));
    for channel in configured_channels(config) {
        let finding = check_membership(&client, channel).await;
        doctor.report(&format!("slack {channel}"), finding);
    }
    drift
}

/// Also returns the whole response to `auth.test`, whose headers give the token's scopes and Slack's time.
async fn sign_in(settings: &config::Slack) -> anyhow::Result<(Client, net::Response)> {
    let client = Client::new(settings)?;
    client.identity().await.map_err(with_cure)?;
    let url = client.api_url.join(["auth.test"]);
    let response = client
        .download(url, MAX_RESPONSE_BYTES)
        .await
        .map_err(with_cure)?;
    Ok((client, response))
}

async fn check_socket(client: anyhow::Result<Client>) -> anyhow::Result<String> {
    client?.socket_url().await.map_err(with_cure)?;
    Ok("Slack offers one".to_owned())
}

fn check_scopes(config: &Config, auth_test: &net::Response) -> anyhow::Result<String> {
    let Some(granted) = auth_test.header("x-oauth-scopes") else {
        return Ok("not compared, since Slack did not list them".to_owned());
    };
    let granted: BTreeSet<_> = granted.split(',').map(str::trim).collect();
    let missing = join(required_scopes(config).difference(&granted), ", ");
    ensure!(
        missing.is_empty(),
        "the app lacks {missing}; add them under OAuth & Permissions, and install it again"
    );
    Ok("it has all that the agents need".to_owned())
}

fn configured_channels(config: &Config) -> BTreeSet<&str> {
    let of_agents = config.agents.values().flat_map(Agent::slack_channels);
    let of_alerts = config.settings.alerts.chat.iter().map(Channel::as_str);
    of_agents.chain(of_alerts).collect()
}

async fn check_membership(client: &Client, channel: &str) -> anyhow::Result<String> {
    let has_joined = client.has_joined(channel).await.map_err(with_cure)?;
    ensure!(has_joined, "the app is not in it; /invite the app there");
    Ok("the app is a member".to_owned())
}
