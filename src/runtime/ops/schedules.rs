//! Builds a schedule's requests, fires it on demand, and reports its last result and next times.

use chrono::{DateTime, SecondsFormat, Utc};
use chrono_tz::Tz;
use ratchetd_core::event::{Origin, Request, Tick, Timestamp};
use ratchetd_core::id::{EventId, RunId, ThreadId, digest};
use ratchetd_core::schedule::Firing;
use serde::Serialize;

use crate::config::{Agent, Config, Schedule};
use crate::store::{Error, Store};

const UPCOMING_TIMES_SHOWN: usize = 3;

/// One schedule of one agent.
#[derive(Clone, Copy)]
pub struct AgentSchedule<'a> {
    pub agent: &'a Agent,
    pub schedule: &'a Schedule,
}

#[derive(Serialize)]
pub struct ScheduleSummary {
    pub id: String,
    pub rule: String,
    /// Why the schedule's agent is paused, if it is.
    pub paused: Option<String>,
    pub last: Option<LastFiring>,
    pub next: Vec<DateTime<Tz>>,
}

#[derive(Serialize)]
pub struct LastFiring {
    pub due: DateTime<Tz>,
    /// The status of the firing's run, or else `skipped` or `missed`.
    pub result: String,
    run: Option<RunId>,
}

impl ScheduleSummary {
    pub async fn all(config: &Config, store: &Store) -> Result<Vec<Self>, Error> {
        let mut summaries = Vec::new();
        for scheduled in AgentSchedule::all(config) {
            summaries.push(scheduled.summary(store).await?);
        }
        Ok(summaries)
    }
}

impl<'a> AgentSchedule<'a> {
    pub fn all(config: &'a Config) -> Vec<Self> {
        let mut all = Vec::new();
        for agent in config.agents.values() {
            for schedule in &agent.on.schedule {
                all.push(Self { agent, schedule });
            }
        }
        all
    }

    /// Returns `<agent>/<name>`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.agent.name, self.schedule.name())
    }

    /// Returns whether `name` is the schedule's ID, or either part of that.
    pub(super) fn is_named(&self, name: &str) -> bool {
        name == self.id() || name == self.agent.name || name == self.schedule.name()
    }

    fn firing_key(&self, due: Timestamp) -> String {
        format!(
            "{}/{}",
            self.schedule.name(),
            due.to_rfc3339_opts(SecondsFormat::AutoSi, true)
        )
    }

    pub fn thread(&self, due: Timestamp) -> ThreadId {
        ThreadId::new(
            &self.agent.name,
            "schedule",
            format_args!("{}", self.firing_key(due)),
        )
    }

    pub fn request(&self, Firing { due, after }: Firing) -> Request {
        let schedule = self.schedule;
        let title = format!(
            "{}: {}",
            self.agent.name,
            due.with_timezone(&schedule.timezone).format("%A %-d %B %Y")
        );
        let tick = Tick {
            name: schedule.name(),
            due,
            zone: schedule.timezone,
            to: schedule.to.as_ref().and_then(|to| to.destination(&title)),
            after: after.map(|after| self.thread(after)),
            is_quiet: schedule.quiet,
        };
        let event = EventId::new("schedule", "due", format_args!("{}", self.firing_key(due)));
        Request::new(
            event,
            self.thread(due),
            Origin::Schedule(tick),
            schedule.task.trim().to_owned(),
            self.agent.is_shadow,
            Utc::now(),
        )
    }

    /// Queues one run now, which then counts as the schedule's latest. The same `key` gives the same run.
    ///
    /// Returns the run, and whether it is new.
    pub async fn fire(&self, store: &Store, key: Option<&str>) -> Result<(RunId, bool), Error> {
        // A run is named after its due time, so a repeat must use the due time of the first try.
        let due = match key {
            Some(key) => {
                let saved_as = digest(&["fire", &self.id(), key]);
                store
                    .saved_values()
                    .get_or_insert(&saved_as, Utc::now())
                    .await?
            }
            None => Utc::now(),
        };
        let request = self.request(Firing { due, after: None });
        let is_new = store.inbox().submit(&request).await?;
        if is_new {
            store
                .schedules()
                .record_manual_firing(&self.agent.name, &self.schedule.name(), due)
                .await?;
        }
        Ok((request.run_id(), is_new))
    }

    /// Returns the newest firing whose result `is_wanted`.
    pub async fn last(
        &self,
        store: &Store,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<LastFiring>, Error> {
        let name = self.schedule.name();
        let Some(stored) = store.schedules().cursor(&self.agent.name, &name).await? else {
            return Ok(None);
        };
        let cursor = stored.value;
        // Each is a due time, if there was one, and its result if it started no run.
        let mut firings = vec![
            (cursor.fired.map(|firing| firing.due), None),
            (cursor.previous_firing, None),
            (cursor.fired_manually, None),
            (cursor.skipped, Some("skipped")),
            (cursor.missed, Some("missed")),
        ];
        firings.sort();
        while let Some((Some(due), result_without_run)) = firings.pop() {
            let (result, run) = match result_without_run {
                Some(result) => (result.to_owned(), None),
                None => {
                    let request = self.request(Firing { due, after: None });
                    let run = store.journal().load_run(request, 0).await?;
                    (run.status().to_string(), Some(run.id))
                }
            };
            if is_wanted(&result) {
                return Ok(Some(LastFiring {
                    due: due.with_timezone(&self.schedule.timezone),
                    result,
                    run,
                }));
            }
        }
        Ok(None)
    }

    async fn summary(&self, store: &Store) -> Result<ScheduleSummary, Error> {
        let last = self.last(store, |_| true).await?;
        let timetable = self.schedule.timetable();
        let first = timetable.next_after(Utc::now());
        let next = std::iter::successors(first, |due| timetable.next_after(*due))
            .take(UPCOMING_TIMES_SHOWN)
            .map(|due| due.with_timezone(&self.schedule.timezone))
            .collect();
        Ok(ScheduleSummary {
            id: self.id(),
            rule: timetable.rule(),
            paused: store.agents().health(&self.agent.name).await?.paused,
            last,
            next,
        })
    }
}
