//! Messages waiting to leave, and a receipt for each that only one sender at a time can advance.

use std::time::Duration;

use async_nats::{HeaderMap, Request, RequestErrorKind};
use serde_json::Value;

use super::{Error, Store, Stored};
use crate::event::Timestamp;
use crate::fault::Fault;
use crate::id::MessageKey;
use crate::message::{Outgoing, Receipt};

/// Only a stream answers. A plain subscriber is known by the server not saying that there is none.
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(2);

impl Store {
    /// To another program. A stream on `subject` refuses a repeat by its `id`.
    pub async fn publish_result(
        &self,
        subject: &str,
        id: &MessageKey,
        json: &str,
    ) -> Result<(), Fault> {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", id.to_string());
        let request = Request::new()
            .timeout(Some(WAIT_FOR_ANSWER))
            .headers(headers)
            .payload(json.to_owned().into());
        let refusal = match self
            .0
            .client
            .send_request(subject.to_owned(), request)
            .await
        {
            Ok(answer) => serde_json::from_slice::<Value>(&answer.payload)
                .unwrap_or_default()
                .get("error")
                .map(Value::to_string),
            Err(error) if error.kind() == RequestErrorKind::TimedOut => {
                self.ping().await.err().map(|error| error.to_string())
            }
            Err(error) => Some(error.to_string()),
        };
        refusal.map_or(Ok(()), |why| {
            Err(Fault::passing(format!(
                "nothing took the result on {subject}: {why}"
            )))
        })
    }

    pub async fn enqueue(&self, message: &Outgoing) -> Result<(), Error> {
        self.0
            .outbox
            .write_once(
                &format!("out.{}.{}", message.thread.key(), message.key),
                message,
            )
            .await
            .map(drop)
    }

    /// When the oldest message that is not yet done with was stored.
    pub async fn oldest_undelivered(&self) -> Result<Option<Timestamp>, Error> {
        let oldest = self
            .0
            .outbox
            .sealed_next("out.>", self.outbox_queue().backlog().await?.floor)
            .await?;
        Ok(oldest.map(|message| message.stored_at()))
    }

    pub async fn receipt(&self, key: &MessageKey) -> Result<Option<Stored<Receipt>>, Error> {
        self.0.outbox.last(&format!("sent.{key}")).await
    }

    /// Whether the message was sent or given up.
    pub async fn is_settled(&self, key: &MessageKey) -> Result<bool, Error> {
        Ok(self
            .receipt(key)
            .await?
            .is_some_and(|receipt| receipt.value.state.is_final()))
    }

    /// `after` is the sequence of the receipt that this one replaces, or 0.
    pub async fn write_receipt(
        &self,
        key: &MessageKey,
        after: u64,
        receipt: &Receipt,
    ) -> Result<u64, Error> {
        self.0
            .outbox
            .append(&format!("sent.{key}"), after, receipt)
            .await
    }
}
