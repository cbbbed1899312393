//! Notices that a stream has lost messages, which the server does not report.
//!
//! A stream that has lost its end is behind its high-water mark, the last census, or one of its consumers. A stream
//! that has lost a part of its middle holds fewer messages than were written and not removed by us. So every removal
//! is subtracted from the census, and no counts are compared while one is under way. A message that is counted but
//! cannot be read is found by a [scrub](super::scrub).

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Utc;
use futures_util::TryStreamExt;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::Head;
use serde_json::{Value, json};

use super::scrub::Scrub;
use crate::store::nats::{Floor, JsonStream};
use crate::store::state::{CensusRecord, Retention, StreamCount, keys};
use crate::store::{Damage, Error, Store};

/// A process that has not renewed the lease of its removal for this long has died.
const REMOVAL_LEASE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Census<'a> {
    pub(in crate::store) store: &'a Store,
}

pub struct Inspection {
    /// The damage that has not been repaired yet, whenever it was found.
    pub damage: Option<Damage>,
    /// When any daemon last finished a repair.
    pub repaired_at: Option<Timestamp>,
}

impl Census<'_> {
    /// Counts every stream, and compares with the last census. [`Error::Conflict`] means that something changed
    /// meanwhile, and another try is needed.
    pub async fn inspect(self, scrub: &Scrub) -> Result<Inspection, Error> {
        let streams = self.store.streams();
        let mut losses = self.delete_messages_without_objects().await?;
        for stream in streams.iter() {
            stream.fill_up_to(stream.high_water.get()).await?;
        }
        let stored = self
            .store
            .state()
            .get_stored(&keys::Census {})
            .await?
            .unwrap_or_default();
        let previous = stored.value;
        let now = Utc::now();
        let mut census = previous.clone();
        // A removal that was cut short never said how much it took, so counting starts again once all leases are over.
        if census.removals.values().all(|until| *until <= now) {
            census.removals.clear();
        }

        let mut stale_consumers = Vec::new();
        for stream in streams.iter() {
            // A server that has crashed brings purged messages back.
            if let Some(floor) = previous.floors.get(&stream.name) {
                stream.purge_to(*floor).await?;
            }
            let before = previous.streams.get(&stream.name).copied();
            let is_comparable = previous.removals.is_empty();
            let (mut count, mut lost) = self.recount(stream, before, is_comparable).await?;

            let unreadable = scrub.unreadable_in(&stream.name);
            lost += unreadable.messages.saturating_sub(count.unreadable);
            count.unreadable = count.unreadable.max(unreadable.messages) + unreadable.fillers;

            for (consumer, ahead_by) in consumers_ahead(stream).await? {
                lost = lost.max(ahead_by);
                stale_consumers.push((stream, consumer));
            }
            if lost > 0 {
                losses.insert(stream.name.clone(), lost);
            }
            // A removal that is under way will subtract from the earlier count, so that count must stay.
            if let Some(before) = before
                && !census.removals.is_empty()
            {
                count.last_sequence = before.last_sequence;
                count.kept_messages = before.kept_messages;
            }
            census.streams.insert(stream.name.clone(), count);
        }

        add_losses(&mut census, losses, now);
        if census != previous {
            self.store
                .state()
                .compare_and_set(&keys::Census {}, stored.sequence, &census)
                .await?;
        }
        // Whoever pulls from a deleted consumer creates it again, and is then given every message again.
        for (stream, consumer) in stale_consumers {
            stream.raw.delete_consumer(&consumer).await.ok();
        }
        Ok(Inspection {
            damage: census.damage,
            repaired_at: census.repaired_at,
        })
    }

    /// Takes `damage` out of the census, unless more has been found since, which needs another repair.
    pub async fn mark_repaired(self, damage: &Damage) -> Result<(), Error> {
        self.modify(|census| {
            census.damage.take_if(|stored| stored == damage);
            census.repaired_at = Some(Utc::now());
        })
        .await
    }

    /// Fills the inbox and the signals up to the sequences that `head` names, which the high-water marks may have
    /// missed.
    pub async fn fill_gaps_behind(self, head: &Head) -> Result<(), Error> {
        let streams = self.store.streams();
        let highest_in_inbox = head.covered.max(head.cursor).max(head.newest);
        streams.events.fill_up_to(highest_in_inbox).await?;
        streams.signals.fill_up_to(head.signals).await
    }

    /// Does `work`, and keeps what it removes from being mistaken for a loss.
    pub(in crate::store) async fn while_removing(
        self,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let streams = self.store.streams();
        let removed_counts =
            || -> Vec<u64> { streams.iter().map(JsonStream::removed_count).collect() };
        let id = fastrand::u64(..);
        let renew_lease = || {
            self.modify(move |census| {
                census.removals.insert(id, Utc::now() + REMOVAL_LEASE);
            })
        };
        renew_lease().await?;
        let keep_leased = async {
            loop {
                tokio::time::sleep(REMOVAL_LEASE / 4).await;
                renew_lease().await?;
            }
        };
        let before = removed_counts();
        let outcome = tokio::select! {
            outcome = work => outcome,
            outcome = keep_leased => outcome,
        };
        let after = removed_counts();
        self.modify(|census| {
            census.removals.remove(&id);
            for (index, stream) in streams.iter().enumerate() {
                if let Some(count) = census.streams.get_mut(&stream.name) {
                    count.kept_messages -= (after[index] - before[index]) as i64;
                }
            }
        })
        .await?;
        outcome
    }

    /// Records that `stream` is about to be purged up to `floor`, which every later census then makes sure of.
    pub(super) async fn note_purge(self, stream: &JsonStream, floor: Floor) -> Result<(), Error> {
        self.modify(|census| {
            census.floors.insert(stream.name.clone(), floor);
        })
        .await
    }

    async fn modify(self, change: impl Fn(&mut CensusRecord)) -> Result<(), Error> {
        self.store.state().modify(&keys::Census {}, change).await
    }

    /// If objects may have been lost, deletes the messages that point to those. Returns how many, by stream.
    async fn delete_messages_without_objects(self) -> Result<BTreeMap<String, u64>, Error> {
        let objects = &self.store.streams().objects;
        let mut deleted = BTreeMap::new();
        let highest_used = objects.high_water.get();
        let last = objects.last_sequence().await?;
        if !objects.take_failure() && last >= highest_used {
            return Ok(deleted);
        }
        for stream in self.store.streams().iter() {
            let mut reader = stream.reader(">");
            while let Some(message) = reader.next().await? {
                if let Some(name) = message.object_name()
                    && objects.try_read(&name).await?.is_none()
                {
                    // This is not counted as a removal, so that a census after a crash finds the loss too.
                    stream.delete(message.sequence()).await?;
                    *deleted.entry(stream.name.clone()).or_default() += 1;
                }
            }
        }
        objects.high_water.reset(last);
        Ok(deleted)
    }

    /// Returns the stream's count as it is now, and how many messages have been lost since `before`.
    async fn recount(
        self,
        stream: &JsonStream,
        before: Option<StreamCount>,
        is_comparable: bool,
    ) -> Result<(StreamCount, u64), Error> {
        let previous = before.unwrap_or_default();
        stream.fill_up_to(previous.last_sequence).await?;
        let (last_filler, mut lost) = stream.gaps_since(previous.last_filler).await?;
        let state = stream.leader_state().await?;
        // In STATE and DLQ a write can replace an older message, so what was written since need not add to the count.
        let (kept_messages, added) = match stream.name.as_str() {
            "STATE" => (self.count_lasting_state().await?, 0),
            // A letter is removed when it is cleared, but its subject stays.
            "DLQ" => (state.subjects_count, 0),
            _ => (
                state.messages,
                state.last_sequence.saturating_sub(previous.last_sequence),
            ),
        };
        let kept_messages = kept_messages as i64;
        if before.is_some() && is_comparable {
            let expected = previous.kept_messages + added as i64;
            lost = lost.max(u64::try_from(expected - kept_messages).unwrap_or(0));
        }
        let count = StreamCount {
            last_sequence: state.last_sequence,
            kept_messages,
            last_filler,
            // A block that the server has truncated has lost its unreadable messages for good.
            unreadable: previous.unreadable.saturating_sub(lost),
        };
        Ok((count, lost))
    }

    /// Counts the messages in STATE, except those of [transient](Retention::Transient) keys.
    async fn count_lasting_state(self) -> Result<u64, Error> {
        // The server counts the transient keys after the rest, so their number must be the same before and after.
        let (_, transient_before) = self.count_state().await?;
        let (messages, transient) = self.count_state().await?;
        if transient != transient_before {
            return Err(Error::Conflict);
        }
        Ok(messages.saturating_sub(transient))
    }

    /// Returns how many messages STATE holds, and how many transient keys.
    async fn count_state(self) -> Result<(u64, u64), Error> {
        let jetstream = &self.store.streams().jetstream;
        let mut messages = 0;
        let mut transient = 0;
        for pattern in keys::patterns(Retention::Transient) {
            let request = json!({ "subjects_filter": pattern });
            let info = jetstream.request("STREAM.INFO.STATE", &request).await;
            let info: Value = info.map_err(Error::unavailable)?;
            messages = info["state"]["messages"]
                .as_u64()
                .ok_or_else(|| Error::unavailable(&info["error"]))?;
            transient += info["total"].as_u64().unwrap_or(0);
        }
        Ok((messages, transient))
    }
}

/// Adds `losses` to any damage that is still waiting for its repair.
fn add_losses(census: &mut CensusRecord, mut losses: BTreeMap<String, u64>, now: Timestamp) {
    if losses.is_empty() {
        return;
    }
    if let Some(earlier) = census.damage.take() {
        for (stream, lost) in earlier.losses {
            *losses.entry(stream).or_default() += lost;
        }
    }
    census.damage = Some(Damage {
        found_at: now,
        losses,
    });
}

/// Returns the durable consumers that have been given sequences which the stream does not have, each with how many.
async fn consumers_ahead(stream: &JsonStream) -> Result<Vec<(String, u64)>, Error> {
    let consumers = stream.raw.consumers().try_collect::<Vec<_>>().await;
    let consumers = consumers.map_err(Error::unavailable)?;
    if consumers.is_empty() {
        return Ok(Vec::new());
    }
    let last = stream.leader_state().await?.last_sequence;
    let mut ahead = Vec::new();
    for consumer in consumers {
        let delivered = consumer.delivered.stream_sequence;
        if consumer.config.durable_name.is_some() && delivered > last {
            ahead.push((consumer.name, delivered - last));
        }
    }
    Ok(ahead)
}
