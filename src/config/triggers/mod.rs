//! `[[on.*]]`: what starts an agent. Each kind of trigger has a file, with its keys and their validation.

mod calendar;
mod forge;
mod mail;
mod recipient;
mod schedule;
mod slack;
mod webhook;

use std::collections::BTreeMap;

use ratchetd_core::event::Service;
use ratchetd_core::harness::Channel;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub use self::calendar::CalendarTrigger;
pub use self::forge::{ForgeTrigger, OnFailedCheck, OnMerge};
pub use self::mail::MailTrigger;
pub use self::recipient::Recipient;
pub use self::schedule::{Overlap, Schedule};
pub use self::slack::SlackTrigger;
pub use self::webhook::WebhookTrigger;
use super::read::Validator;
use super::settings::Settings;

/// The events that start the agent.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Triggers {
    pub slack: Vec<SlackTrigger>,
    pub github: Vec<ForgeTrigger>,
    #[serde(deserialize_with = "deserialize_on_gitea")]
    pub gitea: Vec<ForgeTrigger>,
    pub schedule: Vec<Schedule>,
    pub calendar: Vec<CalendarTrigger>,
    pub mail: Vec<MailTrigger>,
    pub webhook: Vec<WebhookTrigger>,
}

impl Triggers {
    /// Validates every trigger, and resolves its recipient.
    pub(super) fn validate(&mut self, settings: &Settings, validator: &mut Validator<'_>) {
        // This pattern has no `..`, so that a new kind of trigger cannot be forgotten here.
        let Self {
            slack,
            github,
            gitea,
            schedule,
            calendar,
            mail,
            webhook,
        } = self;
        validator.each("on.slack", slack, |trigger, validator| {
            trigger.validate(settings, validator);
        });
        for (forge, triggers) in [(Service::GITHUB, github), (Service::GITEA, gitea)] {
            validator.each(
                &format!("on.{}", forge.id),
                triggers,
                |trigger, validator| {
                    trigger.validate(forge, settings, validator);
                },
            );
        }
        validator.each("on.calendar", calendar, |trigger, validator| {
            trigger.validate(settings, validator);
        });
        validator.each("on.mail", mail, |trigger, validator| {
            trigger.validate(settings, validator);
        });
        validator.each("on.webhook", webhook, |trigger, validator| {
            trigger.validate(settings, validator);
        });
        let mut earlier_names = Vec::new();
        validator.each("on.schedule", schedule, |schedule, validator| {
            schedule.validate(&earlier_names, settings, validator);
            earlier_names.push(schedule.name());
        });
    }

    /// The triggers of every forge.
    pub fn on_forges(&self) -> impl Iterator<Item = &ForgeTrigger> {
        let Self {
            github,
            gitea,
            slack: _,
            schedule: _,
            calendar: _,
            mail: _,
            webhook: _,
        } = self;
        github.iter().chain(gitea)
    }

    /// The word that starts a request on a forge, for messages that tell people what to type there.
    pub fn forge_command(&self) -> Option<&str> {
        self.on_forges()
            .next()
            .map(|trigger| trigger.command.trim())
    }

    /// The word on each forge whose first trigger has another than [`Self::forge_command`], by the forge's ID.
    pub fn other_forge_commands(&self) -> BTreeMap<String, String> {
        let mut commands = BTreeMap::new();
        for trigger in self.on_forges() {
            for pattern in &trigger.repos {
                let forge = pattern.forge().id.to_owned();
                commands
                    .entry(forge)
                    .or_insert_with(|| trigger.command.trim().to_owned());
            }
        }
        commands.retain(|_, command| Some(command.as_str()) != self.forge_command());
        commands
    }

    /// Whether any trigger has a model screen its requests.
    pub(super) fn has_intent(&self) -> bool {
        let Self {
            slack,
            mail,
            github: _,
            gitea: _,
            schedule: _,
            calendar: _,
            webhook: _,
        } = self;
        slack.iter().any(|trigger| trigger.intent.is_some())
            || self.on_forges().any(|trigger| trigger.intent.is_some())
            || mail.iter().any(|trigger| trigger.intent.is_some())
    }

    /// Lists where results go when the request came from no conversation.
    pub fn recipients(&self) -> impl Iterator<Item = &Recipient> {
        let Self {
            slack: _,
            github: _,
            gitea: _,
            mail: _,
            schedule,
            calendar,
            webhook,
        } = self;
        let schedules = schedule.iter().map(|trigger| &trigger.to);
        let calendars = calendar.iter().map(|trigger| &trigger.to);
        let webhooks = webhook.iter().map(|trigger| &trigger.to);
        let failed_checks = self
            .on_forges()
            .flat_map(|trigger| &trigger.on_failed_check)
            .map(|on_failed_check| &on_failed_check.to);
        let merges = self
            .on_forges()
            .flat_map(|trigger| &trigger.on_merge)
            .map(|on_merge| &on_merge.to);
        schedules
            .chain(calendars)
            .chain(webhooks)
            .chain(failed_checks)
            .chain(merges)
            .flatten()
    }

    /// Lists the channels that the agent listens in, and those where a reply to one of its posts may come.
    pub fn slack_channels(&self) -> impl Iterator<Item = &str> {
        let listened_in = self.slack.iter().flat_map(|trigger| &trigger.channel);
        let posted_to = self.slack_recipients().filter(|to| !to.is_person());
        listened_in.chain(posted_to).map(Channel::as_str)
    }

    /// Whether any Slack message can be meant for the agent.
    pub fn hears_slack(&self) -> bool {
        self.slack_channels().next().is_some() || self.has_direct_messages()
    }

    /// Whether a direct message can be meant for the agent.
    pub fn has_direct_messages(&self) -> bool {
        self.slack.iter().any(|trigger| trigger.channel.is_none())
            || self.slack_recipients().any(Channel::is_person)
    }

    fn slack_recipients(&self) -> impl Iterator<Item = &Channel> {
        self.recipients().filter_map(Recipient::slack)
    }
}

/// The repositories are placed while parsing, because stored triggers are parsed again without being validated.
fn deserialize_on_gitea<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Vec<ForgeTrigger>, D::Error> {
    let mut triggers = Vec::<ForgeTrigger>::deserialize(input)?;
    for pattern in triggers.iter_mut().flat_map(|trigger| &mut trigger.repos) {
        *pattern = pattern.or_on(Service::GITEA);
    }
    Ok(triggers)
}

/// Whether `text` holds any of `keywords`, in any letter case. An empty list matches every text.
pub fn has_keyword(keywords: &[String], text: &str) -> bool {
    let text = text.to_lowercase();
    keywords.is_empty()
        || keywords
            .iter()
            .any(|keyword| text.contains(&keyword.trim().to_lowercase()))
}
