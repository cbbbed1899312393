//! iCalendar feeds and files. What cannot be read is reported, so an empty day is never a guess.
//!
//! `feed` fetches a file, `ics` parses it, `revision` groups its components by event, `series` expands each group
//! into instances, and `agenda` collects those in a window. Of the `calcard` crate, only the table of zone names is
//! used. `ics`, `time`, `tzid`, `recurrence` and `series` each say why.

mod agenda;
mod details;
mod doctor;
mod event;
mod events_tool;
mod feed;
#[cfg(test)]
mod fuzz;
mod ics;
mod intake;
mod invitation;
mod recurrence;
mod revision;
mod series;
#[cfg(test)]
mod tests;
mod time;
mod tzid;
mod zone;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use feed::Calendar;
use ratchetd_core::fault::Fault;

use super::{Doctor, Integration, Purpose};
use crate::config::{CalendarTrigger, Config, Settings, Triggers};
use crate::ports::{Services, not_configured};
use crate::runtime::intake::{IntakeContext, Listener};

pub struct Calendars;

type Feeds = BTreeMap<String, Arc<Calendar>>;

#[async_trait]
impl Integration for Calendars {
    fn connect(
        &self,
        settings: &Settings,
        _: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        let mut feeds = Feeds::new();
        for (name, calendar) in &settings.calendars {
            let calendar = Calendar::new(calendar, &settings.data_dir);
            feeds.insert(name.clone(), Arc::new(calendar));
        }
        services.clients.insert(feeds);
        Ok(())
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        Ok(Some(Arc::new(intake::CalendarIntake(context.clone()))))
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        let describe = |trigger: &CalendarTrigger| {
            let before = humantime::format_duration(trigger.before);
            format!("{before} before events of {}", trigger.calendar)
        };
        triggers.calendar.iter().map(describe).collect()
    }

    async fn examine(&self, config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        doctor::examine(config, doctor).await;
        None
    }
}

fn calendar<'a>(services: &'a Services, name: &str) -> Result<&'a Calendar, Fault> {
    let feeds = services.clients.get::<Feeds>();
    match feeds.and_then(|feeds| feeds.get(name)) {
        Some(calendar) => Ok(calendar),
        None => Err(not_configured(&format!("calendars.{name}"))),
    }
}
