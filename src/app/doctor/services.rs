//! Whether Slack and GitHub let the agents do their work, and agree with this machine's clock.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{anyhow, ensure};
use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{RepoPattern, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Channel, Repo};
use ratchetd_core::text::join;

use super::Doctor;
use crate::config::Agent;
use crate::services::{github, slack};

/// An App's sign-in to GitHub fails beyond a minute, and Slack's signatures beyond five.
const MOST_DRIFT: TimeDelta = TimeDelta::seconds(50);

fn with_cure(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Permanent { .. } => fault.into(),
        Fault::Transient { .. } | Fault::Throttled { .. } => {
            anyhow!("{fault}. Check api_url and the network, and try again.")
        }
    }
}

fn drift(theirs: Option<Timestamp>) -> Option<TimeDelta> {
    Some((Utc::now() - theirs?).abs())
}

impl Doctor<'_> {
    pub(super) async fn services(&mut self) {
        let finding = match self.slack().await.max(self.github().await) {
            None => Ok("not compared, since neither Slack nor GitHub gave its time".to_owned()),
            Some(drift) if drift <= MOST_DRIFT => {
                Ok(format!("within {} s of theirs", drift.num_seconds() + 1))
            }
            Some(drift) => Err(anyhow!(
                "it is {} s off, so signatures fail; run `timedatectl set-ntp true`",
                drift.num_seconds()
            )),
        };
        self.report("clock", finding);
    }

    /// Returns how far its clock is from ours.
    async fn slack(&mut self) -> Option<TimeDelta> {
        let config = self.config;
        let settings = config.settings.slack.as_ref()?;
        let sign_in = async {
            let client = slack::Client::new(settings)?;
            anyhow::Ok((client.test_token().await.map_err(with_cure)?, client))
        };
        let (answer, client) = sign_in
            .await
            .map_err(|error| self.report("slack token", Err(error)))
            .ok()?;
        let drift = drift(answer.date());
        self.report("slack token", Ok("Slack accepts it".to_owned()));

        if let Some(opener) = slack::Client::for_sockets(settings).transpose() {
            let finding = async { opener?.socket_url().await.map_err(with_cure) }.await;
            self.report(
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
        let finding = match join(slack::scopes(config).difference(&granted), ", ") {
            _ if answer.header("x-oauth-scopes").is_none() => {
                Ok("not compared, since Slack did not list them".to_owned())
            }
            missing if missing.is_empty() => Ok("it has all that the agents need".to_owned()),
            missing => Err(anyhow!(
                "the app lacks {missing}; add them under OAuth & Permissions, and install it again"
            )),
        };
        self.report("slack scopes", finding);
        let channels = config
            .agents
            .values()
            .flat_map(Agent::slack_channels)
            .chain(config.settings.alerts.slack.iter().map(Channel::as_str));
        for channel in channels.collect::<BTreeSet<_>>() {
            let finding =
                client
                    .is_member(channel)
                    .await
                    .map_err(with_cure)
                    .and_then(|is_member| {
                        ensure!(is_member, "the app is not in it; /invite the app there");
                        Ok("the app is a member".to_owned())
                    });
            self.report(&format!("slack {channel}"), finding);
        }
        drift
    }

    async fn github(&mut self) -> Option<TimeDelta> {
        let client = github::Client::new(self.config.settings.github.as_ref()?);
        let client = client
            .map_err(|error| self.report("github", Err(error)))
            .ok()?;
        let (mut repos, mut worst) = (BTreeMap::<_, bool>::new(), None);
        for agent in self.config.agents.values() {
            let read = agent
                .workplace
                .read_repos
                .iter()
                .filter_map(Repo::on_forge)
                .chain(&agent.sources.github_repos)
                .map(|repo| (RepoPattern::from(repo), false));
            for (pattern, pushes) in agent
                .github_repos()
                .map(|repo| (repo, agent.changes_files()))
                .chain(read)
            {
                match client.repositories(&pattern).await.map_err(with_cure) {
                    Ok(names) if names.is_empty() => {
                        let why = anyhow!("the token can read no such repository");
                        self.report(&format!("github {pattern}"), Err(why));
                    }
                    Ok(names) => {
                        for name in names {
                            *repos.entry(name).or_default() |= pushes;
                        }
                    }
                    Err(error) => self.report(&format!("github {pattern}"), Err(error)),
                }
            }
        }
        for (name, pushes) in repos {
            let inspected = client.inspect(&Repository::named(&name)).await;
            let finding = inspected.map_err(with_cure).and_then(|(may_push, time)| {
                worst = worst.max(drift(time));
                ensure!(
                    !pushes || may_push != Some(false),
                    "it can only be read; give the token's account write access"
                );
                Ok(if may_push == Some(true) {
                    "it can be read and pushed to"
                } else {
                    "it can be read"
                }
                .to_owned())
            });
            self.report(&format!("github {name}"), finding);
        }
        worst
    }
}
