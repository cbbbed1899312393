//! Messages waiting to leave, and a receipt for each that only one sender at a time can advance.

use super::{Error, Store, Stored};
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

    pub async fn receipt(&self, key: &MessageKey) -> Result<Option<Stored<Receipt>>, Error> {
        self.0.outbox.last(&format!("sent.{key}")).await
    }

    /// `after` is the sequence of the receipt that this one replaces, or 0.
    pub async fn write_receipt(&self, key: &MessageKey, after: u64, receipt: &Receipt) -> Result<u64, Error> {
        self.0.outbox.append(&format!("sent.{key}"), after, receipt).await
    }
}
