//! Sends a webhook, signed as Standard Webhooks specifies. Its ID stays the same when it is sent again.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use chrono::Utc;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use sha2::Sha256;
use url::Url;

use crate::config::Secret;
use crate::fault::Fault;
use crate::id::MessageKey;
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Client {
    http: reqwest::Client,
    url: Url,
    signer: Hmac<Sha256>,
}

impl Client {
    pub fn new(url: &Secret, secret: &Secret) -> anyhow::Result<Self> {
        let url: Url = url.read()?.expose_secret().parse().ok().context("alerts.webhook_url is not a URL")?;
        let key = STANDARD_NO_PAD
            .decode(secret.read()?.expose_secret().trim_start_matches("whsec_").trim_end_matches('='));
        let key = key
            .ok()
            .filter(|key| !key.is_empty())
            .context("alerts.webhook_secret must be Base64; make one with `openssl rand -base64 32`")?;
        Ok(Self { http: net::client(&url)?, url, signer: Hmac::new_from_slice(&key)? })
    }

    pub async fn send(&self, id: &MessageKey, json: &str) -> Result<(), Fault> {
        let now = Utc::now().timestamp();
        let signature = STANDARD
            .encode(self.signer.clone().chain_update(format!("{id}.{now}.{json}")).finalize().into_bytes());
        let request = self
            .http
            .post(self.url.clone())
            .timeout(TIMEOUT)
            .header("content-type", "application/json")
            .body(json.to_owned());
        let request = request
            .header("webhook-id", id.to_string())
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{signature}"));
        let response = net::send("the alert webhook", request).await?;
        let cause = format!("the alert webhook answered {}", response.status);
        match response.status.is_success() {
            true => Ok(()),
            false if response.is_worth_retrying() => Err(Fault::passing(cause)),
            false => Err(Fault::permanent(cause, "Check webhook_url and webhook_secret under [alerts].")),
        }
    }
}
