//! Reads a webhook's log for the deliveries that failed. GitHub does not send one again by itself.

use std::collections::HashSet;

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;
use url::Url;

use super::client::Client;
use super::events;
use super::paging::{Caller, List};
use super::response::timestamp;
use crate::integrations::forge::Event;
use crate::net::json::text;

const MAX_PAGES: u32 = 1000;

/// The log of the App's webhook, or of one repository's.
pub struct DeliveryLog<'a> {
    client: &'a Client,
    url: Url,
}

pub struct FailedDelivery {
    id: u64,
    event_name: String,
    pub at: Timestamp,
}

impl Client {
    /// Returns `None` if the token may not read the repository's webhooks, or unless exactly one of them points to a
    /// daemon.
    pub async fn delivery_log(&self, repo: &Repository) -> Result<Option<DeliveryLog<'_>>, Fault> {
        if self.credentials.is_app() {
            let url = self.api.join(["app", "hook", "deliveries"]);
            return Ok(Some(DeliveryLog { client: self, url }));
        }
        let hooks = match self.list_all(repo, &["hooks"]).await {
            Err(Fault::Permanent { .. }) => return Ok(None),
            result => result?,
        };
        let ours: Vec<_> = hooks.iter().filter(|hook| is_daemon_hook(hook)).collect();
        let [hook] = ours[..] else {
            return Ok(None);
        };
        let url = self.url(repo, &["hooks", &hook["id"].to_string(), "deliveries"]);
        Ok(Some(DeliveryLog { client: self, url }))
    }
}

impl DeliveryLog<'_> {
    /// Lists the deliveries since `from` of which no attempt succeeded, oldest first.
    ///
    /// A success before `restored_at` went into a store that is gone, and does not count.
    pub async fn failed_since(
        &self,
        from: Timestamp,
        restored_at: Option<Timestamp>,
    ) -> Result<Vec<FailedDelivery>, Fault> {
        // GitHub's own filter for failures omits the attempts that got no answer, so all are read.
        let list = List::new(Caller::Ourselves, self.url.clone())
            .since("delivered_at", from)
            .max_pages(MAX_PAGES);
        let attempts = self.client.list(list).await?;

        // The attempts at one delivery share a GUID.
        let mut handled = HashSet::new();
        for attempt in &attempts {
            let is_success = matches!(attempt["status_code"].as_u64(), Some(200..300));
            if is_success && timestamp(&attempt["delivered_at"]) > restored_at {
                handled.insert(&attempt["guid"]);
            }
        }
        let mut failed = Vec::new();
        for attempt in attempts.iter().rev() {
            if handled.insert(&attempt["guid"]) {
                failed.extend(parse_if_of_interest(attempt));
            }
        }
        Ok(failed)
    }

    /// Fetches the event that `delivery` would have brought.
    pub async fn event(&self, delivery: &FailedDelivery) -> Result<Event, Fault> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{}", self.url.path(), delivery.id));
        let details = self.client.get_as_ourselves(url).await?.into_json()?;
        let payload = &details["request"]["payload"];
        Ok(events::parse_logged(&delivery.event_name, payload))
    }
}

fn is_daemon_hook(hook: &Value) -> bool {
    let Ok(url) = Url::parse(text(&hook["config"]["url"])) else {
        return false;
    };
    hook["active"] != false && url.path().ends_with("/hooks/github")
}

fn parse_if_of_interest(attempt: &Value) -> Option<FailedDelivery> {
    let event_name = text(&attempt["event"]);
    if !events::is_of_interest(event_name, text(&attempt["action"])) {
        return None;
    }
    Some(FailedDelivery {
        id: attempt["id"].as_u64()?,
        event_name: event_name.to_owned(),
        at: timestamp(&attempt["delivered_at"])?,
    })
}
