//! `[[on.mail]]`: starts an agent on mail from listed senders.

use std::num::NonZeroUsize;

use ratchetd_core::harness::Template;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::read::Validator;
use crate::config::settings::Settings;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailTrigger {
    pub mailbox: String,
    /// The senders that are admitted: addresses, and domains as "@example.com".
    from: Vec<String>,
    /// Only mail with one of these in the subject matches, and replies in its thread.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// The agent's task. It can use {from}, {subject} and {text}.
    pub task: Option<Template>,
    /// A description of the requests that are wanted. A model screens out the others.
    pub intent: Option<String>,
    /// The limit for each sender. It ends a loop with an auto-responder that does not mark its mail.
    #[serde(default = "default_runs_per_hour")]
    pub runs_per_hour: NonZeroUsize,
}

fn default_runs_per_hour() -> NonZeroUsize {
    const { NonZeroUsize::new(20).unwrap() }
}

impl MailTrigger {
    pub fn admits(&self, sender: &str) -> bool {
        let domain = sender.rfind('@').map(|at| &sender[at..]);
        let is_listed = |name: &str| {
            self.from
                .iter()
                .any(|listed| listed.trim().eq_ignore_ascii_case(name))
        };
        is_listed(sender) || domain.is_some_and(is_listed)
    }

    pub(super) fn validate(&self, settings: &Settings, validator: &mut Validator<'_>) {
        let mailbox = validator.look_up("mailbox", "mailboxes", &settings.mailboxes, &self.mailbox);
        if let Some(mailbox) = mailbox {
            let can_answer = mailbox.imap.is_some() && mailbox.smtp.is_some();
            validator.require(
                can_answer,
                "mailbox",
                "needs both `imap` and `smtp` in the main configuration",
            );
            if mailbox.dmarc && mailbox.authserv_id.is_none() {
                let message = format!(
                    "needs `authserv_id` under [mailboxes.{}], or a sender's own Authentication-Results header \
                     would be believed; open a mail that came from outside, and copy the name with which its topmost \
                     such header starts, such as \"mx.google.com\"",
                    self.mailbox
                );
                validator.reject("mailbox", message);
            }
        }
        validator.require(
            !self.from.is_empty() && self.from.iter().all(|sender| is_address_or_domain(sender)),
            "from",
            "list addresses, such as \"ops@example.com\", or domains, such as \"@example.com\"",
        );
        validator.require_text("keywords", &self.keywords);
        validator.require_text("intent", &self.intent);
        if let Some(task) = &self.task {
            validator.require_template("task", task, &["from", "subject", "text"]);
        }
    }
}

fn is_address_or_domain(text: &str) -> bool {
    // A letter in front makes an address of "@example.com", and leaves a whole address valid.
    let address = format!("a{}", text.trim());
    !text.contains('*') && address.parse::<lettre::Address>().is_ok()
}
