//! Slack: the Events API coming in, and the Web API going out.
//!
//! A message comes in through three files. [`intake`] serves the webhook, [`events`] verifies and parses its body, and
//! `intake::triggers` matches the message against each agent's triggers and submits the request.
//!
//! A reply goes out through three. [`layout`] builds the message, [`posts`] sends it, and [`client`] makes the call.

mod asides;
mod caches;
mod client;
mod content;
mod directory;
mod discussion;
mod doctor;
mod events;
mod files;
#[cfg(test)]
mod fuzz;
mod history;
mod history_tool;
mod intake;
mod layout;
mod links;
mod manifest;
mod markup;
mod posts;
mod ratings;
mod scopes;
mod socket;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use client::Client;
use intake::SlackIntake;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{BaseUrl, Channel};
use ratchetd_core::trial::Rating;

use super::{Doctor, Integration, Manifest, PostedAnswer, Purpose};
use crate::config::{Agent, Config, Settings, SlackTrigger, Triggers};
use crate::ports::{Chat, Services};
use crate::runtime::intake::{IntakeContext, Listener};

pub struct Slack;

#[async_trait]
impl Integration for Slack {
    fn connect(
        &self,
        settings: &Settings,
        purpose: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        let Some(settings) = &settings.slack else {
            return Ok(());
        };
        match purpose {
            Purpose::Run(agents) if !agents.iter().copied().any(reads_channels) => {}
            Purpose::Daemon | Purpose::Run(_) => {
                let client = Arc::new(Client::new(settings)?);
                services.chat = Some(client.clone());
                services.clients.insert(client);
            }
            // Only ratings need the token, and they report that it is missing. The client is kept out of `clients`,
            // because a trial's tools must read no service.
            Purpose::Trials(_) => {
                if let Ok(client) = Client::new(settings) {
                    services.chat = Some(Arc::new(client));
                }
            }
        }
        Ok(())
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        if context.config.settings.slack.is_none() {
            return Ok(None);
        }
        Ok(Some(Arc::new(SlackIntake::new(context)?)))
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        triggers.slack.iter().map(describe_trigger).collect()
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        intake::places(triggers)
    }

    /// No event can be taken until Slack has said who the app is.
    async fn check_before_reload(&self, settings: &Settings) -> anyhow::Result<()> {
        if let Some(settings) = &settings.slack {
            Client::new(settings)?.identity().await?;
        }
        Ok(())
    }

    async fn examine(&self, config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        doctor::examine(config, doctor).await
    }

    fn manifest(&self, config: &Config, url: &BaseUrl) -> Option<Manifest> {
        config.settings.slack.as_ref()?;
        Some(Manifest {
            file_name: "slack-manifest.json",
            content: manifest::manifest(config, url),
            instructions: "Create a Slack app from it at https://api.slack.com/apps, install it, and /invite it to its channels.",
        })
    }

    async fn ratings(&self, answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
        ratings::authorized_thumbs(answer).await
    }
}

impl Chat for Client {
    fn service(&self) -> Service {
        Service::SLACK
    }
}

fn reads_channels(agent: &Agent) -> bool {
    !agent.sources.slack_channels.is_empty()
}

fn describe_trigger(trigger: &SlackTrigger) -> String {
    let channel = trigger.channel.as_ref().map(Channel::as_str);
    match &trigger.command {
        Some(command) => format!("{command} in {}", channel.unwrap_or("Slack")),
        None => channel.unwrap_or("direct messages").to_owned(),
    }
}
