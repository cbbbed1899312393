//! Turns each schedule's instants into requests.
//!
//! The scheduler only supplies a tick: it freezes a zone's offset, and does not say which instant is due. An
//! instant is settled by one compare-and-set on the schedule's cursor, so any number of daemons fire it once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::Utc;
use futures_util::{StreamExt, stream};
use ratchetd_core::event::Timestamp;
use ratchetd_core::schedule::{Cursor, Firing, Owed};
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::config::{Config, Overlap};
use crate::os::shutdown::Shutdown;
use crate::runtime::ops::Scheduled;
use crate::store::{Error, Store};

const AT_ONCE: usize = 64;

pub async fn start(config: &Arc<Config>, store: &Store, shutdown: &Shutdown) -> anyhow::Result<()> {
    if Scheduled::all(config).is_empty() {
        return Ok(());
    }
    let tick = Arc::new(Notify::new());
    let mut scheduler = JobScheduler::new().await?;
    let ticker = tick.clone();
    scheduler
        .add(Job::new("* * * * * *", move |_, _| ticker.notify_one())?)
        .await?;
    scheduler.start().await?;
    let (config, stop) = (config.clone(), shutdown.stop.clone());
    let clock = Clock {
        store: store.clone(),
        started: Utc::now(),
        may_catch_up: AtomicBool::new(true),
    };
    shutdown.tasks.spawn(async move {
        stop.run_until_cancelled(clock.follow(&config, &tick)).await;
        scheduler.shutdown().await.ok();
    });
    Ok(())
}

struct Clock {
    store: Store,
    started: Timestamp,
    /// One catch-up a tick, so that a restart does not start them all together.
    may_catch_up: AtomicBool,
}

struct Watch<'a> {
    scheduled: Scheduled<'a>,
    is_first_look: bool,
    /// The store is left alone until then.
    next_look: Option<Timestamp>,
}

impl Clock {
    async fn follow(&self, config: &Config, tick: &Notify) {
        let watch = |scheduled| Watch {
            scheduled,
            is_first_look: true,
            next_look: Some(self.started),
        };
        let mut watches: Vec<Watch<'_>> = Scheduled::all(config).into_iter().map(watch).collect();
        loop {
            let now = Utc::now();
            self.may_catch_up.store(true, Ordering::Relaxed);
            let due = watches
                .iter_mut()
                .filter(|watch| watch.next_look.is_some_and(|look| look <= now));
            let looks: Vec<_> = due.map(|watch| self.look(watch)).collect();
            stream::iter(looks)
                .buffer_unordered(AT_ONCE)
                .collect::<()>()
                .await;
            tick.notified().await;
        }
    }

    /// After a failure the schedule is looked at again on the next tick, so an instant is delayed and not lost.
    async fn look(&self, watch: &mut Watch<'_>) {
        match self.settle(watch.scheduled, watch.is_first_look).await {
            Ok(passed) => {
                (watch.is_first_look, watch.next_look) = (
                    false,
                    watch.scheduled.schedule.timetable().next_after(passed),
                )
            }
            Err(Error::Conflict) => {}
            Err(error) => {
                tracing::warn!(schedule = watch.scheduled.id(), %error, "cannot settle a schedule yet")
            }
        }
    }

    /// Returns the instant up to which the schedule is settled.
    async fn settle(
        &self,
        scheduled: Scheduled<'_>,
        is_first_look: bool,
    ) -> Result<Timestamp, Error> {
        let (store, Scheduled { agent, schedule }, name) =
            (&self.store, scheduled, scheduled.schedule.name());
        let (mut sequence, mut cursor) = match store.cursor(&agent.name, &name).await? {
            Some(stored) if !is_first_look || stored.value.rule == schedule.timetable().rule() => {
                (stored.sequence, stored.value)
            }
            outdated => {
                let cursor = Cursor::new(&schedule.timetable(), self.started);
                (
                    store
                        .move_cursor(
                            &agent.name,
                            &name,
                            outdated.map_or(0, |old| old.sequence),
                            &cursor,
                        )
                        .await?,
                    cursor,
                )
            }
        };
        // Whoever moved the cursor may have died before storing the request.
        if let Some(firing) = cursor.fired {
            store.submit(&scheduled.request(firing)).await?;
        }
        while let Some(owed) = cursor.owed(&schedule.timetable(), self.started, Utc::now()) {
            let mut firing = None;
            match owed {
                Owed::CatchUp(_) if !self.may_catch_up.swap(false, Ordering::Relaxed) => break,
                Owed::OnTime(due) | Owed::CatchUp(due) => {
                    firing = self.unless_overlapping(scheduled, &cursor, due).await?;
                    cursor.earlier = firing
                        .and(cursor.fired)
                        .map(|last| last.due)
                        .or(cursor.earlier);
                    (cursor.passed, cursor.fired) = (due, firing.or(cursor.fired));
                    cursor.skipped = if firing.is_none() {
                        Some(due)
                    } else {
                        cursor.skipped
                    };
                }
                Owed::Missed(due) => (cursor.passed, cursor.missed) = (due, Some(due)),
            }
            sequence = store
                .move_cursor(&agent.name, &name, sequence, &cursor)
                .await?;
            match (firing, owed) {
                (Some(firing), _) => drop(store.submit(&scheduled.request(firing)).await?),
                (None, Owed::Missed(due)) => {
                    tracing::error!(schedule = scheduled.id(), %due, "a schedule was missed, and its grace has passed")
                }
                (None, Owed::OnTime(due) | Owed::CatchUp(due)) => {
                    tracing::warn!(schedule = scheduled.id(), %due, "skipped, because the last run has not ended")
                }
            }
        }
        Ok(cursor.passed)
    }

    async fn unless_overlapping(
        &self,
        scheduled: Scheduled<'_>,
        cursor: &Cursor,
        due: Timestamp,
    ) -> Result<Option<Firing>, Error> {
        let last = cursor.fired.map(|last| last.due);
        Ok(match (scheduled.schedule.overlap, last) {
            (Overlap::Skip, Some(last))
                if !self
                    .store
                    .has_finished(&scheduled.thread(last).key())
                    .await? =>
            {
                None
            }
            (Overlap::Skip | Overlap::Allow, _) => Some(Firing { due, after: None }),
            (Overlap::Queue, after) => Some(Firing { due, after }),
        })
    }
}
