//! One JetStream stream, used as an append-only log of versioned JSON.
//!
//! A value that is too large for a message goes to the object store, and its message holds the object's name.

use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_nats::HeaderMap;
use async_nats::jetstream::Context;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{DirectGetErrorKind, Info, RawMessageErrorKind, State, Stream};
use bytes::Bytes;
use ratchetd_core::event::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::format::{parse, serialize};
use super::high_water::HighWaterMark;
use super::moving::{BUNDLE_HEADER, FIRST_STORED_HEADER, last_in_bundle, unpack};
use super::objects::Objects;
use super::retry::with_retry;
use super::scan::Listed;
use crate::store::Error;

/// Marks a message whose payload is the name of an object.
pub(super) const OBJECT_HEADER: &str = "Ratchetd-Object";

pub struct JsonStream {
    pub name: String,
    /// The client library's own handle, for managing consumers.
    pub raw: Stream<()>,
    pub high_water: HighWaterMark,
    pub max_inline_bytes: usize,
    /// A direct read costs the server less, but any replica may answer it. So it is only used on a stream that can
    /// have no second replica.
    pub reads_directly: bool,
    pub(super) jetstream: Context,
    pub(super) objects: Arc<Objects>,
    pub(super) removed: AtomicU64,
}

/// A value, with the sequence of the message that holds it. A compare-and-set names that sequence.
///
/// The default has sequence 0, which stands for a subject with no message.
#[derive(Clone, Debug, Default)]
pub struct Stored<T> {
    pub sequence: u64,
    pub value: T,
}

/// A message whose payload has not been decoded.
pub struct RawMessage(StreamMessage);

#[derive(Clone, Copy)]
enum Lookup<'a> {
    At(u64),
    Last(&'a str),
    Next { subject: &'a str, after: u64 },
}

/// Writing.
impl JsonStream {
    /// Appends to `subject` if its last sequence is `after`, which is 0 for a subject with no message. Returns the
    /// new sequence, or [`Error::Conflict`].
    pub async fn append<T: Serialize>(
        &self,
        subject: &str,
        after: u64,
        value: &T,
    ) -> Result<u64, Error> {
        self.append_json(subject, after, serialize(value)?).await
    }

    /// Appends a value that is already in its envelope, as [`Self::append`] does.
    pub async fn append_json(
        &self,
        subject: &str,
        after: u64,
        json: Vec<u8>,
    ) -> Result<u64, Error> {
        let (headers, payload) = self.encode_json(json).await?;
        self.append_encoded(subject, after, &headers, &payload)
            .await
    }

    pub(super) async fn append_encoded(
        &self,
        subject: &str,
        after: u64,
        headers: &HeaderMap,
        payload: &Bytes,
    ) -> Result<u64, Error> {
        let mut tries = 0;
        let appended = with_retry(|| {
            tries += 1;
            self.publish(subject, after, headers, payload, tries > 1)
        })
        .await;
        // After several tries the object must stay, because one of them may have been stored without our knowing.
        if matches!(appended, Err(Error::Conflict)) && tries == 1 {
            Box::pin(self.discard_object(headers, payload)).await;
        }
        appended
    }

    /// Stores `value` unless `subject` already has a message. Returns whether this call stored it.
    pub async fn write_once<T: Serialize>(&self, subject: &str, value: &T) -> Result<bool, Error> {
        match self.append(subject, 0, value).await {
            Ok(_) => Ok(true),
            Err(Error::Conflict) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Writes whatever `subject` holds, and does not retry.
    pub async fn overwrite<T: Serialize>(&self, subject: &str, value: &T) -> Result<(), Error> {
        let (headers, payload) = self.encode(value).await?;
        let sent = self
            .jetstream
            .publish_with_headers(subject.to_owned(), headers, payload)
            .await;
        let ack = sent.map_err(Error::unavailable)?;
        ack.await.map_err(Error::unavailable)?;
        Ok(())
    }

    /// Makes one try of an append.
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
        let highest_used = self.high_water.get();
        let send = async {
            let ack = self
                .jetstream
                .send_publish(subject.to_owned(), message)
                .await?;
            ack.await
        };
        match send.await {
            Ok(ack) if ack.sequence <= highest_used => {
                // The stream has lost its end. Readers would mistake this message for the lost one with its sequence.
                Box::pin(self.fill_gap(ack.sequence, highest_used)).await?;
                Box::pin(self.delete(ack.sequence)).await?;
                Err(Error::unavailable(format!(
                    "{} has lost messages",
                    self.name
                )))
            }
            Ok(ack) => {
                self.high_water.raise(ack.sequence);
                Ok(ack.sequence)
            }
            Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => {
                Err(Error::unavailable(error))
            }
            Err(_) if !is_retry => Err(Error::Conflict),
            // An earlier try that timed out may have been stored, in which case the conflict is with ourselves.
            Err(_) => match self.next_raw(subject, after).await? {
                Some(winner) if winner.payload() == &payload[..] => Ok(winner.sequence()),
                _ => Err(Error::Conflict),
            },
        }
    }

    /// Returns the headers and payload of a message for `value`, after storing its object if it needs one.
    pub(super) async fn encode<T: Serialize>(
        &self,
        value: &T,
    ) -> Result<(HeaderMap, Bytes), Error> {
        self.encode_json(serialize(value)?).await
    }

    pub(super) async fn encode_json(&self, json: Vec<u8>) -> Result<(HeaderMap, Bytes), Error> {
        let mut headers = HeaderMap::new();
        if json.len() <= self.max_inline_bytes {
            return Ok((headers, json.into()));
        }
        let name = Box::pin(self.objects.put(&json)).await?;
        headers.insert(OBJECT_HEADER, "name");
        Ok((headers, name.into()))
    }
}

/// Reading. A `subject` may have wildcards.
impl JsonStream {
    pub async fn last<T: DeserializeOwned>(
        &self,
        subject: &str,
    ) -> Result<Option<Stored<T>>, Error> {
        self.decode_found(self.last_raw(subject).await?).await
    }

    /// Returns 0 if `subject` has no message.
    pub async fn last_sequence(&self, subject: &str) -> Result<u64, Error> {
        let last = self.last_raw(subject).await?;
        Ok(last.map_or(0, |message| message.sequence()))
    }

    pub async fn contains(&self, subject: &str) -> Result<bool, Error> {
        Ok(self.last_sequence(subject).await? > 0)
    }

    /// Returns the first value on `subject` past sequence `after`.
    pub async fn next<T: DeserializeOwned>(
        &self,
        subject: &str,
        after: u64,
    ) -> Result<Option<Stored<T>>, Error> {
        self.decode_found(self.next_raw(subject, after).await?)
            .await
    }

    /// Returns every value on `subject` past sequence `after`, oldest first.
    pub async fn all<T: DeserializeOwned>(
        &self,
        subject: &str,
        after: u64,
    ) -> Result<Vec<Stored<T>>, Error> {
        let mut all = Vec::new();
        let mut reader = self.reader(subject).after(after);
        while let Some(message) = reader.next().await? {
            if !message.is_bundle() {
                let value = self.decode(&message).await?;
                all.push(Stored {
                    sequence: message.sequence(),
                    value,
                });
                continue;
            }
            // A bundle holds all that came before it, some of which may not have been removed yet.
            let json = Box::pin(self.content_of(&message)).await?;
            all.clear();
            for Stored { sequence, value } in unpack(&message, &json, after)? {
                let value = parse(message.subject(), &value)?;
                all.push(Stored { sequence, value });
            }
        }
        Ok(all)
    }

    /// Returns every value on `subject` without its sequence, oldest first.
    pub async fn values<T: DeserializeOwned>(&self, subject: &str) -> Result<Vec<T>, Error> {
        let all = self.all(subject, 0).await?;
        Ok(all.into_iter().map(|stored| stored.value).collect())
    }

    /// Returns the value at `sequence`, if there is one and its subject starts with `prefix`.
    pub async fn at<T: DeserializeOwned>(
        &self,
        sequence: u64,
        prefix: &str,
    ) -> Result<Option<Stored<T>>, Error> {
        let message = with_retry(|| self.find(Lookup::At(sequence))).await?;
        let message = message.filter(|message| message.subject().starts_with(prefix));
        self.decode_found(message).await
    }

    pub async fn can_read(&self, sequence: u64) -> Result<bool, Error> {
        let message = with_retry(|| self.find(Lookup::At(sequence))).await?;
        Ok(message.is_some())
    }

    pub async fn last_raw(&self, subject: &str) -> Result<Option<RawMessage>, Error> {
        with_retry(|| self.find(Lookup::Last(subject))).await
    }

    pub async fn next_raw(&self, subject: &str, after: u64) -> Result<Option<RawMessage>, Error> {
        with_retry(|| self.find(Lookup::Next { subject, after })).await
    }

    pub async fn decode<T: DeserializeOwned>(
        &self,
        RawMessage(message): &RawMessage,
    ) -> Result<T, Error> {
        self.decode_parts(&message.subject, Some(&message.headers), &message.payload)
            .await
    }

    pub async fn decode_parts<T: DeserializeOwned>(
        &self,
        subject: &str,
        headers: Option<&HeaderMap>,
        payload: &[u8],
    ) -> Result<T, Error> {
        let object = match headers.and_then(|headers| object_name(headers, payload)) {
            Some(name) => Some(Box::pin(self.objects.get(&name)).await?),
            None => None,
        };
        let json = object.as_deref().unwrap_or(payload);
        if headers.is_some_and(|headers| headers.get(BUNDLE_HEADER).is_some()) {
            return parse(subject, &last_in_bundle(subject, json)?);
        }
        parse(subject, json)
    }

    /// Returns the message's payload, or the object that it names.
    pub(super) async fn content_of(&self, message: &RawMessage) -> Result<Vec<u8>, Error> {
        match message.object_name() {
            Some(name) => Box::pin(self.objects.get(&name)).await,
            None => Ok(message.payload().to_vec()),
        }
    }

    /// Asks the server about the stream, once. In a cluster that has no leader, the answer may be stale.
    pub async fn info(&self) -> Result<Info, Error> {
        self.raw.get_info().await.map_err(Error::unavailable)
    }

    /// Returns the stream's counts, and fails rather than take them from a replica that may be behind.
    pub async fn leader_state(&self) -> Result<State, Error> {
        let info = self.info().await?;
        let is_leaderless = info
            .cluster
            .is_some_and(|cluster| !cluster.replicas.is_empty() && cluster.leader.is_none());
        if is_leaderless {
            return Err(Error::unavailable(format!("{} has no leader", self.name)));
        }
        Ok(info.state)
    }

    async fn decode_found<T: DeserializeOwned>(
        &self,
        message: Option<RawMessage>,
    ) -> Result<Option<Stored<T>>, Error> {
        let Some(message) = message else {
            return Ok(None);
        };
        let value = self.decode(&message).await?;
        Ok(Some(Stored {
            sequence: message.sequence(),
            value,
        }))
    }

    /// Makes one try of a read.
    async fn find(&self, lookup: Lookup<'_>) -> Result<Option<RawMessage>, Error> {
        if self.reads_directly {
            let read = self.raw.direct_get_builder();
            let read = match lookup {
                Lookup::At(sequence) => read.sequence(sequence),
                Lookup::Last(subject) => read.last_by_subject(subject),
                Lookup::Next { subject, after } => {
                    read.next_by_subject(subject).sequence(after + 1)
                }
            };
            return optional(read.send().await, DirectGetErrorKind::NotFound);
        }
        let read = self.raw.raw_message_builder();
        let read = match lookup {
            Lookup::At(sequence) => read.sequence(sequence),
            Lookup::Last(subject) => read.last_by_subject(subject),
            Lookup::Next { subject, after } => read.next_by_subject(subject).sequence(after + 1),
        };
        optional(read.send().await, RawMessageErrorKind::NoMessageFound)
    }
}

/// Removing one message at a time. `purge.rs` removes many at once.
impl JsonStream {
    /// Removes a message and its object, and counts the removal for the census. It may be gone already.
    pub async fn remove(&self, RawMessage(message): &RawMessage) -> Result<(), Error> {
        self.count_as_removed(1);
        self.delete(message.sequence).await?;
        self.discard_object(&message.headers, &message.payload)
            .await;
        Ok(())
    }

    /// Removes a message from a listing, as [`Self::remove`] does.
    pub async fn remove_listed(&self, listed: &Listed) -> Result<(), Error> {
        if listed.has_object
            && let Some(message) = self.find(Lookup::At(listed.sequence)).await?
        {
            return self.remove(&message).await;
        }
        self.count_as_removed(1);
        self.delete(listed.sequence).await
    }

    /// Removes everything on `subject` up to and including sequence `last`, oldest first.
    pub async fn remove_through(&self, subject: &str, last: u64) -> Result<(), Error> {
        let mut after = 0;
        while after < last
            && let Some(message) = self.next_raw(subject, after).await?
            && message.sequence() <= last
        {
            self.remove(&message).await?;
            after = message.sequence();
        }
        Ok(())
    }

    /// Returns how many messages this process has removed.
    pub fn removed_count(&self) -> u64 {
        self.removed.load(Ordering::Relaxed)
    }

    /// Deletes a message without counting it as removed, and leaves its object alone.
    pub async fn delete(&self, sequence: u64) -> Result<(), Error> {
        let method = format!("STREAM.MSG.DELETE.{}", self.name);
        let request = json!({ "seq": sequence, "no_erase": true });
        let answer = self.jetstream.request(method, &request).await;
        let answer: Value = answer.map_err(Error::unavailable)?;
        if let Some(error) = answer.get("error")
            && self.find(Lookup::At(sequence)).await?.is_some()
        {
            return Err(Error::unavailable(&error["description"]));
        }
        Ok(())
    }

    async fn discard_object(&self, headers: &HeaderMap, payload: &[u8]) {
        if let Some(name) = object_name(headers, payload) {
            self.objects.delete(&name).await;
        }
    }
}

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

    /// Returns the name of the object that holds the value, if it was too large for a message.
    pub fn object_name(&self) -> Option<String> {
        object_name(&self.0.headers, &self.0.payload)
    }

    /// Returns when the value was first stored, which a move does not change.
    pub fn stored_at(&self) -> Timestamp {
        let first_stored = self.0.headers.get(FIRST_STORED_HEADER);
        let first_stored = first_stored.and_then(|time| time.as_str().parse().ok());
        first_stored.unwrap_or_else(|| self.appended_at())
    }

    /// Returns when the message was added to its stream.
    pub(super) fn appended_at(&self) -> Timestamp {
        std::time::SystemTime::from(self.0.time).into()
    }

    pub fn was_moved(&self) -> bool {
        self.0.headers.get(FIRST_STORED_HEADER).is_some()
    }

    pub(super) fn is_bundle(&self) -> bool {
        self.0.headers.get(BUNDLE_HEADER).is_some()
    }
}

fn object_name(headers: &HeaderMap, payload: &[u8]) -> Option<String> {
    headers.get(OBJECT_HEADER)?;
    Some(String::from_utf8_lossy(payload).into_owned())
}

/// Turns the error `not_found` into `None`.
fn optional<Kind: Clone + Debug + Display + PartialEq>(
    result: Result<StreamMessage, async_nats::error::Error<Kind>>,
    not_found: Kind,
) -> Result<Option<RawMessage>, Error> {
    match result {
        Ok(message) => Ok(Some(RawMessage(message))),
        Err(error) if error.kind() == not_found => Ok(None),
        Err(error) => Err(Error::unavailable(error)),
    }
}
