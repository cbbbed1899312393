//! Checks that each calendar can be read in full.

use anyhow::{anyhow, bail, ensure};
use chrono::{TimeDelta, Utc};
use ratchetd_core::text::{count, join};

use super::feed::Calendar;
use crate::config::Config;
use crate::integrations::Doctor;

const MAX_PROBLEMS_SHOWN: usize = 5;

pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) {
    for (name, settings) in &config.settings.calendars {
        let calendar = Calendar::new(settings, &config.settings.data_dir);
        let finding = check(&calendar, has_trigger(config, name))
            .await
            .map_err(|error| {
                anyhow!("{error:#}. Check [calendars.{name}], and the calendar itself.")
            });
        doctor.report(&format!("calendar {name}"), finding);
    }
}

fn has_trigger(config: &Config, calendar: &str) -> bool {
    let mut triggers = config.agents.values().flat_map(|agent| &agent.on.calendar);
    triggers.any(|trigger| trigger.calendar == calendar)
}

async fn check(calendar: &Calendar, has_trigger: bool) -> anyhow::Result<String> {
    let now = Utc::now().fixed_offset();
    let agenda = calendar.agenda(now..now + TimeDelta::days(7)).await?;
    let gaps = join(agenda.gaps().iter().take(MAX_PROBLEMS_SHOWN), "; ");
    ensure!(gaps.is_empty(), gaps);
    if has_trigger && let Some(problem) = agenda.owner_problem() {
        bail!(problem);
    }
    let events = count(agenda.events.len(), "event");
    Ok(format!("{events} in the next seven days"))
}
