//! Looks for damage to the store, at the start and at intervals. It repairs what it finds, and opens an incident that
//! says what was lost.

mod report;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use sd_notify::NotifyState;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::config::Settings;
use crate::runtime::worker::repair_threads;
use crate::store::{Damage, Error, Scrub, Store};

/// Inspections are kept apart, because each costs about eighty requests.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// A scrub reads the whole store, so the pause after one is this many times as long as it took.
const SCRUB_PAUSE_FACTOR: u32 = 200;
/// A store that takes longer than this to scrub is scrubbed after the daemon has started.
const FIRST_SCRUB_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_SCRUB_PAUSE: Duration = Duration::from_secs(24 * 3600);
const MAX_TRIES_AT_START: u32 = 5;
/// How long systemd is asked to allow for a repair at the start.
const REPAIR_TIMEOUT_MICROS: u32 = 3_600_000_000;

pub struct Inspector {
    store: Store,
    interval: Duration,
    retention: Duration,
    look_back: Duration,
    next_scrub: Instant,
    /// What the last scrub found. It is cleared once a census has recorded that.
    scrub: Scrub,
    /// The unreadable ends of streams, as of the last scrub. A new one triggers another scrub at once.
    unreadable_ends: BTreeMap<String, u64>,
}

impl Inspector {
    pub fn new(settings: &Settings, store: Store) -> Self {
        Self {
            store,
            interval: settings.watchdog.interval.max(MIN_INTERVAL),
            retention: settings.retention.runs,
            look_back: settings.missed_events.look_back,
            next_scrub: Instant::now(),
            scrub: Scrub::default(),
            unreadable_ends: BTreeMap::new(),
        }
    }

    /// Inspects the store before any work is taken, and returns when it was last repaired. A failure is left to the next
    /// inspection, so that it never keeps the daemon from starting.
    pub async fn inspect_at_start(&mut self) -> Option<Timestamp> {
        // Nothing may be written to a block whose end cannot be read, so such a store is scrubbed however long it takes.
        let ends = self
            .store
            .scrubber()
            .unreadable_ends()
            .await
            .unwrap_or_default();
        let time_limit = if ends.is_empty() {
            FIRST_SCRUB_TIMEOUT
        } else {
            Duration::MAX
        };
        timeout(time_limit, self.scrub_if_due()).await.ok();
        for _ in 0..MAX_TRIES_AT_START {
            match self.inspect().await {
                Ok(repaired_at) => return repaired_at,
                Err(Error::Conflict) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot check the store for damage");
                    break;
                }
            }
        }
        None
    }

    /// Inspects the store for ever. After each inspection, it sends the time of the last repair.
    pub async fn keep_inspecting(mut self, repaired_at: watch::Sender<Option<Timestamp>>) {
        let mut reconnects = self.store.reconnects();
        loop {
            // A reconnect ends the wait early, because a server that restarted has just read its files again.
            timeout(self.interval, reconnects.changed()).await.ok();
            self.scrub_if_due().await;
            match self.inspect().await {
                Ok(at) => {
                    repaired_at.send_replace(at);
                }
                Err(Error::Conflict) => {}
                Err(error) => tracing::warn!(%error, "cannot check the store for damage"),
            }
        }
    }

    async fn scrub_if_due(&mut self) {
        let began = Instant::now();
        let ends = self
            .store
            .scrubber()
            .unreadable_ends()
            .await
            .unwrap_or_default();
        let has_new_end = ends
            .iter()
            .any(|(stream, end)| self.unreadable_ends.get(stream) != Some(end));
        if began < self.next_scrub && !has_new_end {
            return;
        }
        match self.store.scrubber().scrub().await {
            Ok(scrub) => {
                self.scrub = scrub;
                self.unreadable_ends = ends;
                let pause = began.elapsed() * SCRUB_PAUSE_FACTOR;
                self.next_scrub = began + pause.min(MAX_SCRUB_PAUSE);
            }
            Err(error) => tracing::warn!(%error, "cannot scan the store for damage"),
        }
    }

    /// Repairs damage until none is found, and returns when the store was last repaired.
    async fn inspect(&mut self) -> Result<Option<Timestamp>, Error> {
        loop {
            let inspection = self.store.census().inspect(&self.scrub).await?;
            self.scrub = Scrub::default();
            match inspection.damage {
                Some(damage) => Box::pin(self.repair(&damage)).await?,
                None => return Ok(inspection.repaired_at),
            }
        }
    }

    async fn repair(&self, damage: &Damage) -> Result<(), Error> {
        tracing::error!(losses = ?damage.losses, "the store has lost messages; repairing it");
        sd_notify::notify(
            false,
            &[NotifyState::ExtendTimeoutUsec(REPAIR_TIMEOUT_MICROS)],
        )
        .ok();
        let repaired = repair_threads(&self.store, damage, self.retention).await;
        let incident = report::incident(damage, &repaired);
        tracing::error!(incident = incident.key, "{}", incident.text);
        self.store.incidents().open(&incident).await?;
        repaired?;
        if damage.touches("EVENTS") {
            self.store
                .backups()
                .mark_lost_since(Utc::now() - self.look_back)
                .await?;
        }
        self.store.census().mark_repaired(damage).await
    }
}
