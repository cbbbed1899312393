//! Turns each schedule's instants into requests.
//!
//! The cron library only supplies a tick: it freezes a zone's offset, and does not say which instant is due. An
//! instant is settled by one compare-and-set on the schedule's cursor, so any number of daemons fire it once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::Utc;
use futures_util::{StreamExt, stream};
use ratchetd_core::event::Timestamp;
use ratchetd_core::schedule::{Cursor, Due, Firing};
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::config::{Config, Overlap};
use crate::os::shutdown::Shutdown;
use crate::runtime::ops::AgentSchedule;
use crate::store::{Error, Store, Stored};

const MAX_CONCURRENT: usize = 64;

pub async fn start(config: &Arc<Config>, store: &Store, shutdown: &Shutdown) -> anyhow::Result<()> {
    if AgentSchedule::all(config).is_empty() {
        return Ok(());
    }
    let tick = Arc::new(Notify::new());
    let mut scheduler = JobScheduler::new().await?;
    let ticker = tick.clone();
    scheduler
        .add(Job::new("* * * * * *", move |_, _| ticker.notify_one())?)
        .await?;
    scheduler.start().await?;
    let config = config.clone();
    let stop = shutdown.stop.clone();
    let schedules = Scheduler {
        store: store.clone(),
        started: Utc::now(),
        may_catch_up: AtomicBool::new(true),
    };
    shutdown.tasks.spawn(async move {
        stop.run_until_cancelled(schedules.follow(&config, &tick))
            .await;
        scheduler.shutdown().await.ok();
    });
    Ok(())
}

struct Scheduler {
    store: Store,
    started: Timestamp,
    /// Only one schedule catches up in each tick, so that a restart does not start them all together.
    may_catch_up: AtomicBool,
}

struct Watch<'a> {
    scheduled: AgentSchedule<'a>,
    is_first_check: bool,
    /// The store is left alone until then.
    next_check: Option<Timestamp>,
}

impl Scheduler {
    async fn follow(&self, config: &Config, tick: &Notify) {
        let watch = |scheduled| Watch {
            scheduled,
            is_first_check: true,
            next_check: Some(self.started),
        };
        let mut watches: Vec<Watch<'_>> =
            AgentSchedule::all(config).into_iter().map(watch).collect();
        loop {
            let now = Utc::now();
            self.may_catch_up.store(true, Ordering::Relaxed);
            let due = watches
                .iter_mut()
                .filter(|watch| watch.next_check.is_some_and(|check| check <= now));
            let checks: Vec<_> = due.map(|watch| self.check(watch)).collect();
            stream::iter(checks)
                .buffer_unordered(MAX_CONCURRENT)
                .collect::<()>()
                .await;
            tick.notified().await;
        }
    }

    /// After a failure the schedule is checked again on the next tick, so an instant is delayed and not lost.
    async fn check(&self, watch: &mut Watch<'_>) {
        match self.settle(watch.scheduled, watch.is_first_check).await {
            Ok(passed) => {
                watch.is_first_check = false;
                watch.next_check = watch.scheduled.schedule.timetable().next_after(passed);
            }
            Err(Error::Conflict) => {}
            Err(error) => {
                tracing::warn!(schedule = watch.scheduled.id(), %error, "cannot settle a schedule yet")
            }
        }
    }

    /// Fires what the schedule owes. Returns the instant up to which it is then settled.
    async fn settle(
        &self,
        scheduled: AgentSchedule<'_>,
        is_first_check: bool,
    ) -> Result<Timestamp, Error> {
        let agent = &scheduled.agent.name;
        let name = scheduled.schedule.name();
        let timetable = scheduled.schedule.timetable();
        let Stored {
            mut sequence,
            value: mut cursor,
        } = self.load_cursor(scheduled, is_first_check).await?;
        // The daemon that moved the cursor may have died before it stored the request.
        if let Some(firing) = cursor.fired {
            self.store
                .inbox()
                .submit(&scheduled.request(firing))
                .await?;
        }
        while let Some(next_due) = cursor.next_due(&timetable, self.started, Utc::now()) {
            let firing = match next_due {
                Due::CatchUp(_) if !self.may_catch_up.swap(false, Ordering::Relaxed) => break,
                Due::OnTime(due) | Due::CatchUp(due) => {
                    self.unless_overlapping(scheduled, &cursor, due).await?
                }
                Due::Missed(_) => None,
            };
            cursor.settle(next_due, firing);
            sequence = self
                .store
                .schedules()
                .move_cursor(agent, &name, sequence, &cursor)
                .await?;
            match (firing, next_due) {
                (Some(firing), _) => {
                    self.store
                        .inbox()
                        .submit(&scheduled.request(firing))
                        .await?;
                }
                (None, Due::Missed(due)) => {
                    tracing::error!(schedule = scheduled.id(), %due, "a schedule was missed, and its grace has passed")
                }
                (None, Due::OnTime(due) | Due::CatchUp(due)) => {
                    tracing::warn!(schedule = scheduled.id(), %due, "skipped, because the last run has not ended")
                }
            }
        }
        Ok(cursor.settled_until)
    }

    /// A schedule that is new, or whose times were edited, gets a cursor that owes nothing for the past. The times are
    /// compared only at the first check, so that daemons with different settings do not keep resetting it.
    async fn load_cursor(
        &self,
        scheduled: AgentSchedule<'_>,
        is_first_check: bool,
    ) -> Result<Stored<Cursor>, Error> {
        let agent = &scheduled.agent.name;
        let name = scheduled.schedule.name();
        let timetable = scheduled.schedule.timetable();
        let outdated = match self.store.schedules().cursor(agent, &name).await? {
            Some(stored) if !is_first_check || stored.value.rule == timetable.rule() => {
                return Ok(stored);
            }
            Some(stored) => stored.sequence,
            None => 0,
        };
        let value = Cursor::new(&timetable, self.started);
        let sequence = self
            .store
            .schedules()
            .move_cursor(agent, &name, outdated, &value)
            .await?;
        Ok(Stored { sequence, value })
    }

    async fn unless_overlapping(
        &self,
        scheduled: AgentSchedule<'_>,
        cursor: &Cursor,
        due: Timestamp,
    ) -> Result<Option<Firing>, Error> {
        let last = cursor.fired.map(|last| last.due);
        Ok(match (scheduled.schedule.overlap, last) {
            (Overlap::Skip, Some(last))
                if !self
                    .store
                    .journal()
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
