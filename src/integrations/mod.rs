//! The services that requests come from and replies go to, with one folder for each.
//!
//! A folder holds the service's client, events, intake, delivery, tools and `doctor` checks. It implements the traits
//! of `ports` for the layers below, and [`Integration`] for those above. [`ALL`] is the one list of them.
//!
//! [`forge`] is not a service. It holds the rules that all forges share, such as how an event matches a trigger.

mod calendar;
mod doctor;
mod forge;
#[cfg(test)]
mod fuzz;
mod gitea;
mod github;
mod mail;
mod signature;
mod slack;
mod webhook;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
pub use doctor::Doctor;
use ratchetd_core::event::{Destination, Origin};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use ratchetd_core::trial::Rating;
use serde_json::Value;

use crate::config::{Agent, Config, Settings, Triggers};
use crate::ports::Services;
use crate::runtime::intake::{IntakeContext, Listener};
use crate::store::Store;

pub const ALL: &[&dyn Integration] = &[
    &slack::Slack,
    &github::Github,
    &gitea::Gitea,
    &calendar::Calendars,
    &mail::Mail,
    &webhook::Webhooks,
];

/// One service. If the configuration does not mention it, each method does nothing.
#[async_trait]
pub trait Integration: Sync {
    /// Builds the clients and adds them to `services`. It reads secrets, but makes no call.
    fn connect(
        &self,
        settings: &Settings,
        purpose: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()>;

    /// Returns what takes the service's events and stores them as requests.
    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>>;

    /// Describes each of these triggers that is the service's, in a few words.
    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String>;

    /// Names the channels or repositories of `triggers` that can be searched for missed events.
    fn places(&self, _triggers: &Triggers) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Fails if a daemon that reloaded with `settings` would then have to refuse the service's events.
    async fn check_before_reload(&self, _settings: &Settings) -> anyhow::Result<()> {
        Ok(())
    }

    /// Tries the service for real, and changes nothing there. Returns how far its clock is from ours, if it says.
    async fn examine(&self, _config: &Config, _doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        None
    }

    /// Describes the app that the configuration needs, with no more rights than it needs. `url` is the daemon's.
    fn manifest(&self, _config: &Config, _url: &BaseUrl) -> Option<Manifest> {
        None
    }

    /// Returns the thumbs on an answer that count as ratings: those of people whom the agent's triggers admit.
    ///
    /// Anyone who sees an answer can react to it, and ratings steer improvement. People are checked now and not when
    /// they react, because intake calls no service, and because today's triggers should decide.
    async fn ratings(&self, _answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
        Ok(Vec::new())
    }
}

/// What a process needs services for. A command connects only to those that it uses, so that it needs no other secret.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Daemon,
    /// The process runs these agents for a request from the terminal.
    Run(&'a [&'a Agent]),
    /// The process runs trials of these agents, and reads their ratings. A trial's tools read no service.
    Trials(&'a [&'a Agent]),
}

/// A file that `init` writes, from which the operator creates the service's app.
pub struct Manifest {
    pub file_name: &'static str,
    pub content: Value,
    /// Tells the operator what to do with the file.
    pub instructions: &'static str,
}

/// An answer whose ratings are wanted.
pub struct PostedAnswer<'a> {
    pub agent: &'a Agent,
    pub origin: &'a Origin,
    pub to: &'a Destination,
    /// The ID that the service gave the post.
    pub id: &'a str,
    pub store: &'a Store,
    pub services: &'a Services,
}

pub fn connect(settings: &Settings, purpose: Purpose<'_>) -> anyhow::Result<Arc<Services>> {
    let mut services = Services::default();
    for integration in ALL {
        integration.connect(settings, purpose, &mut services)?;
    }
    Ok(Arc::new(services))
}

pub fn listeners(context: &IntakeContext) -> anyhow::Result<Vec<Arc<dyn Listener>>> {
    let mut listeners = Vec::new();
    for integration in ALL {
        listeners.extend(integration.listener(context)?);
    }
    Ok(listeners)
}

pub async fn ratings(answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
    let mut ratings = Vec::new();
    for integration in ALL {
        ratings.extend(integration.ratings(answer).await?);
    }
    Ok(ratings)
}
