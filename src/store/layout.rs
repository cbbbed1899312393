//! The streams and their subjects. No stream has a maximum age: it would delete runs that are still waiting.

use std::sync::{Arc, Mutex};

use async_nats::jetstream;
use async_nats::jetstream::stream::{self, DiscardPolicy};
use futures_util::future::try_join_all;
use tokio::sync::watch;

use super::log::Log;
use super::objects::Objects;
use super::patience::patiently;
use super::{Error, Store, Streams};
use crate::config::Settings;

/// Synced appends to separate streams overlap. The number is part of the stored format.
pub(super) const JOURNAL_SHARDS: usize = 4;
/// How many of its earlier values a subject of STATE keeps.
const STATE_HISTORY: i64 = 8;

/// Creates whatever is missing.
pub(super) async fn open(
    client: async_nats::Client,
    reconnects: watch::Receiver<()>,
    settings: &Settings,
) -> Result<Store, Error> {
    let jetstream = &jetstream::new(client.clone());
    let num_replicas = settings
        .nats
        .replicas
        .map_or(1, |replicas| replicas.get().into());
    let is_private = settings.nats.url.is_none();
    let objects = &Arc::new(Objects::open(jetstream, num_replicas).await?);
    // Leaves room for headers, and for the Base64 in which the leader returns a message.
    let largest_inline = client.server_info().max_payload.min(1 << 20) / 2;

    let log = async |name: &str, subjects: &[&str]| {
        let config = stream::Config {
            name: name.to_owned(),
            subjects: subjects
                .iter()
                .map(|subject| (*subject).to_owned())
                .collect(),
            discard: DiscardPolicy::New,
            max_messages_per_subject: if name == "STATE" { STATE_HISTORY } else { -1 },
            num_replicas,
            allow_direct: is_private,
            ..Default::default()
        };
        let found = patiently(|| async {
            jetstream
                .get_or_create_stream(config.clone())
                .await
                .map_err(Error::unavailable)
        })
        .await?;
        // A stream that was there already keeps its settings.
        let reads_directly = is_private && found.cached_info().config.allow_direct;
        let stream = jetstream
            .get_stream_no_info(name)
            .await
            .map_err(Error::unavailable)?;
        let (name, jetstream, objects) = (name.to_owned(), jetstream.clone(), objects.clone());
        Ok::<_, Error>(Log {
            name,
            stream,
            jetstream,
            objects,
            witness: Default::default(),
            removed: Default::default(),
            largest_inline,
            reads_directly,
        })
    };
    let shards: Vec<_> = (0..JOURNAL_SHARDS)
        .map(|shard| (format!("JOURNAL_{shard}"), format!("j.{shard}.*")))
        .collect();
    let journals = try_join_all(
        shards
            .iter()
            .map(async |(name, subject)| log(name, &[subject]).await),
    );
    let (events, signals, timers, journals, outbox, dead_letters, state, outlines, audit, memory) =
        tokio::try_join!(
            log("EVENTS", &["ev.>", "wake.>"]),
            log("SIGNALS", &["sig.>"]),
            log("TIMERS", &["timer.>"]),
            journals,
            log("OUTBOX", &["out.>", "sent.>"]),
            log("DLQ", &["dlq.>"]),
            log("STATE", &["state.>"]),
            log("RUNS", &["run.>"]),
            log("AUDIT", &["audit.>"]),
            log("MEMORY", &["mem.>"]),
        )?;
    // Reading it refuses a store that a newer release has opened, before anything is taken from a queue.
    if state.last::<()>("state.format").await?.is_none() {
        state.write_once("state.format", &()).await?;
    }
    Ok(Store(Arc::new(Streams {
        client,
        reconnects,
        lease: settings.worker.lease,
        replicas: num_replicas,
        disk: is_private.then(|| settings.data_dir.clone()),
        refusal: Mutex::default(),
        unreadable: Mutex::default(),
        events,
        signals,
        timers,
        journals,
        outbox,
        dead_letters,
        state,
        outlines,
        audit,
        memory,
    })))
}
