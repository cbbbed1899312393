//! Notices that a stream has lost messages, which the server does not say.
//!
//! A stream that has lost its end is short of its [witness](super::witness), of the last census, or of a consumer.
//! One that has lost a part of its middle holds fewer messages than were written and not removed by us. So every
//! removal is taken out of the census, and nothing is compared while one is under way. A message that is counted and
//! cannot be read is found by a [scrub](super::scrub).

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::Utc;
use futures_util::TryStreamExt;
use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, Log, Scrub, Store, Stored};

pub(super) const CENSUS: &str = "state.census";
/// A remover that has not renewed its lease for this long has died.
const REMOVAL_LEASE: Duration = Duration::from_secs(60);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Census {
    streams: BTreeMap<String, Count>,
    /// When the lease of each removal that is under way ends.
    removals: BTreeMap<u64, Timestamp>,
    /// It stays until it has been repaired, so that a crash does not lose it.
    damage: Option<Damage>,
    repaired_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Count {
    last_sequence: u64,
    /// How many messages there were that only a counted removal takes away, less those removed since.
    kept_messages: i64,
    /// The sequence of the newest filler.
    gap: u64,
    /// How many messages are known to be counted and unreadable.
    unreadable: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    pub found_at: Timestamp,
    /// How many messages each stream has lost, at least.
    pub losses: BTreeMap<String, u64>,
}

impl Damage {
    pub fn touches(&self, stream: &str) -> bool {
        self.losses.contains_key(stream)
    }
}

pub struct Inspection {
    pub damage: Option<Damage>,
    /// When any daemon last finished a repair.
    pub repaired_at: Option<Timestamp>,
}

impl Store {
    /// Takes a census. [`Error::Conflict`] means that it changed meanwhile, and another try is needed.
    pub async fn inspect(&self, scrub: &Scrub) -> Result<Inspection, Error> {
        let mut losses = self.remove_unreadable().await?;
        for log in self.logs() {
            log.fill_up_to(log.witness.highest()).await?;
        }
        let (sequence, known) = match self.0.state.last::<Census>(CENSUS).await? {
            Some(Stored { sequence, value }) => (sequence, value),
            None => Default::default(),
        };
        let (mut census, now) = (known.clone(), Utc::now());
        // A removal that was cut short never said how much it took, so the count starts afresh once all are over.
        if census.removals.values().all(|until| *until <= now) {
            census.removals.clear();
        }
        let mut stray_consumers = Vec::new();
        for log in self.logs() {
            let before = known.streams.get(&log.name).copied();
            let (mut count, mut lost) = log.recount(before, known.removals.is_empty()).await?;
            let unreadable = scrub.of(&log.name);
            lost += unreadable.messages.saturating_sub(count.unreadable);
            count.unreadable = count.unreadable.max(unreadable.messages) + unreadable.fillers;
            for (name, ahead) in log.consumers_ahead().await? {
                lost = lost.max(ahead);
                stray_consumers.push((log, name));
            }
            if lost > 0 {
                losses.insert(log.name.clone(), lost);
            }
            let kept = before.filter(|_| !census.removals.is_empty());
            let count = kept.map_or(count, |kept| Count {
                gap: count.gap,
                unreadable: count.unreadable,
                ..kept
            });
            census.streams.insert(log.name.clone(), count);
        }
        if !losses.is_empty() {
            let earlier = census.damage.take().map(|damage| damage.losses);
            for (stream, lost) in earlier.into_iter().flatten() {
                *losses.entry(stream).or_default() += lost;
            }
            census.damage = Some(Damage {
                found_at: now,
                losses,
            });
        }
        if census != known {
            self.0.state.append(CENSUS, sequence, &census).await?;
        }
        // Whoever pulls from one makes it afresh, and is then offered every message again.
        for (log, name) in stray_consumers {
            log.stream.delete_consumer(&name).await.ok();
        }
        Ok(Inspection {
            damage: census.damage,
            repaired_at: census.repaired_at,
        })
    }

    /// Takes `damage` out of the census, unless more has been found since, which needs another repair.
    pub async fn mark_repaired(&self, damage: &Damage) -> Result<(), Error> {
        self.update_census(|census| {
            census.damage.take_if(|stored| stored == damage);
            census.repaired_at = Some(Utc::now());
        })
        .await
    }

    /// Does `work`, and keeps what it removes from being taken for a loss.
    pub(super) async fn removing(
        &self,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let id = fastrand::u64(..);
        let removed_so_far = || -> Vec<u64> {
            let counters = self.logs().map(|log| &log.removed);
            counters.map(|it| it.load(Ordering::Relaxed)).collect()
        };
        let renew = || {
            self.update_census(move |census| {
                census.removals.insert(id, Utc::now() + REMOVAL_LEASE);
            })
        };
        renew().await?;
        let keep_leased = async {
            loop {
                tokio::time::sleep(REMOVAL_LEASE / 4).await;
                renew().await?;
            }
        };
        let before = removed_so_far();
        let outcome = tokio::select! {
            outcome = work => outcome,
            outcome = keep_leased => outcome,
        };
        let after = removed_so_far();
        self.update_census(|census| {
            census.removals.remove(&id);
            for (index, log) in self.logs().enumerate() {
                if let Some(count) = census.streams.get_mut(&log.name) {
                    count.kept_messages -= (after[index] - before[index]) as i64;
                }
            }
        })
        .await?;
        outcome
    }

    async fn update_census(&self, change: impl Fn(&mut Census)) -> Result<(), Error> {
        let changed = |census: Option<&Census>| {
            let mut census = census.cloned().unwrap_or_default();
            change(&mut census);
            Some(census)
        };
        self.update(CENSUS, changed).await.map(drop)
    }

    /// If objects may have been lost, removes the messages that point to those. Returns how many, by stream.
    async fn remove_unreadable(&self) -> Result<BTreeMap<String, u64>, Error> {
        let (objects, mut removed) = (&self.0.state.objects, BTreeMap::new());
        let used = objects.witness.highest();
        let last = objects.last_sequence().await?;
        if !objects.take_failure() && last >= used {
            return Ok(removed);
        }
        for log in self.logs() {
            let mut after = 0;
            while let Some(message) = log.sealed_next(">", after).await? {
                after = message.sequence();
                if let Some(name) = message.object()
                    && objects.read(&name).await?.is_none()
                {
                    // It is left out of the count of removals, so that a census after a crash finds it too.
                    log.delete(after).await?;
                    *removed.entry(log.name.clone()).or_default() += 1;
                }
            }
        }
        objects.witness.rewind(last);
        Ok(removed)
    }
}

impl Log {
    /// The count as it is now, and how many messages have been lost since `before`.
    async fn recount(
        &self,
        before: Option<Count>,
        is_comparable: bool,
    ) -> Result<(Count, u64), Error> {
        self.fill_up_to(before.map_or(0, |it| it.last_sequence))
            .await?;
        let known_gap = before.map_or(0, |it| it.gap);
        let (gap, mut lost) = self.gap_since(known_gap).await?;
        let state = self.state().await?;
        let (kept_messages, only_grows) = match self.name.as_str() {
            "STATE" => (self.messages_but_questions().await?, false),
            // A letter goes when it is cleared, and its subject stays.
            "DLQ" => (state.subjects_count, false),
            _ => (state.messages, true),
        };
        let mut now = Count {
            unreadable: before.map_or(0, |it| it.unreadable),
            last_sequence: state.last_sequence,
            kept_messages: kept_messages as i64,
            gap,
        };
        if let Some(before) = before.filter(|_| is_comparable) {
            // Elsewhere a write can push an older message out, so what was written since proves nothing.
            let written = now.last_sequence.saturating_sub(before.last_sequence);
            let expected = before.kept_messages + if only_grows { written as i64 } else { 0 };
            lost = lost.max(u64::try_from(expected - now.kept_messages).unwrap_or(0));
        }
        // A block that the server has cut short has lost its unreadable messages for good.
        now.unreadable = now.unreadable.saturating_sub(lost);
        Ok((now, lost))
    }

    /// A question leaves the list when it is answered, which is too often to count each time.
    async fn messages_but_questions(&self) -> Result<u64, Error> {
        let count = async || {
            let request = json!({ "subjects_filter": "state.question.*" });
            let info = self.jetstream.request("STREAM.INFO.STATE", &request).await;
            let info: Value = info.map_err(Error::unavailable)?;
            let messages = info["state"]["messages"].as_u64();
            let messages = messages.ok_or_else(|| Error::unavailable(&info["error"]))?;
            Ok::<_, Error>((messages, info["total"].as_u64().unwrap_or(0)))
        };
        // The server counts the questions after the rest, so the list must be the same before and after.
        let (_, questions_before) = count().await?;
        match count().await? {
            (messages, questions) if questions == questions_before => {
                Ok(messages.saturating_sub(questions))
            }
            _ => Err(Error::Conflict),
        }
    }

    /// The durable consumers that have been given sequences which the stream does not have, each with how many.
    async fn consumers_ahead(&self) -> Result<Vec<(String, u64)>, Error> {
        let consumers = self.stream.consumers().try_collect::<Vec<_>>().await;
        let consumers = consumers.map_err(Error::unavailable)?;
        if consumers.is_empty() {
            return Ok(Vec::new());
        }
        let last = self.state().await?.last_sequence;
        let durable = consumers
            .into_iter()
            .filter(|it| it.config.durable_name.is_some());
        let ahead = durable.map(|it| (it.name, it.delivered.stream_sequence.saturating_sub(last)));
        Ok(ahead.filter(|(_, ahead)| *ahead > 0).collect())
    }
}
