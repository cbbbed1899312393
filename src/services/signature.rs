//! HMAC-SHA256 over a webhook's raw bytes, compared in constant time.

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

/// A body whose signature matched. Only this module builds one, and the parsers accept nothing else.
pub struct Verified(Bytes);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unverified {
    #[error("the header {0} is missing")]
    Missing(&'static str),
    #[error("the signature does not match; check that both sides have the same secret")]
    Mismatch,
    #[error(
        "the signature is right, but its timestamp is more than 5 minutes off; check this machine's clock"
    )]
    Stale,
}

impl Verified {
    /// Checks `signature`, in hexadecimal, against `prefix` followed by `body`.
    pub(super) fn new(
        secret: &SecretString,
        prefix: &str,
        body: Bytes,
        signature: &str,
    ) -> Result<Self, Unverified> {
        let signature = hex::decode(signature).map_err(|_| Unverified::Mismatch)?;
        let mac = Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())
            .map_err(|_| Unverified::Mismatch)?;
        mac.chain_update(prefix)
            .chain_update(&body)
            .verify_slice(&signature)
            .map_err(|_| Unverified::Mismatch)?;
        Ok(Self(body))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }
}
