//! HMAC-SHA256 over a webhook's raw bytes, compared in constant time.

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use ratchetd_core::event::Timestamp;
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::runtime::intake::Unverified;

const WINDOW_SECONDS: u64 = 300;

pub(super) fn sign(key: &[u8], prefix: &str, body: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(prefix)
        .chain_update(body)
        .finalize()
        .into_bytes()
        .to_vec()
}

pub(super) fn header<'h>(headers: &'h HeaderMap, name: &str) -> Result<&'h str, Unverified> {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .ok_or_else(|| Unverified::Missing(name.to_owned()))
}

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
        Self::by_any(
            [secret.expose_secret().as_bytes()],
            prefix,
            body,
            &Vec::from_iter(hex::decode(signature)),
        )
    }

    /// One of `signatures` must be by one of `keys`.
    pub(super) fn by_any<'k>(
        keys: impl IntoIterator<Item = &'k [u8]>,
        prefix: &str,
        body: Bytes,
        signatures: &[Vec<u8>],
    ) -> Result<Self, Unverified> {
        let mut right = keys.into_iter().map(|key| sign(key, prefix, &body));
        let is_signed =
            right.any(|right| signatures.iter().any(|given| given.ct_eq(&right).into()));
        if is_signed {
            Ok(Self(body))
        } else {
            Err(Unverified::Mismatch)
        }
    }

    /// `timestamp` is the signed one, in seconds.
    pub(super) fn require_fresh(self, timestamp: &str, now: Timestamp) -> Result<Self, Unverified> {
        let is_fresh = timestamp
            .parse()
            .is_ok_and(|signed_at| now.timestamp().abs_diff(signed_at) <= WINDOW_SECONDS);
        if is_fresh {
            Ok(self)
        } else {
            Err(Unverified::Stale)
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }
}
