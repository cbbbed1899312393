//! The services that requests come from and replies go to.

pub mod github;
mod markdown;
mod signature;
pub mod slack;
mod webhook;

use std::sync::Arc;

pub use markdown::{closed as closed_markdown, without_mentions};
pub use signature::{Unverified, Verified};

use crate::config::Settings;
use crate::event::Timestamp;
use crate::fault::Fault;
use crate::id::MessageKey;
use crate::message::Destination;

#[derive(Default)]
pub struct Services {
    slack: Option<Arc<slack::Client>>,
    github: Option<Arc<github::Client>>,
    alert_webhook: Option<webhook::Client>,
}

impl Services {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let alert_webhook = settings.alerts.webhook_url.as_ref().zip(settings.alerts.webhook_secret.as_ref());
        Ok(Self {
            alert_webhook: alert_webhook
                .map(|(url, secret)| webhook::Client::new(url, secret))
                .transpose()?,
            slack: settings.slack.as_ref().map(slack::Client::new).transpose()?.map(Arc::new),
            github: settings.github.as_ref().map(github::Client::new).transpose()?.map(Arc::new),
        })
    }

    pub fn with_github_only(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            slack: None,
            alert_webhook: None,
            github: settings.github.as_ref().map(github::Client::new).transpose()?.map(Arc::new),
        })
    }

    /// Posts one part of a message.
    pub async fn post(&self, to: &Destination, key: &MessageKey, part: &str) -> Result<(), Fault> {
        match (to, &self.alert_webhook) {
            (Destination::Slack { channel, thread_ts }, _) => {
                self.slack()?.post(channel, thread_ts.as_deref(), key, part).await
            }
            (Destination::Github(conversation), _) => self.github()?.comment(conversation, key, part).await,
            (Destination::AlertWebhook, Some(webhook)) => webhook.send(key, part).await,
            (Destination::AlertWebhook, None) => {
                Err(Fault::permanent("no alert webhook is configured", "Set alerts.webhook_url."))
            }
        }
    }

    /// The IDs of our own posts since `since` that carry `key`, oldest first.
    pub async fn find(
        &self,
        to: &Destination,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        match to {
            Destination::Slack { channel, thread_ts } => {
                self.slack()?.find_posts(channel, thread_ts.as_deref(), key, since).await
            }
            Destination::Github(conversation) => self.github()?.find_comments(conversation, key, since).await,
            // Its receiver tells a repeat by the ID.
            Destination::AlertWebhook => Ok(Vec::new()),
        }
    }

    pub async fn delete(&self, to: &Destination, id: &str) -> Result<(), Fault> {
        match to {
            Destination::Slack { channel, .. } => self.slack()?.delete(channel, id).await,
            Destination::Github(conversation) => self.github()?.delete_comment(conversation, id).await,
            Destination::AlertWebhook => Ok(()),
        }
    }

    pub fn slack(&self) -> Result<&Arc<slack::Client>, Fault> {
        self.slack.as_ref().ok_or_else(|| Fault::permanent("Slack is not configured", "Add a [slack] table."))
    }

    pub fn github(&self) -> Result<&Arc<github::Client>, Fault> {
        self.github
            .as_ref()
            .ok_or_else(|| Fault::permanent("GitHub is not configured", "Add a [github] table."))
    }
}

/// Whether someone may ask an agent for work.
#[derive(Debug, PartialEq)]
pub enum Access {
    Granted,
    Refused(String),
}
