//! `[[on.slack]]`: starts an agent on messages in a channel, direct messages, or a slash command.

use ratchetd_core::event::AuthorRule;
use ratchetd_core::harness::{Channel, Template, is_slack_id};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::read::Validator;
use crate::config::settings::Settings;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SlackTrigger {
    pub channel: Option<Channel>,
    /// Listen to direct messages to the app, in place of a channel.
    pub direct: bool,
    /// Listen to this slash command, in place of messages. With no `channel` it works anywhere.
    pub command: Option<String>,
    /// Whether a message must mention the app.
    pub mention: bool,
    /// Only messages with one of these match.
    pub keywords: Vec<String>,
    /// The member IDs of the people who may ask.
    pub users: Vec<String>,
    /// The IDs of the user groups whose members may ask.
    pub groups: Vec<String>,
    /// The IDs of the bots that may ask.
    pub bots: Vec<String>,
    pub allow_guests: bool,
    pub allow_external: bool,
    /// A description of the requests that are wanted. A model screens out the others.
    pub intent: Option<String>,
    /// The agent's task. It can use {text}, {user} and {channel}.
    pub task: Option<Template>,
}

impl SlackTrigger {
    /// Whether only listed users and groups may ask.
    pub fn names_people(&self) -> bool {
        !self.users.is_empty() || !self.groups.is_empty()
    }

    /// Whether `user` may be admitted, as far as is known without asking Slack.
    pub fn may_admit(&self, user: &str) -> bool {
        self.users.is_empty() || self.lists_user(user) || !self.groups.is_empty()
    }

    /// Returns what Slack must still confirm about `user`.
    pub fn rule_for(&self, user: &str) -> AuthorRule {
        AuthorRule {
            allow_guests: self.allow_guests,
            allow_external: self.allow_external,
            groups: if self.lists_user(user) {
                Vec::new()
            } else {
                self.groups.clone()
            },
        }
    }

    fn lists_user(&self, user: &str) -> bool {
        self.users.iter().any(|listed| listed == user)
    }

    pub(super) fn validate(&self, settings: &Settings, validator: &mut Validator<'_>) {
        let are_ids = |ids: &[String], initials| ids.iter().all(|id| is_slack_id(id, initials));
        let is_command = |text: &String| {
            text.len() > 1 && text.starts_with('/') && !text.contains(char::is_whitespace)
        };
        settings.require_slack("channel", validator);
        validator.require(
            self.channel.is_some() || self.direct || self.command.is_some(),
            "channel",
            "this key is missing; add it, or `direct = true`, or a `command`",
        );
        validator.require(
            !self.direct || (self.channel.is_none() && self.command.is_none()),
            "direct",
            "cannot go with `channel` or `command`; give it an [[on.slack]] of its own",
        );
        validator.require(
            !self.channel.iter().any(Channel::is_person),
            "channel",
            "is a person; use `direct = true` and `users`",
        );
        validator.require(
            self.command.iter().all(is_command),
            "command",
            "write one word with its slash, such as \"/ask\"",
        );
        validator.require(
            are_ids(&self.users, "UW"),
            "users",
            "write member IDs, such as \"U012AB3CD\"",
        );
        validator.require(
            are_ids(&self.groups, "S"),
            "groups",
            "write user group IDs, such as \"S012AB3CD\"",
        );
        validator.require(
            are_ids(&self.bots, "B"),
            "bots",
            "write bot IDs, such as \"B012AB3CD\"",
        );
        validator.require(
            self.command.is_none() || self.intent.is_none(),
            "intent",
            "a `command` is always a request; remove this",
        );
        validator.require_text("keywords", &self.keywords);
        validator.require_text("intent", &self.intent);
        if let Some(task) = &self.task {
            validator.require_template("task", task, &["text", "user", "channel"]);
        }
    }
}
