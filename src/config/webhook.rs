//! `[webhooks.<name>]`: how events at `/hooks/<name>` are signed, or where results are sent.

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;

use super::{Secret, check_name};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub secret: Secret,
    /// Also accepted, and also signed with, while `secret` replaces it.
    pub previous_secret: Option<Secret>,
    /// The header that has the body's HMAC-SHA256. Without it, the scheme is Standard Webhooks.
    pub header: Option<String>,
    /// With this, it sends results and receives nothing.
    pub url: Option<Secret>,
}

impl Webhook {
    /// What `secret`, which is one of its own, signs with.
    pub fn key(&self, secret: &Secret) -> anyhow::Result<SecretSlice<u8>> {
        let secret = secret.read()?;
        let key = match self.header {
            Some(_) => Some(secret.expose_secret().as_bytes().to_vec()),
            None => STANDARD_NO_PAD
                .decode(
                    secret
                        .expose_secret()
                        .trim_start_matches("whsec_")
                        .trim_end_matches('='),
                )
                .ok(),
        };
        let key = key.filter(|key| !key.is_empty()).map(SecretSlice::from);
        key.context("it must be Base64; make one with `openssl rand -base64 32`")
    }

    pub(super) fn validate(&self, name: &str, mut refuse: impl FnMut(&str, &str)) {
        if ["slack", "github"].contains(&name) {
            refuse(
                "secret",
                "this webhook's name is taken by a route of ratchetd's own; rename it",
            );
        }
        if self
            .header
            .as_ref()
            .is_some_and(|header| check_name(header.trim()).is_err())
        {
            refuse("header", "a header's name is letters, digits and `-`");
        }
    }
}
