//! Checks that Slack accepts the tokens, and that the app has the scopes and the channels that it needs.

use std::collections::BTreeSet;

use anyhow::{anyhow, ensure};
use chrono::TimeDelta;
use ratchetd_core::harness::Channel;
use ratchetd_core::text::join;

use super::Client;
use super::permissions::scopes;
use crate::config::{Agent, Config};
use crate::integrations::doctor::{Doctor, clock_drift, with_cure};

pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
    let settings = config.settings.slack.as_ref()?;
    let sign_in = async {
        let client = Client::new(settings)?;
        anyhow::Ok((client.test_token().await.map_err(with_cure)?, client))
    };
    let (answer, client) = sign_in
        .await
        .map_err(|error| doctor.report("slack token", Err(error)))
        .ok()?;
    let drift = clock_drift(answer.date());
    doctor.report("slack token", Ok("Slack accepts it".to_owned()));

    if let Some(opener) = Client::for_sockets(settings).transpose() {
        let finding = async { opener?.socket_url().await.map_err(with_cure) }.await;
        doctor.report(
            "slack socket",
            finding.map(|_| "Slack offers one".to_owned()),
        );
    }
    let granted: BTreeSet<_> = answer
        .header("x-oauth-scopes")
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .collect();
    let finding = match join(scopes(config).difference(&granted), ", ") {
        _ if answer.header("x-oauth-scopes").is_none() => {
            Ok("not compared, since Slack did not list them".to_owned())
        }
        missing if missing.is_empty() => Ok("it has all that the agents need".to_owned()),
        missing => Err(anyhow!(
            "the app lacks {missing}; add them under OAuth & Permissions, and install it again"
        )),
    };
    doctor.report("slack scopes", finding);
    let channels = config
        .agents
        .values()
        .flat_map(Agent::slack_channels)
        .chain(config.settings.alerts.slack.iter().map(Channel::as_str));
    for channel in channels.collect::<BTreeSet<_>>() {
        let finding = client
            .is_member(channel)
            .await
            .map_err(with_cure)
            .and_then(|is_member| {
                ensure!(is_member, "the app is not in it; /invite the app there");
                Ok("the app is a member".to_owned())
            });
        doctor.report(&format!("slack {channel}"), finding);
    }
    drift
}
