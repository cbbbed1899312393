//! Destinations that take a message, and cannot be asked later whether it arrived.
//!
//! A message that is sent again has the same key, by which its receiver can tell a repeat.

use async_trait::async_trait;
use ratchetd_core::event::Envelope;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;

#[async_trait]
pub trait Mailer: Send + Sync {
    /// Returns the mail's `Message-ID`.
    async fn send(
        &self,
        envelope: &Envelope,
        key: &MessageKey,
        text: &str,
    ) -> Result<String, Fault>;
}

#[async_trait]
pub trait WebhookSender: Send + Sync {
    async fn send(&self, key: &MessageKey, json: &str) -> Result<(), Fault>;
}
