//! Reads many messages of a stream: one at a time with a [`Reader`], or in bulk with a scan.

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures_util::StreamExt;
use ratchetd_core::event::Timestamp;

use super::stream::{JsonStream, OBJECT_HEADER, RawMessage, Stored};
use crate::store::Error;

/// Up to this many messages, reading one by one is cheaper than creating a consumer.
const MAX_SINGLE_READS: u64 = 32;
const BATCH_SIZE: usize = 4096;
/// A listing cannot tell the server where to stop, so its batches start small, and double a few times.
const FIRST_LISTING_BATCH: usize = 32;
const MAX_LISTING_DOUBLINGS: u32 = 4;
/// The server puts a payload's size here when it leaves the payload out.
const SIZE_HEADER: &str = "Nats-Msg-Size";

/// Goes through the messages on some subjects, oldest first, with one request for each.
pub struct Reader<'a> {
    stream: &'a JsonStream,
    subjects: &'a str,
    after: u64,
    before: Option<Timestamp>,
}

impl Reader<'_> {
    /// Starts past `sequence`.
    pub fn after(mut self, sequence: u64) -> Self {
        self.after = sequence;
        self
    }

    /// Ends at the first message that was stored at or after `time`.
    pub fn stored_before(mut self, time: Timestamp) -> Self {
        self.before = Some(time);
        self
    }

    pub async fn next(&mut self) -> Result<Option<RawMessage>, Error> {
        let Some(message) = self.stream.next_raw(self.subjects, self.after).await? else {
            return Ok(None);
        };
        self.after = message.sequence();
        let is_in_range = self.before.is_none_or(|time| message.stored_at() < time);
        Ok(is_in_range.then_some(message))
    }
}

/// What a listing tells of a message.
#[derive(Clone)]
pub struct Listed {
    pub sequence: u64,
    pub subject: String,
    /// For a message that was moved, this is the time of the move.
    pub stored_at: Timestamp,
    /// The message takes at least this much room.
    pub bytes: usize,
    pub has_object: bool,
}

/// Whether a scan needs the messages' payloads, or only their subjects and times.
#[derive(Clone, Copy, PartialEq)]
pub enum Payloads {
    Fetch,
    Skip,
}

impl JsonStream {
    pub fn reader<'a>(&'a self, subjects: &'a str) -> Reader<'a> {
        Reader {
            stream: self,
            subjects,
            after: 0,
            before: None,
        }
    }

    /// Calls `read` with the subject, time and payload of each message on `subjects` past sequence `after`. Returns
    /// the results, and the sequence to continue from.
    ///
    /// Unlike other reads, a scan may be served by a replica that lags.
    pub async fn scan<T>(
        &self,
        subjects: &str,
        mut after: u64,
        payloads: Payloads,
        read: impl Fn(&str, Timestamp, &[u8]) -> Result<T, Error>,
    ) -> Result<(Vec<Stored<T>>, u64), Error> {
        let end = self.info().await?.state.last_sequence;
        if end.saturating_sub(after) > MAX_SINGLE_READS {
            let consumer = self.scan_consumer(subjects, after, payloads).await?;
            return read_batches(consumer, after, end, read).await;
        }
        let mut found = Vec::new();
        while after < end
            && let Some(message) = self.next_raw(subjects, after).await?
        {
            after = message.sequence();
            let value = read(message.subject(), message.stored_at(), message.payload())?;
            found.push(Stored {
                sequence: after,
                value,
            });
        }
        Ok((found, after.max(end)))
    }

    /// Returns the subject of every message on `subjects`, oldest first.
    pub async fn scan_subjects(&self, subjects: &str) -> Result<Vec<String>, Error> {
        let read = |subject: &str, _, _: &[u8]| Ok(subject.to_owned());
        let (found, _) = self.scan(subjects, 0, Payloads::Skip, read).await?;
        Ok(found.into_iter().map(|stored| stored.value).collect())
    }

    /// Returns the sequence of every message on `subjects`, oldest first.
    pub async fn scan_sequences(&self, subjects: &str) -> Result<Vec<u64>, Error> {
        let (found, _) = self
            .scan(subjects, 0, Payloads::Skip, |_, _, _| Ok(()))
            .await?;
        Ok(found.into_iter().map(|stored| stored.sequence).collect())
    }

    /// Lists the messages on `subjects` past sequence `after` that were stored before `time`, and leaves none out.
    /// `visit` is given the subject and payload of each.
    pub async fn list_before(
        &self,
        subjects: &str,
        after: u64,
        time: Timestamp,
        payloads: Payloads,
        mut visit: impl FnMut(&str, &[u8]),
    ) -> Result<Vec<Listed>, Error> {
        let mut found = Vec::new();
        let first = self.next_raw(subjects, after).await?;
        if first.is_none_or(|first| first.appended_at() >= time) {
            return Ok(found);
        }
        let consumer = self.scan_consumer(subjects, after, payloads).await?;
        let mut pending = consumer.cached_info().num_pending;
        let mut batches: u32 = 0;
        while pending > 0 {
            let size = FIRST_LISTING_BATCH << batches.min(MAX_LISTING_DOUBLINGS);
            batches += 1;
            let batch = consumer.fetch().max_messages(size);
            let mut batch = batch.messages().await.map_err(Error::unavailable)?;
            let count_before = found.len();
            while let Some(message) = batch.next().await {
                let message = message.map_err(Error::unavailable)?;
                let info = message.info().map_err(Error::unavailable)?;
                if info.consumer_sequence != found.len() as u64 + 1 {
                    return Err(Error::unavailable("a part of a listing was lost"));
                }
                let stored_at: Timestamp = std::time::SystemTime::from(info.published).into();
                if stored_at >= time {
                    return Ok(found);
                }
                pending = info.pending;
                visit(&message.subject, &message.payload);
                let header = |name: &'static str| message.headers.as_ref()?.get(name);
                let bytes = header(SIZE_HEADER).and_then(|size| size.as_str().parse().ok());
                found.push(Listed {
                    sequence: info.stream_sequence,
                    subject: message.subject.to_string(),
                    stored_at,
                    bytes: message.subject.len() + bytes.unwrap_or(message.payload.len()),
                    has_object: header(OBJECT_HEADER).is_some(),
                });
            }
            if found.len() == count_before {
                // The server's count of what is pending includes messages that it cannot read.
                let last = found.last().map_or(after, |last| last.sequence);
                let next = self.next_raw(subjects, last).await?;
                if next.is_some_and(|next| next.appended_at() < time) {
                    return Err(Error::unavailable("a listing was cut short"));
                }
                break;
            }
        }
        Ok(found)
    }

    async fn scan_consumer(
        &self,
        subjects: &str,
        after: u64,
        payloads: Payloads,
    ) -> Result<PullConsumer, Error> {
        let config = pull::Config {
            filter_subject: subjects.to_owned(),
            deliver_policy: DeliverPolicy::ByStartSequence {
                start_sequence: after + 1,
            },
            ack_policy: AckPolicy::None,
            headers_only: payloads == Payloads::Skip,
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        };
        self.raw
            .create_consumer(config)
            .await
            .map_err(Error::unavailable)
    }
}

/// Reads from `consumer`, which starts past sequence `after`, until it is empty or has reached sequence `end`.
async fn read_batches<T>(
    consumer: PullConsumer,
    mut after: u64,
    end: u64,
    read: impl Fn(&str, Timestamp, &[u8]) -> Result<T, Error>,
) -> Result<(Vec<Stored<T>>, u64), Error> {
    let mut found = Vec::new();
    let mut pending = consumer.cached_info().num_pending;
    while pending > 0 && after < end {
        let batch = consumer.fetch().max_messages(BATCH_SIZE);
        let mut batch = batch.messages().await.map_err(Error::unavailable)?;
        let count_before = found.len();
        while let Some(message) = batch.next().await {
            let message = message.map_err(Error::unavailable)?;
            let info = message.info().map_err(Error::unavailable)?;
            // Nothing is acknowledged, so a message that a broken connection lost would not be sent again.
            if info.consumer_sequence != found.len() as u64 + 1 {
                return Err(Error::unavailable("a part of a listing was lost"));
            }
            after = info.stream_sequence;
            pending = info.pending;
            let stored_at = std::time::SystemTime::from(info.published).into();
            let value = read(&message.subject, stored_at, &message.payload)?;
            found.push(Stored {
                sequence: after,
                value,
            });
        }
        if found.len() == count_before {
            return Ok((found, after));
        }
    }
    Ok((found, after.max(end)))
}
