//! A schedule's requests, and what people see of it.

use chrono::{DateTime, SecondsFormat, Utc};
use chrono_tz::Tz;
use ratchetd_core::event::{Origin, Request, Tick, Timestamp};
use ratchetd_core::id::{EventId, RunId, ThreadId, digest};
use ratchetd_core::schedule::{Cursor, Firing};
use serde::Serialize;

use crate::config::{Agent, Config, Schedule};
use crate::store::{Error, Store};

/// One schedule of one agent.
#[derive(Clone, Copy)]
pub struct Scheduled<'a> {
    pub agent: &'a Agent,
    pub schedule: &'a Schedule,
}

#[derive(Serialize)]
pub struct ScheduleSummary {
    pub id: String,
    pub rule: String,
    pub last: Option<Last>,
    pub next: Vec<DateTime<Tz>>,
}

#[derive(Serialize)]
pub struct Last {
    pub due: DateTime<Tz>,
    /// Its run's status, or `skipped` or `missed`.
    pub result: String,
    run: Option<RunId>,
}

impl ScheduleSummary {
    pub async fn all(config: &Config, store: &Store) -> Result<Vec<Self>, Error> {
        let mut summaries = Vec::new();
        for scheduled in Scheduled::all(config) {
            summaries.push(scheduled.summary(store).await?);
        }
        Ok(summaries)
    }
}

impl<'a> Scheduled<'a> {
    pub fn all(config: &'a Config) -> Vec<Self> {
        config
            .agents
            .values()
            .flat_map(|agent| {
                agent
                    .on
                    .schedule
                    .iter()
                    .map(move |schedule| Self { agent, schedule })
            })
            .collect()
    }

    /// `<agent>/<name>`
    pub fn id(&self) -> String {
        format!("{}/{}", self.agent.name, self.schedule.name())
    }

    fn key(&self, due: Timestamp) -> String {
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
            format_args!("{}", self.key(due)),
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
        let event = EventId::new("schedule", "due", format_args!("{}", self.key(due)));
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
        // A run is named after its instant, so a repeat must use the instant of the first try.
        let due = match key {
            Some(key) => {
                let memo = digest(&["fire", &self.id(), key]);
                store
                    .saved_values()
                    .get_or_insert(&memo, Utc::now())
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

    /// The newest instant whose result `counts`.
    pub async fn last(
        &self,
        store: &Store,
        counts: impl Fn(&str) -> bool,
    ) -> Result<Option<Last>, Error> {
        let Some(cursor) = store
            .schedules()
            .cursor(&self.agent.name, &self.schedule.name())
            .await?
        else {
            return Ok(None);
        };
        let Cursor {
            fired,
            previous_firing: earlier,
            fired_manually: by_hand,
            skipped,
            missed,
            ..
        } = cursor.value;
        let runs = [fired.map(|firing| firing.due), earlier, by_hand].map(|due| (due, None));
        let mut instants: Vec<_> = runs
            .into_iter()
            .chain([(skipped, Some("skipped")), (missed, Some("missed"))])
            .collect();
        instants.sort();
        while let Some((Some(due), result)) = instants.pop() {
            let (result, run) = match result {
                Some(result) => (result.to_owned(), None),
                None => {
                    let run = store
                        .journal()
                        .load_run(self.request(Firing { due, after: None }), 0)
                        .await?;
                    (run.status().to_string(), Some(run.id))
                }
            };
            if counts(&result) {
                return Ok(Some(Last {
                    due: due.with_timezone(&self.schedule.timezone),
                    result,
                    run,
                }));
            }
        }
        Ok(None)
    }

    async fn summary(&self, store: &Store) -> Result<ScheduleSummary, Error> {
        let (schedule, last) = (self.schedule, self.last(store, |_| true).await?);
        let upcoming = std::iter::successors(schedule.timetable().next_after(Utc::now()), |due| {
            schedule.timetable().next_after(*due)
        });
        let next = upcoming
            .take(3)
            .map(|due| due.with_timezone(&schedule.timezone))
            .collect();
        Ok(ScheduleSummary {
            id: self.id(),
            rule: schedule.timetable().rule(),
            last,
            next,
        })
    }
}
