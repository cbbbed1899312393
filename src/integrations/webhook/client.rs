//! Sends a result or an alert to a URL.

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use secrecy::ExposeSecret;
use url::Url;

use super::scheme::Scheme;
use crate::config::Secret;
use crate::net;
use crate::ports::WebhookSender;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Client {
    /// The table that configures it.
    table: String,
    http: reqwest::Client,
    url: Url,
    scheme: Scheme,
}

impl Client {
    pub fn new(table: String, url: &Secret, scheme: Scheme) -> anyhow::Result<Self> {
        let url = url
            .read()?
            .expose_secret()
            .parse()
            .ok()
            .filter(|url: &Url| url.scheme().starts_with("http"));
        let url = url.with_context(|| {
            format!("the webhook of [{table}] needs a URL that starts with https://")
        })?;
        Ok(Self {
            table,
            http: net::client(&url)?,
            url,
            scheme,
        })
    }
}

#[async_trait]
impl WebhookSender for Client {
    async fn send(&self, id: &MessageKey, json: &str) -> Result<(), Fault> {
        let request = self
            .http
            .post(self.url.clone())
            .timeout(TIMEOUT)
            .header("content-type", "application/json");
        let request = self
            .scheme
            .headers(id, json)
            .into_iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value)
            });
        let name = format!("the webhook of [{}]", self.table);
        let response = net::send(&name, request.body(json.to_owned())).await?;
        let cause = format!("{name} answered {}", response.status);
        match response.status {
            status if status.is_success() => Ok(()),
            _ if response.is_worth_retrying() => Err(response.try_again(cause)),
            _ => Err(Fault::permanent(cause, "Check its URL and its secret.")),
        }
    }
}
