//! `to`: where the result goes when the request came from no conversation.

use std::fmt;
use std::path::PathBuf;

use ratchetd_core::harness::Channel;
use ratchetd_core::message::{Destination, Envelope};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Checker;
use crate::config::check_name;
use crate::config::mailbox::Address;

/// The first tokens of the subjects that the store itself uses.
const RESERVED: [&str; 14] = [
    "ev", "wake", "sig", "timer", "j", "out", "sent", "dlq", "state", "run", "audit", "mem",
    "nudge", "ratchetd",
];

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipient {
    slack: Option<Channel>,
    mail: Option<Address>,
    /// The mailbox that sends it, if several could.
    from: Option<String>,
    subject: Option<String>,
    webhook: Option<String>,
    file: Option<PathBuf>,
    nats: Option<String>,
}

impl Recipient {
    pub fn slack(&self) -> Option<&Channel> {
        self.slack.as_ref()
    }

    /// `title` is a mail's subject, unless one is set.
    pub fn destination(&self, title: &str) -> Option<Destination> {
        self.all(title).next()
    }

    fn all(&self, title: &str) -> impl Iterator<Item = Destination> {
        let envelope = |Address(to): &Address| Envelope {
            mailbox: self.from.clone().unwrap_or_default(),
            to: to.to_string(),
            subject: self.subject.as_deref().unwrap_or(title).to_owned(),
            references: Vec::new(),
        };
        let all = [
            self.slack.as_ref().map(|to| Destination::Chat {
                channel: to.as_str().to_owned(),
                thread_ts: None,
            }),
            self.mail.as_ref().map(envelope).map(Destination::Mail),
            self.webhook.clone().map(Destination::Webhook),
            self.file.clone().map(Destination::File),
            self.nats.clone().map(Destination::Nats),
        ];
        all.into_iter().flatten()
    }

    fn check(&mut self, key: &str, checker: &mut Checker<'_>) {
        let settings = checker.settings;
        checker.require(
            self.all("").count() == 1,
            key,
            "set one of `slack`, `mail`, `webhook`, `file` and `nats`",
        );
        let is_stray = self.mail.is_none() && (self.from.is_some() || self.subject.is_some());
        checker.require(!is_stray, key, "`from` and `subject` go only with `mail`");
        if self.slack.is_some() {
            checker.require_slack(key);
        }
        if self.mail.is_some() {
            let senders = settings
                .mailboxes
                .iter()
                .filter(|(_, mailbox)| mailbox.smtp.is_some())
                .map(|(name, _)| name);
            match senders
                .filter(|name| self.from.as_ref().is_none_or(|from| from == *name))
                .collect::<Vec<_>>()[..]
            {
                [sender] => self.from = Some(sender.clone()),
                _ => checker.refuse(
                    key,
                    "needs one of [mailboxes] that has `smtp`; if there are several, name it in `from`",
                ),
            }
        }
        if let Some(webhook) = self
            .webhook
            .as_ref()
            .and_then(|name| checker.look_up(key, ("webhooks", &settings.webhooks), name))
        {
            checker.require(
                webhook.url.is_some(),
                key,
                "that webhook has no `url` to send to; add one",
            );
        }
        if let Some(file) = &mut self.file {
            *file = checker.source.folder().join(&file);
        }
        if let Some(subject) = &self.nats {
            let tokens: Vec<_> = subject.split('.').collect();
            let is_plain = tokens.iter().all(|token| check_name(token).is_ok());
            checker.require(
                is_plain && !subject.starts_with('_') && !RESERVED.contains(&tokens[0]),
                key,
                "write a subject that ratchetd does not use itself, such as \"results.docs\"",
            );
            checker.require(
                settings.nats.url.is_some(),
                key,
                "nobody else can reach the private server; set `nats.url`",
            );
        }
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The folder differs from machine to machine, and a schedule's name must not.
        match self.file.as_ref().and_then(|file| file.file_name()) {
            Some(name) => name.display().fmt(f),
            None => self.all("").try_for_each(|to| f.write_str(&to.place())),
        }
    }
}

impl Checker<'_> {
    pub(super) fn recipient(&mut self, key: &str, to: &mut Option<Recipient>) {
        to.iter_mut().for_each(|to| to.check(key, self));
    }
}
