//! Webhooks of any system: verifying those that come in, and signing those that go out.

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use bytes::Bytes;
use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{MessageKey, digest};
use ratchetd_core::text::join;
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretSlice};
use serde_json::Value;

use crate::config::{self, Secret};
use crate::integrations::signature::{Verified, header, sign};
use crate::runtime::intake::Unverified;

/// Standard Webhooks, or the HMAC of the body alone in a named header.
pub struct Scheme {
    keys: Vec<SecretSlice<u8>>,
    header: Option<String>,
}

pub struct Event {
    /// The signed ID, or else a hash of the body.
    pub id: String,
    body: Verified,
}

impl Scheme {
    pub fn new(settings: &config::Webhook) -> anyhow::Result<Self> {
        let header = settings
            .header
            .as_ref()
            .map(|header| header.trim().to_owned());
        let key = |secret: &Secret| {
            let secret = secret.read()?;
            let key = match header {
                Some(_) => Some(secret.expose_secret().as_bytes().to_vec()),
                None => from_base64(secret.expose_secret().trim_start_matches("whsec_")),
            };
            let key = key.filter(|key| !key.is_empty()).map(SecretSlice::from);
            key.context("its secret must be Base64; make one with `openssl rand -base64 32`")
        };
        let keys = [&settings.secret]
            .into_iter()
            .chain(&settings.previous_secret)
            .map(key)
            .collect::<Result<_, _>>()?;
        Ok(Self { keys, header })
    }

    fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(ExposeSecret::expose_secret)
    }

    pub fn verify(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        now: Timestamp,
    ) -> Result<Event, Unverified> {
        if let Some(name) = &self.header {
            // Senders write it bare, or as `sha256=…` or `v1=…`, in either encoding, and some list several.
            let written = header(headers, name)?.split([',', ' ']);
            let written = written.filter_map(|one| one.trim_end_matches('=').rsplit('=').next());
            let signatures: Vec<_> = written
                .filter_map(|one| hex::decode(one).ok().or_else(|| from_base64(one)))
                .collect();
            let body = Verified::by_any(self.keys(), "", body, &signatures)?;
            return Ok(Event {
                id: digest(&[&String::from_utf8_lossy(body.bytes())]),
                body,
            });
        }
        // Svix sends the same scheme under its own name.
        let is_svix = !headers.contains_key("webhook-id") && headers.contains_key("svix-id");
        let part = |name| {
            header(
                headers,
                &format!("{}-{name}", if is_svix { "svix" } else { "webhook" }),
            )
        };
        let (id, timestamp, written) = (
            part("id")?,
            part("timestamp")?,
            part("signature")?.split(' '),
        );
        let signatures: Vec<_> = written
            .filter_map(|one| from_base64(one.strip_prefix("v1,")?))
            .collect();
        let body = Verified::by_any(
            self.keys(),
            &format!("{id}.{timestamp}."),
            body,
            &signatures,
        )?;
        Ok(Event {
            id: id.to_owned(),
            body: body.require_fresh(timestamp, now)?,
        })
    }

    pub(super) fn headers(&self, id: &MessageKey, body: &str) -> [(&str, String); 3] {
        let now = Utc::now().timestamp();
        let signature = |key| match self.header {
            Some(_) => format!("sha256={}", hex::encode(sign(key, "", body.as_bytes()))),
            None => format!(
                "v1,{}",
                STANDARD.encode(sign(key, &format!("{id}.{now}."), body.as_bytes()))
            ),
        };
        [
            ("webhook-id", id.to_string()),
            ("webhook-timestamp", now.to_string()),
            (
                self.header.as_deref().unwrap_or("webhook-signature"),
                join(self.keys().map(signature), " "),
            ),
        ]
    }
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

impl Event {
    pub fn body_hash(&self) -> String {
        digest(&[&String::from_utf8_lossy(self.body.bytes())])
    }

    pub fn json(&self) -> Result<Value, String> {
        let body = self.body.bytes();
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
            .map_err(|error| format!("the body is not JSON: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_scheme_is_taken_under_svixs_headers_too() {
        let (scheme, now) = (
            Scheme {
                keys: vec![b"key".to_vec().into()],
                header: None,
            },
            Utc::now(),
        );
        let signature =
            STANDARD.encode(sign(b"key", &format!("msg_1.{}.", now.timestamp()), b"{}"));
        let parts = [
            ("id", "msg_1".to_owned()),
            ("timestamp", now.timestamp().to_string()),
            ("signature", format!("v1,{signature}")),
        ];
        for prefix in ["webhook", "svix"] {
            let named = parts.iter().map(|(name, value)| {
                (
                    format!("{prefix}-{name}").parse().unwrap(),
                    value.parse().unwrap(),
                )
            });
            let headers: HeaderMap = named.collect();
            let id = |body: &'static str| {
                scheme
                    .verify(&headers, body.into(), now)
                    .map(|event| event.id)
            };
            assert_eq!(
                [id("{}"), id("[]")],
                [Ok("msg_1".to_owned()), Err(Unverified::Mismatch)]
            );
        }
    }
}
