//! Slack: the Events API coming in, and the Web API going out.

mod caches;
mod client;
mod directory;
mod doctor;
mod events;
mod files;
mod history;
mod history_tool;
mod intake;
mod manifest;
mod markup;
mod permissions;
mod post;
mod ratings;
mod socket;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use caches::Identity;
use chrono::TimeDelta;
use client::Client;
use events::{Command, Message, Press};
pub use events::{Delivery, verify};
use intake::SlackIntake;
pub use markup::{mentions, plain_text};
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{BaseUrl, Channel};
use ratchetd_core::trial::Opinion;
use socket::{Frame, Socket};

use super::{Doctor, Integration, Manifest, PostedAnswer, Purpose};
use crate::config::{Config, Settings, SlackTrigger, Triggers};
use crate::ports::{Chat, Services, not_configured};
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
            Purpose::Run(agents)
                if agents
                    .iter()
                    .all(|agent| agent.sources.slack_channels.is_empty()) => {}
            Purpose::Daemon | Purpose::Run(_) => {
                let client = Arc::new(Client::new(settings)?);
                services.chat = Some(client.clone());
                services.clients.insert(client);
            }
            // Only ratings need the token, and they report that it is missing.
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
        let describe = |trigger: &SlackTrigger| {
            let channel = trigger.channel.as_ref().map(Channel::as_str);
            match &trigger.command {
                Some(command) => format!("{command} in {}", channel.unwrap_or("Slack")),
                None => channel.unwrap_or("direct messages").to_owned(),
            }
        };
        triggers.slack.iter().map(describe).collect()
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
        config.settings.slack.is_some().then(|| Manifest {
            file_name: "slack-manifest.json",
            content: manifest::manifest(config, url),
            instructions: "Create a Slack app from it at https://api.slack.com/apps, install it, and /invite it to its channels.",
        })
    }

    async fn ratings(&self, answer: &PostedAnswer<'_>) -> Result<Vec<Opinion>, Fault> {
        ratings::of(answer).await
    }
}

impl Chat for Client {
    fn service(&self) -> Service {
        Service::SLACK
    }
}

fn client(services: &Services) -> Result<&Arc<Client>, Fault> {
    services
        .clients
        .get()
        .ok_or_else(|| not_configured("slack"))
}
