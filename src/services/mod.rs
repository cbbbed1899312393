//! The services that requests come from and replies go to.

pub mod calendar;
#[cfg(test)]
mod fuzz;
pub mod github;
pub mod mail;
mod signature;
pub mod slack;
pub mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use calendar::Calendar;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Repo;
pub use signature::{Unverified, Verified};

use crate::config::{Agent, Settings};

const ALERTS: &str = "alerts";

pub struct Services {
    slack: Option<Arc<slack::Client>>,
    github: Option<Arc<github::Client>>,
    calendars: BTreeMap<String, Calendar>,
    mailboxes: BTreeMap<String, mail::Account>,
    /// By the table that configures each.
    webhooks: BTreeMap<String, webhook::Client>,
}

fn has_repo_on_github(agent: &Agent) -> bool {
    let mut repos = agent.workplace.repos();
    !agent.workplace.choices.is_empty() || repos.any(|(_, repo)| matches!(repo, Repo::Forge(_)))
}

impl Services {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let (mut services, for_alerts) =
            (Self::with(settings, true, true)?, settings.alerts.webhook());
        let named = settings
            .webhooks
            .iter()
            .map(|(name, webhook)| (format!("webhooks.{name}"), webhook));
        for (table, webhook) in named.chain(
            for_alerts
                .iter()
                .map(|webhook| (ALERTS.to_owned(), webhook)),
        ) {
            // One that only receives is built too, so that a secret which cannot be used is found at once.
            let scheme = webhook::Scheme::new(webhook)
                .with_context(|| format!("the webhook of [{table}]"))?;
            if let Some(url) = &webhook.url {
                services
                    .webhooks
                    .insert(table.clone(), webhook::Client::new(table, url, scheme)?);
            }
        }
        Ok(services)
    }

    /// Only what `agents` work with, so that no other secret need be set.
    pub fn for_agents(settings: &Settings, agents: &[&Agent]) -> anyhow::Result<Self> {
        let uses_github =
            |agent: &&Agent| has_repo_on_github(agent) || !agent.sources.github_repos.is_empty();
        Self::with(
            settings,
            agents
                .iter()
                .any(|agent| !agent.sources.slack_channels.is_empty()),
            agents.iter().any(uses_github),
        )
    }

    /// A trial reads no outside source. GitHub is there if its secrets are, and must be for a repository.
    pub fn for_trials(settings: &Settings, agents: &[&Agent]) -> anyhow::Result<Self> {
        let is_needed = agents
            .iter()
            .any(|agent| has_repo_on_github(agent) || agent.improve.repo.is_some());
        Self::with(settings, false, true).or_else(|_| Self::with(settings, false, is_needed))
    }

    fn with(settings: &Settings, needs_slack: bool, needs_github: bool) -> anyhow::Result<Self> {
        let (calendars, mailboxes) = (settings.calendars.iter(), settings.mailboxes.iter());
        Ok(Self {
            slack: settings
                .slack
                .as_ref()
                .filter(|_| needs_slack)
                .map(slack::Client::new)
                .transpose()?
                .map(Arc::new),
            github: settings
                .github
                .as_ref()
                .filter(|_| needs_github)
                .map(github::Client::new)
                .transpose()?
                .map(Arc::new),
            calendars: calendars
                .map(|(name, it)| (name.clone(), Calendar::new(it, &settings.data_dir)))
                .collect(),
            mailboxes: mailboxes
                .map(|(name, it)| (name.clone(), mail::Account::new(name, it)))
                .collect(),
            webhooks: BTreeMap::new(),
        })
    }

    pub fn slack(&self) -> Result<&Arc<slack::Client>, Fault> {
        self.slack.as_ref().ok_or_else(|| not_configured("slack"))
    }

    pub fn github(&self) -> Result<&Arc<github::Client>, Fault> {
        self.github.as_ref().ok_or_else(|| not_configured("github"))
    }

    pub fn calendar(&self, name: &str) -> Result<&Calendar, Fault> {
        self.calendars
            .get(name)
            .ok_or_else(|| not_configured(&format!("calendars.{name}")))
    }

    pub fn mailbox(&self, name: &str) -> Result<&mail::Account, Fault> {
        self.mailboxes
            .get(name)
            .ok_or_else(|| not_configured(&format!("mailboxes.{name}")))
    }

    /// With no name, the one for alerts.
    pub fn webhook(&self, name: Option<&str>) -> Result<&webhook::Client, Fault> {
        let table = name.map_or(ALERTS.to_owned(), |name| format!("webhooks.{name}"));
        self.webhooks
            .get(&table)
            .ok_or_else(|| not_configured(&table))
    }
}

fn not_configured(table: &str) -> Fault {
    Fault::permanent(
        format!("[{table}] is not configured"),
        "Add that table to the main configuration.",
    )
}

/// Whether someone may ask an agent for work.
#[derive(Debug, PartialEq)]
pub enum Access {
    Granted,
    Refused(String),
}
