//! The streams and their subjects. No stream has a maximum age, which would delete runs that are still waiting.

use std::path::Path;
use std::sync::Arc;

use async_nats::jetstream::stream::{self, DiscardPolicy};
use async_nats::jetstream::{self, Context};
use futures_util::future::try_join_all;

use super::objects::{OBJECT_STREAM, Objects};
use super::retry::with_retry;
use super::stream::JsonStream;
use crate::store::Error;

/// The journal has several streams so that their synced appends overlap. The number is part of the stored format.
pub const JOURNAL_SHARDS: usize = 4;
/// Each subject of STATE keeps this many values.
const STATE_HISTORY: i64 = 8;
const UNLIMITED: i64 = -1;

pub struct Streams {
    pub events: JsonStream,
    pub signals: JsonStream,
    pub timers: JsonStream,
    pub journals: Vec<JsonStream>,
    pub outbox: JsonStream,
    pub dead_letters: JsonStream,
    pub state: JsonStream,
    pub runs: JsonStream,
    pub audit: JsonStream,
    pub memory: JsonStream,
    pub objects: Arc<Objects>,
    pub jetstream: Context,
    pub replicas: usize,
}

impl Streams {
    /// Opens every stream, and creates those that are missing.
    pub async fn open(
        client: &async_nats::Client,
        replicas: usize,
        is_private: bool,
    ) -> Result<Self, Error> {
        let jetstream = jetstream::new(client.clone());
        let opener = Opener {
            objects: Arc::new(Objects::open(&jetstream, replicas).await?),
            // Half leaves room for headers, and for the Base64 in which the leader returns a message.
            max_inline_bytes: client.server_info().max_payload.min(1 << 20) / 2,
            jetstream,
            replicas,
            is_private,
        };
        let (events, signals, timers, journals, outbox, dead_letters, state, runs, audit, memory) =
            tokio::try_join!(
                opener.open("EVENTS", &["ev.>", "wake.>"]),
                opener.open("SIGNALS", &["sig.>"]),
                opener.open("TIMERS", &["timer.>"]),
                try_join_all((0..JOURNAL_SHARDS).map(|shard| opener.open_journal(shard))),
                opener.open("OUTBOX", &["out.>", "sent.>"]),
                opener.open("DLQ", &["dlq.>"]),
                opener.open("STATE", &["state.>"]),
                opener.open("RUNS", &["run.>"]),
                opener.open("AUDIT", &["audit.>"]),
                opener.open("MEMORY", &["mem.>"]),
            )?;
        Ok(Self {
            events,
            signals,
            timers,
            journals,
            outbox,
            dead_letters,
            state,
            runs,
            audit,
            memory,
            objects: opener.objects,
            jetstream: opener.jetstream,
            replicas,
        })
    }

    /// Lists every stream but the object store's. A backup relies on the journals and STATE coming first.
    pub fn iter(&self) -> impl Iterator<Item = &JsonStream> {
        self.journals.iter().chain([
            &self.state,
            &self.events,
            &self.signals,
            &self.timers,
            &self.outbox,
            &self.dead_letters,
            &self.runs,
            &self.audit,
            &self.memory,
        ])
    }

    /// Gives each stream a file in `folder` for its high-water mark. Unless `is_checked`, the marks are only written.
    pub fn track_high_water(&self, folder: &Path, is_checked: bool) -> std::io::Result<()> {
        std::fs::create_dir_all(folder)?;
        self.objects
            .high_water
            .open(&folder.join(OBJECT_STREAM), is_checked)?;
        for stream in self.iter() {
            stream
                .high_water
                .open(&folder.join(&stream.name), is_checked)?;
        }
        Ok(())
    }
}

/// The settings that all streams share.
struct Opener {
    jetstream: Context,
    objects: Arc<Objects>,
    replicas: usize,
    is_private: bool,
    max_inline_bytes: usize,
}

impl Opener {
    async fn open_journal(&self, shard: usize) -> Result<JsonStream, Error> {
        self.open(&format!("JOURNAL_{shard}"), &[&format!("j.{shard}.*")])
            .await
    }

    async fn open(&self, name: &str, subjects: &[&str]) -> Result<JsonStream, Error> {
        let config = stream::Config {
            name: name.to_owned(),
            subjects: subjects
                .iter()
                .map(|subject| (*subject).to_owned())
                .collect(),
            discard: DiscardPolicy::New,
            max_messages_per_subject: if name == "STATE" {
                STATE_HISTORY
            } else {
                UNLIMITED
            },
            num_replicas: self.replicas,
            allow_direct: self.is_private,
            ..Default::default()
        };
        let get_or_create = || async {
            let stream = self.jetstream.get_or_create_stream(config.clone()).await;
            stream.map_err(Error::unavailable)
        };
        let existing = with_retry(get_or_create).await?;
        // A stream that was there already keeps its settings.
        let reads_directly = self.is_private && existing.cached_info().config.allow_direct;
        let raw = self.jetstream.get_stream_no_info(name).await;
        Ok(JsonStream {
            name: name.to_owned(),
            raw: raw.map_err(Error::unavailable)?,
            high_water: Default::default(),
            max_inline_bytes: self.max_inline_bytes,
            reads_directly,
            jetstream: self.jetstream.clone(),
            objects: self.objects.clone(),
            removed: Default::default(),
        })
    }
}
