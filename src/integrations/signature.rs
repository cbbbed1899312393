//! Signs and verifies a webhook's raw bytes with HMAC-SHA256. Signatures are compared in constant time.

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use ratchetd_core::event::Timestamp;
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::runtime::intake::Unverified;

/// A signed timestamp may be this far from our clock. The limit stops an old request from being replayed.
const MAX_CLOCK_SKEW_SECONDS: u64 = 300;

/// A body whose signature matched. Only this module builds one, and the parsers accept nothing else.
pub struct Verified(Bytes);

impl Verified {
    /// Checks `signature`, in hexadecimal, against `prefix` followed by `body`.
    pub(super) fn from_hex_signature(
        secret: &SecretString,
        prefix: &str,
        body: Bytes,
        signature: &str,
    ) -> Result<Self, Unverified> {
        let signature = hex::decode(signature).map_err(|_| Unverified::Mismatch)?;
        let key = secret.expose_secret().as_bytes();
        Self::from_any_signature([key], prefix, body, &[signature])
    }

    /// Checks that one of `signatures` was made with one of `keys`, over `prefix` followed by `body`.
    pub(super) fn from_any_signature<'k>(
        keys: impl IntoIterator<Item = &'k [u8]>,
        prefix: &str,
        body: Bytes,
        signatures: &[Vec<u8>],
    ) -> Result<Self, Unverified> {
        for key in keys {
            let expected = sign(key, prefix, &body);
            if signatures.iter().any(|given| given.ct_eq(&expected).into()) {
                return Ok(Self(body));
            }
        }
        Err(Unverified::Mismatch)
    }

    /// Refuses the body unless `timestamp` is close to `now`. The timestamp is in seconds, and must have been signed.
    pub(super) fn require_fresh(self, timestamp: &str, now: Timestamp) -> Result<Self, Unverified> {
        let signed_at: i64 = timestamp.parse().map_err(|_| Unverified::Stale)?;
        if now.timestamp().abs_diff(signed_at) > MAX_CLOCK_SKEW_SECONDS {
            return Err(Unverified::Stale);
        }
        Ok(self)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Returns the HMAC of `prefix` followed by `body`.
pub(super) fn sign(key: &[u8], prefix: &str, body: &[u8]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.update(prefix.as_bytes());
    mac.update(body);
    mac.finalize().into_bytes().to_vec()
}

/// Returns a header that the signature needs.
pub(super) fn header<'h>(headers: &'h HeaderMap, name: &str) -> Result<&'h str, Unverified> {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .ok_or_else(|| Unverified::Missing(name.to_owned()))
}
