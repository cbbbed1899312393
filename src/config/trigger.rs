//! `[[on.*]]`: what starts an agent.

use std::time::Duration;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::agent::check_name;
use super::{Problems, Settings, Source};
use crate::event::{Permission, RepoName, Timestamp};
use crate::id::digest;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Triggers {
    pub slack: Vec<SlackTrigger>,
    pub github: Vec<GithubTrigger>,
    pub schedule: Vec<Schedule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlackTrigger {
    #[serde(deserialize_with = "channel")]
    pub channel: String,
    #[serde(default)]
    pub mention: bool,
    #[serde(default)]
    pub keywords: Vec<String>,
    #[serde(default)]
    pub users: Vec<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub bots: Vec<String>,
    #[serde(default)]
    pub allow_guests: bool,
    #[serde(default)]
    pub allow_external: bool,
    pub intent: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GithubTrigger {
    pub repos: Vec<RepoName>,
    #[serde(default = "default_command")]
    pub command: String,
    #[serde(default)]
    pub permission: Permission,
    pub intent: Option<String>,
    pub on_push: Option<OnPush>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnPush {
    pub task: String,
    /// How long a head must stay the head. A burst of pushes is then one run.
    #[serde(default = "default_settle", deserialize_with = "super::positive_duration")]
    #[schemars(with = "String")]
    pub settle: Duration,
}

fn default_settle() -> Duration {
    Duration::from_secs(30)
}

fn default_command() -> String {
    "/ratchet".to_owned()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    name: Option<String>,
    pub cron: Cron,
    #[serde(default, deserialize_with = "zone")]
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipient {
    #[serde(deserialize_with = "channel")]
    pub slack: String,
}

impl Schedule {
    /// Unless set, a hash of the schedule itself, so that reordering the file changes nothing.
    pub fn name(&self) -> String {
        let to = self.to.as_ref().map_or("", |to| &to.slack);
        let unnamed = || digest(&[self.cron.0.as_str(), self.timezone.name(), &self.task, to]);
        self.name.clone().unwrap_or_else(unnamed)
    }

    pub fn rule(&self) -> String {
        format!("{} {}", self.cron.0.as_str(), self.timezone)
    }

    /// The first instant after `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.0.find_next_occurrence(&self.local(time)?, false).ok().map(|next| next.to_utc())
    }

    /// The last instant at or before `time`.
    pub fn last_by(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.0.find_previous_occurrence(&self.local(time)?, true).ok().map(|last| last.to_utc())
    }

    fn local(&self, time: Timestamp) -> Option<DateTime<Tz>> {
        Some(DateTime::from_timestamp(time.timestamp(), 0)?.with_timezone(&self.timezone))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Cron(#[schemars(with = "String")] croner::Cron);

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).build();
        parser.parse(text.trim()).map(Self).map_err(|error| {
            format!("{error} Write five fields, such as \"0 8 * * MON-FRI\", or six with seconds first")
        })
    }
}

fn zone<'de, D: Deserializer<'de>>(input: D) -> Result<Tz, D::Error> {
    let name = String::deserialize(input)?;
    Tz::from_str_insensitive(name.trim()).map_err(|_| {
        serde::de::Error::custom(format!(
            "unknown zone {name:?}; use an IANA name, such as \"Europe/Berlin\""
        ))
    })
}

fn is_slack_id(text: &str, initials: &str) -> bool {
    text.starts_with(|c| initials.contains(c))
        && text.len() > 1
        && text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// A channel's ID as it is, or its name as `#name`.
pub(super) fn channel<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let text = String::deserialize(input)?;
    let (text, name) = (text.trim(), text.trim().trim_start_matches('#'));
    if is_slack_id(text, "CGD") {
        Ok(text.to_owned())
    } else if name.is_empty() || name.contains(char::is_whitespace) {
        Err(serde::de::Error::custom("write a channel's name, such as \"#docs\", or its ID"))
    } else {
        Ok(format!("#{}", name.to_lowercase()))
    }
}

impl Triggers {
    pub(super) fn validate(&self, source: &Source, settings: &Settings, problems: &mut Problems) {
        const NEEDS_SLACK: &str = "needs a [slack] table in the main configuration";
        let is_blank = |text: &String| text.trim().is_empty();
        let mut require = |holds: bool, key: String, why: &str| {
            if !holds {
                problems.push(source.problem(&key, why));
            }
        };
        for (index, trigger) in self.slack.iter().enumerate() {
            let at = |key: &str| format!("on.slack[{index}].{key}");
            let all_ids = |ids: &[String], initials| ids.iter().all(|id| is_slack_id(id, initials));
            require(settings.slack.is_some(), at("channel"), NEEDS_SLACK);
            require(all_ids(&trigger.users, "UW"), at("users"), "write member IDs, such as \"U012AB3CD\"");
            require(
                all_ids(&trigger.groups, "S"),
                at("groups"),
                "write user group IDs, such as \"S012AB3CD\"",
            );
            require(all_ids(&trigger.bots, "B"), at("bots"), "write bot IDs, such as \"B012AB3CD\"");
            require(!trigger.keywords.iter().any(is_blank), at("keywords"), "one is empty; remove it");
            require(
                !trigger.intent.iter().any(is_blank),
                at("intent"),
                "is empty; write a sentence or remove it",
            );
        }
        for (index, trigger) in self.github.iter().enumerate() {
            let at = |key: &str| format!("on.github[{index}].{key}");
            let is_signed = settings.github.as_ref().is_some_and(|github| github.webhook_secret.is_some());
            require(
                is_signed,
                at("repos"),
                "needs a [github] table with `webhook_secret` in the main configuration",
            );
            require(
                !trigger.on_push.iter().any(|push| is_blank(&push.task)),
                at("on_push.task"),
                "is empty; say what the agent should do",
            );
            require(!trigger.repos.is_empty(), at("repos"), "is empty; list at least one \"owner/name\"");
            require(!is_blank(&trigger.command), at("command"), "is empty; write one, such as \"/ratchet\"");
            require(
                !trigger.intent.iter().any(is_blank),
                at("intent"),
                "is empty; write a sentence or remove it",
            );
        }
        let names: Vec<String> = self.schedule.iter().map(Schedule::name).collect();
        for (index, (schedule, name)) in self.schedule.iter().zip(&names).enumerate() {
            let at = |key: &str| format!("on.schedule[{index}].{key}");
            if let Err(why) = check_name(name) {
                require(false, at("name"), why);
            }
            require(
                !names[..index].contains(name),
                at("name"),
                "repeats an earlier schedule; give each its own name",
            );
            require(
                schedule.next_after(Utc::now()).is_some(),
                at("cron"),
                "this date never comes; correct it",
            );
            require(!is_blank(&schedule.task), at("task"), "is empty; say what the agent should do");
            require(schedule.to.is_none() || settings.slack.is_some(), at("to"), NEEDS_SLACK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instants(cron: &str, zone: &str, after: &str) -> [String; 3] {
        let schedule: Schedule =
            toml::from_str(&format!("cron='{cron}'\ntimezone='{zone}'\ntask='x'")).unwrap();
        let mut time = after.parse().unwrap();
        std::array::from_fn(|_| {
            time = schedule.next_after(time).unwrap();
            time.format("%m-%d %H:%M:%S%.f").to_string()
        })
    }

    #[test]
    fn local_time_holds_across_a_change_of_clocks() {
        assert_eq!(
            instants("0 8 * * mon-fri", "europe/berlin", "2027-03-25T07:00:00.5Z"),
            ["03-26 07:00:00", "03-29 06:00:00", "03-30 06:00:00"]
        );
    }

    #[test]
    fn a_repeated_local_time_comes_once() {
        assert_eq!(
            instants("30 1 * * *", "America/New_York", "2027-11-06T00:00:00Z"),
            ["11-06 05:30:00", "11-07 05:30:00", "11-08 06:30:00"]
        );
    }

    #[test]
    fn a_skipped_local_time_comes_at_the_next_valid_minute() {
        assert_eq!(
            instants("30 2 * * *", "America/New_York", "2027-03-13T00:00:00Z"),
            ["03-13 07:30:00", "03-14 07:00:00", "03-15 06:30:00"]
        );
    }

    #[test]
    fn a_shift_of_half_an_hour_is_no_different() {
        assert_eq!(
            instants("15 2 * * *", "Australia/Lord_Howe", "2027-10-01T00:00:00Z"),
            ["10-01 15:45:00", "10-02 15:30:00", "10-03 15:15:00"]
        );
        assert_eq!(
            instants("45 1 * * *", "Australia/Lord_Howe", "2027-04-02T00:00:00Z"),
            ["04-02 14:45:00", "04-03 14:45:00", "04-04 15:15:00"]
        );
    }

    #[test]
    fn a_sixth_field_is_seconds() {
        assert_eq!(
            instants("*/20 * * * * *", "UTC", "2027-01-01T00:00:19.9Z"),
            ["01-01 00:00:20", "01-01 00:00:40", "01-01 00:01:00"]
        );
    }
}
