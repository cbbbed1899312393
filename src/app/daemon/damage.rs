//! Looks for damage to the store, at the start and from then on. It has what it finds repaired, and says what was lost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::RunId;
use ratchetd_core::run::Incident;
use ratchetd_core::text::{count, join};
use sd_notify::NotifyState;
use tokio::sync::watch;

use crate::config::Settings;
use crate::runtime::worker::{AffectedRuns, repair_threads};
use crate::store::{Damage, Error, Scrub, Store};

/// A census costs some eighty requests.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// A scrub reads the whole store, so the pause after one is this many times as long as it took.
const REST_AFTER_SCRUB: u32 = 200;
/// A larger store is scrubbed once the daemon is at work.
const SCRUB_AT_START: Duration = Duration::from_secs(3);
const LONGEST_REST: Duration = Duration::from_secs(24 * 3600);
const MOST_RUNS_NAMED: usize = 12;
const TRIES_AT_START: u32 = 5;
/// What systemd is asked to allow for a repair at the start.
const TIME_TO_REPAIR_US: u32 = 3_600_000_000;

pub struct Inspector {
    store: Store,
    interval: Duration,
    retention: Duration,
    look_back: Duration,
    next_scrub: Instant,
    /// What the last scrub found. It is cleared once a census has recorded that.
    scrub: Scrub,
    /// As of the last scrub. A new one calls for another at once.
    unreadable_ends: BTreeMap<String, u64>,
}

impl Inspector {
    pub fn new(settings: &Settings, store: Store) -> Self {
        Self {
            store,
            interval: settings.watchdog.interval.max(SHORTEST_INTERVAL),
            retention: settings.retention.runs,
            look_back: settings.missed_events.look_back,
            next_scrub: Instant::now(),
            scrub: Scrub::default(),
            unreadable_ends: BTreeMap::new(),
        }
    }

    /// Before any work is taken. A failure is left to the next look, so that it never keeps the daemon from starting.
    pub async fn look_at_start(&mut self) -> Option<Timestamp> {
        // Nothing may be written to a block whose end cannot be read.
        let ends = self
            .store
            .scrubber()
            .unreadable_ends()
            .await
            .unwrap_or_default();
        let patience = if ends.is_empty() {
            SCRUB_AT_START
        } else {
            Duration::MAX
        };
        tokio::time::timeout(patience, self.scrub_if_due())
            .await
            .ok();
        for _ in 0..TRIES_AT_START {
            match self.look().await {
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

    /// After each look, sends when the store was last repaired.
    pub async fn keep_looking(mut self, repaired_at: watch::Sender<Option<Timestamp>>) {
        let mut reconnects = self.store.reconnects();
        loop {
            // A server that has started again has just read its files.
            tokio::time::timeout(self.interval, reconnects.changed())
                .await
                .ok();
            self.scrub_if_due().await;
            match self.look().await {
                Ok(at) => drop(repaired_at.send_replace(at)),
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
        let is_new = |(stream, end): (&String, &u64)| self.unreadable_ends.get(stream) != Some(end);
        if began < self.next_scrub && !ends.iter().any(is_new) {
            return;
        }
        match self.store.scrubber().scrub().await {
            Ok(scrub) => {
                (self.scrub, self.unreadable_ends) = (scrub, ends);
                self.next_scrub = began + (began.elapsed() * REST_AFTER_SCRUB).min(LONGEST_REST);
            }
            Err(error) => tracing::warn!(%error, "cannot read the store through"),
        }
    }

    async fn look(&mut self) -> Result<Option<Timestamp>, Error> {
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
        sd_notify::notify(false, &[NotifyState::ExtendTimeoutUsec(TIME_TO_REPAIR_US)]).ok();
        let repaired = repair_threads(&self.store, damage, self.retention).await;
        let (key, outcome) = match &repaired {
            Ok(affected) => ("", describe(damage, affected)),
            Err(error) => (
                "/unrepaired",
                format!("A repair has failed, and is tried again: {error}."),
            ),
        };
        let incident = Incident {
            key: format!("damage/{}{key}", damage.found_at.timestamp_millis()),
            text: format!(
                "The store was damaged, and has lost {}. {outcome}",
                describe_losses(damage)
            ),
            since: damage.found_at,
            is_over: false,
        };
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

fn describe_losses(damage: &Damage) -> String {
    let each = damage.losses.iter().map(|(stream, lost)| {
        let messages = count(*lost as usize, "message");
        format!("at least {messages} of {stream} ({})", consequence(stream))
    });
    join(each, "; ")
}

fn consequence(stream: &str) -> &'static str {
    match stream {
        "EVENTS" => {
            "requests, queued ones too: Slack, GitHub and mail are searched for them, and any other must be sent again"
        }
        "SIGNALS" => "a stop, a retry or a decision that had not taken effect must be given again",
        "TIMERS" => "timers, which are set again",
        "OUTBOX" => {
            "replies, which are looked for and sent if they are missing; a mail or a webhook may come twice"
        }
        "DLQ" => {
            "dead letters, which are rebuilt as far as the journals have them; one that was dropped may be back"
        }
        "RUNS" => "the index of runs, which is rebuilt as far as the journals have it",
        "AUDIT" => "entries of the audit log, which cannot be rebuilt",
        "MEMORY" => "memory: what runs wrote is rebuilt, and what operators changed is not",
        "STATE" => {
            "notes and open questions are rebuilt; check pauses, promotions, cases and today's spending"
        }
        _ => "steps of runs",
    }
}

fn describe(damage: &Damage, affected: &AffectedRuns) -> String {
    let named = |runs: &BTreeSet<RunId>, what: &str| {
        let names = join(runs.iter().take(MOST_RUNS_NAMED), ", ");
        let more = if runs.len() > MOST_RUNS_NAMED {
            ", …"
        } else {
            ""
        };
        (!runs.is_empty()).then(|| format!("{} {what}: {names}{more}. ", count(runs.len(), "run")))
    };
    let broken = count(affected.broken_threads, "thread");
    let has_lost_bookmarks = damage.touches("EVENTS") && damage.touches("STATE");
    let parts = [
        (affected.broken_threads > 0).then(|| format!("{broken} could not be repaired; see the log. ")),
        has_lost_bookmarks.then(|| {
            "STATE says since when each place was watched, so the search may find nothing: ask people to send again \
             what has had no answer. ".to_owned()
        }),
        named(
            &affected.without_request,
            "lost the request, and will be listed only if it is found again",
        ),
        named(&affected.without_steps, "had ended, and lost the trace"),
        named(&affected.dead, "could not go on; see `ratchetd dlq list`"),
    ];
    join(parts.into_iter().flatten(), "") + "New work is being done. Check the disk."
}
