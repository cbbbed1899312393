//! `[[on.*]]`: what starts an agent.

mod calendar;
mod github;
mod mail;
mod recipient;
mod schedule;
mod slack;
mod webhook;

use std::collections::BTreeMap;
use std::fmt::Display;

pub use calendar::CalendarTrigger;
pub use github::{GithubTrigger, OnFailedCheck};
pub use mail::MailTrigger;
pub use recipient::Recipient;
pub use schedule::{Cron, Overlap, Schedule};
use schemars::JsonSchema;
use serde::Deserialize;
pub use slack::{Channel, SlackTrigger};
pub use webhook::WebhookTrigger;

use super::source::suggest;
use super::{Problems, Settings, Source, Template};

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
    pub(super) fn validate(&mut self, source: &Source, settings: &Settings, problems: &mut Problems) {
        let (mut checker, mut names) = (Checker::new(source, settings, problems), Vec::new());
        checker.each("on.slack", &mut self.slack, |trigger, checker| trigger.check(checker));
        checker.each("on.github", &mut self.github, GithubTrigger::check);
        checker.each("on.calendar", &mut self.calendar, CalendarTrigger::check);
        checker.each("on.mail", &mut self.mail, |trigger, checker| trigger.check(checker));
        checker.each("on.webhook", &mut self.webhook, WebhookTrigger::check);
        checker.each("on.schedule", &mut self.schedule, |schedule, checker| {
            schedule.check(&names, checker);
            names.push(schedule.name());
        });
    }

    /// Where results go when the request came from no conversation.
    pub fn recipients(&self) -> impl Iterator<Item = &Recipient> {
        let checks = self.github.iter().flat_map(|on| &on.on_failed_check).map(|on| &on.to);
        let (schedules, calendars) =
            (self.schedule.iter().map(|on| &on.to), self.calendar.iter().map(|on| &on.to));
        schedules.chain(calendars).chain(self.webhook.iter().map(|on| &on.to)).chain(checks).flatten()
    }

    /// The channels that it listens in, and those where a reply under one of its posts may come.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        let posted_to = self.recipients().filter_map(Recipient::slack).filter(|to| !to.is_person());
        self.slack.iter().flat_map(|on| &on.channel).chain(posted_to).map(Channel::as_str)
    }

    pub fn hears_slack(&self) -> bool {
        self.slack_channels().next().is_some() || self.has_direct_messages()
    }

    /// Whether a direct message can be for it.
    pub fn has_direct_messages(&self) -> bool {
        self.slack.iter().any(|on| on.channel.is_none())
            || self.recipients().filter_map(Recipient::slack).any(Channel::is_person)
    }
}

/// Notes problems under one table of a file.
pub(super) struct Checker<'a> {
    source: &'a Source,
    pub settings: &'a Settings,
    problems: &'a mut Problems,
    /// With its final dot.
    table: String,
}

impl<'a> Checker<'a> {
    pub fn new(source: &'a Source, settings: &'a Settings, problems: &'a mut Problems) -> Self {
        Self { source, settings, problems, table: String::new() }
    }

    pub fn each<T>(&mut self, list: &str, items: &mut [T], mut check: impl FnMut(&mut T, &mut Self)) {
        for (index, item) in items.iter_mut().enumerate() {
            self.table = format!("{list}[{index}].");
            check(item, self);
        }
        self.table.clear();
    }

    pub fn refuse(&mut self, key: &str, why: impl Display) {
        self.problems.push(self.source.problem(&format!("{}{key}", self.table), why));
    }

    pub fn require(&mut self, holds: bool, key: &str, why: &str) {
        if !holds {
            self.refuse(key, why);
        }
    }

    pub fn accept(&mut self, key: &str, result: Result<(), impl Display>) {
        result.unwrap_or_else(|why| self.refuse(key, why));
    }

    pub fn require_slack(&mut self, key: &str) {
        self.require(self.settings.slack.is_some(), key, "needs a [slack] table in the main configuration");
    }

    /// The entry of one of the main configuration's tables that `key` names.
    pub fn look_up<'t, T>(
        &mut self,
        key: &str,
        (heading, table): (&str, &'t BTreeMap<String, T>),
        name: &str,
    ) -> Option<&'t T> {
        if !table.contains_key(name) {
            self.refuse(
                key,
                format!(
                    "there is no [{heading}.{name}]; {}",
                    suggest(name, table.keys().map(String::as_str))
                ),
            );
        }
        table.get(name)
    }

    pub fn secrets<'t>(&mut self, key: &str, names: impl IntoIterator<Item = &'t String>) {
        let secrets = &self.settings.secrets;
        for name in names.into_iter().filter(|name| !secrets.contains_key(*name)) {
            self.refuse(
                key,
                format!(
                    "{name} is not under [secrets]; {}",
                    suggest(name, secrets.keys().map(String::as_str))
                ),
            );
        }
    }

    fn template<'t>(&mut self, key: &str, template: impl IntoIterator<Item = &'t Template>, names: &[&str]) {
        template.into_iter().for_each(|template| self.accept(key, template.check(names)));
    }

    pub fn none_blank<'t>(&mut self, key: &str, texts: impl IntoIterator<Item = &'t String>) {
        self.require(
            texts.into_iter().all(|text| !text.trim().is_empty()),
            key,
            "has empty text; fill it in or remove it",
        );
    }

    fn recipient(&mut self, key: &str, to: &mut Option<Recipient>) {
        to.iter_mut().for_each(|to| to.check(key, self));
    }
}

/// Any one of them, in any letter case. With none listed, every text will do.
pub fn has_keyword(keywords: &[String], text: &str) -> bool {
    let text = text.to_lowercase();
    keywords.is_empty() || keywords.iter().any(|keyword| text.contains(&keyword.trim().to_lowercase()))
}
