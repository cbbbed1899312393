//! `[[on.schedule]]`

use std::time::Duration;

use chrono::Utc;
use chrono_tz::Tz;
use ratchetd_core::id::digest;
use ratchetd_core::schedule::{Cron, Hours, Timetable};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checker, Recipient};
use crate::config::{check_name, forms};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    name: Option<String>,
    pub cron: Cron,
    #[serde(default, deserialize_with = "forms::zone")]
    #[schemars(with = "String")]
    pub timezone: Tz,
    pub task: String,
    pub to: Option<Recipient>,
    /// How late a catch-up may be.
    #[serde(default = "default_grace", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub grace: Duration,
    #[serde(default)]
    pub overlap: Overlap,
    /// Post only when the agent has something to report.
    #[serde(default)]
    pub quiet: bool,
    active_hours: Option<Hours>,
}

fn default_grace() -> Duration {
    Duration::from_secs(3600)
}

/// What an instant does when the last one's run has not ended.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Overlap {
    #[default]
    Skip,
    Queue,
    Allow,
}

impl Schedule {
    /// Unless set, a hash of the schedule itself, so that reordering the file changes nothing.
    pub fn name(&self) -> String {
        let to = self
            .to
            .as_ref()
            .map(Recipient::to_string)
            .unwrap_or_default();
        let unnamed = || digest(&[self.cron.as_str(), self.timezone.name(), &self.task, &to]);
        self.name.clone().unwrap_or_else(unnamed)
    }

    pub fn timetable(&self) -> Timetable {
        Timetable {
            cron: self.cron.clone(),
            timezone: self.timezone,
            active_hours: self.active_hours,
            grace: self.grace,
        }
    }

    pub(super) fn check(&mut self, earlier_names: &[String], checker: &mut Checker<'_>) {
        let name = self.name();
        checker.accept("name", check_name(&name));
        checker.require(
            !earlier_names.contains(&name),
            "name",
            "repeats an earlier schedule; give each its own name",
        );
        match (self.timetable().next_after(Utc::now()), self.active_hours) {
            (Some(_), _) => {}
            (None, None) => checker.refuse("cron", "this date never comes; correct it"),
            (None, Some(_)) => checker.refuse(
                "active_hours",
                "`cron` has no instant in them; widen one of the two",
            ),
        }
        checker.require(
            !self.task.trim().is_empty(),
            "task",
            "is empty; say what the agent should do",
        );
        checker.recipient("to", &mut self.to);
    }
}
