//! `to`: where the result goes when the request came from no conversation.

use std::fmt;
use std::path::PathBuf;

use ratchetd_core::event::{Destination, Envelope};
use ratchetd_core::harness::Channel;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::read::{Validator, validate_name};
use crate::config::settings::{Address, Settings};

/// The first tokens of the subjects that the store itself uses.
const RESERVED_SUBJECT_PREFIXES: [&str; 14] = [
    "ev", "wake", "sig", "timer", "j", "out", "sent", "dlq", "state", "run", "audit", "mem",
    "nudge", "ratchetd",
];

/// Where the result is sent. Set one of `slack`, `mail`, `webhook`, `file` and `nats`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipient {
    slack: Option<Channel>,
    mail: Option<Address>,
    /// The mailbox that sends the mail, if several could.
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

    /// `title` becomes a mail's subject, unless one is configured.
    pub fn destination(&self, title: &str) -> Option<Destination> {
        self.destinations(title).into_iter().next()
    }

    /// Returns a destination for each key that is set. A valid recipient has exactly one.
    fn destinations(&self, title: &str) -> Vec<Destination> {
        let mut destinations = Vec::new();
        if let Some(channel) = &self.slack {
            destinations.push(Destination::Chat {
                channel: channel.as_str().to_owned(),
                thread: None,
            });
        }
        if let Some(Address(to)) = &self.mail {
            destinations.push(Destination::Mail(Envelope {
                mailbox: self.from.clone().unwrap_or_default(),
                to: to.to_string(),
                name: None,
                subject: self.subject.as_deref().unwrap_or(title).to_owned(),
                references: Vec::new(),
            }));
        }
        destinations.extend(self.webhook.clone().map(Destination::Webhook));
        destinations.extend(self.file.clone().map(Destination::File));
        destinations.extend(self.nats.clone().map(Destination::Nats));
        destinations
    }

    /// Validates the recipient at `key`, chooses the mailbox that sends, and makes a file's path absolute.
    pub(super) fn resolve(
        &mut self,
        key: &str,
        settings: &Settings,
        validator: &mut Validator<'_>,
    ) {
        validator.require(
            self.destinations("").len() == 1,
            key,
            "set one of `slack`, `mail`, `webhook`, `file` and `nats`",
        );
        if self.mail.is_none() && (self.from.is_some() || self.subject.is_some()) {
            validator.reject(key, "`from` and `subject` go only with `mail`");
        }
        if self.slack.is_some() {
            settings.require_slack(key, validator);
        }
        if self.mail.is_some() {
            self.choose_mailbox(key, settings, validator);
        }
        if let Some(name) = &self.webhook
            && let Some(webhook) = validator.look_up(key, "webhooks", &settings.webhooks, name)
            && webhook.url.is_none()
        {
            validator.reject(key, "that webhook has no `url` to send to; add one");
        }
        if let Some(file) = &mut self.file {
            *file = validator.folder().join(&file);
        }
        if let Some(subject) = &self.nats {
            validator.require(
                is_free_subject(subject),
                key,
                "write a subject that ratchetd does not use itself, such as \"results.docs\"",
            );
            validator.require(
                settings.nats.url.is_some(),
                key,
                "nobody else can reach the private server; set `nats.url`",
            );
        }
    }

    fn choose_mailbox(&mut self, key: &str, settings: &Settings, validator: &mut Validator<'_>) {
        let mut candidates = Vec::new();
        for (name, mailbox) in &settings.mailboxes {
            if mailbox.smtp.is_some() && self.from.as_ref().is_none_or(|from| from == name) {
                candidates.push(name);
            }
        }
        match candidates[..] {
            [only] => self.from = Some(only.clone()),
            _ => validator.reject(
                key,
                "needs one of [mailboxes] that has `smtp`; if there are several, name it in `from`",
            ),
        }
    }
}

/// Whether `subject` has no wildcard, and is used by neither the store nor NATS itself.
fn is_free_subject(subject: &str) -> bool {
    let tokens: Vec<&str> = subject.split('.').collect();
    tokens.iter().all(|token| validate_name(token).is_ok())
        && !subject.starts_with('_')
        && !RESERVED_SUBJECT_PREFIXES.contains(&tokens[0])
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // This text is hashed into a schedule's name, so it leaves out the folder, which differs between machines.
        match self.file.as_ref().and_then(|file| file.file_name()) {
            Some(name) => name.display().fmt(f),
            None => self
                .destinations("")
                .iter()
                .try_for_each(|to| f.write_str(&to.place())),
        }
    }
}
