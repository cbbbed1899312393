//! Removes what has been kept for long enough. One daemon sweeps at a time, but any may repeat any step.
//!
//! An idle thread goes in two stages. First a bare record ends its journal. That is an append like any other, so a
//! thread that has just woken is left alone, and it makes the earlier records and the outlines garbage. The requests
//! and replies stay, because they are the keys that refuse duplicates. They go on a later sweep, once no sender can
//! still be retrying, and the bare record goes last.
//!
//! | File | Job |
//! |---|---|
//! | `mod.rs` | Whose turn it is, and the order of a sweep |
//! | `listing.rs` | The old messages of one stream, and the cheapest way to remove the garbage among them |
//! | `threads.rs` | Decides what each thread still needs |
//! | `streams.rs` | Applies those decisions to each stream, and moves aside what would keep a purge from passing |
//! | `values.rs` | Removes what belongs to no thread |

mod listing;
mod streams;
mod threads;
mod values;

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use streams::Listings;
use threads::Verdicts;

use crate::config;
use crate::store::state::{CensusRecord, SweepLease, keys};
use crate::store::{Error, Store};

const MAX_INTERVAL: Duration = Duration::from_secs(3600);
/// A thread that has just expired is gone after this many sweeps and one lease.
const SWEEPS_TO_REMOVE: u32 = 4;

#[derive(Clone, Copy)]
pub struct Sweeper<'a> {
    pub(in crate::store) store: &'a Store,
}

/// What a sweep leaves for the next one, so that what stays is not read or judged again. It can all be found again.
#[derive(Default)]
pub struct SweepMemory {
    listings: Listings,
    verdicts: Verdicts,
    /// A loss takes messages behind the listings' back, so they last only until the next repair.
    repaired_at: Option<Timestamp>,
}

/// One sweep.
struct Sweep<'a> {
    store: &'a Store,
    census: CensusRecord,
    /// What was stored before this time has been kept for long enough.
    runs_cutoff: Timestamp,
    /// This applies to what refuses duplicates, and is never later than `runs_cutoff`.
    keys_cutoff: Timestamp,
    /// A message that is still needed this long past its cutoff is taken to be long-lived. Until then, the garbage
    /// behind it waits, so that both can go in one purge.
    grace: Duration,
}

impl Sweeper<'_> {
    /// Returns the time between two sweeps.
    pub fn interval(self, retention: &config::Retention) -> Duration {
        (retention.runs / 4).min(MAX_INTERVAL)
    }

    /// Sweeps, unless that is the job of another daemon than `daemon`.
    pub async fn sweep(
        self,
        retention: &config::Retention,
        daemon: &str,
        memory: &mut SweepMemory,
    ) -> Result<(), Error> {
        // After an error or another daemon's turn, the memory may list what is gone, so it is not put back.
        let mut known = std::mem::take(memory);
        let interval = self.interval(retention);
        if !self.take_turn(daemon, interval).await? {
            return Ok(());
        }
        let work = async {
            tokio::select! {
                outcome = Box::pin(self.remove_expired(retention, &mut known)) => outcome,
                outcome = self.keep_turn(daemon, interval) => outcome,
            }
        };
        match self.store.census().while_removing(work).await {
            Ok(()) => *memory = known,
            Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Takes or renews the lease on sweeping. Returns false if another daemon has it.
    async fn take_turn(self, daemon: &str, interval: Duration) -> Result<bool, Error> {
        let now = Utc::now();
        let is_free = |lease: Option<&SweepLease>| {
            lease.is_none_or(|lease| lease.daemon == daemon || lease.until < now)
        };
        let ours = SweepLease {
            daemon: daemon.to_owned(),
            until: now + 2 * interval + self.store.lease(),
        };
        let take = |lease: Option<&SweepLease>| is_free(lease).then(|| ours.clone());
        let before = self.store.state().update(&keys::Sweep {}, take).await?;
        Ok(is_free(before.as_ref()))
    }

    /// Renews the lease during a long sweep. Returns [`Error::Conflict`] if another daemon has taken it.
    async fn keep_turn(self, daemon: &str, interval: Duration) -> Result<(), Error> {
        loop {
            tokio::time::sleep(interval + self.store.lease() / 2).await;
            if !self.take_turn(daemon, interval).await? {
                return Err(Error::Conflict);
            }
        }
    }

    async fn remove_expired(
        self,
        retention: &config::Retention,
        memory: &mut SweepMemory,
    ) -> Result<(), Error> {
        let census = self.store.state().get_or_default(&keys::Census {}).await?;
        if census.damage.is_some() || census.repaired_at != memory.repaired_at {
            *memory = SweepMemory {
                repaired_at: census.repaired_at,
                ..SweepMemory::default()
            };
        }
        let now = Utc::now();
        let sweep = Sweep {
            store: self.store,
            census,
            runs_cutoff: now - retention.runs,
            keys_cutoff: now - retention.runs.max(retention.keys),
            grace: SWEEPS_TO_REMOVE * self.interval(retention) + self.store.lease(),
        };
        let SweepMemory {
            listings, verdicts, ..
        } = memory;
        sweep.list_old_messages(listings).await?;
        sweep.judge_threads(listings, verdicts).await?;
        sweep.remove_garbage(listings, verdicts).await?;
        sweep.remove_values().await
    }
}
