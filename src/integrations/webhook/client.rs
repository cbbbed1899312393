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
    /// The name of the table that configures the webhook. Errors give this, because the URL is a secret.
    table: String,
    http: reqwest::Client,
    url: Url,
    scheme: Scheme,
}

impl Client {
    pub fn new(table: String, url: &Secret, scheme: Scheme) -> anyhow::Result<Self> {
        let url = parse_http_url(url.read()?.expose_secret()).with_context(|| {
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
        let mut request = self
            .http
            .post(self.url.clone())
            .timeout(TIMEOUT)
            .header("content-type", "application/json");
        for (name, value) in self.scheme.signed_headers(id, json) {
            request = request.header(name, value);
        }
        let webhook = format!("the webhook of [{}]", self.table);
        let response = net::send(&webhook, request.body(json.to_owned())).await?;
        if response.status.is_success() {
            return Ok(());
        }
        let cause = format!("{webhook} answered {}", response.status);
        if response.is_worth_retrying() {
            return Err(response.try_again(cause));
        }
        Err(Fault::permanent(cause, "Check its URL and its secret."))
    }
}

fn parse_http_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok();
    url.filter(|url| url.scheme().starts_with("http"))
}
