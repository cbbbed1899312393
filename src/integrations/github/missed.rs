//! Finds the events whose webhooks never arrived. GitHub does not send one again by itself.

use std::collections::HashSet;

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;
use url::Url;

use super::client::instant;
use super::credentials::Auth;
use super::paging::List;
use super::{Client, Event};

const MOST_PAGES: u32 = 1000;

/// A webhook's record of its deliveries: the App's, or one repository's.
pub struct DeliveryLog(Url);

pub struct Failed {
    id: u64,
    event: String,
    pub at: Timestamp,
}

impl Client {
    /// `None` if the token may not read it, or if no webhook of the repository itself points to a daemon.
    pub async fn delivery_log(&self, repo: &Repository) -> Result<Option<DeliveryLog>, Fault> {
        if let Auth::App(_) = self.auth {
            return Ok(Some(DeliveryLog(self.api.join([
                "app",
                "hook",
                "deliveries",
            ]))));
        }
        let hooks = match self.list(List::of(repo, self.url(repo, &["hooks"]))).await {
            Err(Fault::Permanent { .. }) => return Ok(None),
            hooks => hooks?,
        };
        let is_ours = |hook: &&Value| {
            let url = hook["config"]["url"]
                .as_str()
                .and_then(|url| Url::parse(url).ok());
            hook["active"] != false && url.is_some_and(|url| url.path().ends_with("/hooks/github"))
        };
        Ok(match hooks.iter().filter(is_ours).collect::<Vec<_>>()[..] {
            [hook] => Some(DeliveryLog(
                self.url(repo, &["hooks", &hook["id"].to_string(), "deliveries"]),
            )),
            _ => None,
        })
    }

    /// Those since `from` of which no try succeeded, oldest first. GitHub's own filter omits the unanswered.
    /// A success before `restored_at` went into a store that is gone, and does not count.
    pub async fn failed_deliveries(
        &self,
        log: &DeliveryLog,
        from: Timestamp,
        restored_at: Option<Timestamp>,
    ) -> Result<Vec<Failed>, Fault> {
        let since = Some(("delivered_at", from));
        let list = List {
            token: None,
            repo: None,
            url: log.0.clone(),
            field: None,
            since,
            most_pages: MOST_PAGES,
        };
        let tries = self.list(list).await?;
        let has_arrived = |tried: &&Value| {
            matches!(tried["status_code"].as_u64(), Some(200..300))
                && instant(&tried["delivered_at"]) > restored_at
        };
        let mut settled: HashSet<&Value> = tries
            .iter()
            .filter(has_arrived)
            .map(|tried| &tried["guid"])
            .collect();
        let failed = tries
            .iter()
            .rev()
            .filter(|tried| settled.insert(&tried["guid"]))
            .filter_map(|tried| {
                let event = tried["event"].as_str().filter(|event| {
                    Event::is_of_interest(event, tried["action"].as_str().unwrap_or_default())
                })?;
                Some(Failed {
                    id: tried["id"].as_u64()?,
                    event: event.to_owned(),
                    at: instant(&tried["delivered_at"])?,
                })
            });
        Ok(failed.collect())
    }

    pub async fn failed_event(&self, log: &DeliveryLog, failed: &Failed) -> Result<Event, Fault> {
        let mut url = log.0.clone();
        url.set_path(&format!("{}/{}", log.0.path(), failed.id));
        let delivery = self.get_as_ourselves(url).await?.into_json()?;
        Ok(event(&failed.event, &delivery["request"]["payload"]).delivered())
    }
}

/// One that cannot be read would have been refused as a webhook too, and must not hold up those after it.
pub(super) fn event(name: &str, payload: &Value) -> Event {
    Event::read(name, payload.to_string().as_bytes()).unwrap_or_else(|problem| {
        tracing::warn!(problem, "passing over a missed event");
        Event::Other
    })
}
