//! `[[on.calendar]]`: starts an agent at a set time before each matching event.

use std::time::Duration;

use ratchetd_core::harness::{DAY, Template};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Recipient;
use crate::config::read::Validator;
use crate::config::settings::Settings;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalendarTrigger {
    pub calendar: String,
    /// How long before an event's start the agent runs.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "String")]
    pub before: Duration,
    /// Only events with one of these in the title match.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// Whether all-day events match too. They start at midnight.
    #[serde(default)]
    pub all_day: bool,
    /// The agent's task. It can use {title}, {start}, {end}, {location}, {link}, {organizer} and {description}.
    pub task: Template,
    pub to: Option<Recipient>,
}

impl CalendarTrigger {
    pub(super) fn validate(&mut self, settings: &Settings, validator: &mut Validator<'_>) {
        validator.look_up("calendar", "calendars", &settings.calendars, &self.calendar);
        let max_before = settings.retention.duplicate_window().min(365 * DAY);
        validator.require(
            self.before < max_before,
            "before",
            "must be under a year and shorter than [retention], or an event would start the agent twice",
        );
        validator.require_text("keywords", &self.keywords);
        validator.require_template(
            "task",
            &self.task,
            &[
                "title",
                "start",
                "end",
                "location",
                "link",
                "organizer",
                "description",
            ],
        );
        if let Some(to) = &mut self.to {
            to.resolve("to", settings, validator);
        }
    }
}
