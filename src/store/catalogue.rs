//! What lists of runs are made from: each request's place in the inbox, and an outline of each ending.

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures_util::StreamExt;
use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::run::Outline;

use super::log::parse;
use super::{Error, Log, Store, Stored};

/// Up to this many, reading one by one is cheaper than making a consumer.
const FEW: u64 = 32;
const BATCH: usize = 4096;

/// A request, as far as its subject tells.
pub struct Listing {
    pub run: RunId,
    pub thread: ThreadKey,
    pub at: Timestamp,
}

impl Store {
    pub async fn file_outline(&self, thread: &ThreadKey, outline: &Outline) -> Result<(), Error> {
        let subject = outline_subject(thread, outline);
        self.0
            .outlines
            .write_once(&subject, outline)
            .await
            .map(drop)
    }

    pub async fn has_outline(&self, thread: &ThreadKey, outline: &Outline) -> Result<bool, Error> {
        let subject = outline_subject(thread, outline);
        Ok(self.0.outlines.last_sequence(&subject).await? > 0)
    }

    /// Oldest first.
    pub async fn outlines_of(&self, thread: &ThreadKey) -> Result<Vec<Outline>, Error> {
        let all = self.0.outlines.all(&format!("run.{thread}.*"), 0).await?;
        Ok(all.into_iter().map(|stored| stored.value).collect())
    }

    pub async fn request_in(
        &self,
        thread: &ThreadKey,
        run: &RunId,
    ) -> Result<Option<Stored<Request>>, Error> {
        self.0.events.last(&format!("ev.{thread}.{run}")).await
    }

    /// No fewer than the requests that are stored.
    pub async fn inbox_size(&self) -> Result<u64, Error> {
        Ok(self
            .0
            .events
            .stream
            .get_info()
            .await
            .map_err(Error::unavailable)?
            .state
            .messages)
    }

    /// Those past `after`, and the sequence to go on from.
    pub async fn listings(&self, after: u64) -> Result<(Vec<Stored<Listing>>, u64), Error> {
        let read = |subject: &str, at, _: &[u8]| {
            let run = subject.rsplit('.').next().and_then(RunId::parse);
            let listing = run
                .zip(ThreadKey::in_subject(subject))
                .map(|(run, thread)| Listing { run, thread, at });
            listing.ok_or_else(|| Error::Damaged(format!("{subject} names no run")))
        };
        self.0.events.scan("ev.>", after, false, read).await
    }

    /// Those past `after`, and the sequence to go on from.
    pub async fn outlines(
        &self,
        agent: Option<&str>,
        after: u64,
    ) -> Result<(Vec<Stored<Outline>>, u64), Error> {
        self.0
            .outlines
            .scan(
                &format!("run.{}.>", agent.unwrap_or("*")),
                after,
                true,
                |subject, _, payload| parse(subject, payload),
            )
            .await
    }
}

fn outline_subject(thread: &ThreadKey, outline: &Outline) -> String {
    let Outline {
        run,
        generation,
        status,
        ..
    } = outline;
    format!("run.{thread}.{run}-{generation}-{status}")
}

impl Log {
    pub(super) async fn scan<T>(
        &self,
        subjects: &str,
        mut after: u64,
        needs_payload: bool,
        read: impl Fn(&str, Timestamp, &[u8]) -> Result<T, Error>,
    ) -> Result<(Vec<Stored<T>>, u64), Error> {
        let (end, mut all) = (
            self.stream
                .get_info()
                .await
                .map_err(Error::unavailable)?
                .state
                .last_sequence,
            Vec::new(),
        );
        if end.saturating_sub(after) <= FEW {
            while after < end
                && let Some(message) = self.sealed_next(subjects, after).await?
            {
                after = message.sequence();
                all.push(Stored {
                    sequence: after,
                    value: read(message.subject(), message.stored_at(), message.payload())?,
                });
            }
            return Ok((all, after.max(end)));
        }
        let config = pull::Config {
            filter_subject: subjects.to_owned(),
            deliver_policy: DeliverPolicy::ByStartSequence {
                start_sequence: after + 1,
            },
            ack_policy: AckPolicy::None,
            headers_only: !needs_payload,
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        };
        let consumer: PullConsumer = self
            .stream
            .create_consumer(config)
            .await
            .map_err(Error::unavailable)?;
        let mut left = consumer.cached_info().num_pending;
        while left > 0 && after < end {
            let mut batch = consumer
                .fetch()
                .max_messages(BATCH)
                .messages()
                .await
                .map_err(Error::unavailable)?;
            let before = all.len();
            while let Some(message) = batch.next().await {
                let message = message.map_err(Error::unavailable)?;
                let info = message.info().map_err(Error::unavailable)?;
                // Nothing is acknowledged, so what a broken connection lost would not come again.
                if info.consumer_sequence != all.len() as u64 + 1 {
                    return Err(Error::unavailable("a part of a listing was lost"));
                }
                (after, left) = (info.stream_sequence, info.pending);
                let at = std::time::SystemTime::from(info.published).into();
                all.push(Stored {
                    sequence: after,
                    value: read(&message.subject, at, &message.payload)?,
                });
            }
            if all.len() == before {
                return Ok((all, after));
            }
        }
        Ok((all, after.max(end)))
    }
}
