//! A schedule's requests, and what people see of it.

use chrono::{DateTime, SecondsFormat, Utc};
use chrono_tz::Tz;
use serde::Serialize;

use crate::config::{Agent, Config, Schedule};
use crate::event::{Origin, Request, Timestamp};
use crate::id::{EventId, RunId, ThreadId};
use crate::run::{Cursor, Firing};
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

impl<'a> Scheduled<'a> {
    pub fn all(config: &'a Config) -> Vec<Self> {
        config
            .agents
            .values()
            .flat_map(|agent| agent.on.schedule.iter().map(move |schedule| Self { agent, schedule }))
            .collect()
    }

    /// `<agent>/<name>`
    pub fn id(&self) -> String {
        format!("{}/{}", self.agent.name, self.schedule.name())
    }

    fn key(&self, due: Timestamp) -> String {
        format!("{}/{}", self.schedule.name(), due.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }

    pub fn thread(&self, due: Timestamp) -> ThreadId {
        ThreadId::new(&self.agent.name, "schedule", format_args!("{}", self.key(due)))
    }

    pub fn request(&self, Firing { due, after }: Firing) -> Request {
        let schedule = self.schedule;
        let local = due.with_timezone(&schedule.timezone).format("%A %-d %B %Y at %H:%M");
        let slack_channel = schedule.to.as_ref().map(|to| to.slack.clone());
        Request {
            event: EventId::new("schedule", "due", format_args!("{}", self.key(due))),
            thread: self.thread(due),
            received_at: Utc::now(),
            text: schedule.task.trim().to_owned(),
            context: Some(format!("This is a scheduled task, due on {local}, {} time.", schedule.timezone)),
            origin: Origin::Schedule {
                name: schedule.name(),
                slack_channel,
                after: after.map(|after| self.thread(after)),
            },
            intent: None,
        }
    }

    pub async fn summary(&self, store: &Store) -> Result<ScheduleSummary, Error> {
        let schedule = self.schedule;
        let cursor = store.cursor(&self.agent.name, &schedule.name()).await?.map(|stored| stored.value);
        let settled = |due: Timestamp, result: String, run| {
            Some(Last { due: due.with_timezone(&schedule.timezone), result, run })
        };
        let last = match cursor {
            Some(Cursor { passed, missed, .. }) if missed == Some(passed) => {
                settled(passed, "missed".to_owned(), None)
            }
            Some(Cursor { passed, skipped, .. }) if skipped == Some(passed) => {
                settled(passed, "skipped".to_owned(), None)
            }
            Some(Cursor { fired: Some(firing), .. }) => {
                let run = store.load_run(self.request(firing), 0).await?;
                settled(firing.due, run.status().to_string(), Some(run.id))
            }
            Some(_) | None => None,
        };
        let upcoming =
            std::iter::successors(schedule.next_after(Utc::now()), |due| schedule.next_after(*due));
        let next = upcoming.take(3).map(|due| due.with_timezone(&schedule.timezone)).collect();
        Ok(ScheduleSummary { id: self.id(), rule: schedule.rule(), last, next })
    }
}
