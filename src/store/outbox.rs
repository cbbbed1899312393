//! Messages waiting to leave, and a receipt for each that only one sender at a time can advance.

use super::{Error, Store, Stored};
use crate::event::Timestamp;
use crate::id::MessageKey;
use crate::message::{Outgoing, Receipt};

impl Store {
    pub async fn enqueue(&self, message: &Outgoing) -> Result<(), Error> {
        self.0
            .outbox
            .write_once(&format!("out.{}.{}", message.thread.key(), message.key), message)
            .await
            .map(drop)
    }

    /// When the oldest message that is not yet done with was stored.
    pub async fn oldest_undelivered(&self) -> Result<Option<Timestamp>, Error> {
        let oldest = self.0.outbox.sealed_next("out.>", self.outbox_queue().backlog().await?.floor).await?;
        Ok(oldest.map(|message| message.stored_at()))
    }

    pub async fn receipt(&self, key: &MessageKey) -> Result<Option<Stored<Receipt>>, Error> {
        self.0.outbox.last(&format!("sent.{key}")).await
    }

    /// Whether the message was sent or given up.
    pub async fn is_settled(&self, key: &MessageKey) -> Result<bool, Error> {
        Ok(self.receipt(key).await?.is_some_and(|receipt| receipt.value.state.is_final()))
    }

    /// `after` is the sequence of the receipt that this one replaces, or 0.
    pub async fn write_receipt(&self, key: &MessageKey, after: u64, receipt: &Receipt) -> Result<u64, Error> {
        self.0.outbox.append(&format!("sent.{key}"), after, receipt).await
    }
}
