//! `[[on.*]]`: what starts an agent.

mod calendar;
mod github;
mod mail;
mod recipient;
mod schedule;
mod slack;
mod webhook;

pub use calendar::CalendarTrigger;
pub use github::{GithubTrigger, OnFailedCheck};
pub use mail::MailTrigger;
use ratchetd_core::harness::Channel;
pub use recipient::Recipient;
pub use schedule::{Overlap, Schedule};
use schemars::JsonSchema;
use serde::Deserialize;
pub use slack::SlackTrigger;
pub use webhook::WebhookTrigger;

use super::{Checker, Problems, Settings, Source};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Triggers {
    pub slack: Vec<SlackTrigger>,
    pub github: Vec<GithubTrigger>,
    pub schedule: Vec<Schedule>,
    pub calendar: Vec<CalendarTrigger>,
    pub mail: Vec<MailTrigger>,
    pub webhook: Vec<WebhookTrigger>,
}

impl Triggers {
    pub(super) fn validate(
        &mut self,
        source: &Source,
        settings: &Settings,
        problems: &mut Problems,
    ) {
        let (mut checker, mut names) = (Checker::new(source, settings, problems), Vec::new());
        checker.each("on.slack", &mut self.slack, |trigger, checker| {
            trigger.check(checker)
        });
        checker.each("on.github", &mut self.github, GithubTrigger::check);
        checker.each("on.calendar", &mut self.calendar, CalendarTrigger::check);
        checker.each("on.mail", &mut self.mail, |trigger, checker| {
            trigger.check(checker)
        });
        checker.each("on.webhook", &mut self.webhook, WebhookTrigger::check);
        checker.each("on.schedule", &mut self.schedule, |schedule, checker| {
            schedule.check(&names, checker);
            names.push(schedule.name());
        });
    }

    /// Where results go when the request came from no conversation.
    pub fn recipients(&self) -> impl Iterator<Item = &Recipient> {
        let checks = self
            .github
            .iter()
            .flat_map(|on| &on.on_failed_check)
            .map(|on| &on.to);
        let (schedules, calendars) = (
            self.schedule.iter().map(|on| &on.to),
            self.calendar.iter().map(|on| &on.to),
        );
        schedules
            .chain(calendars)
            .chain(self.webhook.iter().map(|on| &on.to))
            .chain(checks)
            .flatten()
    }

    /// The channels that it listens in, and those where a reply under one of its posts may come.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        let posted_to = self
            .recipients()
            .filter_map(Recipient::slack)
            .filter(|to| !to.is_person());
        self.slack
            .iter()
            .flat_map(|on| &on.channel)
            .chain(posted_to)
            .map(Channel::as_str)
    }

    pub fn hears_slack(&self) -> bool {
        self.slack_channels().next().is_some() || self.has_direct_messages()
    }

    /// Whether a direct message can be for it.
    pub fn has_direct_messages(&self) -> bool {
        self.slack.iter().any(|on| on.channel.is_none())
            || self
                .recipients()
                .filter_map(Recipient::slack)
                .any(Channel::is_person)
    }
}

/// Any one of them, in any letter case. With none listed, every text will do.
pub fn has_keyword(keywords: &[String], text: &str) -> bool {
    let text = text.to_lowercase();
    keywords.is_empty()
        || keywords
            .iter()
            .any(|keyword| text.contains(&keyword.trim().to_lowercase()))
}
