//! GitHub: webhooks coming in, and the REST API going out.
//!
//! An event comes in through three steps. [`intake`] serves the webhook, [`events`] verifies and parses its body, and
//! the rules in [`super::forge`] match it against each agent's triggers. An event whose webhook was missed is found by
//! [`delivery_log`] or [`listing`].
//!
//! Calls go out through [`client`]. Each trait of the `Forge` port is implemented in a file of its own.

mod checks;
mod client;
mod comments;
mod credentials;
mod delivery_log;
mod discussion;
mod doctor;
mod edits;
mod events;
mod failed_checks;
#[cfg(test)]
mod fuzz;
mod grants;
mod identities;
mod intake;
mod listing;
mod manifest;
mod own_reviews;
mod paging;
mod pulls;
mod pushes;
mod repositories;
mod reruns;
mod response;
mod review_parts;
mod review_wait;
mod tokens;
mod tools;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use client::Client;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use ratchetd_core::trial::Rating;

use super::forge::{ForgeKind, connection, ratings};
use super::{Doctor, Integration, Manifest, PostedAnswer, Purpose};
use crate::config::{Config, Settings, Triggers};
use crate::ports::{Forge, Services};
use crate::runtime::intake::{IntakeContext, Listener};

const GITHUB: ForgeKind = ForgeKind {
    service: Service::GITHUB,
    triggers: |triggers| &triggers.github,
};

pub struct Github;

#[async_trait]
impl Integration for Github {
    fn connect(
        &self,
        settings: &Settings,
        purpose: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        let Some(settings) = &settings.github else {
            return Ok(());
        };
        connection::connect(GITHUB.service, purpose, services, || Client::new(settings))
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        let Some(settings) = &context.config.settings.github else {
            return Ok(None);
        };
        if settings.webhook_secret.is_none() && settings.poll.is_none() {
            return Ok(None);
        }
        intake::listener(context, settings).map(Some)
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        GITHUB.describe_triggers(triggers)
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        GITHUB.places(triggers)
    }

    async fn examine(&self, config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        doctor::examine(config, doctor).await
    }

    fn manifest(&self, config: &Config, url: &BaseUrl) -> Option<Manifest> {
        config.settings.github.as_ref()?;
        Some(Manifest {
            file_name: "github-app-manifest.json",
            content: manifest::manifest(config, url),
            instructions: "Make a token, or a GitHub App, with the permissions and the events that it lists.",
        })
    }

    async fn ratings(&self, answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
        let rating = ratings::majority_thumb(GITHUB, answer).await?;
        Ok(rating.into_iter().collect())
    }
}

impl Forge for Client {
    fn service(&self) -> Service {
        GITHUB.service
    }
}
