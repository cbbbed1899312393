//! `[[on.schedule]]`: starts an agent at the instants of a cron expression.

use std::time::Duration;

use chrono::Utc;
use chrono_tz::Tz;
use ratchetd_core::id::digest;
use ratchetd_core::schedule::{ActiveHours, Cron, Timetable};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Recipient;
use crate::config::read::{Validator, validate_name, values};
use crate::config::settings::Settings;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    name: Option<String>,
    pub cron: Cron,
    #[serde(default, deserialize_with = "values::timezone")]
    #[schemars(with = "String")]
    pub timezone: Tz,
    pub task: String,
    pub to: Option<Recipient>,
    /// How late an instant that was missed during downtime may still fire.
    #[serde(default = "default_grace", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub grace: Duration,
    #[serde(default)]
    pub overlap: Overlap,
    /// Post only when the agent has something to report.
    #[serde(default)]
    pub quiet: bool,
    active_hours: Option<ActiveHours>,
}

fn default_grace() -> Duration {
    Duration::from_secs(3600)
}

/// What happens when the schedule is due while its previous run has not ended.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

impl Schedule {
    /// The default is a hash of the schedule itself, so that reordering the file changes nothing.
    pub fn name(&self) -> String {
        if let Some(name) = &self.name {
            return name.clone();
        }
        let to = match &self.to {
            Some(recipient) => recipient.to_string(),
            None => String::new(),
        };
        digest(&[self.cron.as_str(), self.timezone.name(), &self.task, &to])
    }

    pub fn timetable(&self) -> Timetable {
        Timetable {
            cron: self.cron.clone(),
            timezone: self.timezone,
            active_hours: self.active_hours,
            grace: self.grace,
        }
    }

    pub(super) fn validate(
        &mut self,
        earlier_names: &[String],
        settings: &Settings,
        validator: &mut Validator<'_>,
    ) {
        let name = self.name();
        validator.require_ok("name", validate_name(&name));
        validator.require(
            !earlier_names.contains(&name),
            "name",
            "repeats an earlier schedule; give each its own name",
        );
        let never_fires = self.timetable().next_after(Utc::now()).is_none();
        if never_fires && self.active_hours.is_some() {
            validator.reject(
                "active_hours",
                "`cron` has no instant in them; widen one of the two",
            );
        } else if never_fires {
            validator.reject("cron", "this date never comes; correct it");
        }
        validator.require(
            !self.task.trim().is_empty(),
            "task",
            "is empty; say what the agent should do",
        );
        if let Some(to) = &mut self.to {
            to.resolve("to", settings, validator);
        }
    }
}
