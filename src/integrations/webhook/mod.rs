//! Signed JSON from any system coming in, and results and alerts going out.
//!
//! [`intake`] serves each webhook, [`scheme`] verifies the body, and [`requests`] builds the request. [`client`] sends.

mod client;
#[cfg(test)]
mod fuzz;
mod intake;
mod requests;
mod scheme;

use std::sync::Arc;

use anyhow::Context;
use client::Client;
use intake::WebhookRoutes;
use scheme::Scheme;

use super::{Integration, Purpose};
use crate::config::{Settings, Triggers, Webhook};
use crate::ports::{Services, WebhookSender};
use crate::runtime::intake::{IntakeContext, Listener};

pub struct Webhooks;

impl Integration for Webhooks {
    fn connect(
        &self,
        settings: &Settings,
        purpose: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        // Only a daemon's outbox sends to them.
        if !matches!(purpose, Purpose::Daemon) {
            return Ok(());
        }
        for (name, webhook) in &settings.webhooks {
            if let Some(sender) = sender(format!("webhooks.{name}"), webhook)? {
                services.webhooks.insert(name.clone(), sender);
            }
        }
        if let Some(webhook) = settings.alerts.webhook() {
            services.alert_webhook = sender("alerts".to_owned(), &webhook)?;
        }
        Ok(())
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        Ok(Some(Arc::new(WebhookRoutes(context.clone()))))
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        triggers
            .webhook
            .iter()
            .map(|trigger| format!("/hooks/{}", trigger.name))
            .collect()
    }
}

/// Returns `None` for a webhook that only receives. Its secret is still read, so that a bad one is found at once.
fn sender(table: String, webhook: &Webhook) -> anyhow::Result<Option<Arc<dyn WebhookSender>>> {
    let scheme = Scheme::new(webhook).with_context(|| format!("the webhook of [{table}]"))?;
    match &webhook.url {
        Some(url) => Ok(Some(Arc::new(Client::new(table, url, scheme)?))),
        None => Ok(None),
    }
}
