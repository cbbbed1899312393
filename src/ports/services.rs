//! The services that this process is connected to. Each integration adds its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::Extensions;
use ratchetd_core::event::{ChatMessage, Service};
use ratchetd_core::fault::Fault;

use super::{Chat, Forge, Mailer, WebhookSender};

#[derive(Default)]
pub struct Services {
    pub chat: Option<Arc<dyn Chat>>,
    pub forges: Vec<Arc<dyn Forge>>,
    /// The keys are those of `[mailboxes]`.
    pub mailers: BTreeMap<String, Arc<dyn Mailer>>,
    /// The keys are those of `[webhooks]`.
    pub webhooks: BTreeMap<String, Arc<dyn WebhookSender>>,
    pub alert_webhook: Option<Arc<dyn WebhookSender>>,
    /// An integration keeps its own client here, by type, for its tools and its intake.
    pub clients: Extensions,
}

impl Services {
    pub fn chat(&self) -> Result<&dyn Chat, Fault> {
        let chat = self.chat.as_deref();
        chat.ok_or_else(|| not_configured(ChatMessage::SERVICE.id))
    }

    pub fn forge(&self, service: Service) -> Result<&dyn Forge, Fault> {
        match self.forges.iter().find(|forge| forge.service() == service) {
            Some(forge) => Ok(forge.as_ref()),
            None => Err(not_configured(service.id)),
        }
    }

    pub fn mailer(&self, name: &str) -> Result<&dyn Mailer, Fault> {
        let mailer = self.mailers.get(name).map(Arc::as_ref);
        mailer.ok_or_else(|| not_configured(&format!("mailboxes.{name}")))
    }

    pub fn webhook(&self, name: &str) -> Result<&dyn WebhookSender, Fault> {
        let webhook = self.webhooks.get(name).map(Arc::as_ref);
        webhook.ok_or_else(|| not_configured(&format!("webhooks.{name}")))
    }

    pub fn alert_webhook(&self) -> Result<&dyn WebhookSender, Fault> {
        let webhook = self.alert_webhook.as_deref();
        webhook.ok_or_else(|| not_configured("alerts"))
    }
}

pub fn not_configured(table: &str) -> Fault {
    Fault::permanent(
        format!("[{table}] is not configured"),
        "Add that table to the main configuration.",
    )
}
