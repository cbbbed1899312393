//! `[webhooks.<name>]`: how events at `/hooks/<name>` are signed, or where results are sent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::{Validator, validate_name};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub secret: Secret,
    /// The old secret, during a rotation. It is accepted, and signed with, as well as `secret`.
    pub previous_secret: Option<Secret>,
    /// The header that holds the body's HMAC-SHA256. Without it, the scheme is Standard Webhooks.
    pub header: Option<String>,
    /// Where to send results. A webhook that has this receives no events.
    pub url: Option<Secret>,
}

impl Webhook {
    /// Returns the HMAC key for `secret`, which is this webhook's current or previous one.
    pub fn key(&self, secret: &Secret) -> anyhow::Result<SecretSlice<u8>> {
        let secret = secret.read()?;
        let text = secret.expose_secret();
        if self.header.is_some() {
            return Ok(text.as_bytes().to_vec().into());
        }
        // Standard Webhooks writes its keys in Base64, with an optional prefix.
        let encoded = text.trim_start_matches("whsec_").trim_end_matches('=');
        match STANDARD_NO_PAD.decode(encoded) {
            Ok(key) if !key.is_empty() => Ok(key.into()),
            _ => anyhow::bail!("it must be Base64; make one with `openssl rand -base64 32`"),
        }
    }

    pub(super) fn resolve_secrets(&mut self, name: &str, resolver: &mut SecretResolver<'_>) {
        let key = |field: &str| format!("webhooks.{name}.{field}");
        resolver.add(key("secret"), SecretUse::Always, [&mut self.secret]);
        resolver.add(
            key("previous_secret"),
            SecretUse::Always,
            &mut self.previous_secret,
        );
        resolver.add(key("url"), SecretUse::Always, &mut self.url);
    }

    pub(super) fn validate(&self, is_name_taken: bool, validator: &mut Validator<'_>) {
        if is_name_taken {
            validator.reject(
                "secret",
                "this webhook's name is taken by a route of ratchetd's own; rename it",
            );
        }
        if let Some(header) = &self.header
            && validate_name(header.trim()).is_err()
        {
            validator.reject("header", "a header's name is letters, digits and `-`");
        }
    }
}
