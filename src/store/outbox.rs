//! Messages waiting to leave, and a receipt for each that only one sender at a time can advance.

use std::time::Duration;

use async_nats::{HeaderMap, Request, RequestErrorKind};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, ThreadKey};
use ratchetd_core::message::{DeliveryState, Outgoing, Overtaken, Receipt};
use serde_json::Value;

use super::{Error, Store, Stored};

const OVERTAKEN: &str = "state.overtaken";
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
            Err(Fault::transient(format!(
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

    /// Those of `thread`, or all there are. Each comes with the time at which it was queued.
    pub async fn messages(
        &self,
        thread: Option<&ThreadKey>,
    ) -> Result<Vec<(Outgoing, Timestamp)>, Error> {
        let subjects = thread.map_or("out.>".to_owned(), |thread| format!("out.{thread}.*"));
        let (log, mut after, mut all) = (&self.0.outbox, 0, Vec::new());
        while let Some(message) = log.sealed_next(&subjects, after).await? {
            after = message.sequence();
            all.push((log.unseal(&message).await?, message.stored_at()));
        }
        Ok(all)
    }

    pub async fn message(
        &self,
        thread: &ThreadKey,
        key: &MessageKey,
    ) -> Result<Option<Outgoing>, Error> {
        let stored = self.0.outbox.last(&format!("out.{thread}.{key}")).await?;
        Ok(stored.map(|stored| stored.value))
    }

    pub async fn overtaken(&self) -> Result<Vec<Overtaken>, Error> {
        let stored = self.0.state.last(OVERTAKEN).await?;
        Ok(stored.map(|stored| stored.value).unwrap_or_default())
    }

    pub async fn update_overtaken(
        &self,
        change: impl Fn(&mut Vec<Overtaken>),
    ) -> Result<(), Error> {
        let changed = |all: Option<&Vec<Overtaken>>| {
            let mut all = all.cloned().unwrap_or_default();
            change(&mut all);
            Some(all)
        };
        self.update(OVERTAKEN, changed).await.map(drop)
    }

    /// Makes `post` the one that the message's receipt names.
    pub async fn point_receipt_to(&self, key: &MessageKey, post: &str) -> Result<(), Error> {
        if let Some(Stored {
            sequence,
            mut value,
        }) = self.receipt(key).await?
            && value.post.replace(post.to_owned()).as_deref() != Some(post)
        {
            self.write_receipt(key, sequence, &value).await?;
        }
        Ok(())
    }

    pub async fn is_queued(&self, thread: &ThreadKey, key: &MessageKey) -> Result<bool, Error> {
        let subject = format!("out.{thread}.{key}");
        Ok(self.0.outbox.last_sequence(&subject).await? > 0)
    }

    /// Gives a message that has no receipt one in `state`. It cannot have been posted before `since`.
    pub async fn replace_lost_receipt(
        &self,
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
        self.0
            .outbox
            .write_once(&format!("sent.{key}"), &receipt)
            .await
            .map(drop)
    }

    /// The senders make their queue afresh, and pass over each message that has a final receipt.
    pub async fn offer_messages_again(&self) {
        self.0.outbox.stream.delete_consumer("all").await.ok();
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
