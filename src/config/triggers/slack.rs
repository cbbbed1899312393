//! `[[on.slack]]`: a channel, direct messages, or a slash command.

use ratchetd_core::event::AuthorRule;
use ratchetd_core::harness::{Channel, Template, is_slack_id};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Checker;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SlackTrigger {
    pub channel: Option<Channel>,
    /// Direct messages to the app, in place of a channel.
    pub direct: bool,
    /// This slash command, in place of messages. With no `channel` it works anywhere.
    pub command: Option<String>,
    pub mention: bool,
    pub keywords: Vec<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub bots: Vec<String>,
    pub allow_guests: bool,
    pub allow_external: bool,
    pub intent: Option<String>,
    /// It can use {text}, {user} and {channel}.
    pub task: Option<Template>,
}

impl SlackTrigger {
    pub fn names_people(&self) -> bool {
        !self.users.is_empty() || !self.groups.is_empty()
    }

    /// Whether it can admit `user`, as far as is known without asking Slack.
    pub fn may_admit(&self, user: &str) -> bool {
        self.users.is_empty() || self.lists(user) || !self.groups.is_empty()
    }

    /// What Slack must still confirm about `user`.
    pub fn rule_for(&self, user: &str) -> AuthorRule {
        AuthorRule {
            allow_guests: self.allow_guests,
            allow_external: self.allow_external,
            groups: if self.lists(user) {
                Vec::new()
            } else {
                self.groups.clone()
            },
        }
    }

    fn lists(&self, user: &str) -> bool {
        self.users.iter().any(|listed| listed == user)
    }

    pub(super) fn check(&self, checker: &mut Checker<'_>) {
        let all_ids = |ids: &[String], initials| ids.iter().all(|id| is_slack_id(id, initials));
        let is_command = |text: &String| {
            text.len() > 1 && text.starts_with('/') && !text.contains(char::is_whitespace)
        };
        checker.require_slack("channel");
        checker.require(
            self.channel.is_some() || self.direct || self.command.is_some(),
            "channel",
            "this key is missing; add it, or `direct = true`, or a `command`",
        );
        checker.require(
            !self.direct || (self.channel.is_none() && self.command.is_none()),
            "direct",
            "cannot go with `channel` or `command`; give it an [[on.slack]] of its own",
        );
        checker.require(
            !self.channel.iter().any(Channel::is_person),
            "channel",
            "is a person; use `direct = true` and `users`",
        );
        checker.require(
            self.command.iter().all(is_command),
            "command",
            "write one word with its slash, such as \"/ask\"",
        );
        checker.require(
            all_ids(&self.users, "UW"),
            "users",
            "write member IDs, such as \"U012AB3CD\"",
        );
        checker.require(
            all_ids(&self.groups, "S"),
            "groups",
            "write user group IDs, such as \"S012AB3CD\"",
        );
        checker.require(
            all_ids(&self.bots, "B"),
            "bots",
            "write bot IDs, such as \"B012AB3CD\"",
        );
        checker.require(
            self.command.is_none() || self.intent.is_none(),
            "intent",
            "a `command` is always a request; remove this",
        );
        checker.none_blank("keywords", &self.keywords);
        checker.none_blank("intent", &self.intent);
        checker.template("task", &self.task, &["text", "user", "channel"]);
    }
}
