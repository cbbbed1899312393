//! `[[on.calendar]]`: a set time before each matching event.

use std::time::Duration;

use ratchetd_core::harness::Template;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checker, Recipient};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalendarTrigger {
    pub calendar: String,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "String")]
    pub before: Duration,
    /// Only events with one of these in the title.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// All-day events too, which start at midnight.
    #[serde(default)]
    pub all_day: bool,
    /// It can use {title}, {start}, {end}, {location} and {description}.
    pub task: Template,
    pub to: Option<Recipient>,
}

impl CalendarTrigger {
    pub(super) fn check(&mut self, checker: &mut Checker<'_>) {
        checker.look_up(
            "calendar",
            ("calendars", &checker.settings.calendars),
            &self.calendar,
        );
        let retention = &checker.settings.retention;
        checker.require(
            self.before < retention.runs.max(retention.keys).min(Duration::from_secs(365 * 86_400)),
            "before",
            "must be under a year and shorter than [retention], or an event would start the agent twice",
        );
        checker.none_blank("keywords", &self.keywords);
        checker.template(
            "task",
            [&self.task],
            &["title", "start", "end", "location", "description"],
        );
        checker.recipient("to", &mut self.to);
    }
}
