//! Checks that each calendar can be read in full.

use anyhow::{bail, ensure};
use chrono::{TimeDelta, Utc};
use ratchetd_core::text::{count, join};

use super::Calendar;
use crate::config::Config;
use crate::integrations::Doctor;

pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) {
    let now = Utc::now().fixed_offset();
    for (name, calendar) in &config.settings.calendars {
        let agenda = Calendar::new(calendar, &config.settings.data_dir)
            .agenda(now..now + TimeDelta::days(7))
            .await;
        let finding = agenda.and_then(|agenda| {
            let problems = agenda
                .problems
                .iter()
                .filter(|problem| problem.may_hide_events);
            let problems = join(problems.take(5).map(|problem| &problem.text), "; ");
            ensure!(problems.is_empty(), problems);
            let mut triggers = config.agents.values().flat_map(|agent| &agent.on.calendar);
            if triggers.any(|trigger| trigger.calendar == *name)
                && let Some(problem) = agenda.owner_problem()
            {
                bail!(problem);
            }
            Ok(format!(
                "{} in the next seven days",
                count(agenda.events.len(), "event")
            ))
        });
        let finding = finding.map_err(|why| {
            anyhow::anyhow!("{why:#}. Check [calendars.{name}], and the calendar itself.")
        });
        doctor.report(&format!("calendar {name}"), finding);
    }
}
