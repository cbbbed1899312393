//! Gitea and Forgejo: webhooks coming in, and the REST API going out.
//!
//! [`intake`] serves the webhook, [`events`] verifies and parses its body, and the rules in [`super::forge`] match it
//! against each agent's triggers. An event whose webhook was missed is found by [`listing`].
//!
//! Calls go out through [`client`]. Each trait of the `Forge` port is implemented in a file of its own. None needs an
//! account with more than write access.

mod accounts;
mod checks;
mod client;
mod comments;
mod discussion;
mod doctor;
mod events;
mod intake;
mod listing;
mod logs;
mod own_reviews;
mod paging;
mod permissions;
mod pulls;
mod repositories;
mod response;
mod review_parts;
mod review_wait;
mod reviews;
mod tools;
mod webhooks;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use client::Client;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::trial::Rating;

use super::forge::{ForgeKind, connection, ratings};
use super::{Doctor, Integration, PostedAnswer, Purpose};
use crate::config::{Config, Settings, Triggers};
use crate::ports::{Forge, Services};
use crate::runtime::intake::{IntakeContext, Listener};

const GITEA: ForgeKind = ForgeKind {
    service: Service::GITEA,
    triggers: |triggers| &triggers.gitea,
};

pub struct Gitea;

#[async_trait]
impl Integration for Gitea {
    fn connect(
        &self,
        settings: &Settings,
        purpose: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        let Some(settings) = &settings.gitea else {
            return Ok(());
        };
        connection::connect(GITEA.service, purpose, services, || Client::new(settings))
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        match &context.config.settings.gitea {
            Some(settings) if settings.gets_events() => Ok(Some(intake::listener(context)?)),
            _ => Ok(None),
        }
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        GITEA.describe_triggers(triggers)
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        GITEA.places(triggers)
    }

    async fn examine(&self, config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        doctor::examine(config, doctor).await
    }

    async fn ratings(&self, answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
        let rating = ratings::majority_thumb(GITEA, answer).await?;
        Ok(rating.into_iter().collect())
    }
}

impl Forge for Client {
    fn service(&self) -> Service {
        GITEA.service
    }
}
