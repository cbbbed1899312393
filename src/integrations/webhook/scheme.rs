//! Verifies the webhooks that come in, and signs those that go out.

use anyhow::ensure;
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

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How one webhook is signed.
pub struct Scheme {
    /// The current key comes first. While keys are being rotated, the previous one follows.
    keys: Vec<SecretSlice<u8>>,
    format: Format,
}

enum Format {
    /// Standard Webhooks, which signs an ID and a timestamp along with the body.
    Standard,
    /// The HMAC of the body alone, in this header.
    BodyOnly { header: String },
}

/// A request whose signature matched.
pub struct Event {
    /// The ID that the sender signed. If the format has none, this is a hash of the body.
    pub id: String,
    body: Verified,
}

impl Scheme {
    pub fn new(settings: &config::Webhook) -> anyhow::Result<Self> {
        let format = match &settings.header {
            Some(header) => Format::BodyOnly {
                header: header.trim().to_owned(),
            },
            None => Format::Standard,
        };
        let mut keys = vec![read_key(&settings.secret, &format)?];
        if let Some(previous) = &settings.previous_secret {
            keys.push(read_key(previous, &format)?);
        }
        Ok(Self { keys, format })
    }

    pub fn verify(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        now: Timestamp,
    ) -> Result<Event, Unverified> {
        match &self.format {
            Format::Standard => self.verify_standard(headers, body, now),
            Format::BodyOnly { header: name } => self.verify_body(header(headers, name)?, body),
        }
    }

    /// Returns the headers to send with `body`. They hold a signature by each key.
    pub fn signed_headers(&self, id: &MessageKey, body: &str) -> [(&str, String); 3] {
        let timestamp = Utc::now().timestamp().to_string();
        let signature_by = |key| match &self.format {
            Format::Standard => {
                let mac = sign(key, &format!("{id}.{timestamp}."), body.as_bytes());
                format!("v1,{}", STANDARD.encode(mac))
            }
            Format::BodyOnly { .. } => {
                format!("sha256={}", hex::encode(sign(key, "", body.as_bytes())))
            }
        };
        let signatures = join(self.keys().map(signature_by), " ");
        let signature_header = match &self.format {
            Format::Standard => "webhook-signature",
            Format::BodyOnly { header } => header,
        };
        [
            ("webhook-id", id.to_string()),
            ("webhook-timestamp", timestamp),
            (signature_header, signatures),
        ]
    }

    fn verify_standard(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        now: Timestamp,
    ) -> Result<Event, Unverified> {
        // Svix sends the same scheme under its own name.
        let is_svix = !headers.contains_key("webhook-id") && headers.contains_key("svix-id");
        let vendor = if is_svix { "svix" } else { "webhook" };
        let id = header(headers, &format!("{vendor}-id"))?;
        let timestamp = header(headers, &format!("{vendor}-timestamp"))?;
        let signatures: Vec<_> = header(headers, &format!("{vendor}-signature"))?
            .split(' ')
            .filter_map(|signature| from_base64(signature.strip_prefix("v1,")?))
            .collect();
        let prefix = format!("{id}.{timestamp}.");
        let body = Verified::from_any_signature(self.keys(), &prefix, body, &signatures)?;
        Ok(Event {
            id: id.to_owned(),
            body: body.require_fresh(timestamp, now)?,
        })
    }

    fn verify_body(&self, header_value: &str, body: Bytes) -> Result<Event, Unverified> {
        // Some senders list several signatures.
        let signatures: Vec<_> = header_value
            .split([',', ' '])
            .filter_map(decode_signature)
            .collect();
        let body = Verified::from_any_signature(self.keys(), "", body, &signatures)?;
        Ok(Event {
            id: hash(&body),
            body,
        })
    }

    fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(ExposeSecret::expose_secret)
    }
}

impl Event {
    pub fn body_hash(&self) -> String {
        hash(&self.body)
    }

    pub fn json(&self) -> Result<Value, String> {
        let body = self.body.bytes();
        let body = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body);
        serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))
    }
}

fn read_key(secret: &Secret, format: &Format) -> anyhow::Result<SecretSlice<u8>> {
    let secret = secret.read()?;
    let secret = secret.expose_secret();
    let key = match format {
        Format::Standard => from_base64(secret.trim_start_matches("whsec_")).unwrap_or_default(),
        Format::BodyOnly { .. } => secret.as_bytes().to_vec(),
    };
    ensure!(
        !key.is_empty(),
        "its secret must be Base64; make one with `openssl rand -base64 32`"
    );
    Ok(key.into())
}

/// Senders write a signature bare, or as `sha256=…` or `v1=…`, and in hexadecimal or in Base64.
fn decode_signature(text: &str) -> Option<Vec<u8>> {
    let encoded = text.trim_end_matches('=').rsplit('=').next()?;
    hex::decode(encoded).ok().or_else(|| from_base64(encoded))
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn hash(body: &Verified) -> String {
    digest(&[&String::from_utf8_lossy(body.bytes())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_scheme_is_taken_under_svixs_headers_too() {
        let scheme = Scheme {
            keys: vec![b"key".to_vec().into()],
            format: Format::Standard,
        };
        let now = Utc::now();
        let signature =
            STANDARD.encode(sign(b"key", &format!("msg_1.{}.", now.timestamp()), b"{}"));
        let parts = [
            ("id", "msg_1".to_owned()),
            ("timestamp", now.timestamp().to_string()),
            ("signature", format!("v1,{signature}")),
        ];
        for vendor in ["webhook", "svix"] {
            let mut headers = HeaderMap::new();
            for (name, value) in &parts {
                let name: reqwest::header::HeaderName = format!("{vendor}-{name}").parse().unwrap();
                headers.insert(name, value.parse().unwrap());
            }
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
