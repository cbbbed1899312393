//! The OUTBOX stream: messages waiting to leave, and a receipt for each that only one sender at a time can advance.

use std::time::Duration;

use async_nats::{HeaderMap, Request, RequestErrorKind};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, ThreadKey};
use ratchetd_core::message::{DeliveryState, Outgoing, Overtaken, Receipt};
use serde_json::Value;

use crate::store::nats::JsonStream;
use crate::store::queue::{Queue, Source};
use crate::store::state::keys;
use crate::store::{Error, Scope, Store, Stored};

/// A stream acknowledges a published result within this time. A plain subscriber never does.
const RESULT_ACK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Outbox<'a> {
    pub(in crate::store) store: &'a Store,
}

/// Messages.
impl<'a> Outbox<'a> {
    /// Queueing the same key again does nothing.
    pub async fn enqueue(self, message: &Outgoing) -> Result<(), Error> {
        let subject = message_subject(&message.thread.key(), &message.key);
        self.stream().write_once(&subject, message).await?;
        Ok(())
    }

    pub fn queue(self) -> Queue {
        Queue::new(self.store, Source::Outbox, &Scope::All)
    }

    /// Has every message delivered to the senders again. They skip each one that has a final receipt.
    pub async fn redeliver_all(self) {
        self.queue().delete_consumer().await;
    }

    pub async fn message(
        self,
        thread: &ThreadKey,
        key: &MessageKey,
    ) -> Result<Option<Outgoing>, Error> {
        let stored = self.stream().last(&message_subject(thread, key)).await?;
        Ok(stored.map(|stored| stored.value))
    }

    pub async fn contains(self, thread: &ThreadKey, key: &MessageKey) -> Result<bool, Error> {
        self.stream().contains(&message_subject(thread, key)).await
    }

    /// Returns the messages of `thread`, or of all threads, each with the time at which it was queued.
    pub async fn messages(
        self,
        thread: Option<&ThreadKey>,
    ) -> Result<Vec<(Outgoing, Timestamp)>, Error> {
        let subjects = match thread {
            Some(thread) => format!("out.{thread}.*"),
            None => "out.>".to_owned(),
        };
        let mut messages = Vec::new();
        let mut reader = self.stream().reader(&subjects);
        while let Some(message) = reader.next().await? {
            messages.push((self.stream().decode(&message).await?, message.stored_at()));
        }
        Ok(messages)
    }

    /// Returns when the oldest message that the senders have not finished with was queued.
    pub async fn oldest_undelivered(self) -> Result<Option<Timestamp>, Error> {
        let backlog = self.queue().backlog().await?;
        let oldest = self.stream().next_raw("out.>", backlog.ack_floor).await?;
        Ok(oldest.map(|message| message.stored_at()))
    }

    /// Returns the messages whose sender was presumed dead, and may yet post a second copy.
    pub async fn overtaken(self) -> Result<Vec<Overtaken>, Error> {
        self.store.state().get_or_default(&keys::Overtaken {}).await
    }

    pub async fn update_overtaken(self, change: impl Fn(&mut Vec<Overtaken>)) -> Result<(), Error> {
        self.store.state().modify(&keys::Overtaken {}, change).await
    }

    /// Publishes a run's result for another program. A stream on `subject` refuses a repeat by its `id`.
    pub async fn publish_result(
        self,
        subject: &str,
        id: &MessageKey,
        json: &str,
    ) -> Result<(), Fault> {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", id.to_string());
        let request = Request::new()
            .timeout(Some(RESULT_ACK_TIMEOUT))
            .headers(headers)
            .payload(json.to_owned().into());
        let not_taken =
            |why: String| Fault::transient(format!("nothing took the result on {subject}: {why}"));
        match self
            .store
            .client()
            .send_request(subject.to_owned(), request)
            .await
        {
            Ok(answer) => {
                let answer: Value = serde_json::from_slice(&answer.payload).unwrap_or_default();
                match answer.get("error") {
                    Some(error) => Err(not_taken(error.to_string())),
                    None => Ok(()),
                }
            }
            // A working server says at once when nobody listens, so silence means that a plain subscriber has it.
            Err(error) if error.kind() == RequestErrorKind::TimedOut => {
                let ping = self.store.health().ping().await;
                ping.map_err(|error| not_taken(error.to_string()))
            }
            Err(error) => Err(not_taken(error.to_string())),
        }
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().outbox
    }
}

/// Receipts.
impl Outbox<'_> {
    pub async fn receipt(self, key: &MessageKey) -> Result<Option<Stored<Receipt>>, Error> {
        self.stream().last(&receipt_subject(key)).await
    }

    /// `after` is the sequence of the receipt that this one replaces, or 0.
    pub async fn write_receipt(
        self,
        key: &MessageKey,
        after: u64,
        receipt: &Receipt,
    ) -> Result<u64, Error> {
        self.stream()
            .append(&receipt_subject(key), after, receipt)
            .await
    }

    /// Returns whether the message was sent or given up.
    pub async fn is_settled(self, key: &MessageKey) -> Result<bool, Error> {
        let receipt = self.receipt(key).await?;
        Ok(receipt.is_some_and(|receipt| receipt.value.state.is_final()))
    }

    /// Makes the message's receipt, if it has one, name `post`.
    pub async fn point_receipt_to(self, key: &MessageKey, post: &str) -> Result<(), Error> {
        let Some(mut receipt) = self.receipt(key).await? else {
            return Ok(());
        };
        if receipt.value.post.as_deref() != Some(post) {
            receipt.value.post = Some(post.to_owned());
            self.write_receipt(key, receipt.sequence, &receipt.value)
                .await?;
        }
        Ok(())
    }

    /// Gives the message a receipt in `state`, unless it has one. It cannot have been posted before `since`.
    pub async fn replace_lost_receipt(
        self,
        key: &MessageKey,
        state: DeliveryState,
        since: Timestamp,
    ) -> Result<(), Error> {
        let receipt = Receipt {
            at: since,
            first_at: since,
            state,
            parts: 0,
            faults: 0,
            post: None,
        };
        self.stream()
            .write_once(&receipt_subject(key), &receipt)
            .await?;
        Ok(())
    }

    pub(in crate::store) async fn remove_receipts(self, key: &MessageKey) -> Result<(), Error> {
        self.stream()
            .remove_through(&receipt_subject(key), u64::MAX)
            .await
    }
}

fn message_subject(thread: &ThreadKey, key: &MessageKey) -> String {
    format!("out.{thread}.{key}")
}

fn receipt_subject(key: &MessageKey) -> String {
    format!("sent.{key}")
}
