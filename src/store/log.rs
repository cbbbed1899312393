//! One stream, as an append-only log of versioned JSON. A record too large for a message goes to the object
//! store, and its message points there.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_nats::HeaderMap;
use async_nats::jetstream::Context;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{DirectGetErrorKind, RawMessageErrorKind, Stream};
use bytes::Bytes;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::FORMAT;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Error;
use super::objects::Objects;
use super::patience::patiently;
use super::witness::Witness;

const OBJECT_HEADER: &str = "Ratchetd-Object";

pub(super) struct Log {
    pub(super) name: String,
    pub(super) stream: Stream<()>,
    pub(super) jetstream: Context,
    pub(super) objects: Arc<Objects>,
    pub(super) witness: Witness,
    /// How many messages this process has removed.
    pub(super) removed: AtomicU64,
    pub(super) largest_inline: usize,
    /// A direct read costs the server less, and any replica may answer it. So it is for a stream that can have no other.
    pub(super) reads_directly: bool,
}

#[derive(Clone, Copy)]
enum Wanted<'a> {
    At(u64),
    Last(&'a str),
    Next { subject: &'a str, after: u64 },
}

#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub sequence: u64,
    pub value: T,
}

/// A message whose content has not been read.
pub(super) struct RawMessage(StreamMessage);

impl RawMessage {
    pub fn sequence(&self) -> u64 {
        self.0.sequence
    }

    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    pub fn payload(&self) -> &[u8] {
        &self.0.payload
    }

    /// The name of the object that holds its content, if it is too large for a message.
    pub fn object(&self) -> Option<String> {
        let is_large = self.0.headers.get(OBJECT_HEADER).is_some();
        is_large.then(|| String::from_utf8_lossy(&self.0.payload).into_owned())
    }

    pub fn stored_at(&self) -> Timestamp {
        std::time::SystemTime::from(self.0.time).into()
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    data: T,
}

impl Log {
    /// Appends to `subject` if its last sequence is `after`, which is 0 for a subject with no message.
    pub async fn append<T: Serialize>(
        &self,
        subject: &str,
        after: u64,
        value: &T,
    ) -> Result<u64, Error> {
        let (headers, payload) = self.encode(value).await?;
        let mut tries = 0;
        let appended = patiently(|| {
            tries += 1;
            self.publish(subject, after, &headers, &payload, tries > 1)
        })
        .await;
        // After several tries, one of them may have been stored unseen.
        if matches!(appended, Err(Error::Conflict)) && tries == 1 {
            Box::pin(self.discard_object(&headers, &payload)).await;
        }
        appended
    }

    async fn publish(
        &self,
        subject: &str,
        after: u64,
        headers: &HeaderMap,
        payload: &Bytes,
        is_retry: bool,
    ) -> Result<u64, Error> {
        let message = PublishMessage::build()
            .headers(headers.clone())
            .payload(payload.clone())
            .expected_last_subject_sequence(after);
        let used = self.witness.highest();
        match async {
            self.jetstream
                .send_publish(subject.to_owned(), message)
                .await?
                .await
        }
        .await
        {
            Ok(ack) if ack.sequence <= used => {
                // The stream has lost its end, and readers would take this message for the one that had its place.
                Box::pin(self.fill_gap(ack.sequence, used)).await?;
                Box::pin(self.delete(ack.sequence)).await?;
                Err(Error::unavailable(format!(
                    "{} has lost messages",
                    self.name
                )))
            }
            Ok(ack) => {
                self.witness.note(ack.sequence);
                Ok(ack.sequence)
            }
            Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => {
                Err(Error::unavailable(error))
            }
            Err(_) if !is_retry => Err(Error::Conflict),
            // A try that timed out may have been stored, and then the winner is ourselves.
            Err(_) => match self.raw_next(subject, after).await? {
                Some(winner) if winner.payload == payload => Ok(winner.sequence),
                _ => Err(Error::Conflict),
            },
        }
    }

    /// Stores `value` unless `subject` already has a message. True if this call stored it.
    pub async fn write_once<T: Serialize>(&self, subject: &str, value: &T) -> Result<bool, Error> {
        match self.append(subject, 0, value).await {
            Err(Error::Conflict) => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub async fn last<T: DeserializeOwned>(
        &self,
        subject: &str,
    ) -> Result<Option<Stored<T>>, Error> {
        self.decode_found(self.raw_last(subject).await?).await
    }

    /// 0 when `subject` has no message.
    pub async fn last_sequence(&self, subject: &str) -> Result<u64, Error> {
        Ok(self
            .raw_last(subject)
            .await?
            .map_or(0, |message| message.sequence))
    }

    pub async fn next<T: DeserializeOwned>(
        &self,
        subject: &str,
        after: u64,
    ) -> Result<Option<Stored<T>>, Error> {
        self.decode_found(self.raw_next(subject, after).await?)
            .await
    }

    /// Everything on `subject` past sequence `after`.
    pub async fn all<T: DeserializeOwned>(
        &self,
        subject: &str,
        mut after: u64,
    ) -> Result<Vec<Stored<T>>, Error> {
        let mut all = Vec::new();
        while let Some(stored) = self.next::<T>(subject, after).await? {
            after = stored.sequence;
            all.push(stored);
        }
        Ok(all)
    }

    /// The message at `sequence`, if there is one and its subject starts with `prefix`.
    pub async fn at<T: DeserializeOwned>(
        &self,
        sequence: u64,
        prefix: &str,
    ) -> Result<Option<Stored<T>>, Error> {
        let message = patiently(|| self.find(Wanted::At(sequence))).await?;
        self.decode_found(message.filter(|message| message.subject.starts_with(prefix)))
            .await
    }

    pub async fn can_read(&self, sequence: u64) -> Result<bool, Error> {
        Ok(patiently(|| self.find(Wanted::At(sequence)))
            .await?
            .is_some())
    }

    async fn raw_last(&self, subject: &str) -> Result<Option<StreamMessage>, Error> {
        patiently(|| self.find(Wanted::Last(subject))).await
    }

    pub async fn sealed_last(&self, subject: &str) -> Result<Option<RawMessage>, Error> {
        Ok(self.raw_last(subject).await?.map(RawMessage))
    }

    pub async fn sealed_next(
        &self,
        subject: &str,
        after: u64,
    ) -> Result<Option<RawMessage>, Error> {
        Ok(self.raw_next(subject, after).await?.map(RawMessage))
    }

    pub async fn unseal<T: DeserializeOwned>(
        &self,
        RawMessage(message): &RawMessage,
    ) -> Result<T, Error> {
        self.decode(&message.subject, Some(&message.headers), &message.payload)
            .await
    }

    /// By sequence, because a purge by subject reads the whole stream. One that is gone already is no error.
    pub async fn remove(&self, RawMessage(message): &RawMessage) -> Result<(), Error> {
        self.removed.fetch_add(1, Ordering::Relaxed);
        self.delete(message.sequence).await?;
        self.discard_object(&message.headers, &message.payload)
            .await;
        Ok(())
    }

    pub(super) async fn delete(&self, sequence: u64) -> Result<(), Error> {
        let method = format!("STREAM.MSG.DELETE.{}", self.name);
        let request = serde_json::json!({ "seq": sequence, "no_erase": true });
        let answer: Value = self
            .jetstream
            .request(method, &request)
            .await
            .map_err(Error::unavailable)?;
        if let Some(error) = answer.get("error")
            && self.find(Wanted::At(sequence)).await?.is_some()
        {
            return Err(Error::unavailable(&error["description"]));
        }
        Ok(())
    }

    async fn discard_object(&self, headers: &HeaderMap, name: &[u8]) {
        if headers.get(OBJECT_HEADER).is_some() {
            self.objects.delete(&String::from_utf8_lossy(name)).await;
        }
    }

    /// Everything on `subject` up to sequence `last`, oldest first.
    pub async fn remove_through(&self, subject: &str, last: u64) -> Result<(), Error> {
        let mut after = 0;
        while after < last
            && let Some(message) = self
                .sealed_next(subject, after)
                .await?
                .filter(|next| next.sequence() <= last)
        {
            self.remove(&message).await?;
            after = message.sequence();
        }
        Ok(())
    }

    /// One try, whatever `subject` holds.
    pub async fn overwrite<T: Serialize>(&self, subject: &str, value: &T) -> Result<(), Error> {
        let (headers, payload) = self.encode(value).await?;
        let published = async {
            self.jetstream
                .publish_with_headers(subject.to_owned(), headers, payload)
                .await?
                .await
        };
        published.await.map(drop).map_err(Error::unavailable)
    }

    async fn raw_next(&self, subject: &str, after: u64) -> Result<Option<StreamMessage>, Error> {
        patiently(|| self.find(Wanted::Next { subject, after })).await
    }

    async fn find(&self, wanted: Wanted<'_>) -> Result<Option<StreamMessage>, Error> {
        if self.reads_directly {
            let read = self.stream.direct_get_builder();
            let read = match wanted {
                Wanted::At(sequence) => read.sequence(sequence),
                Wanted::Last(subject) => read.last_by_subject(subject),
                Wanted::Next { subject, after } => {
                    read.next_by_subject(subject).sequence(after + 1)
                }
            };
            return found(read.send().await, DirectGetErrorKind::NotFound);
        }
        let read = self.stream.raw_message_builder();
        let read = match wanted {
            Wanted::At(sequence) => read.sequence(sequence),
            Wanted::Last(subject) => read.last_by_subject(subject),
            Wanted::Next { subject, after } => read.next_by_subject(subject).sequence(after + 1),
        };
        found(read.send().await, RawMessageErrorKind::NoMessageFound)
    }

    pub(super) async fn encode<T: Serialize>(&self, data: &T) -> Result<(HeaderMap, Bytes), Error> {
        let json = serde_json::to_vec(&Versioned { v: FORMAT, data })
            .map_err(|error| Error::Damaged(error.to_string()))?;
        let mut headers = HeaderMap::new();
        if json.len() <= self.largest_inline {
            return Ok((headers, json.into()));
        }
        let name = Box::pin(self.objects.put(&json)).await?;
        headers.insert(OBJECT_HEADER, "name");
        Ok((headers, name.into()))
    }

    async fn decode_found<T: DeserializeOwned>(
        &self,
        message: Option<StreamMessage>,
    ) -> Result<Option<Stored<T>>, Error> {
        let Some(message) = message else {
            return Ok(None);
        };
        let value = self
            .decode(&message.subject, Some(&message.headers), &message.payload)
            .await?;
        Ok(Some(Stored {
            sequence: message.sequence,
            value,
        }))
    }

    pub async fn decode<T: DeserializeOwned>(
        &self,
        subject: &str,
        headers: Option<&HeaderMap>,
        payload: &[u8],
    ) -> Result<T, Error> {
        if headers
            .and_then(|headers| headers.get(OBJECT_HEADER))
            .is_none()
        {
            return parse(subject, payload);
        }
        let name = String::from_utf8_lossy(payload);
        parse(subject, &Box::pin(self.objects.get(&name)).await?)
    }
}

fn found<Kind: Clone + Debug + Display + PartialEq>(
    result: Result<StreamMessage, async_nats::error::Error<Kind>>,
    absent: Kind,
) -> Result<Option<StreamMessage>, Error> {
    match result {
        Ok(message) => Ok(Some(message)),
        Err(error) if error.kind() == absent => Ok(None),
        Err(error) => Err(Error::unavailable(error)),
    }
}

pub(super) fn parse<T: DeserializeOwned>(subject: &str, json: &[u8]) -> Result<T, Error> {
    let newer = |version| Error::NewerFormat {
        subject: subject.to_owned(),
        version,
    };
    match serde_json::from_slice(json) {
        Ok(Versioned { v: ..=FORMAT, data }) => Ok(data),
        Ok(Versioned { v, .. }) => Err(newer(v)),
        Err(error) => Err(
            match serde_json::from_slice::<Versioned<IgnoredAny>>(json) {
                Ok(Versioned { v, .. }) if v > FORMAT => newer(v),
                _ => Error::Damaged(format!("{subject}: {error}")),
            },
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_data_is_refused_by_name_whether_or_not_it_parses() {
        assert_eq!(parse::<u32>("j.0.a", br#"{"v":1,"data":7}"#).unwrap(), 7);
        for json in [r#"{"v":99,"data":7}"#, r#"{"v":99,"data":{"new":true}}"#] {
            let error = parse::<u32>("j.0.a", json.as_bytes())
                .unwrap_err()
                .to_string();
            assert_eq!(
                error,
                "j.0.a has format version 99, which is newer than this ratchetd; upgrade it"
            );
        }
    }
}
